package duckdb_test

import (
	"fmt"
	"testing"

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
