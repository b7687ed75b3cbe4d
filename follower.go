package fletching

import (
	"context"
	"encoding/json"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"fletching/compute"
	"fletching/feature"
	"fletching/internal/parallel"
)

const (
	defaultRefresh = 250 * time.Millisecond
	// Looking for changes takes no more than one part in so many of the time, however many files there are.
	lookShare = 50
	// A change is loaded once nothing more has changed for quietTime, or else after longestWait.
	quietTime, longestWait = 100 * time.Millisecond, time.Second
	// retryTime passes before a load that failed is tried on the same data again.
	retryTime = 10 * time.Second
)

// followers are the live requests that have an exchange open.
type followers struct {
	mu    sync.Mutex
	byKey map[string]*follower
}

// follower keeps a live request loaded and up to date, for all the exchanges on it.
type follower struct {
	service   *Service
	key       string
	request   feature.Request
	parameter feature.Table
	uploads   attached
	// exchanges is guarded by the service's followers.
	exchanges int
	stop      func()

	// loading is held to replace current.
	loading *semaphore.Weighted
	current atomic.Pointer[version]
}

// follow returns the follower of a request, on the data as it is now. The caller leaves it.
func (s *Service) follow(ctx context.Context, request feature.Request, parameter feature.Table) (*follower, error) {
	uploads, err := s.uploads.find(request)
	if err != nil {
		return nil, err
	}
	text, err := json.Marshal(request)
	if err != nil {
		return nil, feature.Errorf(feature.Invalid, "the request holds a value that JSON cannot: %v", err)
	}
	key := feature.Fingerprint(string(text), parameter.Identity())
	s.followers.mu.Lock()
	f := s.followers.byKey[key]
	if f == nil {
		f = &follower{service: s, key: key, request: request, parameter: parameter, uploads: uploads, loading: semaphore.NewWeighted(1)}
		f.start()
		s.followers.byKey[key] = f
	}
	f.exchanges++
	s.followers.mu.Unlock()
	if err := f.update(ctx); err != nil {
		f.leave()
		return nil, err
	}
	return f, nil
}

func (f *follower) start() {
	ctx, cancel := context.WithCancel(context.Background())
	done := f.service.uploads.use(f.uploads)
	var polling sync.WaitGroup
	polling.Go(func() { f.poll(ctx) })
	f.stop = func() {
		cancel()
		polling.Wait()
		f.current.Swap(nil).retire(false)
		done()
	}
}

// leave stops the follower if no other exchange needs it.
func (f *follower) leave() {
	if f == nil {
		return
	}
	all := &f.service.followers
	all.mu.Lock()
	f.exchanges--
	last := f.exchanges == 0
	if last {
		delete(all.byKey, f.key)
	}
	all.mu.Unlock()
	if last {
		f.stop()
	}
}

// borrow returns the current version and a session of it, or nil if the follower has stopped.
func (f *follower) borrow() (*version, *compute.Session) {
	for v := f.current.Load(); v != nil; v = f.current.Load() {
		if session := v.borrow(); session != nil {
			return v, session
		}
	}
	return nil, nil
}

// update loads the sources if they have changed, and swaps them in whole.
func (f *follower) update(ctx context.Context) error {
	if err := f.loading.Acquire(ctx, 1); err != nil {
		return err
	}
	defer f.loading.Release(1)
	return parallel.Safely(func() error {
		snapshot, err := f.service.snapshot(ctx, f.uploads)
		if err != nil {
			return err
		}
		if old := f.current.Load(); old != nil {
			if changed, err := changes(ctx, old.watches, snapshot); changed == "" {
				return err
			}
		}
		next, err := f.service.load(ctx, snapshot, f.request, f.parameter)
		if err == nil {
			f.current.Swap(next).retire(true)
		}
		return err
	})
}

// poll updates the follower until ctx ends. What cannot be loaded is logged once, and calls go on as before.
func (f *follower) poll(ctx context.Context) {
	var failed, logged string
	var retry time.Time
	looked := map[string]time.Time{}
	for pause := f.service.refresh; sleep(ctx, pause); {
		v := f.current.Load()
		if v == nil {
			continue
		}
		start := time.Now()
		due := slices.DeleteFunc(slices.Clone(v.watches), func(w *watch) bool { return start.Sub(looked[w.name]) < w.refresh })
		pause = f.service.refresh
		for _, w := range due {
			looked[w.name] = start
		}
		for _, w := range v.watches {
			if w.refresh > 0 {
				pause = min(pause, w.refresh)
			}
		}
		changed, err := f.look(ctx, due)
		pause = max(pause, lookShare*min(time.Since(start), longestWait/10))
		if changed != "" && (changed != failed || start.After(retry)) {
			if changed, err = f.awaitQuiet(ctx, due, changed); err == nil {
				err = f.update(ctx)
			}
			failed, retry, logged = changed, time.Now().Add(retryTime), ""
		}
		if err != nil && ctx.Err() == nil && err.Error() != logged {
			logged = err.Error()
			f.service.runner.Logger.Warn("live calls keep an older version of their sources", "error", err)
		}
	}
}

func (f *follower) look(ctx context.Context, watches []*watch) (changed string, err error) {
	if len(watches) == 0 {
		return "", nil
	}
	err = parallel.Safely(func() error {
		snapshot, err := f.service.snapshot(ctx, f.uploads)
		if err == nil {
			changed, err = changes(ctx, watches, snapshot)
		}
		return err
	})
	return changed, err
}

// awaitQuiet waits for a writer to finish, since half of a text file can look like a whole one.
func (f *follower) awaitQuiet(ctx context.Context, watches []*watch, changed string) (string, error) {
	for start := time.Now(); time.Since(start) < longestWait && sleep(ctx, quietTime); {
		again, err := f.look(ctx, watches)
		if again == changed || err != nil {
			return again, err
		}
		changed = again
	}
	return changed, ctx.Err()
}

// sleep reports whether the time passed before ctx ended.
func sleep(ctx context.Context, span time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(span):
		return true
	}
}
