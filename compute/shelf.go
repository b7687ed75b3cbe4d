package compute

import (
	"context"
	"sync"
	"time"
)

const (
	// shelfLife is long enough for a client to come back for a request's next endpoint.
	shelfLife = 30 * time.Second
	// residentLife spares clients that open an exchange for each call from loading their history each time.
	residentLife = 10 * time.Minute
)

// Releaser is work that holds memory.
type Releaser interface{ Release() }

// Shared is finished, read-only work that counts its references.
type Shared interface {
	Releaser
	Retain()
}

// Shelf keeps finished work, by fingerprint. What nobody has on loan stays only while the budget has room to spare.
type Shelf struct {
	budget *Budget
	mu     sync.Mutex
	items  map[string]*shelved
	// building is closed when the work of that key has been made, or has failed.
	building map[string]chan struct{}
}

type shelved struct {
	Releaser
	unreserve func()
	expiry    *time.Timer
	loans     int
}

// Get returns the work that Put left under a key, which the caller releases, or nil. It never waits for work under way.
func (s *Shelf) Get(key string) Shared {
	s.mu.Lock()
	defer s.mu.Unlock()
	item := s.items[key]
	if item == nil {
		return nil
	}
	work := item.Releaser.(Shared)
	work.Retain()
	item.expiry.Reset(shelfLife)
	return work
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
		s.add(key, work, unreserve, shelfLife)
	}
}

func (s *Shelf) add(key string, work Releaser, unreserve func(), life time.Duration) {
	s.items[key] = &shelved{Releaser: work, unreserve: unreserve, expiry: time.AfterFunc(life, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.dropIfIdle(key)
	})}
}

// borrow returns the work of a key, which one of the callers that ask for it at once builds.
// It stays until giveBack, which may also say that nobody will ask again.
func (s *Shelf) borrow(ctx context.Context, key string, build func() (Releaser, func(), error)) (work Releaser, giveBack func(stale bool), err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.items[key] == nil {
		if err := s.buildOrWait(ctx, key, build); err != nil {
			return nil, nil, err
		}
	}
	item := s.items[key]
	item.loans++
	return item.Releaser, func(stale bool) {
		s.mu.Lock()
		defer s.mu.Unlock()
		item.loans--
		if item.expiry.Reset(residentLife); stale {
			s.dropIfIdle(key)
		}
		// Whoever waits for memory may now clear it away.
		s.budget.give(0)
	}, nil
}

// buildOrWait is called with the lock, and lets go of it meanwhile.
func (s *Shelf) buildOrWait(ctx context.Context, key string, build func() (Releaser, func(), error)) (err error) {
	if finished := s.building[key]; finished != nil {
		s.mu.Unlock()
		defer s.mu.Lock()
		select {
		case <-finished:
		case <-ctx.Done():
		}
		return ctx.Err()
	}
	finished := make(chan struct{})
	s.building[key] = finished
	s.mu.Unlock()
	var work Releaser
	var unreserve func()
	defer func() {
		s.mu.Lock()
		delete(s.building, key)
		close(finished)
		if unreserve != nil {
			s.add(key, work, unreserve, residentLife)
		}
	}()
	work, unreserve, err = build()
	return err
}

// Clear drops all that is not on loan.
func (s *Shelf) Clear() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for key := range s.items {
		s.dropIfIdle(key)
	}
}

func (s *Shelf) dropIfIdle(key string) {
	if item := s.items[key]; item != nil && item.loans == 0 {
		item.expiry.Stop()
		item.Release()
		item.unreserve()
		delete(s.items, key)
	}
}
