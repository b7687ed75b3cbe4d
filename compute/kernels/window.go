package kernels

import (
	"context"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"fletching/compute"
	"fletching/feature"
	"fletching/internal/batches"
	"fletching/internal/parallel"
	"fletching/internal/vector"
	"fletching/planner"
)

// deferred is a window's result before it is put back in row order, which happens batch by
// batch while earlier batches are being sent. Row i has values[index[i]].
type deferred struct {
	values arrow.Array
	index  []int32
}

// windowRun is the state of one Window step.
type windowRun struct {
	step *planner.Step
	env  compute.Env
	rows int
	// results lasts until the last batch is out; inputs only until the windows are computed.
	results, inputs *workspace
	values          compute.Values
	deferred        map[string]deferred
	layouts         map[int]*layout
	arranged        map[string]*series
}

func windows(step *planner.Step, whole arrow.RecordBatch, env compute.Env) feature.Stream {
	return func(ctx context.Context, emit func(arrow.RecordBatch) error) error {
		r := &windowRun{
			step: step, env: env, rows: int(whole.NumRows()),
			results: newWorkspace(ctx, env), inputs: newWorkspace(ctx, env),
			values:   compute.ValuesOf(step.Input.Output, whole),
			deferred: map[string]deferred{}, layouts: map[int]*layout{}, arranged: map[string]*series{},
		}
		defer r.results.Release()
		defer r.inputs.Release()
		for _, c := range step.Computes {
			if err := r.compute(c); err != nil {
				return feature.Blame(c.Origin.Feature, err)
			}
		}
		r.inputs.Release()
		var parts []feature.Stream
		for from := 0; from < r.rows; from += feature.BatchRows {
			parts = append(parts, r.batch(from, min(from+feature.BatchRows, r.rows)))
		}
		return parallel.Concat(parts, env.Workers, 1)(ctx, emit)
	}
}

func (r *windowRun) compute(c *feature.Column) error {
	if err := r.inRowOrder(c.Inputs()); err != nil {
		return err
	}
	if op, ok := c.Op.(feature.Window); ok {
		result, err := r.window(c, op)
		r.deferred[c.ID] = result
		return err
	}
	function, err := compile(r.results, c, r.rows)
	if err == nil {
		r.values[c.ID], err = function(r.results, r.values.Of(c.Args), r.rows)
	}
	return err
}

// inRowOrder makes whole columns of the windows that later columns are computed from.
func (r *windowRun) inRowOrder(columns []*feature.Column) (err error) {
	for _, c := range columns {
		if result, ok := r.deferred[c.ID]; ok && r.values[c.ID] == nil {
			if r.values[c.ID], err = r.results.take(result.values, result.index); err != nil {
				return err
			}
		}
	}
	return nil
}

// layoutOf returns the window's layout, and its number among the step's.
func (r *windowRun) layoutOf(c *feature.Column) (l *layout, number int, err error) {
	number = slices.IndexFunc(r.step.Layouts, func(shared planner.SharedLayout) bool { return slices.Contains(shared.Windows, c) })
	if r.layouts[number] == nil {
		shared := r.step.Layouts[number]
		keyOrder := slices.ContainsFunc(shared.Windows, func(c *feature.Column) bool {
			return c.Op.(feature.Window).Frame.Extent == feature.AllSoFar
		})
		if err = r.inRowOrder(shared.Columns()); err == nil {
			r.layouts[number], err = sharedLayout(r.results, r.env.Shared, r.step.Rows, shared.Layout, keyOrder, r.values, r.rows)
		}
	}
	return r.layouts[number], number, err
}

func (r *windowRun) window(c *feature.Column, op feature.Window) (result deferred, err error) {
	l, number, err := r.layoutOf(c)
	if err != nil {
		return result, err
	}
	args := make([]*series, 2)
	for i, arg := range c.Args {
		key := feature.Fingerprint(number, arg.ID)
		if r.arranged[key] == nil {
			arranged, err := l.arrange(r.inputs, r.values[arg.ID])
			if err != nil {
				return result, err
			}
			r.arranged[key] = newSeries(r.inputs, arranged)
		}
		args[i] = r.arranged[key]
	}
	if !op.Statistic.TakesValue() {
		args[0], args[1] = nil, args[0]
	}
	w := r.inputs.child(r.env.Workers)
	defer w.Release()
	if result, err = l.window(w, op, args[0], args[1], c.Type); err != nil {
		return result, err
	}
	own(r.results, result.values).Retain()
	if op.Frame.Extent == feature.Whole && result.values.Len() < r.rows && result.index == nil {
		result.index = scratch[int32](r.results, r.rows)
	}
	return result, nil
}

func (l *layout) window(w *workspace, op feature.Window, value, since *series, t arrow.DataType) (result deferred, err error) {
	result.index = l.positions
	switch kind, extent := op.Statistic.Kind, op.Frame.Extent; {
	case kind == feature.Shift:
		result.values, err = l.shift(w, value, int(op.Statistic.N))
	case kind == feature.Rank || kind == feature.DenseRank:
		result.values, err = l.ranks(w, kind == feature.DenseRank)
	case kind == feature.ExponentialMean:
		result.values, err = l.exponentialMeans(w, value, op.Statistic.N)
	case kind == feature.RowNumber:
		result.values, err = aggregate(w, op.Statistic, nil, l.trailing(feature.Frame{Extent: feature.SoFar}, nil), t)
	case extent == feature.Whole:
		result.index = l.partitions
		result.values, err = aggregate(w, op.Statistic, value, wholeRuns(l.starts), t)
	case l.nullOrder && (extent == feature.LastSpan || extent == feature.Since):
		err = feature.ErrNullTime()
	case extent == feature.Since:
		result.values, err = aggregate(w, op.Statistic, value, l.trailing(op.Frame, vector.View[int64](since)), t)
	default:
		result.values, err = aggregate(w, op.Statistic, value, l.trailing(op.Frame, nil), t)
	}
	return result, err
}

func (r *windowRun) batch(from, to int) feature.Stream {
	return func(ctx context.Context, emit func(arrow.RecordBatch) error) (err error) {
		arrays := make([]arrow.Array, len(r.step.Output))
		defer batches.Release(arrays)
		for i, c := range r.step.Output {
			switch result := r.deferred[c.ID]; {
			case r.values[c.ID] != nil:
				arrays[i] = array.NewSlice(r.values[c.ID], int64(from), int64(to))
			case result.index == nil:
				arrays[i] = array.NewSlice(result.values, int64(from), int64(to))
			default:
				if arrays[i], err = vector.Take(ctx, r.env.Allocator, 1, result.values, result.index[from:to]); err != nil {
					return err
				}
			}
		}
		return batches.Emit(batches.New(arrays, to-from), emit)
	}
}
