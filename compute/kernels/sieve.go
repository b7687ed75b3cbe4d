package kernels

import (
	"cmp"
	"context"
	"math"
	"math/bits"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"fletching/compute"
	"fletching/feature"
	"fletching/internal/parallel"
	"fletching/internal/vector"
	"fletching/planner"
)

// sieve drops the rows of a history that no probe sees, before they are held and sorted.
// It may keep too many, so it never changes a result.
type sieve struct {
	step *planner.Step
	spec *feature.History
	// index numbers the probes' keys. ids and until are by probing row, and one that sees nothing has no id.
	index keyIndex
	ids   []int32
	until []int64
	// seen has, for each key, a bit for each of the periods that its probes look at.
	seen    []uint64
	periods periods
}

// partitionColumn stands for a history's keys once they are numbered.
var partitionColumn = &feature.Column{ID: "partition", Type: arrow.PrimitiveTypes.Int32}

// periods cuts the time between two moments into equal parts. The first and the last of the 64 are the times outside.
type periods struct {
	low, high int64
	shift     uint
}

func periodsOf(low, high int64) periods {
	return periods{low, high, uint(bits.Len64(uint64(high-low) / 62))}
}

func (p periods) of(time int64) uint {
	period := 1 + uint(uint64(time-p.low)>>(p.shift%64))
	if time > p.high {
		period = 63
	}
	if time < p.low {
		period = 0
	}
	return period
}

// between has the bits of the periods that two times and all between them lie in.
func (p periods) between(from, to int64) uint64 {
	return math.MaxUint64 << p.of(from) & (math.MaxUint64 >> (63 - p.of(to)))
}

// worthSieving is false where the probes' keys might fill a larger hash table than the history's would, and than was planned.
func worthSieving(probeKeys []arrow.Array, historyRows int64) bool {
	if len(probeKeys) == 0 || int64(probeKeys[0].Len()) <= historyRows {
		return true
	}
	numbers, ok := probeKeys[0].(*array.Int64)
	if !ok || len(probeKeys) > 1 {
		return false
	}
	// Dense integers need no table.
	low, high := extent(numbers.Values())
	return uint64(high-low) < uint64(numbers.Len())
}

// newSieve returns one that lives as long as w and the probing rows.
func newSieve(w *workspace, step *planner.Step, probes *compute.Held) (_ *sieve, err error) {
	spec := step.Computes[0].Among
	s := &sieve{step: step, spec: spec, index: keyIndex{count: 1}}
	if len(spec.Keys) == 0 {
		s.ids = scratch[int32](w, probes.Rows)
	} else if s.ids, s.index, err = partitionsOf(w, probes.Values.Of(spec.ProbeKeys), purpose{lookups: step.Side.Rows.Count}); err != nil {
		return nil, err
	}
	s.seen = scratch[uint64](w, s.index.count)
	if spec.Time == nil {
		for _, id := range s.ids {
			s.seen[id] = math.MaxUint64
		}
		return s, nil
	}
	setWhereNull(s.ids, probes.Values[spec.Until.ID], vector.None)
	if s.until, err = plainKeys(w, probes.Values[spec.Until.ID], true); err != nil {
		return nil, err
	}
	s.markSeen(s.earliest(w, probes.Values))
	return s, nil
}

// earliest returns the time after which each probe's longest frame starts, or nil if some frame has no such time.
func (s *sieve) earliest(w *workspace, probes compute.Values) (earliest []int64) {
	var starts []string
	for _, c := range s.step.Computes {
		if op := c.Op.(feature.Probe); op.Frame.Extent != feature.Since || op.Statistic.Kind == feature.Shift {
			return nil
		}
		starts = append(starts, c.Args[len(c.Args)-1].ID)
	}
	earliest = unzeroed[int64](w, len(s.until))
	copy(earliest, s.until)
	for _, id := range slices.Compact(slices.Sorted(slices.Values(starts))) {
		for row, after := range vector.View[int64](probes[id]) {
			earliest[row] = min(earliest[row], after)
		}
	}
	return earliest
}

