package kernels

import (
	"cmp"
	"encoding/binary"
	"hash/maphash"
	"math/bits"
	"math/rand/v2"
	"slices"
	"unsafe"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
)

// lookahead is how many keys are hashed before any is looked up, so that their cache misses overlap.
const lookahead = 256

// keySource fills in the keys of the rows from first on, and their hashes. The keys must stay valid.
type keySource[K int64 | string] func(first int, keys []K, hashes []uint64)

func integers(values []int64) keySource[int64] {
	seed := rand.Uint64()
	return func(first int, keys []int64, hashes []uint64) {
		for i, key := range values[first:][:len(keys)] {
			high, low := bits.Mul64(uint64(key)^seed, 0x9e3779b97f4a7c15)
			keys[i], hashes[i] = key, (high^low)*0x9e3779b97f4a7c15
		}
	}
}

// byteStrings reads text, binary and decimal values as strings that sort as the values do.
func byteStrings(values arrow.Array) keySource[string] {
	var value func(i int) string
	switch typed := values.(type) {
	case *array.String:
		value = typed.Value
	case *array.Decimal128:
		value = func(i int) string {
			number := typed.Value(i)
			return string(binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(make([]byte, 0, 16),
				uint64(number.HighBits())^1<<63), number.LowBits()))
		}
	case interface{ Value(int) []byte }:
		value = func(i int) string { return unsafe.String(unsafe.SliceData(typed.Value(i)), len(typed.Value(i))) }
	}
	seed := maphash.MakeSeed()
	return func(first int, keys []string, hashes []uint64) {
		for i := range keys {
			keys[i] = value(first + i)
			hashes[i] = maphash.String(seed, keys[i])
		}
	}
}

// table numbers distinct keys in order of appearance. Unlike a Go map, it can look up many keys at once.
type table[K int64 | string] struct {
	// A slot holds the top half of a hash, and an id plus one.
	slots  []uint64
	keys   []K
	hashes []uint64
}

const idMask = 1<<32 - 1

func (t *table[K]) reserve(more int) {
	if need := 2 * (len(t.keys) + more); need > len(t.slots) {
		t.slots = make([]uint64, 2<<bits.Len(uint(need)))
		for id, hash := range t.hashes {
			slot := t.home(hash)
			for t.slots[slot] != 0 {
				slot = (slot + 1) & (len(t.slots) - 1)
			}
			t.slots[slot] = hash&^idMask | uint64(id+1)
		}
	}
}

func (t *table[K]) home(hash uint64) int { return int(hash>>32) & (len(t.slots) - 1) }

// number gives each key its id, adding those that are new.
func (t *table[K]) number(keys []K, hashes []uint64, ids []int32) {
	t.reserve(len(keys))
	for i, hash := range hashes {
		ids[i] = int32(t.slots[t.home(hash)]&idMask) - 1
	}
	for i, key := range keys {
		if guess := ids[i]; guess < 0 || t.keys[guess] != key {
			ids[i] = t.probe(key, hashes[i])
		}
	}
}

func (t *table[K]) probe(key K, hash uint64) int32 {
	for slot := t.home(hash); ; slot = (slot + 1) & (len(t.slots) - 1) {
		switch entry := t.slots[slot]; {
		case entry == 0:
			t.keys, t.hashes = append(t.keys, key), append(t.hashes, hash)
			t.slots[slot] = hash&^idMask | uint64(len(t.keys))
			return int32(len(t.keys) - 1)
		case (entry^hash)&^idMask == 0 && t.keys[entry&idMask-1] == key:
			return int32(entry&idMask) - 1
		}
	}
}

// dictionary numbers the distinct keys of n rows from 0, in key order if asked.
func dictionary[K int64 | string](w *workspace, n int, source keySource[K], ordered bool) (ids []int32, count int, err error) {
	ids = scratch[int32](w, n)
	parts := min(w.workers, n/spanRows+1)
	tables := make([]table[K], parts)
	err = w.each(parts, func(part int) error {
		keys, hashes := make([]K, lookahead), make([]uint64, lookahead)
		for first, end := n*part/parts, n*(part+1)/parts; first < end && w.ctx.Err() == nil; first += lookahead {
			size := min(lookahead, end-first)
			source(first, keys[:size], hashes[:size])
			tables[part].number(keys[:size], hashes[:size], ids[first:])
		}
		return w.ctx.Err()
	})
	if err != nil {
		return nil, 0, err
	}
	merged, renumbering := &tables[0], make([][]int32, parts)
	for part, local := range tables {
		renumbering[part] = make([]int32, len(local.keys))
		for first := 0; first < len(local.keys); first += lookahead {
			end := min(first+lookahead, len(local.keys))
			merged.number(local.keys[first:end], local.hashes[first:end], renumbering[part][first:])
		}
	}
	if ordered {
		ranks := ranksOf(merged.keys)
		for _, numbers := range renumbering {
			for i, id := range numbers {
				numbers[i] = ranks[id]
			}
		}
	}
	return ids, len(merged.keys), w.each(parts, func(part int) error {
		for i := n * part / parts; i < n*(part+1)/parts; i++ {
			ids[i] = renumbering[part][ids[i]]
		}
		return nil
	})
}

// ranksOf returns each distinct key's place in sorted order.
func ranksOf[K int64 | string](keys []K) []int32 {
	type entry struct {
		key K
		id  int32
	}
	entries := make([]entry, len(keys))
	for id, key := range keys {
		entries[id] = entry{key, int32(id)}
	}
	slices.SortFunc(entries, func(a, b entry) int { return cmp.Compare(a.key, b.key) })
	ranks := make([]int32, len(keys))
	for rank, sorted := range entries {
		ranks[sorted.id] = int32(rank)
	}
	return ranks
}
