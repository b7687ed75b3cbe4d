package parallel

import (
	"context"

	"github.com/apache/arrow-go/v18/arrow"

	"fletching/feature"
)

// Transform makes a new batch, which the caller releases, from one that it only borrows.
type Transform func(ctx context.Context, batch arrow.RecordBatch) (arrow.RecordBatch, error)

// Map transforms up to workers batches at once, and keeps their order.
func Map(input feature.Stream, workers int, transform Transform) feature.Stream {
	return ordered(workers, 1, func(ctx context.Context, start func(feature.Stream, func()) error) error {
		return input(ctx, func(batch arrow.RecordBatch) error {
			batch.Retain()
			return start(func(ctx context.Context, emit func(arrow.RecordBatch) error) error {
				result, err := transform(ctx, batch)
				if err != nil {
					return err
				}
				defer result.Release()
				return emit(result)
			}, batch.Release)
		})
	})
}

// Concat yields the parts one after another while reading up to workers of them at once,
// each no more than ahead batches before its turn, and that far only for a reader that keeps up.
func Concat(parts []feature.Stream, workers, ahead int) feature.Stream {
	if len(parts) == 1 {
		return parts[0]
	}
	return ordered(workers, ahead, func(_ context.Context, start func(feature.Stream, func()) error) error {
		for _, part := range parts {
			if err := start(part, func() {}); err != nil {
				return err
			}
		}
		return nil
	})
}

// running is a part under way. Its err may be read once batches is closed.
type running struct {
	batches chan arrow.RecordBatch
	err     error
	// taken is signalled when the reader takes one of its batches, and starved when it has to wait for any part.
	taken, starved chan struct{}
}

// usualAhead is how many batches a part makes before it is sure that they are wanted soon.
// More would only go cold in fresh memory.
const usualAhead = 2

func signal(to chan struct{}) {
	select {
	case to <- struct{}{}:
	default:
	}
}

// ordered runs the parts that produce starts and emits their batches in order. Each
// part's done is called exactly once, whether or not the part ran.
func ordered(workers, ahead int, produce func(ctx context.Context, start func(part feature.Stream, done func()) error) error) feature.Stream {
	return func(ctx context.Context, emit func(arrow.RecordBatch) error) error {
		if workers <= 1 {
			return produce(ctx, func(part feature.Stream, done func()) error {
				defer done()
				return part(ctx, emit)
			})
		}
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		queue, starved := make(chan *running, workers-1), make(chan struct{}, workers-1)
		var produceErr error
		go func() {
			defer close(queue)
			produceErr = Safely(func() error {
				return produce(ctx, func(part feature.Stream, done func()) error {
					run := &running{batches: make(chan arrow.RecordBatch, ahead), taken: make(chan struct{}, 1), starved: starved}
					queue <- run
					go run.read(ctx, part, done)
					return ctx.Err()
				})
			})
		}()
		if err := drain(queue, emit, cancel); err != nil {
			return err
		}
		return produceErr
	}
}

func (r *running) read(ctx context.Context, part feature.Stream, done func()) {
	defer close(r.batches)
	defer done()
	r.err = Safely(func() error {
		return part(ctx, func(batch arrow.RecordBatch) error {
			batch.Retain()
			r.batches <- batch
			for len(r.batches) >= usualAhead {
				select {
				case <-r.taken:
				case <-r.starved:
					return ctx.Err()
				}
			}
			return ctx.Err()
		})
	})
}

func (r *running) next() (arrow.RecordBatch, bool) {
	defer signal(r.taken)
	if len(r.batches) == 0 {
		for range cap(r.starved) {
			signal(r.starved)
		}
	}
	batch, more := <-r.batches
	return batch, more
}

// drain empties the queue even after an error, so that every goroutine ends and every batch is released.
func drain(queue <-chan *running, emit func(arrow.RecordBatch) error, cancel func()) (err error) {
	fail := func(cause error) {
		if err == nil && cause != nil {
			err = cause
			cancel()
		}
	}
	for run := range queue {
		for batch, more := run.next(); more; batch, more = run.next() {
			if err == nil {
				fail(Safely(func() error { return emit(batch) }))
			}
			batch.Release()
		}
		fail(run.err)
	}
	return err
}
