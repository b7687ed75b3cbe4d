package parquet

import (
	"encoding/binary"
	"fmt"
	"math"
	"unsafe"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"fletching/feature"
	"fletching/internal/vector"
)

// held is a buffer that a decoder may or may not have yet.
type held struct{ *memory.Buffer }

func (h *held) replace(with *memory.Buffer) {
	if h.Buffer != nil {
		h.Release()
	}
	h.Buffer = with
}

func (h *held) copyOf(mem memory.Allocator, data []byte, spare int) []byte {
	h.replace(vector.NewBuffer(mem, len(data)+spare))
	copy(h.Bytes(), data)
	return h.Bytes()
}

func isSet(bitmap []byte, i int) int { return int(bitmap[uint(i)/8] >> (uint(i) % 8) & 1) }

type fixedDecoder[T uint32 | uint64] struct {
	mem                memory.Allocator
	entries, batch     held
	dictionary, values []T
}

func (d *fixedDecoder[T]) Release() {
	d.entries.replace(nil)
	d.batch.replace(nil)
}

func (d *fixedDecoder[T]) size(count int) int { return count * int(unsafe.Sizeof(T(0))) }

func (d *fixedDecoder[T]) setDictionary(page []byte, count int) {
	d.dictionary = arrow.GetData[T](d.entries.copyOf(d.mem, page[:d.size(count)], 0))
}

func (d *fixedDecoder[T]) start(rows int) {
	values, buffer := vector.AllocateDirty[T](d.mem, rows)
	d.batch.replace(buffer)
	d.values = values[:0]
}

func (d *fixedDecoder[T]) extend(count int) []T {
	d.values = d.values[:len(d.values)+count]
	return d.values[len(d.values)-count:]
}

func (d *fixedDecoder[T]) appendPlain(page []byte, count int) []byte {
	return page[copy(arrow.GetBytes(d.extend(count)), page[:d.size(count)]):]
}

func (d *fixedDecoder[T]) appendIndexed(indices []uint32) {
	out, dictionary := d.extend(len(indices))[:len(indices)], d.dictionary
	for i, index := range indices {
		out[i] = dictionary[index]
	}
}

func (d *fixedDecoder[T]) finish(validity []byte, rows int) []*memory.Buffer {
	values, unmoved := d.values[:rows], len(d.values)
	for row := rows - 1; row >= unmoved; row-- {
		valid := isSet(validity, row)
		unmoved -= valid
		values[row] = values[unmoved] & -T(valid)
	}
	return []*memory.Buffer{d.batch.Buffer}
}

// short values are copied as one block of this size, which is faster than a copy of their own length.
const short = 16

type textDecoder struct {
	mem                  memory.Allocator
	entries, batch, text held
	dictionary           []byte
	// starts has the place in the dictionary of each value's length, and of its end.
	starts  []uint32
	offsets []int32
	used    int
}

func (d *textDecoder) Release() {
	d.entries.replace(nil)
	d.batch.replace(nil)
	d.text.replace(nil)
}

func (d *textDecoder) setDictionary(page []byte, count int) {
	d.dictionary, d.starts = d.entries.copyOf(d.mem, page, short), make([]uint32, 1, min(count, len(page))+1)
	for rest := page; count > 0; count-- {
		rest = rest[4+int(binary.LittleEndian.Uint32(rest)):]
		d.starts = append(d.starts, uint32(len(page)-len(rest)))
	}
}

func (d *textDecoder) start(rows int) {
	d.batch.replace(vector.NewBuffer(d.mem, (rows+1)*arrow.Int32SizeBytes))
	d.text.replace(vector.NewBuffer(d.mem, d.used+d.used/8+short))
	d.offsets, d.used = arrow.GetData[int32](d.batch.Bytes())[:1], 0
}

// reserve returns the text, with room for more bytes and a short block.
func (d *textDecoder) reserve(more int) []byte {
	if needed := d.used + more + short; needed > math.MaxInt32 {
		panic(fmt.Sprintf("%d rows hold more than the limit of 2 GiB of text", feature.BatchRows))
	} else if needed > d.text.Len() {
		d.text.ResizeNoShrink(min(2*needed, math.MaxInt32))
	}
	return d.text.Bytes()
}

// add appends the first length bytes of from.
func (d *textDecoder) add(text, from []byte, length int) []byte {
	if d.used+length+short > len(text) {
		text = d.reserve(length)
	}
	if length <= short && len(from) >= short {
		*(*[short]byte)(text[d.used:]) = [short]byte(from)
	} else {
		copy(text[d.used:], from[:length])
	}
	d.used += length
	d.offsets = append(d.offsets, int32(d.used))
	return text
}

func (d *textDecoder) appendPlain(page []byte, count int) []byte {
	text := d.text.Bytes()
	for range count {
		length := int(binary.LittleEndian.Uint32(page))
		text, page = d.add(text, page[4:], len(page[4:4+length])), page[4+length:]
	}
	return page
}

func (d *textDecoder) appendIndexed(indices []uint32) {
	text := d.text.Bytes()
	for _, index := range indices {
		start := d.starts[index] + 4
		text = d.add(text, d.dictionary[start:], int(d.starts[index+1]-start))
	}
}

func (d *textDecoder) finish(validity []byte, rows int) []*memory.Buffer {
	offsets, unmoved := d.offsets[:rows+1], len(d.offsets)-1
	for row := rows; row > unmoved; row-- {
		offsets[row] = offsets[unmoved]
		unmoved -= isSet(validity, row-1)
	}
	d.text.ResizeNoShrink(d.used)
	return []*memory.Buffer{d.batch.Buffer, d.text.Buffer}
}
