package duck

import (
	"context"

	"github.com/apache/arrow-go/v18/arrow"
	duckdb "github.com/duckdb/duckdb-go-bindings"

	"fletching/feature"
)

// Load copies a stream into an existing table, in order. The batches need at least one column.
func (c *Conn) Load(ctx context.Context, table string, input feature.Stream) error {
	var appender duckdb.Appender
	defer duckdb.AppenderDestroy(&appender)
	outcome := func(state duckdb.State) error {
		if state == duckdb.StateError {
			return check(ctx, duckdb.AppenderErrorData(appender).Ptr)
		}
		return nil
	}
	if err := outcome(duckdb.AppenderCreate(c.handle, "", table, &appender)); err != nil {
		return err
	}
	err := input(ctx, func(batch arrow.RecordBatch) error {
		chunk, err := c.chunkFromArrow(ctx, batch)
		if err != nil {
			return err
		}
		defer duckdb.DestroyDataChunk(&chunk)
		return outcome(duckdb.AppendDataChunk(appender, chunk))
	})
	if err != nil {
		return err
	}
	return outcome(duckdb.AppenderFlush(appender))
}
