// Package memo remembers what was learned from a version of some files.
package memo

import (
	"context"
	"sync"

	"fletching/feature"
)

// capacity bounds the slots. Past it, arbitrary ones are forgotten.
const capacity = 8192

// Lock is a mutex that a caller can give up waiting for.
type Lock chan struct{}

// NewLock returns an unlocked Lock.
func NewLock() Lock { return make(Lock, 1) }

// Do runs work while holding the lock.
func (l Lock) Do(ctx context.Context, work func() error) error {
	select {
	case l <- struct{}{}:
		defer func() { <-l }()
		return work()
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Memo keeps the latest version of each slot. The zero value is ready.
type Memo[V any] struct {
	mu    sync.Mutex
	slots map[string]*entry[V]
}

type entry[V any] struct {
	version string
	lock    Lock
	known   bool
	value   V
	err     error
}

// Get returns what learn gave for this version, calling it for one caller at a time.
// Of errors only feature.BadData is remembered, since the others can pass.
func (m *Memo[V]) Get(ctx context.Context, slot, version string, learn func() (V, error)) (value V, err error) {
	e := m.entry(slot, version)
	err = e.lock.Do(ctx, func() error {
		if !e.known {
			e.value, e.err = learn()
			e.known = e.err == nil || feature.CodeOf(e.err) == feature.BadData
		}
		value = e.value
		return e.err
	})
	return value, err
}

func (m *Memo[V]) entry(slot, version string) *entry[V] {
	m.mu.Lock()
	defer m.mu.Unlock()
	if e := m.slots[slot]; e != nil && e.version == version {
		return e
	}
	if m.slots == nil {
		m.slots = map[string]*entry[V]{}
	}
	for other := range m.slots {
		if len(m.slots) < capacity {
			break
		}
		delete(m.slots, other)
	}
	m.slots[slot] = &entry[V]{version: version, lock: NewLock()}
	return m.slots[slot]
}
