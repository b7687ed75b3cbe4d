package duck

import (
	"github.com/apache/arrow-go/v18/arrow/memory"
	duckdb "github.com/duckdb/duckdb-go-bindings"

	"fletching/feature"
	"fletching/internal/batches"
)

// QueryWhole is Query for a result that may be held in memory. It runs on all the
// database's threads, whereas DuckDB streams an ordered scan on only one.
func (c *Conn) QueryWhole(mem memory.Allocator, sql string) feature.Stream {
	return batches.Resize(mem, feature.BatchRows, c.once(sql, duckdb.ExecutePrepared))
}
