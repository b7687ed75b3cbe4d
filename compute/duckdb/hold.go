package duckdb

import (
	"cmp"
	"context"
	"io"
	"os"
	"path/filepath"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"fletching/feature"
	"fletching/internal/batches"
	"fletching/internal/duck"
)

// threadMemory is what each of DuckDB's threads needs in order to spill rather than fail.
const threadMemory = duck.MinMemory / 2

// hold loads all rows and runs the query once. Meanwhile the columns that pass through wait on disk.
func (r *run) hold(ctx context.Context, input feature.Stream, emit func(arrow.RecordBatch) error) error {
	threads := min(max(r.Workers, 1), int(max(r.Memory, duck.MinMemory)/threadMemory))
	db, err := r.open(ctx, duck.Config{Memory: r.Memory, Threads: threads, Spill: true})
	if err != nil {
		return err
	}
	defer db.Close()
	waiting := spool{mem: r.Allocator, path: filepath.Join(db.SpillDir(), "passing.arrows")}
	defer waiting.close()

	// Batches of the size that the result has will line up with it.
	input = batches.Resize(r.Allocator, feature.BatchRows, input)
	err = r.load(ctx, db.Conn, r.query.Input, func(ctx context.Context, emit func(arrow.RecordBatch) error) error {
		return input(ctx, func(batch arrow.RecordBatch) error {
			if len(r.passing) > 0 {
				if err := batches.Emit(r.passed(batch), waiting.write); err != nil {
					return err
				}
			}
			return emit(batch)
		})
	})
	if err == nil && r.query.Side != nil {
		err = r.load(ctx, db.Conn, r.query.Side, r.Side)
	}
	if err = cmp.Or(err, r.setClock(ctx, db.Conn)); err != nil {
		return exhausted(err)
	}
	var sendErr error
	started := false
	query := func() error {
		return db.Query(r.Allocator, r.query.Select)(ctx, func(result arrow.RecordBatch) error {
			started, sendErr = true, r.send(result, &waiting, emit)
			return sendErr
		})
	}
	if err = query(); !started && threads > 1 && feature.CodeOf(exhausted(err)) == feature.Exhausted {
		// Each thread sorts runs of its own, and merging them holds a block of every run.
		if err = db.Exec(ctx, "SET threads = 1"); err == nil {
			err = query()
		}
	}
	if sendErr != nil {
		return sendErr
	}
	return r.explain(ctx, db.Conn, err)
}

func (r *run) send(result arrow.RecordBatch, waiting *spool, emit func(arrow.RecordBatch) error) (err error) {
	var passed []arrow.Array
	if len(r.passing) > 0 {
		if passed, err = waiting.read(result.NumRows()); err != nil {
			return err
		}
	}
	output, err := r.output(result, passed)
	if err != nil {
		return err
	}
	return batches.Emit(output, emit)
}

// spool is a file of batches, which are all written and then read back in order.
type spool struct {
	mem    memory.Allocator
	path   string
	file   *os.File
	writer *ipc.Writer
	reader *ipc.Reader
}

func (s *spool) write(batch arrow.RecordBatch) (err error) {
	if s.writer == nil {
		if s.file, err = os.Create(s.path); err != nil {
			return err
		}
		s.writer = ipc.NewWriter(s.file, ipc.WithSchema(batch.Schema()), ipc.WithAllocator(s.mem))
	}
	return s.writer.Write(batch)
}

// read lends the columns of the next batch until the next call.
func (s *spool) read(rows int64) ([]arrow.Array, error) {
	if s.reader == nil {
		if err := s.rewind(); err != nil {
			return nil, err
		}
	}
	batch, err := s.reader.Read()
	if err != nil {
		return nil, err
	}
	if batch.NumRows() != rows {
		return nil, errMisaligned
	}
	return batch.Columns(), nil
}

func (s *spool) rewind() (err error) {
	if s.writer == nil {
		return errMisaligned
	}
	err, s.writer = s.writer.Close(), nil
	if err == nil {
		_, err = s.file.Seek(0, io.SeekStart)
	}
	if err == nil {
		s.reader, err = ipc.NewReader(s.file, ipc.WithAllocator(s.mem))
	}
	return err
}

func (s *spool) close() {
	if s.writer != nil {
		_ = s.writer.Close()
	}
	if s.reader != nil {
		s.reader.Release()
	}
	if s.file != nil {
		_ = s.file.Close()
	}
}
