package duckdb_test

import (
	"fmt"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/stretchr/testify/require"

	"fletching/compute/enginetest"
	"fletching/feature"
)

// BenchmarkSteps shows each kind of step's fixed cost, and how it grows. Half of the rows have one user.
func BenchmarkSteps(b *testing.B) {
	for _, rows := range []int{100, 500_000, 2_000_000} {
		_, in := enginetest.Table{Batch: enginetest.Generate(1, rows, "user", "real", "i16", "ts", "ts_s")}.Read()
		x, layout := in["real"], feature.Layout{Partition: []*feature.Column{in["user"]}, Order: in["ts"]}
		over := func(kind feature.Kind, c *feature.Column) *feature.Column {
			return feature.Over(feature.Statistic{Kind: kind, Fraction: 0.5, N: 10}, c, layout, feature.Frame{Extent: feature.LastRows, N: int64(rows / 10)})
		}
		for _, step := range []struct {
			name   string
			column *feature.Column
		}{
			{"expression", sql("ln(abs(c0) + 1)", feature.Float64, x)},
			{"zone", feature.ClockOf(in["ts_s"]).Days()},
			{"aggregate", feature.Reduce(feature.Statistic{Kind: feature.Sum}, x, feature.Named{Column: in["user"]})},
			{"time", feature.Trailing(feature.Statistic{Kind: feature.Sum}, x, layout, 7, feature.Day, false)},
			{"month", feature.Trailing(feature.Statistic{Kind: feature.Sum}, x, layout, 1, feature.Month, false)},
			{"sum", over(feature.Sum, x)},
			{"variance", over(feature.VarSamp, x)},
			{"last", over(feature.Last, x)},
			{"median", over(feature.Quantile, x)},
			{"distinct", over(feature.Distinct, x)},
			{"mode", over(feature.Mode, in["i16"])},
			{"ema", over(feature.ExponentialMean, x)},
		} {
			b.Run(fmt.Sprint(step.name, "/", rows), func(b *testing.B) {
				h := enginetest.New(b)
				for b.Loop() {
					_, err := h.Run(b.Context(), feature.DuckDB, step.column)
					require.NoError(b, err)
				}
			})
		}
	}
}

// sideOf returns generated rows by user and time, and their columns.
func sideOf(seed uint64, rows int, names ...string) (feature.Side, map[string]*feature.Column) {
	on, in := enginetest.Table{Batch: enginetest.Generate(seed, rows, append(names, "user", "ts")...)}.Read()
	return feature.Side{Rows: on, Keys: []feature.Named{{Column: in["user"]}}, Time: feature.Named{Column: in["ts"]}}, in
}

// BenchmarkProbes has half as many labels as events. Half of each have one user.
func BenchmarkProbes(b *testing.B) {
	for _, rows := range []int{100, 250_000, 1_000_000} {
		labels, _ := sideOf(1, rows/2)
		events, in := sideOf(2, rows, "real", "i16")
		at := feature.NewTimeline("at", labels, events, feature.Versions{}, false)
		late := feature.NewTimeline("at", labels, events, feature.Versions{Known: events.Time}, false)
		x, layout := in["real"], feature.Layout{Partition: []*feature.Column{in["user"]}, Order: in["ts"]}
		week := func(kind feature.Kind, c *feature.Column) *feature.Column {
			return at.Replay(feature.Trailing(feature.Statistic{Kind: kind, Fraction: 0.5}, c, layout, 7, feature.Day, false))
		}
		for _, step := range []struct {
			name   string
			column *feature.Column
		}{
			{"latest", at.Latest(x)},
			{"created", late.Latest(x)},
			{"rolling", at.Replay(feature.Over(feature.Statistic{Kind: feature.Sum}, x, layout, feature.Frame{Extent: feature.LastRows, N: 1000}))},
			{"sum", week(feature.Sum, x)},
			{"median", week(feature.Quantile, x)},
			{"distinct", week(feature.Distinct, x)},
			{"mode", week(feature.Mode, in["i16"])},
		} {
			b.Run(fmt.Sprint(step.name, "/", rows), func(b *testing.B) {
				h := enginetest.New(b)
				for b.Loop() {
					_, err := h.Run(b.Context(), feature.DuckDB, step.column)
					require.NoError(b, err)
				}
			})
		}
	}
}

func BenchmarkLiveExpression(b *testing.B) {
	table := enginetest.Table{Batch: enginetest.Generate(1, 1, "real"), Volatile: true}
	_, in := table.Read()
	for name, op := range map[string]feature.SQL{"plain": {Text: "ln(abs(c0) + 1)"}, "clock": {Text: "epoch(now()) - c0", Volatile: true}} {
		b.Run(name, func(b *testing.B) {
			session := enginetest.New(b).Session(b, feature.DuckDB, table, feature.Expression(op, feature.Float64, nil, in["real"]))
			for b.Loop() {
				require.NoError(b, session.Run(b.Context(), table, 1, func(arrow.RecordBatch) error { return nil }))
			}
		})
	}
}
