package planner_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/cockroachdb/datadriven"
	"github.com/stretchr/testify/require"

	"fletching/feature"
	"fletching/internal/golden"
	"fletching/planner"
)

var opaque = &feature.Group{
	Name: "opaque", Forms: []feature.Form{{Pattern: "opaque"}},
	Build: func(call *feature.Call) *feature.Column { return call.Compute(feature.Float64, nil, call.Input()) },
}

// "plan" draws the tree; "steps" counts what each step computes and emits.
func TestPlans(t *testing.T) {
	golden.Run(t, []*feature.Group{opaque}, func(t *testing.T, d *datadriven.TestData, outcome golden.Outcome) string {
		require.NoError(t, outcome.Err)
		whole, err := outcome.Resolution.Table()
		require.NoError(t, err)
		megabytes := int64(8192)
		d.MaybeScanArgs(t, "memory", &megabytes)
		limits := planner.Limits{Engines: outcome.Resolution.Engines, Memory: megabytes << 20, SpillMemory: 256 << 20}
		plan, err := planner.New(feature.Columns(whole.Columns), limits)
		if err != nil {
			return fmt.Sprintf("%s: %v", feature.CodeOf(err), err)
		}
		requireSound(t, plan)
		if d.Cmd == "steps" {
			var text strings.Builder
			for _, step := range plan.Steps {
				fmt.Fprintf(&text, "%s computes %d, emits %d\n", step.Operator, len(step.Computes), len(step.Output))
			}
			return text.String()
		}
		return planner.Explain(outcome.Report.Labels(), plan).String()
	})
}

// requireSound checks that every step has what it needs, and that a fingerprint stands for one output.
func requireSound(t *testing.T, plan *planner.Plan) {
	fingerprints := map[string][]string{}
	for _, step := range plan.Steps {
		available := map[string]bool{}
		for _, input := range step.Inputs() {
			for _, c := range input.Output {
				available[c.ID] = true
			}
		}
		for _, c := range step.Computes {
			for _, input := range c.Inputs() {
				require.True(t, available[input.ID], "%s lacks an input of %s", step.Operator, c.Origin.Feature)
			}
			available[c.ID] = true
		}
		for _, c := range step.Output {
			require.True(t, available[c.ID])
		}
		if same, seen := fingerprints[step.Fingerprint]; seen {
			require.Equal(t, same, feature.IDs(step.Output))
		}
		fingerprints[step.Fingerprint] = feature.IDs(step.Output)
	}
}
