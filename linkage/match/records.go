package match

import (
	"context"
	"runtime"

	"github.com/apache/arrow-go/v18/arrow"

	"fletching/internal/parallel"
	"fletching/linkage/blocking"
)

// Records are the distinct rows of one table, or of each of two, in the order of their hashes.
type Records struct {
	// Of has the record of each row: the first table's rows, then the second's.
	Of []int32

	columns []*column
	// codes has a row of codes for each record.
	codes  []int32
	hashes []uint64
	// copies counts the rows of each record.
	copies []int32
	// left is the number of the first table's records, or blocking.Within.
	left int
}

func spread(ctx context.Context, n int, work func(i int)) error {
	return parallel.For(ctx, runtime.GOMAXPROCS(0), n, func(i int) error {
		work(i)
		return nil
	})
}

// Read copies one table to deduplicate, or two to link. Each has an array for each of [Model.Columns].
func Read(ctx context.Context, model Model, tables ...[]arrow.Array) (*Records, error) {
	names := model.Columns()
	r := &Records{columns: make([]*column, len(names)), left: blocking.Within}
	codes := make([][]int32, len(names))
	err := spread(ctx, len(names), func(c int) {
		arrays := make([]arrow.Array, len(tables))
		for i, table := range tables {
			arrays[i] = table[c]
		}
		var how Comparison
		if c < len(model.Comparisons) {
			how = model.Comparisons[c]
		}
		r.columns[c], codes[c] = encode(names[c], how, arrays)
		r.columns[c].counts = make([]int32, len(r.columns[c].values))
	})
	if err != nil {
		return nil, err
	}
	hashes := make([]uint64, len(codes[0]))
	for c, column := range r.columns {
		for row, code := range codes[c] {
			hashes[row] = blocking.Mix(hashes[row], column.values[code].hash)
		}
	}
	r.Of = make([]int32, len(hashes))
	first := 0
	for i, table := range tables {
		if i > 0 {
			r.left = r.Len()
		}
		for run := range blocking.Runs(blocking.Sort(hashes[first : first+table[0].Len()])) {
			for _, entry := range run {
				r.Of[first+int(entry.Row)] = int32(r.Len())
			}
			r.hashes, r.copies = append(r.hashes, run[0].Key), append(r.copies, int32(len(run)))
		}
		first += table[0].Len()
	}
	r.codes = make([]int32, r.Len()*len(names))
	for row, record := range r.Of {
		for c := range codes {
			r.codes[int(record)*len(names)+c] = codes[c][row]
		}
	}
	return r, spread(ctx, len(names), func(c int) {
		for at := c; at < len(r.codes); at += len(names) {
			r.columns[c].counts[r.codes[at]]++
		}
	})
}

// Len is the number of records.
func (r *Records) Len() int { return len(r.hashes) }

func (r *Records) row(record int32) []int32 {
	return r.codes[int(record)*len(r.columns):][:len(r.columns)]
}

// pairs is the number of pairs of records that could be compared.
func (r *Records) pairs() float64 {
	if r.left == blocking.Within {
		return float64(r.Len()) * float64(r.Len()-1) / 2
	}
	return float64(r.left) * float64(r.Len()-r.left)
}

// sample returns at most about n records, which are as good as random, and how many of them are left ones.
func (r *Records) sample(n int) (records []int32, left int) {
	take := func(from, to, most int) {
		for record := from; record < min(to, from+most); record++ {
			records = append(records, int32(record))
		}
	}
	if r.left == blocking.Within {
		take(0, r.Len(), n)
		return records, blocking.Within
	}
	take(0, r.left, n/2)
	left = len(records)
	// Equal records of the two tables have equal hashes, so the same end of both would hold too many.
	take(max(r.left, r.Len()-n/2), r.Len(), n/2)
	return records, left
}
