// Package buffers is the allocator behind Arrow data. It reuses released buffers, which
// are still in the processor's cache: on fresh memory, page faults cost more than any kernel does.
package buffers

import (
	"math/bits"
	"sync"
	"unsafe"
)

const (
	// Below minPooled, Go's own size classes do as well.
	minPooled = 16 << 10
	// A size is rounded up to one of this many steps between two powers of two.
	stepBits = 3
)

// Pool is a memory.Allocator. Its buffers are zeroed and garbage-collected, so one that
// is never freed is not lost. Their capacity is their length, as arrow-go's kernels assume.
// The zero value is ready to use.
type Pool struct {
	free [bits.UintSize << stepBits]sync.Pool
}

// class returns the index and the capacity of the buffers that serve a size.
func class(size int) (index, capacity int) {
	shift := bits.Len(uint(size-1)) - 1 - stepBits
	steps := (size-1)>>shift + 1
	return shift<<stepBits + steps - 1<<stepBits, steps << shift
}

// Allocate implements memory.Allocator.
func (p *Pool) Allocate(size int) []byte {
	buffer, reused := p.get(size)
	if reused {
		clear(buffer)
	} else {
		prefault(buffer)
	}
	return buffer
}

// AllocateDirty skips the zeroing. The buffer may hold another request's data, so the caller must write all of it.
func (p *Pool) AllocateDirty(size int) []byte {
	buffer, reused := p.get(size)
	if !reused {
		prefault(buffer)
	}
	return buffer
}

// Reserve is AllocateDirty for a caller that may use only the start. It calls prepare before it writes up to a byte.
func (p *Pool) Reserve(size int) (buffer []byte, prepare func(upTo int)) {
	buffer, reused := p.get(size)
	ready := 0
	return buffer, func(upTo int) {
		if !reused && upTo > ready {
			// Each step ends on a huge page, and is long enough to share between the cores.
			end := upTo + upTo/8
			end = min(end+toHugePage(buffer, end), size)
			prefault(buffer[ready:end])
			ready = end
		}
	}
}

// HugePage is the size of a huge page.
const HugePage = 2 << 20

// toHugePage returns the bytes from a place in a buffer to the next start of a huge page.
func toHugePage(buffer []byte, from int) int {
	return int(-(uintptr(unsafe.Pointer(unsafe.SliceData(buffer))) + uintptr(from)) % HugePage)
}

func (p *Pool) get(size int) (buffer []byte, reused bool) {
	if size < minPooled {
		return make([]byte, (size+63)&^63)[:size:size], false
	}
	index, capacity := class(size)
	if start, ok := p.free[index].Get().(*byte); ok {
		return unsafe.Slice(start, size), true
	}
	return make([]byte, capacity)[:size:size], false
}

// Reallocate implements memory.Allocator.
func (p *Pool) Reallocate(size int, buffer []byte) []byte {
	resized := p.Allocate(size)
	copy(resized, buffer)
	p.Free(buffer)
	return resized
}

// Free implements memory.Allocator.
func (p *Pool) Free(buffer []byte) {
	if cap(buffer) >= minPooled {
		index, _ := class(cap(buffer))
		p.free[index].Put(unsafe.SliceData(buffer))
	}
}
