package kernels

import (
	"context"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"fletching/compute"
	"fletching/feature"
	"fletching/internal/batches"
	"fletching/planner"
)

func reduce(step *planner.Step, held *compute.Held, env compute.Env) feature.Stream {
	return func(ctx context.Context, emit func(arrow.RecordBatch) error) error {
		w := newWorkspace(ctx, env)
		defer w.Release()
		values, spec := held.Values, feature.Layout{Partition: feature.Columns(step.Rows.Keys)}
		l, err := sharedLayout(w, env.Shared, step.Input.Rows, spec, true, values, held.Rows)
		if err != nil {
			return err
		}
		r := reduction{w: w, layout: l, groups: wholeRuns(slices.Compact(slices.Clone(l.starts))), arranged: map[string]*series{}}
		for _, c := range step.Computes {
			if values[c.ID], err = r.compute(c, values); err != nil {
				return feature.Blame(c.Origin.Feature, err)
			}
		}
		reduced := own(w, values.Batch(step.Output, r.groups.count))
		return batches.Slices(reduced, feature.BatchRows)(ctx, emit)
	}
}

type reduction struct {
	w      *workspace
	layout *layout
	// groups are the partitions that have rows.
	groups   frames
	arranged map[string]*series
	// firstRows has the first row of each group, once a key has needed it.
	firstRows []int32
}

func (r *reduction) compute(c *feature.Column, values compute.Values) (arrow.Array, error) {
	op, isAggregate := c.Op.(feature.Aggregate)
	if !isAggregate {
		return r.w.take(values[c.Args[0].ID], r.firstRowOfEachGroup())
	}
	var value *series
	if op.Statistic.TakesValue() {
		id := c.Args[0].ID
		if r.arranged[id] == nil {
			arranged, err := r.layout.arrange(r.w, values[id])
			if err != nil {
				return nil, err
			}
			r.arranged[id] = newSeries(r.w, arranged)
		}
		value = r.arranged[id]
	}
	return aggregate(r.w, op.Statistic, value, r.groups, c.Type)
}

func (r *reduction) firstRowOfEachGroup() []int32 {
	if r.firstRows == nil {
		l := r.layout
		byPartition := scratch[int32](r.w, len(l.starts)-1)
		for row, partition := range slices.Backward(l.partitions) {
			byPartition[partition] = int32(row)
		}
		for partition, row := range byPartition {
			if l.starts[partition+1] > l.starts[partition] {
				r.firstRows = append(r.firstRows, row)
			}
		}
	}
	return r.firstRows
}
