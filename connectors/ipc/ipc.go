// Package ipc reads Arrow IPC files and streams, and so Feather.
package ipc

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"fletching/connectors"
	"fletching/connectors/internal/arrays"
	"fletching/connectors/internal/memo"
	"fletching/feature"
	"fletching/internal/batches"
	"fletching/internal/buffers"
	"fletching/internal/parallel"
)

// pieceBytes is about how much of a file one goroutine reads at a time.
const pieceBytes = 16 << 20

// Format reads Arrow IPC.
func Format() connectors.Format {
	return connectors.Format{Name: "arrow", Suffixes: []string{".arrow", ".arrows", ".feather", ".ipc"}, Open: connectors.Typed(open)}
}

type part struct {
	file   connectors.File
	schema *arrow.Schema
	// records is the number of batches in a file, or -1 for a stream.
	records int
	sizes   memo.Memo[feature.Description]
}

func open(file connectors.File) (connectors.Part, error) {
	opened, err := file.Open()
	if err != nil {
		return nil, err
	}
	defer opened.Close()
	p := &part{file: file, records: -1}
	switch options := p.options(memory.DefaultAllocator); {
	case file.Holds(0, "ARROW1"):
		reader, err := ipc.NewFileReader(opened, options...)
		if err != nil {
			return nil, err
		}
		defer reader.Close()
		p.schema, p.records = reader.Schema(), reader.NumRecords()
	case file.Holds(0, "FEA1"):
		return nil, feature.Errorf(feature.BadData, "%s is Feather version 1; write it again as version 2", connectors.Short(file.Path))
	case !file.Holds(file.Size()-8, "\xff\xff\xff\xff\x00\x00\x00\x00"):
		// Without this a stream that was cut between two batches would look complete.
		return nil, errors.New("it lacks the mark that ends an Arrow stream")
	default:
		reader, err := ipc.NewReader(opened, options...)
		if err != nil {
			return nil, err
		}
		defer reader.Release()
		p.schema = reader.Schema()
	}
	return p, nil
}

func (p *part) options(mem memory.Allocator) []ipc.Option {
	size := p.file.Size()
	return []ipc.Option{ipc.WithAllocator(capped{mem, max(size, 4<<30)}), ipc.WithBodySizeLimit(size), ipc.WithMetadataSizeLimit(size)}
}

// capped refuses the absurd length that a damaged file can state: running out of memory could not be recovered from.
type capped struct {
	memory.Allocator
	limit int64
}

func (c capped) Allocate(size int) []byte {
	if int64(size) > c.limit {
		panic(fmt.Sprintf("a buffer claims %d bytes", size))
	}
	return c.Allocator.Allocate(size)
}

func (p *part) Schema() *arrow.Schema { return p.schema }

// Describe reads the whole file once, since only its batches know their rows.
func (p *part) Describe(ctx context.Context, columns []int) (feature.Description, error) {
	all, err := p.sizes.Get(ctx, "", "", func() (feature.Description, error) {
		all, pieces := feature.Description{Bytes: make([]int64, p.schema.NumFields())}, p.pieces(&buffers.Pool{})
		err := parallel.Concat(pieces, runtime.GOMAXPROCS(0), 4)(ctx, func(batch arrow.RecordBatch) error {
			all.Rows += batch.NumRows()
			for i, values := range batch.Columns() {
				all.Bytes[i] += decodedBytes(values)
			}
			return nil
		})
		return all, err
	})
	if err != nil {
		return all, err
	}
	chosen := feature.Description{Rows: all.Rows}
	for _, position := range columns {
		chosen.Bytes = append(chosen.Bytes, all.Bytes[position])
	}
	return chosen, nil
}

func decodedBytes(values arrow.Array) int64 {
	if encoded, ok := values.(*array.Dictionary); ok {
		entries := encoded.Dictionary()
		return int64(values.Len()) * (decodedBytes(entries) / int64(max(entries.Len(), 1)))
	}
	return int64(values.Data().SizeInBytes())
}

func (p *part) Pieces(mem memory.Allocator, columns []int) []feature.Stream {
	pieces := p.pieces(mem)
	for i, piece := range pieces {
		pieces[i] = func(ctx context.Context, emit func(arrow.RecordBatch) error) error {
			return piece(ctx, func(batch arrow.RecordBatch) error {
				chosen := make([]arrow.Array, len(columns))
				for i, position := range columns {
					chosen[i] = batch.Column(position)
					if err := validate(chosen[i]); err != nil {
						return err
					}
				}
				return batches.Emit(batches.New(chosen, int(batch.NumRows())), emit)
			})
		}
	}
	return pieces
}

// validate checks offsets and lengths, which the reader takes on trust. The check itself refuses the null type.
func validate(values arrow.Array) error {
	if arrays.HoldsNullType(values.DataType()) {
		return nil
	}
	return array.ValidateFull(values)
}

// pieces read every column.
func (p *part) pieces(mem memory.Allocator) []feature.Stream {
	pieces := make([]feature.Stream, max(1, min(p.records, int(p.file.Size()/pieceBytes))))
	for i := range pieces {
		pieces[i] = func(ctx context.Context, emit func(arrow.RecordBatch) error) error {
			opened, err := p.file.Open()
			if err != nil {
				return err
			}
			defer opened.Close()
			pass := func(batch arrow.RecordBatch) error { return cmp.Or(emit(batch), ctx.Err()) }
			if p.records < 0 {
				return readStream(opened, p.options(mem), pass)
			}
			return readRecords(opened, p.options(mem), i*p.records/len(pieces), (i+1)*p.records/len(pieces), pass)
		}
	}
	return pieces
}

func readStream(file *os.File, options []ipc.Option, emit func(arrow.RecordBatch) error) error {
	buffered := bufio.NewReader(file)
	reader, err := ipc.NewReader(buffered, options...)
	if err != nil {
		return err
	}
	defer reader.Release()
	for reader.Next() {
		if err := emit(reader.RecordBatch()); err != nil {
			return err
		}
	}
	if _, err := buffered.Peek(1); err == nil && reader.Err() == nil {
		return errors.New("more follows the end of its Arrow stream")
	}
	return reader.Err()
}

func readRecords(file *os.File, options []ipc.Option, from, to int, emit func(arrow.RecordBatch) error) error {
	reader, err := ipc.NewFileReader(file, options...)
	if err != nil {
		return err
	}
	defer reader.Close()
	for i := from; i < to; i++ {
		batch, err := reader.RecordBatchAt(i)
		if err == nil {
			err = batches.Emit(batch, emit)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
