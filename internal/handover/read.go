package handover

import (
	"context"
	"fmt"
	"math"
	"os"
	"sync/atomic"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"golang.org/x/sys/unix"

	"fletching/internal/batches"
)

// Reader gives the batches of a mapped file, without copying them.
type Reader struct {
	mapping *mapping
	file    *ipc.FileReader
}

// Open maps an Arrow IPC file, after which its sender may close it. The caller closes the reader.
// The path must come from a process that the operator trusts, never from a remote client.
func Open(path string) (*Reader, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	m := &mapping{}
	if m.data, err = unix.Mmap(int(file.Fd()), 0, int(info.Size()), unix.PROT_READ, unix.MAP_SHARED); err != nil {
		return nil, fmt.Errorf("cannot map %s: %w", path, err)
	}
	m.users.Add(1)
	reader, err := ipc.NewMappedFileReader(m.data, ipc.WithBodySizeLimit(math.MaxInt64))
	if err != nil {
		m.Free(nil)
		return nil, err
	}
	return &Reader{m, reader}, nil
}

// Schema returns the file's schema.
func (r *Reader) Schema() *arrow.Schema { return r.file.Schema() }

// Read is a feature.Stream of the batches as they were written, which it does not validate.
// Their memory is read-only. One that is retained keeps the file mapped, even after Close.
func (r *Reader) Read(ctx context.Context, emit func(arrow.RecordBatch) error) error {
	for i := 0; i < r.file.NumRecords() && ctx.Err() == nil; i++ {
		batch, err := r.file.RecordBatchAt(i)
		if err != nil {
			return err
		}
		if err := batches.Emit(r.mapping.adopt(batch), emit); err != nil {
			return err
		}
	}
	return ctx.Err()
}

// Close lets the mapping go with the last batch.
func (r *Reader) Close() {
	_ = r.file.Close()
	r.mapping.Free(nil)
}

// mapping stands in as the allocator of the buffers that lie in it, to learn when the last is released.
type mapping struct {
	memory.Allocator
	data  []byte
	users atomic.Int64
}

func (m *mapping) Free([]byte) {
	if m.users.Add(-1) == 0 {
		// The last to unmap a file frees its pages, which nobody should wait for.
		go unix.Munmap(m.data) //nolint:errcheck // It fails only for a range that is not valid.
	}
}

// adopt replaces a batch by one that keeps the mapping alive.
func (m *mapping) adopt(batch arrow.RecordBatch) arrow.RecordBatch {
	defer batch.Release()
	columns := make([]arrow.Array, batch.NumCols())
	defer batches.Release(columns)
	for i, values := range batch.Columns() {
		data := m.counted(values.Data())
		columns[i] = array.MakeFromData(data)
		data.Release()
	}
	return array.NewRecordBatch(batch.Schema(), columns, batch.NumRows())
}

func (m *mapping) counted(data arrow.ArrayData) arrow.ArrayData {
	parts := make([]*memory.Buffer, len(data.Buffers()))
	for i, part := range data.Buffers() {
		if part != nil {
			m.users.Add(1)
			parts[i] = memory.NewBufferWithAllocator(part.Bytes(), m)
			defer parts[i].Release()
		}
	}
	children := make([]arrow.ArrayData, len(data.Children()))
	defer batches.Release(children)
	for i, child := range data.Children() {
		children[i] = m.counted(child)
	}
	counted := array.NewData(data.DataType(), data.Len(), parts, children, data.NullN(), data.Offset())
	if entries, ok := data.Dictionary().(*array.Data); ok && entries != nil {
		dictionary := m.counted(entries)
		defer dictionary.Release()
		counted.SetDictionary(dictionary)
	}
	return counted
}
