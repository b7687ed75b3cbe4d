package kernels

import (
	"fmt"
	"math"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/decimal128"

	"fletching/feature"
	"fletching/internal/vector"
)

// series is a column by position, with what the kernels need to skip its nulls.
type series struct {
	arrow.Array
	validity vector.Bits
	// seen counts the values before each position, and is nil if none is null.
	seen []int32
}

func newSeries(w *workspace, values arrow.Array) *series {
	s := &series{Array: values, validity: vector.Validity(values)}
	if s.validity.Bytes != nil {
		s.seen = scratch[int32](w, values.Len()+1)
		for i := range values.Len() {
			s.seen[i+1] = s.seen[i] + int32(one(s.validity.Get(i)))
		}
	}
	return s
}

// count returns the number of values in a frame.
func (s *series) count(start, end int32) int32 {
	if s.seen == nil {
		return end - start
	}
	return s.seen[end] - s.seen[start]
}

// zeroed returns the values of a fixed-width series as words, with zeroes for its nulls.
func zeroed[T uint64 | float64](w *workspace, s *series) []T {
	each := vector.Width(s.DataType()) / 8
	words := vector.View[T](s.Array)
	if s.seen == nil {
		return words
	}
	cleared := scratch[T](w, len(words))
	for i, word := range words {
		if s.validity.Get(i >> (each - 1)) {
			cleared[i] = word
		}
	}
	return cleared
}

// aggregate returns a statistic of each frame, as an array of type t that w owns.
func aggregate(w *workspace, statistic feature.Statistic, s *series, f frames, t arrow.DataType) (arrow.Array, error) {
	switch statistic.Kind {
	case feature.Size, feature.RowNumber:
		return counts(w, &series{}, f)
	case feature.Count:
		return counts(w, s, f)
	case feature.Sum, feature.Mean:
		if t.ID() == arrow.FLOAT64 {
			return floatSums(w, s, f, statistic.Kind == feature.Mean)
		}
		return exactSums(w, s, f, t)
	case feature.VarSamp, feature.VarPop, feature.StdSamp, feature.StdPop:
		return spreads(w, s, f, statistic.Kind)
	case feature.Min, feature.Max:
		return extremes(w, s, f, statistic.Kind == feature.Max)
	case feature.First, feature.Last:
		return ends(w, s, f, statistic.Kind == feature.Last)
	case feature.Quantile, feature.Mode, feature.Distinct:
		return orderStatistics(w, statistic, s, f)
	default:
		return nil, fmt.Errorf("the arrow engine has no aggregate %q", statistic.Kind)
	}
}

// fillFrames runs a kernel, and makes null the frames that hold fewer than so many values.
func fillFrames[T any](w *workspace, s *series, f frames, least int32, kernel func(out []T, starts, ends []int32) error) (*output[T], error) {
	result := newOutput[T](w, f.count)
	if s.seen != nil || least > 1 || f.runs != nil {
		result.allNull()
	}
	return result, f.each(w, func(first int, starts, ends []int32) error {
		if result.valid.Bytes != nil {
			for i, start := range starts {
				vector.Put(result.valid.Bytes, first+i, s.count(start, ends[i]) >= least)
			}
		}
		return kernel(result.values[first:][:len(starts)], starts, ends)
	})
}

func counts(w *workspace, s *series, f frames) (arrow.Array, error) {
	result := newOutput[int64](w, f.count)
	err := f.each(w, func(first int, starts, ends []int32) error {
		for i, start := range starts {
			result.values[first+i] = int64(s.count(start, ends[i]))
		}
		return nil
	})
	return result.as(feature.Int64), err
}

func floatSums(w *workspace, s *series, f frames, mean bool) (arrow.Array, error) {
	values := zeroed[float64](w, s)
	result, err := fillFrames(w, s, f, 1, func(out []float64, starts, ends []int32) error {
		slidingSums(out, values, starts, ends)
		if mean {
			for i, start := range starts {
				out[i] /= float64(s.count(start, ends[i]))
			}
		}
		return nil
	})
	return result.as(feature.Float64), err
}

