package sqlgen_test

import (
	"strings"
	"testing"

	"github.com/cockroachdb/datadriven"
	"github.com/stretchr/testify/require"

	"fletching/compute/enginetest"
	"fletching/compute/sqlgen"
	"fletching/feature"
	"fletching/planner"
)

func render(t *testing.T, columns ...*feature.Column) string {
	plan, err := enginetest.Plan(feature.DuckDB, columns...)
	require.NoError(t, err)
	var statements []string
	for _, step := range plan.Steps {
		// Of a plan that ends in a probe, the steps that only prepare its times are left out.
		if step == plan.Result() && step.Side != nil || plan.Result().Side == nil && step.Operator != planner.Scan && step.Operator != planner.Filter {
			query, err := sqlgen.Render(step)
			require.NoError(t, err)
			if statements = append(append(statements, query.Setup...), query.Input.Create()); query.Side != nil {
				statements = append(statements, query.Side.Create())
			}
			statements = append(statements, query.Select)
		}
	}
	return strings.Join(statements, ";\n") + ";\n"
}

// TestGolden rewrites testdata when it is given -rewrite.
func TestGolden(t *testing.T) {
	rows, in := enginetest.Table{Batch: enginetest.Generate(1, 1)}.Read()
	x, city := in["f64"], feature.Named{Name: "city", Column: in["city"]}
	byTime := feature.Layout{Partition: []*feature.Column{in["key"]}, Order: in["ts"]}
	of := func(kind feature.Kind, n int64) feature.Statistic { return feature.Statistic{Kind: kind, N: n} }
	square := feature.Multiply(x, x)
	lag := feature.Over(of(feature.Shift, 1), x, byTime, feature.Frame{})
	total := feature.Reduce(of(feature.Sum, 0), in["i8"], city)
	labelRows, label := enginetest.Table{Batch: enginetest.Generate(2, 1)}.Read()
	labels := feature.Side{Rows: labelRows, Keys: []feature.Named{{Column: label["key"]}}, Time: feature.Named{Column: label["ts"]}}
	events := feature.Side{Rows: rows, Keys: []feature.Named{{Column: in["key"]}}, Time: feature.Named{Column: in["ts"]}}
	at := feature.NewTimeline("at", labels, events, feature.Versions{}, false)
	late := feature.NewTimeline("at", labels, events, feature.NewVersions(feature.Named{}, events.Time, []*feature.Column{in["i64"]}), true)
	week := feature.Trailing(of(feature.Sum, 0), x, byTime, 7, feature.Day, false)
	joined, err := feature.JoinRows(feature.Outer, labels, events)
	require.NoError(t, err)
	cases := map[string][]*feature.Column{
		"shared":     {feature.Add(square, feature.Float(0.5)), feature.Divide(square, in["i64"]), in["tags"]},
		"guarded":    {feature.Mask(feature.Add(in["i64"], feature.Int(1)), in["flag"])},
		"expression": {feature.Expression(feature.SQL{Text: "c0 + to_days(c1)"}, in["ts"].Type, nil, in["day"], in["i32"])},
		"lookup":     {feature.Map(in["city"], feature.Lookup{Keys: []any{"Oslo"}, Values: []any{int64(1)}, Strict: true}, feature.Int64)},
		"zone":       {feature.ClockOf(in["ts_s"]).Days()},
		"rows": {
			feature.Over(of(feature.Mean, 0), x, byTime, feature.Frame{Extent: feature.LastRows, N: 5}),
			feature.Over(of(feature.Max, 0), feature.Subtract(x, lag), byTime, feature.Frame{Extent: feature.SoFar}),
			feature.Over(of(feature.Rank, 0), x, feature.Layout{Order: x, Descending: true}, feature.Frame{}),
		},
		"time":        {feature.Trailing(of(feature.Sum, 0), x, byTime, 7, feature.Day, false), feature.Trailing(of(feature.Last, 0), x, byTime, 7, feature.Day, false)},
		"ema":         {feature.Over(of(feature.ExponentialMean, 3), x, byTime, feature.Frame{})},
		"moving-mode": {feature.Over(of(feature.Mode, 0), x, byTime, feature.Frame{Extent: feature.LastRows, N: 5})},
		"aggregate":   {total.Rows.KeyColumns()[0].Column, total, feature.Reduce(of(feature.Mode, 0), x, city)},
		"latest":      {at.Latest(x), at.Latest(in["visit"]), at.Replay(lag)},
		"forward":     {at.AsOf(x, feature.Forward, nil)},
		"window-at":   {at.Replay(week), at.Replay(feature.Over(of(feature.Max, 0), x, byTime, feature.Frame{Extent: feature.LastRows, N: 5}))},
		"corrected":   {late.Latest(x), late.Replay(week)},
		"join":        {joined.FromLeft(label["tags"]), joined.FromRight(x)},
		"unique":      {rows.Unique([]feature.Named{city}, "drop one").Adopt(x)},
		"no-keys":     {feature.Reduce(of(feature.First, 0), in["ts_ns"])},
	}
	datadriven.RunTest(t, "testdata/steps", func(t *testing.T, d *datadriven.TestData) string {
		require.Contains(t, cases, d.Cmd)
		return render(t, cases[d.Cmd]...)
	})
}

func TestSharedValuesAreWrittenOnce(t *testing.T) {
	_, in := enginetest.Table{Batch: enginetest.Generate(1, 1, "f64")}.Read()
	doubled := in["f64"]
	for range 60 {
		doubled = feature.Add(doubled, doubled)
	}
	require.Equal(t, 60, strings.Count(render(t, doubled), "+"))
}
