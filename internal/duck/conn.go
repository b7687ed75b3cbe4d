package duck

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	duckdb "github.com/duckdb/duckdb-go-bindings"

	"fletching/feature"
	"fletching/internal/batches"
)

// Conn runs one statement at a time. Cancelling a call's context interrupts its statement.
type Conn struct{ handle duckdb.Connection }

// Error is a failure that DuckDB reported.
type Error struct {
	// Kind is the start of DuckDB's message without " Error", such as "Out of Memory" or "Binder".
	Kind string
	// Message is the rest, which can run to many lines and quote the statement.
	Message string
}

func (e *Error) Error() string { return e.Kind + " Error: " + e.Message }

// Summary is the first line of the message, cut to a length that suits an error.
func (e *Error) Summary() string {
	line, _, _ := strings.Cut(e.Message, "\n")
	return fmt.Sprintf("%.300s", line)
}

// failure prefers the context's error, since an interrupt is only its consequence.
func failure(ctx context.Context, message string) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if kind, rest, found := strings.Cut(message, " Error: "); found {
		return &Error{Kind: kind, Message: rest}
	}
	return &Error{Kind: "DuckDB", Message: message}
}

// Close ends the connection.
func (c *Conn) Close() { duckdb.Disconnect(&c.handle) }

// watch interrupts the connection once ctx ends. No interrupt comes after stop returns.
func (c *Conn) watch(ctx context.Context) (stop func()) {
	stopping, stopped := make(chan struct{}), make(chan struct{})
	withdraw := context.AfterFunc(ctx, func() {
		defer close(stopped)
		// DuckDB forgets an interrupt that comes just before a statement starts.
		for {
			duckdb.Interrupt(c.handle)
			select {
			case <-stopping:
				return
			case <-time.After(10 * time.Millisecond):
			}
		}
	})
	return func() {
		if !withdraw() {
			close(stopping)
			<-stopped
		}
	}
}

// Exec runs statements and drops their results.
func (c *Conn) Exec(ctx context.Context, sql string) error {
	defer c.watch(ctx)()
	var result duckdb.Result
	defer duckdb.DestroyResult(&result)
	if duckdb.Query(c.handle, sql, &result) == duckdb.StateError {
		return failure(ctx, duckdb.ResultError(&result))
	}
	return nil
}

// Statement is a query that is planned once, and can run many times on its connection.
type Statement struct {
	conn   *Conn
	handle duckdb.PreparedStatement
	schema *arrow.Schema
}

// Prepare returns a statement, which the caller closes before the connection.
func (c *Conn) Prepare(ctx context.Context, sql string) (_ *Statement, err error) {
	defer c.watch(ctx)()
	s := &Statement{conn: c}
	if duckdb.Prepare(c.handle, sql, &s.handle) == duckdb.StateError {
		err = failure(ctx, duckdb.PrepareError(s.handle))
	} else {
		s.schema, err = c.schemaOf(ctx, s.handle)
	}
	if err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

// Close frees the statement.
func (s *Statement) Close() { duckdb.DestroyPrepare(&s.handle) }

// Chunks is the [feature.Stream] of the statement's result, in DuckDB's own small batches.
func (s *Statement) Chunks(ctx context.Context, emit func(arrow.RecordBatch) error) error {
	defer s.conn.watch(ctx)()
	var result duckdb.Result
	defer duckdb.DestroyResult(&result)
	// DuckDB marks it deprecated, but it is the only call that does not hold the whole result.
	if duckdb.ExecutePreparedStreaming(s.handle, &result) == duckdb.StateError {
		return failure(ctx, duckdb.ResultError(&result))
	}
	return fetch(ctx, &result, s.schema, emit)
}

// Schema returns the columns that a query would give, without running it.
func (c *Conn) Schema(ctx context.Context, sql string) (*arrow.Schema, error) {
	statement, err := c.Prepare(ctx, sql)
	if err != nil {
		return nil, err
	}
	defer statement.Close()
	return statement.schema, nil
}

// Query streams the result of one statement; DuckDB runs only a little ahead of the reader.
func (c *Conn) Query(mem memory.Allocator, sql string) feature.Stream {
	return batches.Resize(mem, feature.BatchRows, c.Chunks(sql))
}

// Chunks is Query in DuckDB's own small batches, which are not copied.
func (c *Conn) Chunks(sql string) feature.Stream {
	return func(ctx context.Context, emit func(arrow.RecordBatch) error) error {
		statement, err := c.Prepare(ctx, sql)
		if err != nil {
			return err
		}
		defer statement.Close()
		return statement.Chunks(ctx, emit)
	}
}

func fetch(ctx context.Context, result *duckdb.Result, schema *arrow.Schema, emit func(arrow.RecordBatch) error) error {
	options := duckdb.ResultGetArrowOptions(result)
	defer duckdb.DestroyArrowOptions(&options)
	for ctx.Err() == nil {
		chunk := duckdb.FetchChunk(*result)
		if chunk.Ptr == nil {
			// Without this check a late failure would look like a short result.
			if message := duckdb.ResultError(result); message != "" {
				return failure(ctx, message)
			}
			break
		}
		batch, err := chunkToArrow(ctx, options, chunk, schema)
		duckdb.DestroyDataChunk(&chunk)
		if err == nil {
			err = batches.Emit(batch, emit)
		}
		if err != nil {
			return err
		}
	}
	return ctx.Err()
}

// Texts returns a small result as text, with "" for null.
func (c *Conn) Texts(ctx context.Context, sql string) ([][]string, error) {
	var rows [][]string
	err := c.Chunks(sql)(ctx, func(batch arrow.RecordBatch) error {
		for i := range int(batch.NumRows()) {
			row := make([]string, batch.NumCols())
			for j, column := range batch.Columns() {
				if _, untyped := column.(*array.Null); !untyped && column.IsValid(i) {
					row[j] = strings.Clone(column.ValueStr(i))
				}
			}
			rows = append(rows, row)
		}
		return nil
	})
	return rows, err
}