func exactSums(w *workspace, s *series, f frames, t arrow.DataType) (arrow.Array, error) {
	if t.ID() == arrow.DECIMAL128 {
		return sumsOfWidth[[2]uint64](w, s, f, t)
	}
	return sumsOfWidth[uint64](w, s, f, t)
}

func sumsOfWidth[T any](w *workspace, s *series, f frames, t arrow.DataType) (arrow.Array, error) {
	values := exact{zeroed[uint64](w, s), t.ID() == arrow.DECIMAL128}
	result, err := fillFrames(w, s, f, 1, func(out []T, starts, ends []int32) error {
		if !slidingTotals(exact{vector.Reinterpret[uint64](out), values.decimals}, values, starts, ends) {
			return feature.ErrOverflow()
		}
		return nil
	})
	return result.as(t), err
}

func fitsDecimal(total wide) bool {
	number := decimal128.New(int64(total.middle), total.low)
	limit := decimal128.GetMaxValue(decimal128.MaxPrecision)
	return number.LessEqual(limit) && number.GreaterEqual(limit.Negate())
}

// spreadOf returns what a variance or deviation takes off the count, and whether it takes a root.
func spreadOf(kind feature.Kind) (ddof int32, root bool) {
	return int32(one(kind == feature.VarSamp || kind == feature.StdSamp)), kind == feature.StdSamp || kind == feature.StdPop
}

func spreads(w *workspace, s *series, f frames, kind feature.Kind) (arrow.Array, error) {
	ddof, root := spreadOf(kind)
	result, err := fillFrames(w, s, f, ddof+1, func(out []float64, starts, ends []int32) error {
		slidingVariances(out, vector.View[float64](s), s.validity, float64(ddof), starts, ends)
		if root {
			for i, variance := range out {
				out[i] = math.Sqrt(variance)
			}
		}
		return nil
	})
	return result.as(feature.Float64), err
}

// pick runs a kernel that names a position for each frame, and returns the values there.
func pick(w *workspace, s *series, f frames, kernel func(out []int32, first int, starts, ends []int32)) (arrow.Array, error) {
	local := w.child(w.workers)
	defer local.Release()
	positions := scratch[int32](local, f.count)
	err := f.each(w, func(first int, starts, ends []int32) error {
		kernel(positions[first:][:len(starts)], first, starts, ends)
		return nil
	})
	if err != nil {
		return nil, err
	}
	return w.take(s.Array, positions)
}

// extremes needs no care for nulls: their keys are the greatest, so one wins only among nulls.
func extremes(w *workspace, s *series, f frames, greatest bool) (arrow.Array, error) {
	local := w.child(w.workers)
	defer local.Release()
	keys, err := keysOf(local, s.Array, ascending+keying(one(greatest)))
	if err != nil {
		return nil, err
	}
	return pick(w, s, f, func(out []int32, _ int, starts, ends []int32) { slidingLeast(out, keys, starts, ends) })
}

func ends(w *workspace, s *series, f frames, last bool) (arrow.Array, error) {
	// present has the position of each value, so the first of a frame is present[seen[start]].
	var present []int32
	if s.seen != nil {
		present = scratch[int32](w, s.Len()+1)
		for position := range s.Len() {
			present[s.seen[position+1]*int32(one(s.validity.Get(position)))] = int32(position)
		}
		present = present[1:]
	}
	return pick(w, s, f, func(out []int32, _ int, starts, ends []int32) {
		for i, start := range starts {
			skipped := int32(0)
			count := s.count(start, ends[i])
			if last {
				skipped = count - 1
			}
			switch {
			case count == 0:
				out[i] = vector.None
			case present == nil:
				out[i] = start + skipped
			default:
				out[i] = present[s.seen[start]+skipped]
			}
		}
	})
}
