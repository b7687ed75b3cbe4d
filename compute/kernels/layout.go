package kernels

import (
	"slices"
	"sync/atomic"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/bitutil"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"fletching/compute"
	"fletching/feature"
	"fletching/internal/vector"
)

// layout is the rows sorted by partition, then order, then row number. A place in that
// sequence is a position. A finished layout is read-only, and may serve several runs.
type layout struct {
	// positions and partitions are by row. positions is nil where every row is its own position.
	positions, partitions []int32
	// starts has the first position of each partition, then the row count. Partitions may be empty.
	starts []int32
	// keys has the order's key at each position, and is nil without an order.
	keys      []int64
	nullOrder bool
	// sorted is set if rows had to move within their partitions.
	sorted bool
	index  keyIndex

	memory     *workspace
	references atomic.Int32
}

// Retain implements compute.Shared.
func (l *layout) Retain() { l.references.Add(1) }

// Release implements compute.Shared.
func (l *layout) Release() {
	if l.references.Add(-1) == 0 {
		l.memory.Release()
	}
}

func (l *layout) bytes() int64 {
	// A key in a table takes a slot or more, a hash, and itself.
	const keyBytes = 64
	return int64(4*(len(l.positions)+len(l.partitions)) + 8*len(l.keys) + keyBytes*len(l.starts))
}

func (l *layout) rows() int { return int(l.starts[len(l.starts)-1]) }

// partitionAt returns the partition that holds a position.
func (l *layout) partitionAt(position int) int {
	after, _ := slices.BinarySearch(l.starts, int32(position)+1)
	return after - 1
}

// sharedLayout returns a layout that w owns, from the shelf if another endpoint left it there.
func sharedLayout(w *workspace, shelf *compute.Shelf, on *feature.Rows, spec feature.Layout, keyOrder bool, values compute.Values, rows int) (*layout, error) {
	key := feature.Fingerprint(on.ID, spec.ID(), keyOrder)
	if on.Volatile || slices.ContainsFunc(spec.Columns(), func(c *feature.Column) bool { return c.Volatile }) {
		shelf = nil
	}
	if shelf != nil {
		if found := shelf.Get(key); found != nil {
			return own(w, found.(*layout)), nil
		}
	}
	l := own(w, &layout{memory: w.child(w.workers)})
	l.Retain()
	if err := l.partition(values.Of(spec.Partition), keyOrder, rows); err != nil {
		return nil, err
	}
	if err := l.order(spec, values); err != nil {
		return nil, err
	}
	if shelf != nil {
		shelf.Put(key, l, l.bytes())
	}
	return l, nil
}

// partition is the first half of building a layout, and order the second.
func (l *layout) partition(columns []arrow.Array, keyOrder bool, rows int) error {
	w := l.memory.child(l.memory.workers)
	defer w.Release()
	if l.starts = []int32{0, int32(rows)}; len(columns) == 0 {
		return nil
	}
	ids, index, err := partitionsOf(w, columns, purpose{ordered: keyOrder})
	if err != nil {
		return err
	}
	l.partitions, l.index = keep(w, l.memory, ids), index
	w.Release()
	l.positions, l.starts, err = distribute(l.memory, ids, index.count)
	return err
}

func (l *layout) order(spec feature.Layout, values compute.Values) error {
	if spec.Order == nil {
		return nil
	}
	w := l.memory.child(l.memory.workers)
	defer w.Release()
	order := values[spec.Order.ID]
	keys, err := keysOf(w, order, ascending+keying(one(spec.Descending)))
	if err != nil {
		return err
	}
	l.keys, l.nullOrder = unzeroed[int64](l.memory, len(keys)), order.NullN() > 0
	if l.positions == nil {
		copy(l.keys, keys)
	} else if err := scatter(w, l.keys, keys, l.positions); err != nil {
		return err
	}
	return l.sortPartitions(w)
}

// sortPartitions does nothing when the rows arrived in order, as events mostly do.
func (l *layout) sortPartitions(w *workspace) error {
	var unsorted atomic.Bool
	cuts := cutRuns(l.starts, 1)
	err := w.each(len(cuts)-1, func(span int) error {
		for p := cuts[span]; p < cuts[span+1] && !unsorted.Load(); p++ {
			if !isSorted(l.keys[l.starts[p]:l.starts[p+1]]) {
				unsorted.Store(true)
			}
		}
		return nil
	})
	if err != nil || !unsorted.Load() {
		return err
	}
	return l.sortWithin(w, l.keys, l.starts)
}

// sortWithin reorders the positions between each two starts by keys, which are by position.
func (l *layout) sortWithin(w *workspace, keys []int64, starts []int32) error {
	rows, err := l.rowsByPosition(w)
	if err != nil {
		return err
	}
	if err := sortRuns(w, keys, rows, starts); err != nil {
		return err
	}
	if l.positions == nil {
		l.positions = scratch[int32](l.memory, len(rows))
	}
	l.sorted = true
	return invert(w, l.positions, rows)
}

// rowsByPosition returns the row at each position.
func (l *layout) rowsByPosition(w *workspace) ([]int32, error) {
	if l.positions == nil {
		return sequence(w, l.rows()), nil
	}
	rows := unzeroed[int32](w, l.rows())
	return rows, invert(w, rows, l.positions)
}

func sequence(w *workspace, n int) []int32 {
	numbers := scratch[int32](w, n)
	for i := range numbers {
		numbers[i] = int32(i)
	}
	return numbers
}

// arrange returns a column's values by position.
func (l *layout) arrange(w *workspace, values arrow.Array) (arrow.Array, error) {
	if l.positions == nil {
		return values, nil
	}
	if vector.Width(values.DataType()) != 8 {
		rows, err := l.rowsByPosition(w)
		if err != nil {
			return nil, err
		}
		return w.take(values, rows)
	}
	// Scattering beats gathering here: each partition fills its cache lines in turn.
	arranged := newFullOutput[uint64](w, values.Len())
	if validity := vector.Validity(values); validity.Bytes != nil {
		memory.Set(arranged.allNull().valid.Bytes, 0xff)
		for row := range validity.Zeroes(len(l.positions)) {
			bitutil.ClearBit(arranged.valid.Bytes, int(l.positions[row]))
		}
	}
	err := scatter(w, arranged.values, vector.View[uint64](values), l.positions)
	return arranged.as(values.DataType()), err
}
