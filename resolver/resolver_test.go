package resolver_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/cockroachdb/datadriven"
	"github.com/stretchr/testify/require"

	"fletching/feature"
	"fletching/internal/golden"
	"fletching/resolver"
)

func same(call *feature.Call) *feature.Column { return call.Input() }

func operation(name, pattern string, change func(*feature.Group)) *feature.Group {
	group := &feature.Group{Name: name, Forms: []feature.Form{{Pattern: pattern}}, Build: same}
	change(group)
	return group
}

var custom = []*feature.Group{
	operation("sales_score", "score", func(g *feature.Group) { g.Domain, g.Families = "sales", []string{"scores"} }),
	operation("risk_score", "score", func(g *feature.Group) { g.Domain, g.Families = "risk", []string{"scores"} }),
	operation("better_trim", "trim", func(g *feature.Group) { g.Overrides = []string{"string"} }),
	operation("sql_only", "sqlish", func(g *feature.Group) { g.Engines = []string{feature.DuckDB} }),
	operation("crashing", "reverse", func(g *feature.Group) {
		g.Suits = func(context.Context, feature.Connection) bool { panic("broken matcher") }
	}),
	operation("european", "vat", func(g *feature.Group) {
		g.Suits = func(_ context.Context, c feature.Connection) bool { return strings.HasPrefix(c.Handle(), "eu") }
	}),
	operation("powers", "powers", func(g *feature.Group) {
		g.Build, g.BuildParts = nil, func(call *feature.Call) (parts []feature.Named, _ error) {
			for power := call.Input(); len(parts) < 3; power = feature.Multiply(power, call.Input()) {
				parts = append(parts, feature.Named{Name: fmt.Sprint(len(parts) + 1), Column: power})
			}
			return parts, nil
		}
	}),
	{
		Name: "Margin", Names: []string{"margin"}, Inputs: feature.Names("amount", "fee"),
		Build: func(call *feature.Call) *feature.Column {
			call.Surface("fee")
			return feature.Subtract(call.Inputs[0].Column, call.Inputs[1].Column)
		},
	},
}

// "resolve" prints the records, then the result's columns; "groups" prints each endpoint's columns.
func TestResolution(t *testing.T) {
	golden.Run(t, custom, func(t *testing.T, d *datadriven.TestData, outcome golden.Outcome) string {
		if outcome.Err != nil {
			return fmt.Sprintf("%s: %v", feature.CodeOf(outcome.Err), outcome.Err)
		}
		var text strings.Builder
		if d.Cmd == "groups" {
			parts, err := outcome.Resolution.Parts()
			require.NoError(t, err)
			for _, part := range parts {
				fmt.Fprintf(&text, "%s on %s: %s\n", part.Group, part.Columns[0].Column.Rows, strings.Join(feature.NamesOf(part.Columns), ", "))
			}
			return text.String()
		}
		for _, record := range outcome.Report.Records {
			fmt.Fprintf(&text, "%s: %s, %s, from %s", record.Feature, record.Group, record.Type, record.Source)
			if record.Connection != "" {
				fmt.Fprintf(&text, " via %s", record.Connection)
			}
			if len(record.Options) > 0 {
				fmt.Fprintf(&text, " %v", map[string]any(record.Options))
			}
			text.WriteString("\n")
		}
		whole, err := outcome.Resolution.Table()
		if err != nil {
			return text.String() + err.Error()
		}
		return text.String() + "=> " + strings.Join(feature.NamesOf(whole.Columns), ", ")
	})
}

func TestBadGroupsAreRefused(t *testing.T) {
	for message, groups := range map[string][]*feature.Group{
		`two feature groups are named "powers"`: {custom[6], custom[6]},
		"must set one of Build and BuildParts":  {{Name: "idle"}},
		`needs a Kind for its option "size"`:    {operation("sized", "cut", func(g *feature.Group) { g.Options = []feature.Option{{Name: "size"}} })},
		`what follows the last "__"`:            {operation("cut", "__cut", func(*feature.Group) {})},
		`spells the option "size"`:              {operation("sized", "cut_{size}", func(*feature.Group) {})},
	} {
		_, err := resolver.New(resolver.Catalog{Groups: groups})
		require.ErrorContains(t, err, message)
	}
}
