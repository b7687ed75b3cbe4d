package kernels

import (
	"cmp"
	"context"
	"encoding/binary"
	"hash/maphash"
	"math/bits"
	"math/rand/v2"
	"slices"
	"strings"
	"unsafe"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"fletching/internal/vector"
)

// lookahead is how many keys are hashed before any is looked up, so that their cache misses overlap.
const lookahead = 256

type key interface{ int64 | short | string }

// keySource fills in the keys of the rows from first on, and their hashes.
type keySource[K key] func(first int, keys []K, hashes []uint64)

// The seeds are random, so that no data can be slow every time.
var (
	integerSeed = rand.Uint64()
	stringSeed  = maphash.MakeSeed()
)

func integers(values []int64) keySource[int64] {
	seed := integerSeed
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
	return func(first int, keys []string, hashes []uint64) {
		for i := range keys {
			keys[i] = value(first + i)
			hashes[i] = maphash.String(stringSeed, keys[i])
		}
	}
}

// table numbers distinct keys in order of appearance. Unlike a Go map, it can look up many keys at once.
type table[K key] struct {
	// A slot holds the top half of a hash, and an id plus one.
	slots  []uint64
	keys   []K
	hashes []uint64
}

const idMask = 1<<32 - 1

func (t *table[K]) reserve(more int) {
	if need := 2 * (len(t.keys) + more); need > len(t.slots) {
		t.slots = make([]uint64, 1<<bits.Len(uint(need)))
		// Left to append, these would be copied many times more.
		room := len(t.slots)/2 - len(t.keys)
		t.keys, t.hashes = slices.Grow(t.keys, room), slices.Grow(t.hashes, room)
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

// number gives each key its id. A new key is added if asked, and otherwise gets none.
func (t *table[K]) number(keys []K, hashes []uint64, ids []int32, add bool) {
	if add {
		t.reserve(len(keys))
	}
	for i, hash := range hashes {
		// Most keys that are not in their own slot are in the next.
		home := t.home(hash)
		slot := (home + one((t.slots[home]^hash)&^idMask != 0)) & (len(t.slots) - 1)
		ids[i] = int32(t.slots[slot]&idMask) - 1
	}
	if texts, ok := any(&t.keys).(*[]string); ok {
		touch(*texts, ids[:len(keys)])
	}
	for i, key := range keys {
		if guess := ids[i]; guess < 0 || t.keys[guess] != key {
			ids[i] = t.probe(key, hashes[i], add)
		}
	}
}

// touch fetches some texts into the cache all at once, where comparing them would wait for each in turn.
//
//go:noinline
func touch(texts []string, ids []int32) (sum byte) {
	for _, id := range ids {
		if id >= 0 && texts[id] != "" {
			sum += texts[id][0]
		}
	}
	return sum
}

// numberRows numbers the keys of the rows from first on, one for each of the ids.
func (t *table[K]) numberRows(ctx context.Context, source keySource[K], first int, ids []int32, add bool) error {
	keys, hashes := make([]K, min(lookahead, len(ids))), make([]uint64, min(lookahead, len(ids)))
	for done := 0; done < len(ids) && ctx.Err() == nil; done += lookahead {
		size := min(lookahead, len(ids)-done)
		source(first+done, keys[:size], hashes[:size])
		t.number(keys[:size], hashes[:size], ids[done:], add)
	}
	return ctx.Err()
}

func (t *table[K]) probe(key K, hash uint64, add bool) int32 {
	for slot := t.home(hash); ; slot = (slot + 1) & (len(t.slots) - 1) {
		switch entry := t.slots[slot]; {
		case entry == 0 && !add:
			return vector.None
		case entry == 0:
			// A copy outlives its column, and lies close to the other keys.
			if text, ok := any(&key).(*string); ok {
				*text = strings.Clone(*text)
			}
			t.keys, t.hashes = append(t.keys, key), append(t.hashes, hash)
			t.slots[slot] = hash&^idMask | uint64(len(t.keys))
			return int32(len(t.keys) - 1)
		case (entry^hash)&^idMask == 0 && t.keys[entry&idMask-1] == key:
			return int32(entry&idMask) - 1
		}
	}
}

// dictionary numbers the distinct keys of n rows from 0, in key order if asked, or else as the table does.
func dictionary[K key](w *workspace, n int, source keySource[K], ordered bool) (ids []int32, merged *table[K], err error) {
	ids = scratch[int32](w, n)
	parts := min(w.workers, n/spanRows+1)
	tables := make([]table[K], parts)
	err = w.each(parts, func(part int) error {
		tables[part].reserve(1)
		return tables[part].numberRows(w.ctx, source, n*part/parts, ids[n*part/parts:n*(part+1)/parts], true)
	})
	if err != nil {
		return nil, nil, err
	}
	merged, renumbering := &tables[0], make([][]int32, parts)
	for part, local := range tables {
		renumbering[part] = make([]int32, len(local.keys))
		for first := 0; first < len(local.keys); first += lookahead {
			end := min(first+lookahead, len(local.keys))
			merged.number(local.keys[first:end], local.hashes[first:end], renumbering[part][first:], true)
		}
	}
	if ordered {
		ranks, err := ranksOf(w, merged.keys)
		if err != nil {
			return nil, nil, err
		}
		for _, numbers := range renumbering {
			for i, id := range numbers {
				numbers[i] = ranks[id]
			}
		}
	}
	// The first part's numbers stand, unless they were put in order.
	for part := one(!ordered); part < parts && err == nil; part++ {
		own := ids[n*part/parts : n*(part+1)/parts]
		err = w.blocks(len(own), func(from, to int) { vector.Gather(own[from:to], renumbering[part], own[from:to]) })
	}
	return ids, new(*merged), err
}

// ranksOf returns each distinct key's place in sorted order. Short texts are never put in order.
func ranksOf[K key](w *workspace, keys []K) (ranks []int32, err error) {
	if numbers, ok := any(keys).([]int64); ok {
		ranks, _, err = numberBySorting(w, slices.Clone(numbers))
		return ranks, err
	}
	type entry struct {
		key string
		id  int32
	}
	entries := make([]entry, len(keys))
	for id, key := range any(keys).([]string) {
		entries[id] = entry{key, int32(id)}
	}
	slices.SortFunc(entries, func(a, b entry) int { return cmp.Compare(a.key, b.key) })
	ranks = make([]int32, len(keys))
	for rank, sorted := range entries {
		ranks[sorted.id] = int32(rank)
	}
	return ranks, nil
}
