package vector

import "github.com/apache/arrow-go/v18/arrow/memory"

// reserver is an allocator whose buffers cost little until they are written. See buffers.Pool.
type reserver interface {
	Reserve(size int) (buffer []byte, prepare func(upTo int))
}

// growing is a buffer of unknown final size that is written from its start. What is not written may hold anything.
type growing struct {
	mem     memory.Allocator
	bytes   []byte
	prepare func(upTo int)
}

// upTo returns the buffer's first bytes, having kept those in use. If it must grow, it makes room for the expected.
func (g *growing) upTo(size, used, expected int) []byte {
	old := g.bytes
	if size <= len(old) {
		g.prepare(size)
		return old[:size]
	}
	room := max(size, expected, 2*len(old))
	if pool, ok := g.mem.(reserver); ok {
		g.bytes, g.prepare = pool.Reserve(room)
	} else {
		g.bytes, g.prepare = g.mem.Allocate(room), func(int) {}
	}
	if g.prepare(size); old != nil {
		copy(g.bytes, old[:used])
		g.mem.Free(old)
	}
	return g.bytes[:size]
}

// finish hands over so many bytes, for the caller to release.
func (g *growing) finish(size int) *memory.Buffer {
	bytes := g.bytes
	if g.bytes = nil; bytes == nil {
		return memory.NewBufferBytes(nil)
	}
	return memory.NewBufferWithAllocator(bytes[:size:size], freeingAll{g.mem, bytes})
}

// freeingAll stands in as the allocator of a buffer's start. A pool that got back only that would keep
// the rest alive with it, and make a new buffer for each reservation.
type freeingAll struct {
	memory.Allocator
	all []byte
}

func (f freeingAll) Free([]byte) { f.Allocator.Free(f.all) }

func (g *growing) release() {
	if g.bytes != nil {
		g.mem.Free(g.bytes)
		g.bytes = nil
	}
}
