package duck

// The bindings wrap these calls only under a build tag, which plain go build would lack.

/*
#include <stdint.h>
#include <stdlib.h>

void *duckdb_to_arrow_schema(void *options, void **types, char **names, uint64_t count, void *schema);
void *duckdb_data_chunk_to_arrow(void *options, void *chunk, void *array);
void *duckdb_schema_from_arrow(void *connection, void *schema, void **converted);
void *duckdb_data_chunk_from_arrow(void *connection, void *array, void *converted, void **chunk);
void duckdb_destroy_arrow_converted_schema(void **converted);
*/
import "C"

import (
	"context"
	"unsafe"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/cdata"
	duckdb "github.com/duckdb/duckdb-go-bindings"
)

func allocate[T any]() *T {
	var zero T
	return (*T)(C.calloc(1, C.size_t(unsafe.Sizeof(zero))))
}

func check(ctx context.Context, errorData unsafe.Pointer) error {
	data := duckdb.ErrorData{Ptr: errorData}
	if errorData == nil {
		return nil
	}
	defer duckdb.DestroyErrorData(&data)
	if !duckdb.ErrorDataHasError(data) {
		return nil
	}
	if duckdb.ErrorDataErrorType(data) == duckdb.ErrorTypeOutOfMemory {
		return failure(ctx, "Out of Memory Error: "+duckdb.ErrorDataMessage(data))
	}
	return failure(ctx, duckdb.ErrorDataMessage(data))
}

func (c *Conn) schemaOf(ctx context.Context, statement duckdb.PreparedStatement) (*arrow.Schema, error) {
	count := duckdb.PreparedStatementColumnCount(statement)
	types, names := make([]unsafe.Pointer, count), make([]*C.char, count)
	for i := range count {
		logical := duckdb.PreparedStatementColumnLogicalType(statement, i)
		defer duckdb.DestroyLogicalType(&logical)
		types[i], names[i] = logical.Ptr, C.CString(duckdb.PreparedStatementColumnName(statement, i))
		defer C.free(unsafe.Pointer(names[i]))
	}
	var options duckdb.ArrowOptions
	duckdb.ConnectionGetArrowOptions(c.handle, &options)
	defer duckdb.DestroyArrowOptions(&options)
	schema := allocate[cdata.CArrowSchema]()
	defer C.free(unsafe.Pointer(schema))
	err := check(ctx, C.duckdb_to_arrow_schema(options.Ptr, unsafe.SliceData(types), unsafe.SliceData(names), C.uint64_t(count), unsafe.Pointer(schema)))
	if err != nil {
		return nil, err
	}
	return cdata.ImportCArrowSchema(schema)
}

func chunkToArrow(ctx context.Context, options duckdb.ArrowOptions, chunk duckdb.DataChunk, schema *arrow.Schema) (arrow.RecordBatch, error) {
	exported := allocate[cdata.CArrowArray]()
	defer C.free(unsafe.Pointer(exported))
	if err := check(ctx, C.duckdb_data_chunk_to_arrow(options.Ptr, chunk.Ptr, unsafe.Pointer(exported))); err != nil {
		return nil, err
	}
	return cdata.ImportCRecordBatchWithSchema(exported, schema)
}

// chunkFromArrow returns a chunk that borrows the batch's buffers until it is destroyed.
func (c *Conn) chunkFromArrow(ctx context.Context, batch arrow.RecordBatch) (chunk duckdb.DataChunk, err error) {
	if batch, err = compacted(batch); err != nil {
		return chunk, err
	}
	defer batch.Release()
	exported, schema := allocate[cdata.CArrowArray](), allocate[cdata.CArrowSchema]()
	defer C.free(unsafe.Pointer(exported))
	defer C.free(unsafe.Pointer(schema))
	cdata.ExportArrowRecordBatch(batch, exported, schema)
	defer cdata.ReleaseCArrowArray(exported)
	defer cdata.ReleaseCArrowSchema(schema)

	converted, imported := new(unsafe.Pointer), &chunk.Ptr
	if err := check(ctx, C.duckdb_schema_from_arrow(c.handle.Ptr, unsafe.Pointer(schema), converted)); err != nil {
		return chunk, err
	}
	defer C.duckdb_destroy_arrow_converted_schema(converted)
	err = check(ctx, C.duckdb_data_chunk_from_arrow(c.handle.Ptr, unsafe.Pointer(exported), *converted, imported))
	return chunk, err
}
