package kernels

import (
	"sort"

	"fletching/feature"
)

// spanRows is the usual size of a parallel task, whose scratch stays in the processor's cache.
// Tasks do not depend on the number of cores, so neither does the rounding of sums.
const spanRows = 32 << 10

// frames are ranges of a layout's positions, one for each value wanted: for each row of a
// window, for each partition of a reduction. Their ends never step back.
type frames struct {
	count int
	// cuts has the first frame of each task, then count. They are multiples of 8, so that
	// tasks never share a byte of a bitmap.
	cuts []int
	// fill gives the first position of the frames from first on, and the one past their last.
	fill func(first int, starts, ends []int32)
	// runs is set when the frames do not overlap, and has the start of each, then the end of the last.
	runs []int32
	// full says that none is empty.
	full bool
}

// each runs a kernel on every task's frames.
func (f frames) each(w *workspace, kernel func(first int, starts, ends []int32) error) error {
	if f.count == 1 {
		// A live call usually has one, and setting up tasks would be most of its cost.
		frame := make([]int32, 2)
		f.fill(0, frame[:1], frame[1:])
		return kernel(0, frame[:1], frame[1:])
	}
	return w.each(len(f.cuts)-1, func(task int) error {
		local := w.child(1)
		defer local.Release()
		first, n := f.cuts[task], f.cuts[task+1]-f.cuts[task]
		starts, ends := unzeroed[int32](local, n), unzeroed[int32](local, n)
		f.fill(first, starts, ends)
		return kernel(first, starts, ends)
	})
}

// wholeRuns returns one frame for each run between two starts.
func wholeRuns(runs []int32) frames {
	return frames{count: len(runs) - 1, cuts: cutRuns(runs, 8), runs: runs, fill: func(first int, starts, ends []int32) {
		copy(starts, runs[first:])
		copy(ends, runs[first+1:])
	}}
}

// listed returns frames whose starts and ends are at hand.
func listed(starts, ends []int32) frames {
	f := frames{count: len(starts), cuts: make([]int, 0, 2), fill: func(first int, someStarts, someEnds []int32) {
		copy(someStarts, starts[first:])
		copy(someEnds, ends[first:])
	}}
	// As below, a task covers at least as many new positions as its first frame holds.
	for cut := 0; cut < f.count; {
		f.cuts = append(f.cuts, cut)
		goal := int(ends[cut]) + int(ends[cut]-starts[cut])
		far := sort.Search(f.count-cut, func(i int) bool { return int(ends[cut+i]) >= goal })
		cut += (max(far, spanRows/8) + 7) &^ 7
	}
	f.cuts = append(f.cuts, f.count)
	return f
}

// trailing returns the frame that ends at each position. since has the start of each Since frame.
func (l *layout) trailing(frame feature.Frame, since []int64) frames {
	f := frames{count: l.rows(), full: true, fill: func(first int, starts, ends []int32) {
		for i := range ends {
			ends[i] = int32(first + i + 1)
		}
		l.eachPartition(first, first+len(starts), func(partition, from, to int) {
			l.frameStarts(frame, since, int(l.starts[partition]), from, starts[from-first:to-first])
		})
	}}
	// A task may begin inside a partition, and then first covers its first frame. Making it
	// at least that long keeps the total linear.
	for cut := 0; cut < f.count; {
		var start, end [1]int32
		f.fill(cut, start[:], end[:])
		f.cuts = append(f.cuts, cut)
		cut += max(spanRows, (cut-int(start[0]))&^7)
	}
	f.cuts = append(f.cuts, f.count)
	return f
}

// onward returns the frame from each position to the end of its partition, for kernels that look only at its start.
func (l *layout) onward() frames {
	f := frames{count: l.rows(), full: true, fill: func(first int, starts, ends []int32) {
		l.eachPartition(first, first+len(starts), func(partition, from, to int) {
			for position := from; position < to; position++ {
				starts[position-first], ends[position-first] = int32(position), l.starts[partition+1]
			}
		})
	}}
	for cut := 0; cut < f.count; cut += spanRows {
		f.cuts = append(f.cuts, cut)
	}
	f.cuts = append(f.cuts, f.count)
	return f
}

// eachPartition visits the part of each partition that lies between two positions.
func (l *layout) eachPartition(from, to int, visit func(partition, from, to int)) {
	for partition := l.partitionAt(from); from < to; partition++ {
		if end := min(int(l.starts[partition+1]), to); end > from {
			visit(partition, from, end)
			from = end
		}
	}
}

// frameStarts fills in the starts of the positions from first on, in a partition that begins at floor.
func (l *layout) frameStarts(frame feature.Frame, since []int64, floor, first int, starts []int32) {
	keys, open := l.keys, int64(one(!frame.Closed))
	search := func(inside func(position int) bool) int {
		return floor + sort.Search(first-floor, func(i int) bool { return inside(floor + i) })
	}
	switch frame.Extent {
	case feature.LastRows:
		for i := range starts {
			starts[i] = int32(max(floor, first+i+1-int(frame.N)))
		}
	case feature.LastSpan:
		reach := uint64(frame.N - open)
		start := search(func(position int) bool { return uint64(keys[first]-keys[position]) <= reach })
		// Each turn moves one of the two ends, without a branch that would be guessed wrong half the time.
		for i, own := 0, keys[first:][:len(starts)]; i < len(own); {
			starts[i] = int32(start)
			outside := one(uint64(own[i]-keys[start]) > reach)
			start, i = start+outside, i+1-outside
		}
	case feature.Since:
		start := search(func(position int) bool { return keys[position] >= since[first]+open })
		for i, after := range since[first:][:len(starts)] {
			for start > floor && keys[start-1] >= after+open {
				start--
			}
			for start < first+i && keys[start] < after+open {
				start++
			}
			starts[i] = int32(start)
		}
	case feature.SoFar:
		for i := range starts {
			starts[i] = int32(floor)
		}
	default:
		clear(starts)
	}
}
