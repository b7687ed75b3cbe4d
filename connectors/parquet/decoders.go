package parquet

import (
	"encoding/binary"
	"fmt"
	"math"
	"slices"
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

func (d *fixedDecoder[T]) appendIndexed(indices *hybrid, count int) {
	lookUp(indices, d.extend(count), d.dictionary)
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
	spans                []span
	offsets              []int32
	used                 int
}

// span is where a value lies in the dictionary.
type span struct{ start, length uint32 }

func (d *textDecoder) Release() {
	d.entries.replace(nil)
	d.batch.replace(nil)
	d.text.replace(nil)
}

func (d *textDecoder) setDictionary(page []byte, count int) {
	d.dictionary, d.spans = d.entries.copyOf(d.mem, page, short), make([]span, 0, min(count, len(page)))
	for rest := page; count > 0; count-- {
		length := binary.LittleEndian.Uint32(rest)
		d.spans, rest = append(d.spans, span{uint32(len(page)-len(rest)) + 4, length}), rest[4+int(length):]
	}
}

func (d *textDecoder) start(rows int) {
	d.batch.replace(vector.NewBuffer(d.mem, (rows+1)*arrow.Int32SizeBytes))
	d.text.replace(vector.NewBuffer(d.mem, d.used+d.used/8+short))
	d.offsets, d.used = arrow.GetData[int32](d.batch.Bytes())[:1], 0
}

// reserve returns the text, with room for so many bytes and a short block.
func (d *textDecoder) reserve(bytes int) []byte {
	if needed := bytes + short; needed > math.MaxInt32 {
		panic(fmt.Sprintf("%d rows hold more than the limit of 2 GiB of text", feature.BatchRows))
	} else if needed > d.text.Len() {
		d.text.ResizeNoShrink(min(2*needed, math.MaxInt32))
	}
	return d.text.Bytes()
}

// put copies the first length bytes of from.
func put(to, from []byte, length int) {
	if length <= short && len(from) >= short {
		*(*[short]byte)(to) = [short]byte(from)
	} else {
		copy(to, from[:length])
	}
}

func (d *textDecoder) extend(count int) []int32 {
	d.offsets = d.offsets[:len(d.offsets)+count]
	return d.offsets[len(d.offsets)-count:]
}

func (d *textDecoder) appendPlain(page []byte, count int) []byte {
	text, used, ends := d.text.Bytes(), d.used, d.extend(count)
	for i := range ends {
		length := int(binary.LittleEndian.Uint32(page))
		rest := page[4+length:]
		if used+length+short > len(text) {
			text = d.reserve(used + length)
		}
		put(text[used:], page[4:], length)
		page, used = rest, used+length
		ends[i] = int32(used)
	}
	d.used = used
	return page
}

func (d *textDecoder) appendIndexed(indices *hybrid, count int) {
	var scratch [512]span
	for ends := range slices.Chunk(d.extend(count), len(scratch)) {
		spans, used := scratch[:len(ends)], d.used
		lookUp(indices, spans, d.spans)
		for _, s := range spans {
			d.used += int(s.length)
		}
		text, dictionary := d.reserve(d.used), d.dictionary
		for i, s := range spans {
			put(text[used:], dictionary[s.start:], int(s.length))
			used += int(s.length)
			ends[i] = int32(used)
		}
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
