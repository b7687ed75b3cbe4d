package compute

import (
	"context"
	"errors"
	"maps"
	"math"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"fletching/feature"
	"fletching/internal/batches"
	"fletching/internal/vector"
	"fletching/planner"
)

// maxColumnBytes is the most that the 32-bit offsets of a text column can address.
const maxColumnBytes = 1<<31 - 1

// holdSlack spares small steps from a bad guess at the size of their text.
const holdSlack = 32 << 20

// tooBig passes through the steps beneath the one that it is about.
type tooBig struct{ step *planner.Step }

func (*tooBig) Error() string { return "more rows than the step can hold" }

// Held is all the rows of a step's input or side, each column in one piece.
type Held struct {
	// Values may be added to. Release frees only the arrays that were gathered.
	Values Values
	Rows   int
	owned  Values
}

// Drop frees a column early, so that its memory serves the rest of the step.
func (h *Held) Drop(id string) {
	if values := h.owned[id]; values != nil {
		values.Release()
		delete(h.owned, id)
		delete(h.Values, id)
	}
}

// Release frees the columns.
func (h *Held) Release() {
	for id := range h.owned {
		h.Drop(id)
	}
}

// Hold gathers the output of a step, and streams what then makes of it. No rows give no rows.
func Hold(from *planner.Step, input feature.Stream, env Env, then func(*Held) feature.Stream) feature.Stream {
	return func(ctx context.Context, emit func(arrow.RecordBatch) error) error {
		held, err := Gather(ctx, from.Output, from.Rows.Count, input, env)
		if err != nil {
			return err
		}
		defer held.Release()
		if held.Rows == 0 {
			return nil
		}
		return then(held)(ctx, emit)
	}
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

// Gather reads a stream of some columns, which is expected to have at most so many rows. The caller releases the result.
func Gather(ctx context.Context, columns []*feature.Column, expected int64, input feature.Stream, env Env) (*Held, error) {
	collectors, addressed := make([]*vector.Collector, len(columns)), make([]int64, len(columns))
	defer batches.Release(collectors)
	for i, c := range columns {
		collectors[i] = vector.NewCollector(env.Allocator, c.Type, int(min(expected, math.MaxInt32)))
	}
	held := &Held{owned: make(Values, len(columns))}
	var total int64
	err := input(ctx, func(batch arrow.RecordBatch) error {
		held.Rows += int(batch.NumRows())
		for i, values := range batch.Columns() {
			size, behindOffsets := sizeOf(values)
			total, addressed[i] = total+size, addressed[i]+behindOffsets
			if addressed[i] > maxColumnBytes || total > env.Memory/2+holdSlack || held.Rows > math.MaxInt32 {
				return &tooBig{env.step}
			}
			collectors[i].Append(values)
		}
		return nil
	})
	for i := 0; i < len(columns) && err == nil; i++ {
		if held.owned[columns[i].ID] == nil {
			held.owned[columns[i].ID], err = collectors[i].Finish()
		}
	}
	if held.Values = maps.Clone(held.owned); err != nil {
		held.Release()
		return nil, err
	}
	return held, nil
}

// Bytes returns the size of a batch's own rows.
func Bytes(batch arrow.RecordBatch) (bytes int64) {
	for _, values := range batch.Columns() {
		size, _ := sizeOf(values)
		bytes += size
	}
	return bytes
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
