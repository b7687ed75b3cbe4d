package compute

import (
	"sync"
	"time"
)

// shelfLife is long enough for a client to come back for a request's next endpoint.
const shelfLife = 30 * time.Second

// Shared is finished, read-only work that counts its references.
type Shared interface {
	Retain()
	Release()
}

// Shelf keeps finished work, by fingerprint, while the budget has room to spare. Only
// finished work goes on it, so no run ever waits for another.
type Shelf struct {
	budget *Budget
	mu     sync.Mutex
	items  map[string]*shelved
}

type shelved struct {
	Shared
	unreserve func()
	expiry    *time.Timer
}

// Get returns the work under a key, which the caller releases, or nil.
func (s *Shelf) Get(key string) Shared {
	s.mu.Lock()
	defer s.mu.Unlock()
	item := s.items[key]
	if item == nil {
		return nil
	}
	item.Retain()
	item.expiry.Reset(shelfLife)
	return item.Shared
}

// Put retains the work if there is room for its bytes.
func (s *Shelf) Put(key string, work Shared, bytes int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.items[key] != nil {
		return
	}
	if unreserve, _ := s.budget.try(bytes); unreserve != nil {
		work.Retain()
		s.items[key] = &shelved{work, unreserve, time.AfterFunc(shelfLife, func() {
			s.mu.Lock()
			defer s.mu.Unlock()
			s.drop(key)
		})}
	}
}

// Clear drops everything.
func (s *Shelf) Clear() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for key := range s.items {
		s.drop(key)
	}
}

func (s *Shelf) drop(key string) {
	if item := s.items[key]; item != nil {
		item.expiry.Stop()
		item.Release()
		item.unreserve()
		delete(s.items, key)
	}
}
