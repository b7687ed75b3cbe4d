package compute

import (
	"context"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"fletching/feature"
	"fletching/internal/batches"
	"fletching/internal/parallel"
	"fletching/internal/vector"
	"fletching/planner"
)

// Values holds arrays by column ID. It borrows them.
type Values map[string]arrow.Array

// ValuesOf names the arrays of a batch by the columns that they are.
func ValuesOf(columns []*feature.Column, batch arrow.RecordBatch) Values {
	values := make(Values, len(columns))
	for i, c := range columns {
		values[c.ID] = batch.Column(i)
	}
	return values
}

// Of returns the arrays of some columns.
func (v Values) Of(columns []*feature.Column) []arrow.Array {
	arrays := make([]arrow.Array, len(columns))
	for i, c := range columns {
		arrays[i] = v[c.ID]
	}
	return arrays
}

// Batch returns a new batch of some columns.
func (v Values) Batch(columns []*feature.Column, rows int) arrow.RecordBatch {
	return batches.New(v.Of(columns), rows)
}

func scan(step *planner.Step, table feature.Table, env Env) feature.Stream {
	names := make([]string, len(step.Computes))
	for i, c := range step.Computes {
		names[i] = c.Op.(feature.Read).Column
	}
	rows := table.Scan(env.Allocator, names)
	if pruner, ok := table.(feature.Pruner); ok && len(step.Bounds) > 0 {
		rows = pruner.ScanWithin(env.Allocator, names, step.Bounds)
	}
	return func(ctx context.Context, emit func(arrow.RecordBatch) error) error {
		return rows(ctx, func(batch arrow.RecordBatch) error {
			if batch.NumRows() == 0 {
				return nil
			}
			return batches.Emit(ValuesOf(step.Computes, batch).Batch(step.Output, int(batch.NumRows())), emit)
		})
	}
}

func filter(step *planner.Step, input feature.Stream, env Env) feature.Stream {
	kept := parallel.Map(input, env.Workers, func(ctx context.Context, batch arrow.RecordBatch) (arrow.RecordBatch, error) {
		values := ValuesOf(step.Input.Output, batch)
		where := values[step.Rows.Where.ID].(*array.Boolean)
		rows := make([]int32, 0, where.Len())
		for i := range where.Len() {
			if where.IsValid(i) && where.Value(i) {
				rows = append(rows, int32(i))
			}
		}
		arrays := make([]arrow.Array, len(step.Output))
		for i, c := range step.Output {
			arrays[i] = values[c.Args[0].ID]
		}
		all := batches.New(arrays, where.Len())
		if len(rows) == where.Len() {
			return all, nil
		}
		defer all.Release()
		return vector.TakeRows(ctx, env.Allocator, all, rows)
	})
	return batches.Resize(env.Allocator, feature.BatchRows, kept)
}

func broadcast(step *planner.Step, input feature.Stream, env Env) feature.Stream {
	return func(ctx context.Context, emit func(arrow.RecordBatch) error) error {
		// One full batch of each total is made, and sliced for every batch of the input.
		repeated := make([]arrow.Array, len(step.Computes))
		defer batches.Release(repeated)
		err := env.Side(ctx, func(totals arrow.RecordBatch) (err error) {
			values, first := ValuesOf(step.Side.Output, totals), make([]int32, feature.BatchRows)
			for i, c := range step.Computes {
				if repeated[i], err = vector.Take(ctx, env.Allocator, 1, values[c.Args[0].ID], first); err != nil {
					return err
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
		return input(ctx, func(batch arrow.RecordBatch) error {
			values := ValuesOf(step.Input.Output, batch)
			for i, c := range step.Computes {
				values[c.ID] = array.NewSlice(repeated[i], 0, batch.NumRows())
				defer values[c.ID].Release()
			}
			return batches.Emit(values.Batch(step.Output, int(batch.NumRows())), emit)
		})
	}
}

func appendRows(step *planner.Step, input feature.Stream, env Env) feature.Stream {
	return func(ctx context.Context, emit func(arrow.RecordBatch) error) error {
		from := func(side *planner.Step, right bool) func(arrow.RecordBatch) error {
			return func(batch arrow.RecordBatch) error {
				values, rows := ValuesOf(side.Output, batch), int(batch.NumRows())
				for _, c := range step.Computes {
					if values[c.ID] = values[c.Args[0].ID]; c.Op.(feature.Joined).Right != right {
						values[c.ID] = array.MakeArrayOfNull(env.Allocator, c.Type, rows)
						defer values[c.ID].Release()
					}
				}
				return batches.Emit(values.Batch(step.Output, rows), emit)
			}
		}
		if err := input(ctx, from(step.Input, false)); err != nil {
			return err
		}
		return env.Side(ctx, from(step.Side, true))
	}
}
