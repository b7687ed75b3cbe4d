package parquet

import (
	"encoding/binary"
	"math/bits"
)

// hybrid decodes Parquet's mix of repeated and bit-packed integers. Like the rest of
// the flat reader, it panics on a damaged page, which is reported as any other fault of the file.
type hybrid struct {
	data  []byte
	width uint
	// left values remain in the current run. They are packed from bit on, or all equal repeated.
	left     int
	packed   bool
	bit      uint
	repeated uint32
	// next is where the following run starts.
	next int
}

// word returns at least 56 bits from a bit position, with zeros past the end.
func word(data []byte, bit uint) uint64 {
	rest := data[bit/8:]
	if len(rest) >= 8 {
		return binary.LittleEndian.Uint64(rest) >> (bit % 8)
	}
	var padded [8]byte
	copy(padded[:], rest)
	return binary.LittleEndian.Uint64(padded[:]) >> (bit % 8)
}

// take returns how many of the wanted values the current run has, and counts them as read.
func (h *hybrid) take(wanted int) int {
	for h.left == 0 {
		header, size := binary.Uvarint(h.data[h.next:])
		if size <= 0 || header >= 1<<32 || h.width > 32 {
			panic(errShort)
		}
		h.next += size
		h.left, h.packed, h.bit = int(header/2), header%2 == 1, uint(h.next)*8
		if h.packed {
			h.next += h.left * int(h.width)
			h.left *= 8
		} else {
			h.repeated = uint32(word(h.data, h.bit) & (1<<h.width - 1))
			h.next += int(h.width+7) / 8
		}
	}
	n := min(wanted, h.left)
	h.left -= n
	return n
}

// lookUp fills out with the entries of a dictionary that the next integers name. Doing both
// in one loop hides the arithmetic behind the wait for a large dictionary's entries.
func lookUp[T any](h *hybrid, out, dictionary []T) {
	for len(out) > 0 {
		run := out[:h.take(len(out))]
		out = out[len(run):]
		if h.packed {
			unpack(run, dictionary, h.data, h.bit, h.width)
			h.bit += uint(len(run)) * h.width
			continue
		}
		entry := dictionary[h.repeated]
		for i := range run {
			run[i] = entry
		}
	}
}

func unpack[T any](out, dictionary []T, data []byte, bit, width uint) {
	mask, i := uint64(1)<<width-1, 0
	// One load serves three values, while they fit in it and it fits in the page.
	if width <= 19 {
		for end := min(len(out), (8*len(data)-64-int(bit))/int(max(width, 1))) - 2; i < end; i, bit = i+3, bit+3*width {
			first := binary.LittleEndian.Uint64(data[bit/8:bit/8+8]) >> (bit % 8)
			second := first >> (width % 64)
			out[i+2], out[i+1], out[i] = dictionary[second>>(width%64)&mask], dictionary[second&mask], dictionary[first&mask]
		}
	}
	for ; i < len(out); i, bit = i+1, bit+width {
		out[i] = dictionary[word(data, bit)&mask]
	}
}

// bitmap reads values of one bit into a zeroed bitmap with 8 bytes to spare, and counts the ones.
func (h *hybrid) bitmap(out []byte, from, to int) (ones int) {
	// Bits gather in pending, since reading back what was just stored at another offset stalls the processor.
	at, held := from/8, uint(from%8)
	pending := uint64(out[at])
	for from < to {
		n := uint(h.take(min(to-from, 56)))
		chunk := -uint64(h.repeated)
		if h.packed {
			chunk = word(h.data, h.bit)
			h.bit += n
		}
		chunk &= 1<<n - 1
		pending, held = pending|chunk<<held, held+n
		binary.LittleEndian.PutUint64(out[at:], pending)
		at, pending, held = at+int(held/8), pending>>(held&^7), held%8
		ones, from = ones+bits.OnesCount64(chunk), from+int(n)
	}
	return ones
}
