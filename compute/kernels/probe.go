package kernels

import (
	"context"
	"math"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"fletching/compute"
	"fletching/feature"
	"fletching/internal/batches"
	"fletching/internal/vector"
	"fletching/planner"
)

// probes answers all its rows at once, in the history's order, so that frames slide instead of being summed anew.
func probes(step *planner.Step, input feature.Stream, env compute.Env) feature.Stream {
	spec := step.Computes[0].Among
	var looked wanted
	for _, c := range step.Computes {
		if statistic := c.Op.(feature.Probe).Statistic; statistic.Kind == feature.Shift && spec.Known == nil {
			looked.byRow = append(looked.byRow, c.Args[0])
		} else if statistic.TakesValue() {
			looked.byPosition = append(looked.byPosition, c.Args[0])
		}
	}
	if env.Live() {
		return withHistory(step, spec, looked, env, func(h *history) feature.Stream {
			if env.Loading() {
				h.warm(step, env)
			}
			return compute.Hold(step.Input, input, env, func(held *compute.Held) feature.Stream { return h.answer(step, held, env) })
		})
	}
	return compute.Hold(step.Input, input, env, func(held *compute.Held) feature.Stream {
		if worthSieving(held.Values.Of(spec.ProbeKeys), step.Side.Rows.Count) {
			return answerOnce(step, looked, held, env)
		}
		return withHistory(step, spec, looked, env, func(h *history) feature.Stream { return h.answer(step, held, env) })
	})
}

// answerOnce loads only as much of the history as some probes need.
func answerOnce(step *planner.Step, looked wanted, probes *compute.Held, env compute.Env) feature.Stream {
	return func(ctx context.Context, emit func(arrow.RecordBatch) error) error {
		w := newWorkspace(ctx, env)
		defer w.Release()
		through, err := newSieve(w, step, probes)
		if err != nil {
			return err
		}
		watcher := newSweep(w, through)
		held, err := through.gather(ctx, looked, watcher, env)
		if err != nil {
			return err
		}
		defer held.Release()
		latest, err := watcher.finish()
		if err != nil {
			return err
		} else if latest != nil {
			return answerEach(w, step, probes, emit, func(c *feature.Column) (arrow.Array, error) { return w.take(held.Values[c.Args[0].ID], latest) })
		}
		h, _, err := newHistory(ctx, through.spec, looked, held, env, func(h *history) (err error) {
			defer held.Drop(partitionColumn.ID)
			h.index = through.index
			h.positions, h.starts, err = distribute(h.memory, vector.View[int32](held.Values[partitionColumn.ID]), h.index.count+1)
			return err
		})
		if err != nil {
			return err
		}
		defer h.Release()
		w.Release()
		return h.answer(step, probes, env)(ctx, emit)
	}
}

func (h *history) answer(step *planner.Step, held *compute.Held, env compute.Env) feature.Stream {
	return func(ctx context.Context, emit func(arrow.RecordBatch) error) error {
		w := newWorkspace(ctx, env)
		defer w.Release()
		p, err := h.locate(w, step.Computes[0].Among, held.Values, held.Rows)
		if err != nil {
			return err
		}
		return answerEach(w, step, held, emit, func(c *feature.Column) (arrow.Array, error) { return p.compute(w, c) })
	}
}

// answerEach computes a step's columns, which w owns, and emits them beside the probing rows.
func answerEach(w *workspace, step *planner.Step, probes *compute.Held, emit func(arrow.RecordBatch) error, answer func(*feature.Column) (arrow.Array, error)) (err error) {
	arrays := probes.Values.Of(step.Output)
	for i, c := range step.Output {
		if arrays[i] == nil {
			if arrays[i], err = answer(c); err != nil {
				return feature.Blame(c.Origin.Feature, err)
			}
		}
	}
	return batches.Slices(own(w, batches.New(arrays, probes.Rows)), feature.BatchRows)(w.ctx, emit)
}

// warm answers a row of nulls, so that what the kernels derive from whole columns is ready before the first live call.
func (h *history) warm(step *planner.Step, env compute.Env) {
	held := &compute.Held{Values: compute.Values{}, Rows: 1}
	for _, c := range step.Input.Output {
		nulls := array.MakeArrayOfNull(env.Allocator, c.Type, 1)
		defer nulls.Release()
		held.Values[c.ID] = nulls
	}
	// A fault is for the call that meets it to report.
	_ = h.answer(step, held, env)(context.Background(), func(arrow.RecordBatch) error { return nil })
}

// probing is the probing rows, sorted by partition and time.
type probing struct {
	*history
	values compute.Values
	// rows has the row of each probe, and places the probe of each row; both are nil for a single row.
	rows, places []int32
	// Each probe sees the positions from its floor up to its end.
	floors, ends []int32
	knownBy      []int64
	// framed and shifted remember the results of startsOf and rowsBack, which several columns share.
	framed  map[framing][]int32
	shifted map[int64][]int32
}

type framing struct {
	rows  int64
	after string
}

func (h *history) locate(w *workspace, spec *feature.History, values compute.Values, n int) (*probing, error) {
	ids, err := h.index.find(w, values.Of(spec.ProbeKeys), n)
	if err != nil {
		return nil, err
	}
	times := scratch[int64](w, n)
	if spec.Until != nil {
		setWhereNull(ids, values[spec.Until.ID], vector.None)
		if times, err = plainKeys(w, values[spec.Until.ID], true); err != nil {
			return nil, err
		}
	}
	p := &probing{history: h, values: values, floors: scratch[int32](w, n), ends: scratch[int32](w, n), framed: map[framing][]int32{}, shifted: map[int64][]int32{}}
	if n > 1 {
		if err := p.sort(w, ids, times); err != nil {
			return nil, err
		}
	}
	ids, times = inOrder(w, ids, p.rows), inOrder(w, times, p.rows)
	if spec.KnownBy != nil {
		knownBy, err := plainKeys(w, values[spec.KnownBy.ID], true)
		if err != nil {
			return nil, err
		}
		p.knownBy = inOrder(w, knownBy, p.rows)
	}
	return p, w.blocks(n, func(from, to int) {
		for i := from; i < to; i++ {
			if ids[i] != vector.None {
				p.floors[i], p.ends[i] = h.seen(spec, ids[i], times[i])
			}
		}
	})
}

