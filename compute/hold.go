package compute

import (
	"context"
	"errors"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"fletching/feature"
	"fletching/internal/batches"
	"fletching/internal/parallel"
)

// maxColumnBytes is the most that the 32-bit offsets of a text column can address.
const maxColumnBytes = 1<<31 - 1

// holdSlack spares small steps from a bad guess at the size of their text.
const holdSlack = 32 << 20

var errTooBig = errors.New("more rows than the step can hold")

// Hold gathers all of the input into one batch and streams what then makes of it. No rows
// give no rows. An input that outgrows the step's memory starts over on env.Spill.
func Hold(input feature.Stream, env Env, then func(whole arrow.RecordBatch) feature.Stream) feature.Stream {
	return func(ctx context.Context, emit func(arrow.RecordBatch) error) error {
		whole, err := gather(ctx, input, env)
		switch {
		case errors.Is(err, errTooBig) && env.Spill != nil:
			return env.Spill(input)(ctx, emit)
		case errors.Is(err, errTooBig):
			return feature.Errorf(feature.Exhausted,
				"a step's input outgrew the %d MiB planned for it; allow the duckdb engine, which spills", env.Memory>>20)
		case err != nil || whole == nil:
			return err
		}
		defer whole.Release()
		return then(whole)(ctx, emit)
	}
}

func gather(ctx context.Context, input feature.Stream, env Env) (arrow.RecordBatch, error) {
	var chunks [][]arrow.Array
	defer func() {
		for _, column := range chunks {
			batches.Release(column)
		}
	}()
	var rows int
	var total int64
	var sizes []int64
	err := input(ctx, func(batch arrow.RecordBatch) error {
		if chunks == nil {
			chunks, sizes = make([][]arrow.Array, batch.NumCols()), make([]int64, batch.NumCols())
		}
		rows += int(batch.NumRows())
		for i, values := range batch.Columns() {
			values.Retain()
			chunks[i] = append(chunks[i], values)
			size, addressed := sizeOf(values)
			total, sizes[i] = total+size, sizes[i]+addressed
			if sizes[i] > maxColumnBytes || total > env.Memory/2+holdSlack {
				return errTooBig
			}
		}
		return nil
	})
	if err != nil || rows == 0 {
		return nil, err
	}
	columns := make([]arrow.Array, len(chunks))
	defer batches.Release(columns)
	err = parallel.For(ctx, env.Workers, len(chunks), func(i int) (err error) {
		columns[i], err = array.Concatenate(chunks[i], env.Allocator)
		return err
	})
	if err != nil {
		return nil, err
	}
	return batches.New(columns, rows), nil
}

// sizeOf returns the bytes of an array's own rows, and how many of them lie behind offsets.
func sizeOf(values arrow.Array) (size, addressed int64) {
	rows := int64(values.Len())
	switch typed := values.(type) {
	case array.BinaryLike:
		addressed = int64(len(typed.ValueBytes()))
		return addressed + 4*rows, addressed
	case array.ListLike:
		if rows == 0 {
			return 0, 0
		}
		start, _ := typed.ValueOffsets(0)
		_, end := typed.ValueOffsets(values.Len() - 1)
		items := array.NewSlice(typed.ListValues(), start, end)
		defer items.Release()
		size, addressed = sizeOf(items)
		return size + 4*rows, addressed
	case *array.Struct:
		for i := range typed.NumField() {
			fieldSize, fieldAddressed := sizeOf(typed.Field(i))
			size, addressed = size+fieldSize, max(addressed, fieldAddressed)
		}
		return size, addressed
	}
	if fixed, ok := values.DataType().(arrow.FixedWidthDataType); ok {
		return rows * int64(fixed.BitWidth()) / 8, 0
	}
	return int64(values.Data().SizeInBytes()), 0
}
