package kernels

import (
	"math"

	"github.com/apache/arrow-go/v18/arrow"

	"fletching/internal/vector"
)

// numbering is how the values of one column were given ids below count: by their distance
// from low where they are dense enough, or else by a table. Some ids may go unused.
type numbering struct {
	count    int
	low      int64
	integers *table[int64]
	shorts   *table[short]
	strings  *table[string]
}

// keyIndex numbers the distinct combinations of some columns. Each column after the first
// is paired with the ids so far, and the pairs are numbered in turn.
type keyIndex struct {
	columns, pairs []numbering
	count          int
}

// purpose says what ids are wanted for.
type purpose struct {
	// ordered asks for them in key order. Only an index that is not can find keys again.
	ordered bool
	// lookups is about how many keys it will be asked to find. Many are worth more unused ids.
	lookups int64
}

// partitionsOf gives each row the id of its key.
func partitionsOf(w *workspace, columns []arrow.Array, use purpose) (ids []int32, index keyIndex, err error) {
	for i, column := range columns {
		own, how, err := numberColumn(w, column, use)
		if err != nil {
			return nil, index, err
		}
		if index.columns = append(index.columns, how); i > 0 {
			// Pairs are mostly distinct, so to put them in order it is quicker to sort them all than to hash them first.
			if pairs := paired(w, ids, own, how.count); use.ordered && index.count*how.count > len(pairs) {
				own, how.count, err = numberBySorting(w, pairs)
			} else {
				own, how, err = numberKeys(w, pairs, use)
			}
			if err != nil {
				return nil, index, err
			}
			index.pairs = append(index.pairs, how)
		}
		ids, index.count = own, how.count
	}
	return ids, index, nil
}

// paired is -1, which no key is, where either id is none.
func paired(w *workspace, first, second []int32, seconds int) []int64 {
	pairs := scratch[int64](w, len(first))
	for i, id := range first {
		pairs[i] = (int64(id)*int64(seconds) + int64(second[i])) | int64(id|second[i])>>63
	}
	return pairs
}

// numberColumn gives nulls the last id.
func numberColumn(w *workspace, values arrow.Array, use purpose) (ids []int32, how numbering, err error) {
	if !use.ordered && allShort(values) {
		if ids, how.shorts, err = dictionary(w, values.Len(), shorts(values), false); err == nil {
			how.count = len(how.shorts.keys)
		}
	} else if hashedAsBytes(values) {
		if ids, how.strings, err = dictionary(w, values.Len(), byteStrings(values), use.ordered); err == nil {
			how.count = len(how.strings.keys)
		}
	} else if keys, keysErr := plainKeys(w, values, use.ordered); keysErr != nil {
		err = keysErr
	} else {
		ids, how, err = numberKeys(w, keys, use)
	}
	setWhereNull(ids, values, int32(how.count))
	how.count++
	return ids, how, err
}

func numberKeys(w *workspace, keys []int64, use purpose) (ids []int32, how numbering, err error) {
	low, high, err := bounds(w, keys)
	if err != nil {
		return nil, how, err
	}
	if spread := uint64(high - low); spread >= uint64(max(int64(len(keys)), min(use.lookups/4, 4*int64(len(keys)), math.MaxInt32/2))) {
		if ids, how.integers, err = dictionary(w, len(keys), integers(keys), use.ordered); err == nil {
			how.count = len(how.integers.keys)
		}
		return ids, how, err
	}
	ids = unzeroed[int32](w, len(keys))
	return ids, numbering{count: int(high-low) + 1, low: low}, w.blocks(len(keys), func(from, to int) {
		for i := from; i < to; i++ {
			ids[i] = int32(keys[i] - low)
		}
	})
}

// numberBySorting numbers keys in order, and leaves them sorted.
func numberBySorting(w *workspace, keys []int64) (ids []int32, count int, err error) {
	ids, rows := scratch[int32](w, len(keys)), sequence(w, len(keys))
	if err := sortRuns(w, keys, rows, []int32{0, int32(len(keys))}); err != nil {
		return nil, 0, err
	}
	for i, row := range rows {
		count += one(i == 0 || keys[i] != keys[i-1])
		ids[row] = int32(count - 1)
	}
	return ids, count, nil
}

// find returns the id of each of so many keys, or none for one that is unknown or has a null.
func (index keyIndex) find(w *workspace, columns []arrow.Array, rows int) ([]int32, error) {
	if len(columns) == 0 {
		return scratch[int32](w, rows), nil
	}
	var ids []int32
	for i, column := range columns {
		own, err := index.columns[i].findValues(w, column)
		if err == nil && i > 0 {
			pairs := index.pairs[i-1]
			own, err = pairs.findKeys(w, paired(w, ids, own, index.columns[i].count), pairs.count)
		}
		if err != nil {
			return nil, err
		}
		ids = own
	}
	return ids, nil
}

func (how numbering) findValues(w *workspace, values arrow.Array) (ids []int32, err error) {
	if how.shorts != nil {
		ids, err = findIn(w, how.shorts, shorts(values), values.Len())
	} else if how.strings != nil {
		ids, err = findIn(w, how.strings, byteStrings(values), values.Len())
	} else if keys, keysErr := plainKeys(w, values, false); keysErr != nil {
		err = keysErr
	} else {
		ids, err = how.findKeys(w, keys, how.count-1)
	}
	setWhereNull(ids, values, vector.None)
	return ids, err
}

func (how numbering) findKeys(w *workspace, keys []int64, count int) ([]int32, error) {
	if how.integers != nil {
		return findIn(w, how.integers, integers(keys), len(keys))
	}
	ids := unzeroed[int32](w, len(keys))
	for i, key := range keys {
		ids[i] = int32(key-how.low) | -int32(one(uint64(key-how.low) >= uint64(count)))
	}
	return ids, nil
}

func findIn[K key](w *workspace, known *table[K], source keySource[K], rows int) ([]int32, error) {
	ids := scratch[int32](w, rows)
	err := w.blocks(rows, func(from, to int) { _ = known.numberRows(w.ctx, source, from, ids[from:to], false) })
	if err != nil {
		return nil, err
	}
	return ids, w.ctx.Err()
}

func setWhereNull[T any](into []T, values arrow.Array, to T) {
	for i := range vector.Validity(values).Zeroes(len(into)) {
		into[i] = to
	}
}
