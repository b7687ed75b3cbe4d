package duckdb

import (
	"cmp"
	"context"
	"runtime"

	"github.com/apache/arrow-go/v18/arrow"

	"fletching/compute/sqlgen"
	"fletching/feature"
	"fletching/internal/batches"
	"fletching/internal/duck"
	"fletching/internal/parallel"
)

// prepared is what the runs of a step share in a live session.
type prepared struct {
	query *sqlgen.Query
	// A Project step keeps its database, and the connections that no batch is using.
	db   *duck.Database
	idle chan *duck.Conn
}

func (p *prepared) Release() {
	if p.db == nil {
		return
	}
	for len(p.idle) > 0 {
		(<-p.idle).Close()
	}
	p.db.Close()
}

// project runs the query once for each batch, several at a time, each on a connection of its own.
func (r *run) project(ctx context.Context, input feature.Stream, emit func(arrow.RecordBatch) error) (err error) {
	if r.db == nil {
		// One batch of long texts can exceed the memory.
		if r.db, err = r.open(ctx, duck.Config{Memory: r.Memory, Threads: 1, Spill: true}); err != nil {
			return err
		}
		r.idle = make(chan *duck.Conn, runtime.GOMAXPROCS(0))
	}
	filled := func(ctx context.Context, emit func(arrow.RecordBatch) error) error {
		return input(ctx, func(batch arrow.RecordBatch) error { return batches.Slices(batch, feature.BatchRows)(ctx, emit) })
	}
	return parallel.Map(filled, r.Workers, func(ctx context.Context, batch arrow.RecordBatch) (arrow.RecordBatch, error) {
		conn, err := r.borrow(ctx)
		if err != nil {
			return nil, err
		}
		defer r.giveBack(conn)
		return r.projectBatch(ctx, conn, batch)
	})(ctx, emit)
}

func (p *prepared) borrow(ctx context.Context) (*duck.Conn, error) {
	select {
	case conn := <-p.idle:
		return conn, nil
	default:
		return p.db.Connect(ctx)
	}
}

func (p *prepared) giveBack(conn *duck.Conn) {
	select {
	case p.idle <- conn:
	default:
		conn.Close()
	}
}

func (r *run) projectBatch(ctx context.Context, conn *duck.Conn, batch arrow.RecordBatch) (arrow.RecordBatch, error) {
	if err := cmp.Or(r.setClock(ctx, conn), r.load(ctx, conn, r.query.Input, batches.Slices(batch, feature.BatchRows))); err != nil {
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
