package kernels

import (
	"encoding/binary"
	"math/bits"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
)

// short is a text of up to shortBytes, then its length. Most keys that are text fit, and
// are then compared where they lie in a table, without a further miss of the cache.
type short struct{ low, high uint64 }

const shortBytes = 15

func allShort(values arrow.Array) bool {
	texts, ok := values.(*array.String)
	if !ok || texts.Len() == 0 {
		return false
	}
	offsets := texts.ValueOffsets()
	for i, end := range offsets[1:] {
		if end-offsets[i] > shortBytes {
			return false
		}
	}
	return true
}

// keeping has, for each length, the bits of a short that hold text.
var keeping = func() (masks [shortBytes + 2]short) {
	for length := range masks {
		masks[length] = short{1<<(8*length) - 1, 1<<(8*min(max(length-8, 0), 7)) - 1}
	}
	return masks
}()

// shorts gives a longer text a key that no short one has.
func shorts(values arrow.Array) keySource[short] {
	texts := values.(*array.String)
	return func(first int, keys []short, hashes []uint64) {
		offsets := texts.ValueOffsets()
		putShorts(keys, texts.ValueBytes()[offsets[first]-offsets[0]:], offsets[first:])
		seed, other := integerSeed, bits.RotateLeft64(integerSeed, 29)
		for i, key := range keys[:len(hashes)] {
			over, under := bits.Mul64(key.low^seed, key.high^other)
			hashes[i] = (over ^ under) * 0x9e3779b97f4a7c15
		}
	}
}

func putShorts(keys []short, bytes []byte, offsets []int32) {
	// Each is read as 16 bytes, which the last few of a column do not have.
	if needed := int(offsets[len(keys)]-offsets[0]) + 16; len(bytes) < needed {
		bytes = append(slices.Clip(bytes), make([]byte, 16)...)
	}
	base, start := offsets[0], int32(0)
	for i, end := range offsets[1:][:len(keys)] {
		text, length := (*[16]byte)(bytes[start:int(start)+16]), min(uint32(end-base-start), shortBytes+1)
		keep := keeping[length]
		keys[i] = short{binary.LittleEndian.Uint64(text[:]) & keep.low, binary.LittleEndian.Uint64(text[8:])&keep.high | uint64(length)<<56}
		start = end - base
	}
}
