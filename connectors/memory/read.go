package memory

import (
	"context"
	"crypto/rand"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"fletching/feature"
	"fletching/internal/batches"
)

// MaxBytes is the largest limit for a table, and keeps its text within 32-bit offsets.
const MaxBytes = 1 << 30

// Read copies a stream into a table of at most limit bytes, whose identity is unlike any other's.
// Before it takes more memory it calls reserve, which may refuse.
func Read(ctx context.Context, schema *arrow.Schema, limit int64, rows feature.Stream, reserve func(bytes int64) error) (*Table, error) {
	t := &Table{header: headerOf(schema), identity: rand.Text(), bytes: make([]int64, schema.NumFields())}
	mem := memory.NewGoAllocator()
	var total int64
	plain := func(ctx context.Context, emit func(arrow.RecordBatch) error) error {
		return rows(ctx, func(batch arrow.RecordBatch) error {
			bytes, err := t.inspect(schema, batch, t.bytes)
			if err != nil {
				return err
			}
			if total += bytes; total > limit {
				return feature.Errorf(feature.Exhausted, "the table is larger than the limit of %s; save it to a file and name that as a source", Size(limit))
			}
			if err := reserve(bytes); err != nil {
				return err
			}
			conformed, err := t.conform(mem, batch)
			if err != nil {
				return err
			}
			return batches.Emit(conformed, emit)
		})
	}
	err := batches.Resize(mem, feature.BatchRows, plain)(ctx, func(batch arrow.RecordBatch) (err error) {
		copies := make([]arrow.Array, batch.NumCols())
		for i, values := range batch.Columns() {
			if copies[i], err = array.Concatenate([]arrow.Array{values}, mem); err != nil {
				return err
			}
		}
		t.batches, t.rows = append(t.batches, batches.New(copies, int(batch.NumRows()))), t.rows+batch.NumRows()
		return nil
	})
	if err != nil {
		return nil, err
	}
	return t, nil
}
