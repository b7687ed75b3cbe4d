package compute

import (
	"context"
	"encoding/binary"
	"math"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/zeebo/xxh3"

	"fletching/internal/batches"
	"fletching/internal/parallel"
	"fletching/internal/vector"
)

// pileCount is a trade between open files and rounds: two deals part data of ten thousand times the memory.
const pileCount = 128

// pile is rows on disk, in row order.
type pile struct {
	spool       batches.Spool
	rows, bytes int64
	// hands has the number of rows that each chunk gave it.
	hands []int64
}

type piles []pile

func newPiles(mem memory.Allocator) piles {
	return slices.Repeat(piles{{spool: batches.Spool{Allocator: mem}}}, pileCount)
}

func (p *pile) close() {
	p.spool.Close()
	p.spool = batches.Spool{}
}

func (all piles) close() {
	for i := range all {
		all[i].close()
	}
}

func (all piles) rows() (rows int64) {
	for i := range all {
		rows += all[i].rows
	}
	return rows
}

// deal adds each row of a chunk to the pile of its keys. It returns each row's place in what [piles.takeUp] gives.
func (all piles) deal(ctx context.Context, workers int, keys, columns []arrow.Array, round uint64) (places arrow.Array, err error) {
	mem, n := all[0].spool.Allocator, keys[0].Len()
	hashes, hashBuffer := vector.AllocateDirty[uint64](mem, n)
	defer hashBuffer.Release()
	placeOf, placeBuffer := vector.AllocateDirty[int32](mem, n)
	defer placeBuffer.Release()
	rowAt, rowBuffer := vector.AllocateDirty[int32](mem, n)
	defer rowBuffer.Release()
	if err := vector.Blocks(ctx, workers, n, func(from, to int) { hashKeys(hashes[from:to], keys, from, round) }); err != nil {
		return nil, err
	}
	var starts [pileCount + 1]int32
	for _, hash := range hashes {
		starts[hash%pileCount+1]++
	}
	for i := range all {
		all[i].hands = append(all[i].hands, int64(starts[i+1]))
		starts[i+1] += starts[i]
	}
	next := starts
	for row, hash := range hashes {
		place := next[hash%pileCount]
		placeOf[row], rowAt[place], next[hash%pileCount] = place, int32(row), place+1
	}
	chunk := batches.New(columns, n)
	defer chunk.Release()
	err = parallel.For(ctx, workers, pileCount, func(i int) error { return all[i].add(ctx, chunk, rowAt[starts[i]:starts[i+1]]) })
	if err != nil {
		return nil, err
	}
	return vector.Wrap(arrow.PrimitiveTypes.Int32, n, nil, placeBuffer), nil
}

func (p *pile) add(ctx context.Context, chunk arrow.RecordBatch, rows []int32) error {
	if len(rows) == 0 {
		return nil
	}
	hand, err := vector.TakeRows(ctx, p.spool.Allocator, chunk, rows)
	if err != nil {
		return err
	}
	p.rows, p.bytes = p.rows+hand.NumRows(), p.bytes+Bytes(hand)
	return batches.Emit(hand, p.spool.Write)
}

// inHands returns what fills the pile so that no batch crosses from one of the hands into the next.
func (p *pile) inHands(hands []int64) func(arrow.RecordBatch) error {
	p.hands = hands
	var left int64
	return func(batch arrow.RecordBatch) error {
		for from := int64(0); from < batch.NumRows(); {
			for left == 0 {
				left, hands = hands[0], hands[1:]
			}
			rows := min(left, batch.NumRows()-from)
			if err := batches.Emit(batch.NewSlice(from, from+rows), p.spool.Write); err != nil {
				return err
			}
			from, left = from+rows, left-rows
		}
		return nil
	}
}

// takeUp joins the next hand of each pile into a new batch.
func (all piles) takeUp(mem memory.Allocator) (arrow.RecordBatch, error) {
	var pieces []arrow.RecordBatch
	defer func() { batches.Release(pieces) }()
	for i := range all {
		p := &all[i]
		if len(p.hands) == 0 {
			continue
		}
		for left := p.hands[0]; left > 0; {
			piece, err := p.spool.Read()
			if err != nil {
				return nil, err
			}
			piece.Retain()
			pieces, left = append(pieces, piece), left-piece.NumRows()
		}
		p.hands = p.hands[1:]
	}
	return batches.Concat(mem, pieces)
}

// hashKeys gives equal keys equal hashes, for the rows from first on. It is the same in every run, so that rounding is too.
func hashKeys(hashes []uint64, keys []arrow.Array, first int, round uint64) {
	for i := range hashes {
		hashes[i] = round
	}
	for _, key := range keys {
		spell, validity := spelling(key), vector.Validity(key)
		for i := range hashes {
			if validity.Valid(first + i) {
				hashes[i] = xxh3.HashSeed(spell(first+i), hashes[i])
			}
		}
	}
}

// spelling lends the bytes of each value, until the next call. Both zeroes have one spelling, as have all NaNs.
func spelling(values arrow.Array) func(row int) []byte {
	buffer := make([]byte, 0, 8)
	ofFloat := func(x float64) []byte {
		if math.IsNaN(x) || x == 0 {
			return nil
		}
		return binary.LittleEndian.AppendUint64(buffer, math.Float64bits(x))
	}
	switch typed := values.(type) {
	case *array.Float64:
		return func(row int) []byte { return ofFloat(typed.Value(row)) }
	case *array.Float32:
		return func(row int) []byte { return ofFloat(float64(typed.Value(row))) }
	}
	if width := vector.Width(values.DataType()); width > 0 {
		bytes := vector.View[byte](values)
		return func(row int) []byte { return bytes[row*width:][:width] }
	}
	return func(row int) []byte {
		buffer = append(buffer[:0], values.ValueStr(row)...)
		return buffer
	}
}
