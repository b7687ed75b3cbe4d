package duckdb

import (
	"cmp"
	"context"

	"github.com/apache/arrow-go/v18/arrow"

	"fletching/feature"
	"fletching/internal/batches"
	"fletching/internal/duck"
	"fletching/internal/parallel"
)

// project runs the query once for each batch, several at a time, each on a connection of its own.
func (r *run) project(ctx context.Context, input feature.Stream, emit func(arrow.RecordBatch) error) error {
	db, err := r.open(ctx, duck.Config{Memory: r.Memory, Threads: 1})
	if err != nil {
		return err
	}
	defer db.Close()
	workers := max(r.Workers, 1)
	if r.query.Volatile {
		// The clock stands still within a transaction.
		workers = 1
		if err := db.Exec(ctx, "BEGIN"); err != nil {
			return err
		}
	}
	return parallel.Map(batches.Resize(r.Allocator, feature.BatchRows, input), workers,
		func(ctx context.Context, batch arrow.RecordBatch) (arrow.RecordBatch, error) {
			if workers == 1 {
				return r.projectBatch(ctx, db.Conn, batch)
			}
			conn, err := db.Connect(ctx)
			if err != nil {
				return nil, err
			}
			defer conn.Close()
			return r.projectBatch(ctx, conn, batch)
		})(ctx, emit)
}

func (r *run) projectBatch(ctx context.Context, conn *duck.Conn, batch arrow.RecordBatch) (arrow.RecordBatch, error) {
	rows := batches.Slices(batch, feature.BatchRows)
	if err := r.load(ctx, conn, rows); err != nil {
		return nil, exhausted(err)
	}
	var results []arrow.RecordBatch
	defer func() { batches.Release(results) }()
	err := conn.Query(r.Allocator, r.query.Select)(ctx, func(result arrow.RecordBatch) error {
		result.Retain()
		results = append(results, result)
		return nil
	})
	if err != nil && r.query.Volatile {
		// The failure ended the transaction, and took the rows that explain needs with it.
		if err := cmp.Or(conn.Exec(ctx, "ROLLBACK"), r.load(ctx, conn, rows)); err != nil {
			return nil, err
		}
	}
	if err != nil {
		return nil, r.explain(ctx, conn, err)
	}
	if len(results) != 1 || results[0].NumRows() != batch.NumRows() {
		return nil, errMisaligned
	}
	passed := r.passed(batch)
	defer passed.Release()
	return r.output(results[0], passed.Columns())
}
