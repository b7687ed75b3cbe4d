package vector

import (
	"math"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/bitutil"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"fletching/internal/batches"
)

// Collector joins arrays into one. It copies fixed-width values and text as they come, while they
// are still in the processor's cache, so that the batches need not be held as well.
type Collector struct {
	mem      memory.Allocator
	dataType arrow.DataType
	expected int

	// chunks are not copied yet: those of other types, or a first one that may stay the only one.
	chunks   []arrow.Array
	rows     int
	values   growing
	validity *memory.Buffer
	// text has the bytes of a column whose values are offsets, and used their number.
	text growing
	used int
	err  error
}

// NewCollector returns a collector that reserves room for the expected rows. Expecting too many costs little.
func NewCollector(mem memory.Allocator, t arrow.DataType, expected int) *Collector {
	return &Collector{mem: mem, dataType: t, expected: expected, values: growing{mem: mem}, text: growing{mem: mem}}
}

// Append adds an array, which it borrows.
func (c *Collector) Append(values arrow.Array) {
	if values.Len() == 0 {
		return
	}
	values.Retain()
	c.chunks = append(c.chunks, values)
	width, isText := Width(c.dataType), arrow.IsBinaryLike(c.dataType.ID())
	if width == 0 && !isText || c.rows == 0 && len(c.chunks) == 1 {
		return
	}
	if c.validity == nil {
		c.validity = NewBuffer(c.mem, (c.expected+7)/8)
	}
	for _, chunk := range c.chunks {
		rows := c.rows + chunk.Len()
		if rows > 8*c.validity.Len() {
			c.validity.Resize((rows + 3) / 4)
		}
		if isText {
			c.appendText(chunk)
		} else {
			copy(c.values.upTo(rows*width, c.rows*width, c.expected*width)[c.rows*width:], View[byte](chunk))
		}
		if valid := Validity(chunk); valid.Bytes != nil {
			bitutil.CopyBitmap(valid.Bytes, valid.Offset, chunk.Len(), c.validity.Bytes(), c.rows)
		} else {
			bitutil.SetBitsTo(c.validity.Bytes(), int64(c.rows), int64(chunk.Len()), true)
		}
		c.rows = rows
	}
	c.dropChunks()
}

// longestGuess bounds the length that the first values of a text column suggest for the rest.
const longestGuess = 64

func (c *Collector) appendText(chunk arrow.Array) {
	values := chunk.(interface {
		ValueBytes() []byte
		ValueOffsets() []int32
	})
	text, from, rows := values.ValueBytes(), values.ValueOffsets(), c.rows+chunk.Len()
	needed := c.used + len(text)
	if needed > math.MaxInt32 || c.err != nil {
		c.err = ErrTooMuchText()
		return
	}
	if len(text) > 0 {
		copy(c.text.upTo(needed, c.used, min(min(needed/rows+1, longestGuess)*c.expected, math.MaxInt32))[c.used:], text)
	}
	const width = arrow.Int32SizeBytes
	offsets := Reinterpret[int32](c.values.upTo((rows+1)*width, c.rows*width, (c.expected+1)*width))[c.rows:]
	for i, offset := range from {
		offsets[i] = offset - from[0] + int32(c.used)
	}
	c.used = needed
}

func (c *Collector) dropChunks() {
	batches.Release(c.chunks)
	c.chunks = c.chunks[:0]
}

// Finish returns all that was appended, for the caller to release.
func (c *Collector) Finish() (arrow.Array, error) {
	defer c.Release()
	switch {
	case c.err != nil:
		return nil, c.err
	case c.rows > 0 && arrow.IsBinaryLike(c.dataType.ID()):
		return c.wrap(c.values.finish((c.rows+1)*arrow.Int32SizeBytes), c.text.finish(c.used)), nil
	case c.rows > 0:
		return c.wrap(c.values.finish(c.rows * Width(c.dataType))), nil
	case len(c.chunks) == 0:
		return array.MakeArrayOfNull(c.mem, c.dataType, 0), nil
	case len(c.chunks) == 1:
		c.chunks[0].Retain()
		return c.chunks[0], nil
	}
	return array.Concatenate(c.chunks, c.mem)
}

func (c *Collector) wrap(buffers ...*memory.Buffer) arrow.Array {
	defer batches.Release(buffers)
	return Wrap(c.dataType, c.rows, c.validity, buffers...)
}

// Release frees what the collector holds.
func (c *Collector) Release() {
	c.dropChunks()
	c.values.release()
	c.text.release()
	if c.validity != nil {
		c.validity.Release()
		c.validity = nil
	}
}
