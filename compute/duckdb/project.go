package duckdb

import (
	"context"

	"github.com/apache/arrow-go/v18/arrow"

	"fletching/feature"
	"fletching/internal/batches"
	"fletching/internal/duck"
	"fletching/internal/parallel"
)

// project runs the query once for each batch, several at a time, each on a connection of its own.
func (r *run) project(ctx context.Context, input feature.Stream, emit func(arrow.RecordBatch) error) error {
	// One batch of long texts can exceed the memory.
	db, err := r.open(ctx, duck.Config{Memory: r.Memory, Threads: 1, Spill: true})
	if err != nil {
		return err
	}
	defer db.Close()
	filled := func(ctx context.Context, emit func(arrow.RecordBatch) error) error {
		return input(ctx, func(batch arrow.RecordBatch) error { return batches.Slices(batch, feature.BatchRows)(ctx, emit) })
	}
	return parallel.Map(filled, r.Workers, func(ctx context.Context, batch arrow.RecordBatch) (arrow.RecordBatch, error) {
		conn, err := db.Connect(ctx)
		if err != nil {
			return nil, err
		}
		defer conn.Close()
		return r.projectBatch(ctx, conn, batch)
	})(ctx, emit)
}

func (r *run) projectBatch(ctx context.Context, conn *duck.Conn, batch arrow.RecordBatch) (arrow.RecordBatch, error) {
	if err := r.load(ctx, conn, batches.Slices(batch, feature.BatchRows)); err != nil {
		return nil, exhausted(err)
	}
	var results []arrow.RecordBatch
	defer func() { batches.Release(results) }()
	err := conn.Query(r.Allocator, r.query.Select)(ctx, func(result arrow.RecordBatch) error {
		result.Retain()
		results = append(results, result)
		return nil
	})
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
