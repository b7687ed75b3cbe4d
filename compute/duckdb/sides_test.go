package duckdb_test

import (
	"context"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/stretchr/testify/require"

	"fletching/compute"
	"fletching/compute/duckdb"
	"fletching/compute/enginetest"
	"fletching/feature"
	"fletching/internal/batches"
	"fletching/internal/duck"
	"fletching/planner"
)

func fromJSON(t *testing.T, of arrow.DataType, text string) arrow.Array {
	values, _, err := array.FromJSON(memory.DefaultAllocator, of, strings.NewReader(text))
	require.NoError(t, err)
	return values
}

// tableOf returns a side that is keyed by the first of some arrays, and their columns.
func tableOf(arrays ...arrow.Array) (feature.Side, []*feature.Column) {
	var fields []arrow.Field
	for i, values := range arrays {
		fields = append(fields, arrow.Field{Name: strings.Repeat("c", i+1), Type: values.DataType()})
	}
	rows, byName := enginetest.Table{Batch: array.NewRecordBatch(arrow.NewSchema(fields, nil), arrays, int64(arrays[0].Len()))}.Read()
	var columns []*feature.Column
	for _, field := range fields {
		columns = append(columns, byName[field.Name])
	}
	return feature.Side{Rows: rows, Keys: []feature.Named{{Column: columns[0]}}}, columns
}

func TestValuesOfAnyTypeCrossAJoinIntact(t *testing.T) {
	fixed, stamp := arrow.FixedWidthTypes, &arrow.TimestampType{Unit: arrow.Second, TimeZone: "Europe/Oslo"}
	arrays := append([]arrow.Array{
		fromJSON(t, feature.Int64, `[1, 2, 3, 4, 5]`),
		fromJSON(t, arrow.ListOf(fixed.Duration_ns), `[[1, null], null, [], [-1001], [7]]`),
		fromJSON(t, arrow.ListOf(arrow.Null), `[[null], null, [], [null, null], []]`),
		fromJSON(t, arrow.FixedSizeListOf(2, fixed.Float16), `[[1, 0.5], null, [null, 2], [3, 4], [5, 6]]`),
		fromJSON(t, arrow.MapOf(feature.Text, stamp), `[[{"key": "a", "value": 1}, {"key": "a", "value": 2}], null, [], [], [{"key": "b"}]]`),
		fromJSON(t, arrow.StructOf(arrow.Field{Name: "a", Type: fixed.Time32s, Nullable: true}, arrow.Field{Name: "A", Type: arrow.ListOf(stamp), Nullable: true}),
			`[{"a": 1, "A": [2]}, null, {}, {"a": 4}, {"A": []}]`),
		fromJSON(t, fixed.MonthDayNanoInterval, `[{"months": 1, "days": 2, "nanoseconds": 3}, null, null, {"nanoseconds": -1}, null]`),
		fromJSON(t, &arrow.Decimal256Type{Precision: 60, Scale: 2}, `["1.25", null, "-3", "4", "5"]`),
	}, enginetest.Generate(1, 5).Columns()...)
	left, lefts := tableOf(arrays...)
	right, rights := tableOf(arrays...)
	rows, err := feature.JoinRows(feature.Outer, left, right)
	require.NoError(t, err)
	lookup := feature.NewTimeline("at", left, right, feature.Versions{}, false)
	left.Time.Column, right.Time.Column = lefts[0], rights[0]
	late := feature.NewTimeline("at", left, right, feature.Versions{Known: right.Time}, false)
	h := enginetest.New(t)
	for name, carry := range map[string]func(int) *feature.Column{
		"left": func(i int) *feature.Column { return rows.FromLeft(lefts[i]) }, "right": func(i int) *feature.Column { return rows.FromRight(rights[i]) },
		"lookup": func(i int) *feature.Column { return lookup.Latest(rights[i]) }, "late": func(i int) *feature.Column { return late.Latest(rights[i]) },
	} {
		columns := make([]*feature.Column, len(arrays))
		for i := range columns {
			columns[i] = carry(i)
		}
		results, err := h.Run(t.Context(), feature.DuckDB, columns...)
		require.NoError(t, err, name)
		for i, original := range arrays {
			if original.DataType().ID() == arrow.NULL {
				require.Equal(t, 5, results[i].NullN(), name)
			} else {
				require.Empty(t, enginetest.Difference(original, results[i], 0), "%s: %s", name, original.DataType())
			}
		}
	}
}

func TestAJoinWithoutColumnsStillHasRows(t *testing.T) {
	left, _ := tableOf(fromJSON(t, feature.Int64, `[1, 1, 2, null]`))
	right, _ := tableOf(fromJSON(t, feature.Int64, `[1, 1, 3, null]`))
	h := enginetest.New(t)
	for kind, want := range map[feature.JoinType]int{feature.Inner: 4, feature.Left: 6, feature.Right: 6, feature.Outer: 8} {
		rows, err := feature.JoinRows(kind, left, right)
		require.NoError(t, err)
		results, err := h.Run(t.Context(), feature.DuckDB, rows.Repeat(feature.Int(1)))
		require.NoError(t, err)
		require.Equal(t, want, results[0].Len(), kind)
	}
}