// seen returns the positions of a partition that a time sees; looking forward, just the first.
func (h *history) seen(spec *feature.History, partition int32, time int64) (floor, end int32) {
	floor, end = h.starts[partition], h.timed[partition]
	if spec.Time == nil {
		return floor, end
	}
	split := floor + h.countUpTo(floor, end, time, spec.Strict == spec.Forward)
	if spec.Forward {
		return split, min(split+1, end)
	}
	return floor, split
}

// countUpTo counts the times of a sorted range that are before one, or also those equal to it.
func (h *history) countUpTo(from, to int32, time int64, inclusive bool) int32 {
	if from == to || !inclusive && time == math.MinInt64 {
		return 0
	}
	// A binary search without a branch, which would be guessed wrong half the time.
	keys, last, count := h.keys[from:to], time-int64(one(!inclusive)), 0
	for left := len(keys); left > 1; left -= left / 2 {
		count += left / 2 & -one(keys[count+left/2-1] <= last)
	}
	return int32(count + one(keys[count] <= last))
}

func (p *probing) sort(w *workspace, ids []int32, times []int64) error {
	n := len(ids)
	keys := scratch[int64](w, n)
	for row, id := range ids {
		keys[row] = int64(id)
	}
	p.rows, p.places = sequence(w, n), scratch[int32](w, n)
	if err := sortRuns(w, keys, p.rows, []int32{0, int32(n)}); err != nil {
		return err
	}
	var runs []int32
	for i, key := range keys {
		if i == 0 || key != keys[i-1] {
			runs = append(runs, int32(i))
		}
	}
	if err := sortRuns(w, inOrder(w, times, p.rows), p.rows, append(runs, int32(n))); err != nil {
		return err
	}
	return invert(w, p.places, p.rows)
}

// inOrder returns values by probe, given them by row and the probes' rows, or the reverse.
func inOrder[T any](w *workspace, values []T, rows []int32) []T {
	if rows == nil {
		return values
	}
	sorted := unzeroed[T](w, len(rows))
	// Nothing cancels this, so an error is a block's panic, which must not leave values unwritten.
	if err := vector.Blocks(context.Background(), w.workers, len(rows), func(from, to int) { vector.Gather(sorted[from:to], values, rows[from:to]) }); err != nil {
		panic(err)
	}
	return sorted
}

func (p *probing) compute(w *workspace, c *feature.Column) (arrow.Array, error) {
	op := c.Op.(feature.Probe)
	if op.Statistic.Kind == feature.Shift && p.unmoved[c.Args[0].ID] != nil {
		return w.take(p.unmoved[c.Args[0].ID], p.rowsBack(w, op.Statistic.N))
	}
	var value *series
	if op.Statistic.TakesValue() {
		value = p.columns[c.Args[0].ID]
	}
	var frame framing
	switch {
	case op.Statistic.Kind == feature.Shift:
		frame.rows = op.Statistic.N + 1
	case op.Frame.Extent == feature.LastRows:
		frame.rows = op.Frame.N
	case op.Frame.Extent == feature.Since:
		frame.after = c.Args[len(c.Args)-1].ID
	}
	starts, err := p.startsOf(w, frame)
	if err != nil {
		return nil, err
	}
	// What is only put in row order leaves its memory to the next column.
	sorted := w
	if p.places != nil {
		sorted = w.child(w.workers)
		defer sorted.Release()
	}
	var result arrow.Array
	if p.known != nil {
		result, err = p.amongKnown(sorted, op.Statistic, value, starts, frame.rows, c.Type)
	} else {
		result, err = aggregate(sorted, op.Statistic, value, listed(starts, p.ends), c.Type)
	}
	if err != nil {
		return nil, err
	}
	return w.take(result, p.places)
}

// rowsBack returns, for each probing row, the row of the history that is n before the last one that it sees.
func (p *probing) rowsBack(w *workspace, n int64) []int32 {
	if p.shifted[n] == nil {
		rows := unzeroed[int32](w, len(p.ends))
		for i, end := range p.ends {
			if rows[i] = vector.None; int64(end-p.floors[i]) > n {
				rows[i] = p.rowAt[int64(end)-1-n]
			}
		}
		p.shifted[n] = inOrder(w, rows, p.places)
	}
	return p.shifted[n]
}

func (p *probing) startsOf(w *workspace, frame framing) ([]int32, error) {
	if frame.after == "" && (frame.rows == 0 || p.known != nil) {
		return p.floors, nil
	}
	if starts := p.framed[frame]; starts != nil {
		return starts, nil
	}
	starts := scratch[int32](w, len(p.ends))
	p.framed[frame] = starts
	if frame.after == "" {
		for i, end := range p.ends {
			starts[i] = int32(max(int64(p.floors[i]), int64(end)-frame.rows))
		}
		return starts, nil
	}
	after := inOrder(w, vector.View[int64](p.values[frame.after]), p.rows)
	return starts, w.blocks(len(starts), func(from, to int) {
		for i := from; i < to; i++ {
			starts[i] = p.floors[i] + p.countUpTo(p.floors[i], p.ends[i], after[i], true)
		}
	})
}
