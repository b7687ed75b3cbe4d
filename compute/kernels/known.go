package kernels

import (
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"fletching/feature"
)

// A task of probes copies out about this many values at a time.
const (
	knownProbes = 4096
	knownValues = 8 * spanRows
)

// amongKnown serves histories whose rows become known late, so that those a probe sees are
// not a range. It copies each probe's rows out side by side, which costs the frames' total
// length, and runs the usual kernel on the copy. A last above zero keeps only so many rows.
func (p *probing) amongKnown(w *workspace, statistic feature.Statistic, value *series, starts []int32, last int64, t arrow.DataType) (arrow.Array, error) {
	tasks := make([][]arrow.Array, (len(starts)+knownProbes-1)/knownProbes)
	err := w.each(len(tasks), func(task int) error {
		var positions []int32
		for next, end := task*knownProbes, min((task+1)*knownProbes, len(starts)); next < end; {
			runs := []int32{0}
			for positions = positions[:0]; next < end && len(positions) < knownValues; next++ {
				positions = p.appendKnown(positions, next, starts[next], last)
				runs = append(runs, int32(len(positions)))
			}
			result, err := aggregateCopy(w, statistic, value, positions, runs, t)
			if err != nil {
				return err
			}
			tasks[task] = append(tasks[task], result)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	result, err := array.Concatenate(slices.Concat(tasks...), w.mem)
	if err != nil {
		return nil, err
	}
	return own(w, result), nil
}

func (p *probing) appendKnown(positions []int32, probe int, start int32, last int64) []int32 {
	first, now := len(positions), p.knownBy[probe]
	for position := p.ends[probe] - 1; position >= start && (last == 0 || int64(len(positions)-first) < last); position-- {
		if p.known[position] <= now && (p.replaced == nil || now < p.replaced[position]) {
			positions = append(positions, position)
		}
	}
	slices.Reverse(positions[first:])
	return positions
}

func aggregateCopy(w *workspace, statistic feature.Statistic, value *series, positions, runs []int32, t arrow.DataType) (arrow.Array, error) {
	local := w.child(1)
	defer local.Release()
	if value != nil {
		copied, err := local.take(value.Array, append([]int32{}, positions...))
		if err != nil {
			return nil, err
		}
		value = newSeries(local, copied)
	}
	result, err := aggregate(local, statistic, value, wholeRuns(runs), t)
	if err != nil {
		return nil, err
	}
	own(w, result).Retain()
	return result, nil
}