func TestOnlyTheTotalsThatAProbeSeesCanOverflow(t *testing.T) {
	events, in := tableOf(fromJSON(t, feature.Int64, `[1, 1, 1]`), fromJSON(t, feature.Int64, `[10, 20, 30]`),
		fromJSON(t, feature.Int64, `[9223372036854775807, 1, -2]`))
	events.Time.Column = in[1]
	h := enginetest.New(t)
	total := func(times string, versions feature.Versions) ([]arrow.Array, error) {
		labels, at := tableOf(fromJSON(t, feature.Int64, `[1, 1]`), fromJSON(t, feature.Int64, times))
		labels.Time.Column = at[1]
		sum := feature.Total(feature.Statistic{Kind: feature.Sum}, in[2])
		return h.Run(t.Context(), feature.DuckDB, named("total", feature.NewTimeline("at", labels, events, versions, false).Replay(sum)))
	}
	for _, versions := range []feature.Versions{{}, {Known: events.Time}} {
		results, err := total(`[10, 30]`, versions)
		require.NoError(t, err)
		require.Equal(t, []int64{math.MaxInt64, math.MaxInt64 - 1}, results[0].(*array.Int64).Values())
		_, err = total(`[10, 20]`, versions)
		require.Equal(t, feature.Blame("total", feature.ErrOverflow()), err)
	}
}

func TestLiveCallsReadTheClockAfreshAndOutliveAFault(t *testing.T) {
	tableWith := func(text string) enginetest.Table {
		schema := arrow.NewSchema([]arrow.Field{{Name: "text", Type: feature.Text}}, nil)
		return enginetest.Table{Batch: array.NewRecordBatch(schema, []arrow.Array{fromJSON(t, feature.Text, `["`+text+`"]`)}, 1), Volatile: true}
	}
	parameter := tableWith("0")
	_, in := parameter.Read()
	now := feature.Expression(feature.SQL{Text: "epoch_us(now())", Volatile: true}, feature.Int64, nil, in["text"])
	session := enginetest.New(t).Session(t, feature.DuckDB, parameter, now, sql("CAST(c0 AS VARCHAR(9))::BIGINT", feature.Int64, in["text"]))
	for text, want := range map[string]int64{"1": 1, "x": 0, "22": 22, "y": 0, "-3": -3} {
		before := time.Now().UnixMicro()
		err := session.Run(t.Context(), tableWith(text), 1, func(batch arrow.RecordBatch) error {
			require.GreaterOrEqual(t, batch.Column(0).(*array.Int64).Value(0), before)
			require.Equal(t, []int64{want}, batch.Column(1).(*array.Int64).Values())
			return nil
		})
		if want == 0 {
			require.ErrorContains(t, err, "Could not convert string '"+text+"'")
		} else {
			require.NoError(t, err)
		}
	}
}

// Both sides count their rows. Even rows share one key, and odd rows fall into 1000 others.
func TestProbesAndJoinsSpill(t *testing.T) {
	if !*large {
		t.Skip("needs -large")
	}
	const count = 500
	one := fromJSON(t, feature.Int64, `[1]`)
	labels, at := tableOf(one, one)
	events, in := tableOf(one, one)
	labels.Time.Column, events.Time.Column = at[1], in[1]
	stream := func(step *planner.Step) feature.Stream {
		return func(ctx context.Context, emit func(arrow.RecordBatch) error) error {
			return counting(count, len(step.Output))(ctx, func(batch arrow.RecordBatch) error {
				keys, columns := array.NewInt64Builder(memory.DefaultAllocator), batch.Columns()
				for _, n := range batch.Column(0).(*array.Int64).Values() {
					keys.Append(n % 2 * (n % 2000))
				}
				for i, c := range step.Output {
					if c.ID == at[0].ID || c.ID == in[0].ID {
						columns[i] = keys.NewArray()
					}
				}
				return emit(batches.New(columns, feature.BatchRows))
			})
		}
	}
	timeline := feature.NewTimeline("at", labels, events, feature.Versions{}, false)
	joined, err := feature.JoinRows(feature.Outer,
		feature.Side{Rows: labels.Rows, Keys: []feature.Named{labels.Time}}, feature.Side{Rows: events.Rows, Keys: []feature.Named{events.Time}})
	require.NoError(t, err)
	for name, column := range map[string]*feature.Column{
		"latest": timeline.Latest(in[1]),
		"late":   feature.NewTimeline("at", labels, events, feature.Versions{Known: events.Time}, false).Latest(in[1]),
		"window": timeline.Replay(feature.Over(feature.Statistic{Kind: feature.Max}, in[1], feature.Layout{Order: in[1]}, feature.Frame{Extent: feature.LastRows, N: 1000})),
		"join":   joined.FromRight(in[1]),
	} {
		t.Run(name, func(t *testing.T) {
			plan, err := enginetest.Plan(feature.DuckDB, column)
			require.NoError(t, err)
			pool, step, seen := new(duck.Pool), plan.Result(), int64(0)
			defer pool.Close()
			env := compute.Env{Allocator: memory.DefaultAllocator, Workers: 2, Memory: duck.MinMemory, Side: stream(step.Side)}
			require.NoError(t, duckdb.New(pool).Run(step, stream(step.Input), env)(t.Context(), func(batch arrow.RecordBatch) error {
				for _, row := range batch.Column(0).(*array.Int64).Values() {
					if seen++; row != seen-1 {
						t.Fatalf("row %d found row %d", seen-1, row)
					}
				}
				return nil
			}))
			require.EqualValues(t, count*feature.BatchRows, seen)
		})
	}
}
