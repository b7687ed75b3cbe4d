// Package handover passes Arrow batches to another process of the same user, in memory that both map.
// python/fletching/_handover.py is the other side.
//
// The sender writes a [File], tells the receiver its path, and closes it once the receiver has
// opened that. A file is written again only when the kernel says that nobody else has it, so what a
// receiver holds stays valid, and nothing outlives the two.
package handover

import (
	"fmt"
	"os"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/ipc"
)

// Worthwhile is the size in bytes from which a file is faster than sending the data itself.
const Worthwhile = 128 << 10

// File is an Arrow IPC file in memory.
type File struct {
	pages  pages
	path   string
	writer *ipc.FileWriter
}

// Create returns an empty file, which the caller closes.
func Create(schema *arrow.Schema) (*File, error) {
	file, path, size, err := create()
	if err != nil {
		return nil, fmt.Errorf("cannot create shared memory: %w", err)
	}
	f := &File{pages: pages{file: file, ready: size}, path: path}
	if f.writer, err = ipc.NewFileWriter(&f.pages, ipc.WithSchema(schema)); err != nil {
		f.Close()
		return nil, err
	}
	return f, nil
}

// Write copies a batch into the file.
func (f *File) Write(batch arrow.RecordBatch) error { return f.writer.Write(batch) }

// Size returns the bytes written so far.
func (f *File) Size() int64 { return f.pages.written }

// Finish ends the file, and returns the path by which others can open it until it is closed.
func (f *File) Finish() (path string, err error) {
	if err := f.writer.Close(); err != nil {
		return "", err
	}
	return f.path, f.pages.file.Truncate(f.pages.written)
}

// Close gives up the sender's share of the memory.
func (f *File) Close() { retire(f.pages.file, f.path, f.pages.written) }

// pages appends to a file, which it lengthens ahead of the writing.
type pages struct {
	file           *os.File
	written, ready int64
}

func (p *pages) Write(data []byte) (int, error) {
	for p.ready < p.written+int64(len(data)) {
		p.ready = extend(p.file, p.ready)
	}
	n, err := p.file.WriteAt(data, p.written)
	p.written += int64(n)
	return n, err
}
