package compute

import (
	"context"
	"errors"
	"math"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"fletching/feature"
	"fletching/internal/batches"
	"fletching/internal/parallel"
	"fletching/planner"
)

// maxColumnBytes is the most that the 32-bit offsets of a text column can address.
const maxColumnBytes = 1<<31 - 1

// holdSlack spares small steps from a bad guess at the size of their text.
const holdSlack = 32 << 20

// tooBig passes through the steps beneath the one that it is about.
type tooBig struct{ step *planner.Step }

func (*tooBig) Error() string { return "more rows than the step can hold" }

// Hold gathers all of the input into one batch and streams what then makes of it. No rows give no rows.
func Hold(input feature.Stream, env Env, then func(whole arrow.RecordBatch) feature.Stream) feature.Stream {
	return func(ctx context.Context, emit func(arrow.RecordBatch) error) error {
		whole, err := gather(ctx, input, env)
		if err != nil || whole == nil {
			return err
		}
		defer whole.Release()
		return then(whole)(ctx, emit)
	}
}

// HoldSide returns all of a step's side as one batch, which the caller releases.
func HoldSide(ctx context.Context, step *planner.Step, env Env) (arrow.RecordBatch, error) {
	whole, err := gather(ctx, env.Side, env)
	if err != nil || whole != nil {
		return whole, err
	}
	empty := make([]arrow.Array, len(step.Side.Output))
	defer batches.Release(empty)
	for i, c := range step.Side.Output {
		empty[i] = array.MakeArrayOfNull(env.Allocator, c.Type, 0)
	}
	return batches.New(empty, 0), nil
}

// orSpill starts a step over on env.Spill if what it holds outgrows its memory. It has emitted nothing by then.
func orSpill(output feature.Stream, env Env) feature.Stream {
	return func(ctx context.Context, emit func(arrow.RecordBatch) error) error {
		err := output(ctx, emit)
		switch outgrown, ok := errors.AsType[*tooBig](err); {
		case !ok || outgrown.step != env.step:
			return err
		case env.Spill != nil:
			return env.Spill(ctx, emit)
		}
		return feature.Errorf(feature.Exhausted,
			"a step's input outgrew the %d MiB planned for it; allow the duckdb engine, which spills", env.Memory>>20)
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
			if sizes[i] > maxColumnBytes || total > env.Memory/2+holdSlack || rows > math.MaxInt32 {
				return &tooBig{env.step}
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
		if len(chunks[i]) == 1 {
			columns[i], chunks[i] = chunks[i][0], nil
			return nil
		}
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
