// Package parallel spreads work over goroutines. A panic in any of them comes back as an
// error, so that one request cannot take the server down.
package parallel

import (
	"context"
	"fmt"
	"runtime/debug"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

// Panic is a recovered panic.
type Panic struct {
	Value any
	Stack []byte
}

func (p *Panic) Error() string { return fmt.Sprintf("panic: %v", p.Value) }

// Safely calls work and turns a panic into a [Panic].
func Safely(work func() error) (err error) {
	defer func() {
		if value := recover(); value != nil {
			err = &Panic{Value: value, Stack: debug.Stack()}
		}
	}()
	return work()
}

// For calls work for 0 to n-1 on up to workers goroutines. It starts no more after an error or a cancellation.
func For(ctx context.Context, workers, n int, work func(i int) error) error {
	if workers > 1 && n > 1 {
		return share(ctx, workers, n, work)
	}
	var err error
	for i := 0; i < n && err == nil; i++ {
		err = attempt(ctx, work, i)
	}
	return err
}

func share(ctx context.Context, workers, n int, work func(i int) error) error {
	var next atomic.Int64
	var group errgroup.Group
	for range min(workers, n) {
		group.Go(func() error {
			for i := int(next.Add(1)) - 1; i < n; i = int(next.Add(1)) - 1 {
				if err := attempt(ctx, work, i); err != nil {
					next.Store(int64(n))
					return err
				}
			}
			return nil
		})
	}
	return group.Wait()
}

func attempt(ctx context.Context, work func(i int) error, i int) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	return Safely(func() error { return work(i) })
}

// Sleep waits for a time, or until ctx ends, and returns its error.
func Sleep(ctx context.Context, span time.Duration) error {
	if span > 0 {
		select {
		case <-ctx.Done():
		case <-time.After(span):
		}
	}
	return ctx.Err()
}
