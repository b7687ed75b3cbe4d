package duck

import (
	"context"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/memory"
	duckdb "github.com/duckdb/duckdb-go-bindings"

	"fletching/feature"
	"fletching/internal/batches"
)

// QueryWhole is Query for a result that may be held in memory. It runs on all the
// database's threads, whereas DuckDB streams an ordered scan on only one.
func (c *Conn) QueryWhole(mem memory.Allocator, sql string) feature.Stream {
	return batches.Resize(mem, feature.BatchRows, func(ctx context.Context, emit func(arrow.RecordBatch) error) error {
		return c.prepared(ctx, sql, func(statement duckdb.PreparedStatement, schema *arrow.Schema) error {
			var result duckdb.Result
			defer duckdb.DestroyResult(&result)
			if duckdb.ExecutePrepared(statement, &result) == duckdb.StateError {
				return failure(ctx, duckdb.ResultError(&result))
			}
			return fetch(ctx, &result, schema, emit)
		})
	})
}
