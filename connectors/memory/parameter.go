package memory

import (
	"context"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"fletching/connectors/internal/arrays"
	"fletching/feature"
)

// usualRows is the size of batch that live calls are planned for. Larger ones work too.
const usualRows = 1024

// Parameter stands for the batches of live calls while their request is planned. It has no rows itself.
type Parameter struct {
	*header
	schema *arrow.Schema
	limit  int64
}

// NewParameter returns the parameter for batches of a schema, each of at most limit bytes.
func NewParameter(schema *arrow.Schema, limit int64) *Parameter {
	return &Parameter{headerOf(schema), schema, limit}
}

// Identity implements feature.Table.
func (p *Parameter) Identity() string {
	types := make([]string, len(p.types))
	for i, t := range p.types {
		types[i] = t.String()
	}
	return feature.Fingerprint(p.names, types)
}

// Describe implements feature.Table.
func (p *Parameter) Describe(_ context.Context, columns []string) (feature.Description, error) {
	bytes := make([]int64, len(p.types))
	for i, t := range p.types {
		bytes[i] = arrays.LeastBytes(t, usualRows)
	}
	description, err := p.describe(columns, usualRows, bytes)
	description.Volatile = true
	return description, err
}

// Scan implements feature.Table.
func (*Parameter) Scan(memory.Allocator, []string) feature.Stream {
	return func(context.Context, func(arrow.RecordBatch) error) error { return nil }
}

// Argument is one batch as a table.
type Argument struct {
	*Parameter
	batch arrow.RecordBatch
}

// Bind checks a batch and returns it as a table, which the caller releases. It copies only what changes type.
func (p *Parameter) Bind(mem memory.Allocator, batch arrow.RecordBatch) (*Argument, error) {
	bytes, err := p.inspect(p.schema, batch, nil)
	if err != nil {
		return nil, err
	}
	if bytes > p.limit {
		return nil, feature.Errorf(feature.Exhausted, "the batch is larger than the limit of %s; send it in pieces", Size(p.limit))
	}
	if batch, err = p.conform(mem, batch); err != nil {
		return nil, err
	}
	return &Argument{p, batch}, nil
}

// Scan implements feature.Table.
func (a *Argument) Scan(_ memory.Allocator, columns []string) feature.Stream {
	return func(ctx context.Context, emit func(arrow.RecordBatch) error) error {
		return a.emit(ctx, a.batch, columns, emit)
	}
}

// Release frees the batch.
func (a *Argument) Release() { a.batch.Release() }
