package vector

import (
	"context"
	"math"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/compute"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"fletching/feature"
	"fletching/internal/batches"
	"fletching/internal/parallel"
)

// None is the index of a null in [Take].
const None = -1

// blockRows is a multiple of 8, so that blocks never share a byte of a bitmap.
const blockRows = 64 << 10

// Blocks calls work on consecutive ranges of n rows, in parallel.
func Blocks(ctx context.Context, workers, n int, work func(from, to int)) error {
	return parallel.For(ctx, workers, (n+blockRows-1)/blockRows, func(block int) error {
		work(block*blockRows, min((block+1)*blockRows, n))
		return nil
	})
}

// Take returns a new array of the values at the indices.
func Take(ctx context.Context, mem memory.Allocator, workers int, values arrow.Array, indices []int32) (arrow.Array, error) {
	switch Width(values.DataType()) {
	case 1:
		return takeFixed[uint8](ctx, mem, workers, values, indices)
	case 2:
		return takeFixed[uint16](ctx, mem, workers, values, indices)
	case 4:
		return takeFixed[uint32](ctx, mem, workers, values, indices)
	case 8:
		return takeFixed[uint64](ctx, mem, workers, values, indices)
	case 16:
		return takeFixed[[2]uint64](ctx, mem, workers, values, indices)
	}
	if id := values.DataType().ID(); id == arrow.STRING || id == arrow.BINARY {
		return takeBytes(ctx, mem, workers, values, indices)
	}
	builder := array.NewInt32Builder(mem)
	defer builder.Release()
	present := make([]bool, len(indices))
	for i, index := range indices {
		present[i] = index != None
	}
	builder.AppendValues(indices, present)
	positions := builder.NewArray()
	defer positions.Release()
	return compute.TakeArray(compute.WithAllocator(ctx, mem), values, positions)
}

// TakeRows returns a new batch of some rows of another.
func TakeRows(ctx context.Context, mem memory.Allocator, batch arrow.RecordBatch, rows []int32) (_ arrow.RecordBatch, err error) {
	taken := make([]arrow.Array, batch.NumCols())
	defer batches.Release(taken)
	for i, values := range batch.Columns() {
		if taken[i], err = Take(ctx, mem, 1, values, rows); err != nil {
			return nil, err
		}
	}
	return batches.New(taken, len(rows)), nil
}

func takeFixed[T any](ctx context.Context, mem memory.Allocator, workers int, values arrow.Array, indices []int32) (arrow.Array, error) {
	source, validity := View[T](values), Validity(values)
	taken, buffer := AllocateDirty[T](mem, len(indices))
	defer buffer.Release()
	valid, validBuffer := AllocateBits(mem, len(indices))
	defer validBuffer.Release()
	err := Blocks(ctx, workers, len(indices), func(from, to int) {
		complete := Gather(taken[from:to], source, indices[from:to])
		bits := valid[from/8 : (to+7)/8]
		if complete && validity.Bytes == nil {
			memory.Set(bits, 0xff)
		} else {
			GatherBits(bits, validity, indices[from:to])
		}
	})
	if err != nil {
		return nil, err
	}
	return Wrap(values.DataType(), len(indices), validBuffer, buffer), nil
}

// ErrTooMuchText reports a column whose offsets would overflow.
func ErrTooMuchText() error {
	return feature.Errorf(feature.Exhausted, "a step would hold more than 2 GiB of text in one column; limit the request to the duckdb engine")
}

func takeBytes(ctx context.Context, mem memory.Allocator, workers int, values arrow.Array, indices []int32) (arrow.Array, error) {
	var from []int32
	var source []byte
	if data := values.Data(); data.Len() > 0 {
		from = Reinterpret[int32](data.Buffers()[1].Bytes())[data.Offset():]
		if content := data.Buffers()[2]; content != nil {
			source = content.Bytes()
		}
	}
	offsets, offsetBuffer := Allocate[int32](mem, len(indices)+1)
	defer offsetBuffer.Release()
	valid, validBuffer := AllocateBits(mem, len(indices))
	defer validBuffer.Release()
	GatherBits(valid, Validity(values), indices)
	total := 0
	for i, index := range indices {
		if (Bits{Bytes: valid}).Get(i) {
			total += int(from[index+1] - from[index])
		}
		offsets[i+1] = int32(total)
	}
	if total > math.MaxInt32 {
		return nil, ErrTooMuchText()
	}
	content, contentBuffer := AllocateDirty[byte](mem, total)
	defer contentBuffer.Release()
	err := Blocks(ctx, workers, len(indices), func(first, end int) {
		for i := first; i < end; i++ {
			if offsets[i] < offsets[i+1] {
				copy(content[offsets[i]:offsets[i+1]], source[from[indices[i]]:])
			}
		}
	})
	if err != nil {
		return nil, err
	}
	return Wrap(values.DataType(), len(indices), validBuffer, offsetBuffer, contentBuffer), nil
}

// Gather copies source[indices[i]] to into[i], or a zero for [None], and reports whether there was none.
func Gather[T any](into, source []T, indices []int32) (complete bool) {
	var zero T
	complete = true
	into = into[:len(indices)]
	for i, index := range indices {
		if index == None {
			into[i], complete = zero, false
			continue
		}
		into[i] = source[index]
	}
	return complete
}

// GatherBits sets each bit to whether source is valid at the index, which a negative one is not.
func GatherBits[I int32 | uint16](into []byte, source Bits, indices []I) {
	for b := range into {
		var gathered byte
		for i, index := range indices[8*b : min(8*b+8, len(indices))] {
			if index >= 0 && source.Valid(int(index)) {
				gathered |= 1 << i
			}
		}
		into[b] = gathered
	}
}
