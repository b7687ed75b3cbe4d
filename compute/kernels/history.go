package kernels

import (
	"context"
	"math"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"fletching/compute"
	"fletching/feature"
	"fletching/internal/vector"
	"fletching/planner"
)

// history is a step's side, laid out for looking up by key and time. It is read-only once loaded.
type history struct {
	*layout
	// timed has the end of each partition's rows that have a time.
	timed []int32
	// known and replaced are by position, and nil unless rows become known late.
	known, replaced []int64
	columns         map[string]*series
	// unmoved columns stay in row order, since only single values are taken from them. rowAt then has the row at each position.
	unmoved compute.Values
	rowAt   []int32
}

// wanted is what a step reads of its side.
type wanted struct{ byPosition, byRow []*feature.Column }

func (w wanted) key(spec *feature.History) string {
	ids := func(columns []*feature.Column) []string {
		return slices.Compact(slices.Sorted(slices.Values(feature.IDs(columns))))
	}
	return feature.Fingerprint(spec.LayoutID(), ids(w.byPosition), ids(w.byRow))
}

// withHistory loads a step's side, or finds it in memory, and streams what then makes of it.
func withHistory(step *planner.Step, spec *feature.History, values wanted, env compute.Env, then func(*history) feature.Stream) feature.Stream {
	return func(ctx context.Context, emit func(arrow.RecordBatch) error) error {
		key := func() string { return values.key(spec) }
		h, done, err := compute.Resident(ctx, env, key, func(env compute.Env) (*history, int64, error) {
			held, err := compute.Gather(ctx, step.Side.Output, step.Side.Rows.Count, env.Side, env)
			if err != nil {
				return nil, 0, err
			}
			defer held.Release()
			return newHistory(ctx, spec, values, held, env, func(h *history) error { return h.partition(held.Values.Of(spec.Keys), false, held.Rows) })
		})
		if err != nil {
			return err
		}
		defer done()
		return then(h)(ctx, emit)
	}
}

// newHistory lays out rows that it first has partitioned. It returns the history, which the caller releases, and its size.
func newHistory(ctx context.Context, spec *feature.History, columns wanted, held *compute.Held, env compute.Env, partition func(*history) error) (h *history, bytes int64, err error) {
	h = &history{layout: &layout{memory: newWorkspace(ctx, env)}, columns: map[string]*series{}, unmoved: compute.Values{}}
	h.Retain()
	if err = partition(h); err == nil {
		bytes, err = h.layOut(spec, columns, held)
	}
	if err != nil {
		h.Release()
	}
	return h, bytes, err
}

func (h *history) layOut(spec *feature.History, columns wanted, held *compute.Held) (bytes int64, err error) {
	w, values := h.memory.child(h.memory.workers), held.Values
	defer w.Release()
	// Fresh memory is costly, so each column is dropped as early as it can be, for the next to reuse.
	dropAllBut := func(more ...*feature.Column) {
		for _, c := range spec.Columns() {
			if !slices.ContainsFunc(slices.Concat(columns.byPosition, columns.byRow, more), func(kept *feature.Column) bool { return kept != nil && kept.ID == c.ID }) {
				held.Drop(c.ID)
			}
		}
	}
	dropAllBut(spec.Time, spec.Known, spec.Replaced)
	if err := h.order(feature.Layout{Order: spec.Time}, values); err != nil {
		return 0, err
	}
	if err := h.findTimes(w, spec, values); err != nil {
		return 0, err
	}
	dropAllBut()
	for _, c := range columns.byPosition {
		if h.columns[c.ID] == nil {
			arranged, err := h.arrange(w, values[c.ID])
			if err != nil {
				return 0, err
			}
			own(h.memory, arranged).Retain()
			held.Drop(c.ID)
			h.columns[c.ID] = newSeries(h.memory, arranged)
			// Kernels may derive as much again from it.
			bytes += int64(arranged.Data().SizeInBytes()) + 16*int64(held.Rows)
		}
	}
	for _, c := range columns.byRow {
		if h.columns[c.ID] == nil && h.unmoved[c.ID] == nil {
			h.unmoved[c.ID] = values[c.ID]
			own(h.memory, values[c.ID]).Retain()
			bytes += int64(values[c.ID].Data().SizeInBytes())
		}
	}
	if len(h.unmoved) > 0 {
		h.rowAt, err = h.rowsByPosition(h.memory)
	}
	return bytes + h.bytes() + int64(8*(len(h.known)+len(h.replaced))+4*len(h.rowAt)), err
}

// findTimes sets aside the rows without a time, and orders equal times by when they became known.
func (h *history) findTimes(w *workspace, spec *feature.History, values compute.Values) (err error) {
	if h.timed = h.starts[1:]; h.nullOrder {
		h.timed = slices.Clone(h.timed)
		for row := range vector.Validity(values[spec.Time.ID]).Zeroes(h.rows()) {
			partition := int32(0)
			if h.partitions != nil {
				partition = h.partitions[row]
			}
			h.timed[partition]--
		}
	}
	if spec.Known == nil {
		return nil
	}
	if h.known, err = h.ticks(w, values[spec.Known.ID]); err != nil {
		return err
	}
	var ties []int32
	h.eachPartition(0, h.rows(), func(_, from, to int) {
		for position := from; position < to; position++ {
			if position == from || h.keys[position] != h.keys[position-1] {
				ties = append(ties, int32(position))
			}
		}
	})
	if err := h.sortWithin(w, h.known, append(ties, int32(h.rows()))); err != nil || spec.Replaced == nil {
		return err
	}
	h.replaced, err = h.ticks(w, values[spec.Replaced.ID])
	return err
}

// ticks returns times by position, with the end of time for a null.
func (h *history) ticks(w *workspace, times arrow.Array) ([]int64, error) {
	arranged, err := h.arrange(w, times)
	if err != nil {
		return nil, err
	}
	keys, err := plainKeys(w, arranged, true)
	if err != nil {
		return nil, err
	}
	ticks := scratch[int64](h.memory, h.rows())
	copy(ticks, keys)
	setWhereNull(ticks, arranged, math.MaxInt64)
	return ticks, nil
}