func (s *sieve) markSeen(earliest []int64) {
	low, high := int64(math.MaxInt64), int64(math.MinInt64)
	for row, until := range s.until {
		if s.ids[row] != vector.None {
			if low, high = min(low, until), max(high, until); earliest != nil {
				low = min(low, earliest[row])
			}
		}
	}
	s.periods = periodsOf(low, high)
	var looks [lookahead]uint64
	for first := 0; first < len(s.ids); first += lookahead {
		ids := s.ids[first:min(first+lookahead, len(s.ids))]
		for i := range ids {
			from, to := int64(math.MinInt64), s.until[first+i]
			if s.spec.Forward {
				from, to = to, math.MaxInt64
			} else if earliest != nil {
				from = earliest[first+i]
			}
			looks[i] = s.periods.between(from, to)
		}
		for i, id := range ids {
			if id != vector.None {
				s.seen[id] |= looks[i]
			}
		}
	}
}

// gather holds some columns of the rows that pass, and [partitionColumn]. It shows them to the sweep, if there is one.
func (s *sieve) gather(ctx context.Context, columns wanted, watcher *sweep, env compute.Env) (*compute.Held, error) {
	side := s.step.Side
	needed := feature.IDs(slices.Concat(columns.byPosition, columns.byRow, s.spec.Columns()[len(s.spec.Keys):]))
	listed := slices.DeleteFunc(slices.Clone(side.Output), func(c *feature.Column) bool { return !slices.Contains(needed, c.ID) })
	all := append([]*feature.Column{partitionColumn}, listed...)
	sifted := parallel.Map(env.Side, env.Workers, func(ctx context.Context, batch arrow.RecordBatch) (arrow.RecordBatch, error) {
		w := newWorkspace(ctx, env).child(1)
		defer w.Release()
		return s.sift(w, compute.ValuesOf(side.Output, batch), int(batch.NumRows()), all)
	})
	return compute.Gather(ctx, all, side.Rows.Count, func(ctx context.Context, emit func(arrow.RecordBatch) error) error {
		return sifted(ctx, func(batch arrow.RecordBatch) error {
			return cmp.Or(watcher.add(compute.ValuesOf(all, batch)), emit(batch))
		})
	}, env)
}

// sift returns a new batch of some columns. Where few rows would go, it leaves them in a partition past those of the keys.
func (s *sieve) sift(w *workspace, values compute.Values, rows int, columns []*feature.Column) (arrow.RecordBatch, error) {
	ids, err := s.index.find(w, values.Of(s.spec.Keys), rows)
	if err != nil {
		return nil, err
	}
	times, timeless := []int64(nil), 0
	if s.spec.Time == nil {
		times = scratch[int64](w, rows)
	} else {
		timeless = values[s.spec.Time.ID].NullN()
		setWhereNull(ids, values[s.spec.Time.ID], vector.None)
		if times, err = plainKeys(w, values[s.spec.Time.ID], true); err != nil {
			return nil, err
		}
	}
	partitions, unseen := newFullOutput[int32](w, rows), int32(s.index.count)
	kept := s.mark(w, partitions.values, ids, times)
	values[partitionColumn.ID] = partitions.as(partitionColumn.Type)
	marked := values.Batch(columns, rows)
	if timeless == 0 && kept > rows*3/4 {
		return marked, nil
	}
	defer marked.Release()
	kept = 0
	for row, partition := range partitions.values {
		ids[kept] = int32(row)
		kept += one(partition != unseen)
	}
	return vector.TakeRows(w.ctx, w.mem, marked, ids[:kept])
}

// mark gives each row its partition, and counts those that a probe may see.
func (s *sieve) mark(w *workspace, partitions, ids []int32, times []int64) (kept int) {
	// A loop that only fetches waits for many misses of the cache at once.
	seen, periods, unseen := inOrder(w, s.seen, ids), s.periods, int32(s.index.count)
	partitions, times, seen = partitions[:len(ids)], times[:len(ids)], seen[:len(ids)]
	for row, id := range ids {
		keep := int32(seen[row]>>(periods.of(times[row])%64)) & 1
		partitions[row], kept = unseen^(unseen^id)&-keep, kept+int(keep)
	}
	return kept
}
