package vector

import (
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/bitutil"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"fletching/internal/batches"
)

// Collector joins arrays into one. It copies fixed-width values as they come, while they
// are still in the processor's cache, so that the batches need not be held as well.
type Collector struct {
	mem      memory.Allocator
	dataType arrow.DataType
	expected int

	// chunks are not copied yet: those of other types, or a first one that may stay the only one.
	chunks           []arrow.Array
	rows             int
	values, validity *memory.Buffer
}

// NewCollector returns a collector that makes room for the expected rows at once.
func NewCollector(mem memory.Allocator, t arrow.DataType, expected int) *Collector {
	return &Collector{mem: mem, dataType: t, expected: expected}
}

// Append adds an array, which it borrows.
func (c *Collector) Append(values arrow.Array) {
	values.Retain()
	c.chunks = append(c.chunks, values)
	width := Width(c.dataType)
	if width == 0 || c.values == nil && len(c.chunks) == 1 {
		return
	}
	if c.values == nil {
		c.values, c.validity = memory.NewResizableBuffer(c.mem), memory.NewResizableBuffer(c.mem)
	}
	for _, chunk := range c.chunks {
		if room := c.values.Len() / width; c.rows+chunk.Len() > room {
			room = max(c.expected, 2*room, c.rows+chunk.Len())
			c.values.Resize(room * width)
			c.validity.Resize((room + 7) / 8)
		}
		copy(c.values.Bytes()[c.rows*width:], View[byte](chunk))
		if valid := Validity(chunk); valid.Bytes != nil {
			bitutil.CopyBitmap(valid.Bytes, valid.Offset, chunk.Len(), c.validity.Bytes(), c.rows)
		} else {
			bitutil.SetBitsTo(c.validity.Bytes(), int64(c.rows), int64(chunk.Len()), true)
		}
		c.rows += chunk.Len()
	}
	c.dropChunks()
}

func (c *Collector) dropChunks() {
	batches.Release(c.chunks)
	c.chunks = c.chunks[:0]
}

// Finish returns all that was appended, for the caller to release.
func (c *Collector) Finish() (arrow.Array, error) {
	defer c.Release()
	switch {
	case c.values != nil:
		return Wrap(c.dataType, c.rows, c.validity, c.values), nil
	case len(c.chunks) == 0:
		return array.MakeArrayOfNull(c.mem, c.dataType, 0), nil
	case len(c.chunks) == 1:
		c.chunks[0].Retain()
		return c.chunks[0], nil
	}
	return array.Concatenate(c.chunks, c.mem)
}

// Release frees what the collector holds.
func (c *Collector) Release() {
	c.dropChunks()
	if c.values != nil {
		c.values.Release()
		c.validity.Release()
		c.values, c.validity = nil, nil
	}
}
