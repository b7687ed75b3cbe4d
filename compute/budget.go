package compute

import (
	"context"
	"sync"
)

// Budget is the memory that all runs share, whatever their engine. Waiters are not served
// in turn, so a large one never holds up small ones.
type Budget struct {
	total int64
	shelf Shelf

	mu   sync.Mutex
	used int64
	// freed is closed, and replaced, whenever memory comes back.
	freed chan struct{}
}

// NewBudget returns a budget of so many bytes.
func NewBudget(total int64) *Budget {
	b := &Budget{total: total, freed: make(chan struct{})}
	b.shelf = Shelf{budget: b, items: map[string]*shelved{}, building: map[string]chan struct{}{}}
	return b
}

// Total returns the size of the budget.
func (b *Budget) Total() int64 { return b.total }

// StepLimit is the most that one step should plan to hold.
func (b *Budget) StepLimit() int64 { return b.total / 4 * 3 }

// Reserve waits until the bytes are free. A run larger than the budget gets all that one run can.
func (b *Budget) Reserve(ctx context.Context, bytes int64) (release func(), err error) {
	for {
		release, freed := b.try(bytes)
		if release != nil {
			return release, nil
		}
		b.shelf.Clear()
		select {
		case <-freed:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// try reserves the bytes if they are free, and otherwise returns a signal of when to try again.
func (b *Budget) try(bytes int64) (release func(), freed <-chan struct{}) {
	// Large runs leave an eighth alone, so that stalled ones cannot shut out the small.
	limit := b.total
	if bytes > b.total/16 {
		limit -= b.total / 8
	}
	bytes = min(bytes, limit)
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.used+bytes > limit {
		return nil, b.freed
	}
	b.used += bytes
	return func() { b.give(bytes) }, nil
}

// take moves bytes that are already in use, under a reservation about to end, to one of their own.
func (b *Budget) take(bytes int64) (release func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.used += bytes
	return func() { b.give(bytes) }
}

func (b *Budget) give(bytes int64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.used -= bytes
	close(b.freed)
	b.freed = make(chan struct{})
}

// Shelf returns the place for finished work, which uses what runs leave free.
func (b *Budget) Shelf() *Shelf { return &b.shelf }
