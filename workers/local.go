package workers

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"

	"fletching/connectors"
	"fletching/internal/parallel"
)

// loadTries bounds the loads of a file that changes while it is loaded.
const loadTries = 3

// local runs a worker file in processes of its own, and starts over whenever that, or a local file that it uses, changes.
type local struct {
	launch
	processes int
	timeout   time.Duration

	open    context.Context
	shut    context.CancelFunc
	loads   singleflight.Group
	current atomic.Pointer[code]

	// mu is held during a load.
	mu    sync.Mutex
	pools []*pool
}

func newLocal(l launch, processes int, timeout time.Duration) *local {
	w := &local{launch: l, processes: processes, timeout: timeout}
	w.open, w.shut = context.WithCancel(context.Background())
	w.current.Store(&code{label: connectors.Short(l.file), manifest: manifest{Files: []string{l.file}}, outdated: &atomic.Bool{}})
	return w
}

// versionOf waits until any further edit of the files must show, and returns a version of them, missing ones included.
func versionOf(ctx context.Context, paths []string) string {
	var files []connectors.File
	for _, path := range paths {
		if file, err := connectors.Stat(path); err == nil {
			files = append(files, file)
		}
	}
	_ = connectors.Settle(ctx, files)
	return connectors.Identity(files, "")
}

func (w *local) refresh(ctx context.Context, insist bool) (*code, error) {
	for range loadTries {
		c := w.current.Load()
		if c.version == versionOf(ctx, c.Files) && !c.outdated.Load() && (c.fault == nil || !insist || time.Now().Before(c.retry)) {
			return c, nil
		}
		insist = false
		// The load goes on without a caller who leaves, since the next one needs it too.
		loaded := w.loads.DoChan("", func() (any, error) { return nil, parallel.Safely(func() error { w.replace(c); return nil }) })
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case outcome := <-loaded:
			if outcome.Err != nil {
				return nil, outcome.Err
			}
		}
	}
	return w.current.Load(), nil
}

// replace loads the file. If that fails, the old processes stay, for the live calls that still use them.
func (w *local) replace(old *code) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.current.Load() != old || w.open.Err() != nil {
		return
	}
	began, files, version := time.Now(), old.Files, versionOf(w.open, old.Files)
	proc, m, err := w.load(w.open)
	if err == nil {
		// The version is taken between two looks that agree, so it is that of what the process has read.
		files, version = m.Files, versionOf(w.open, m.Files)
		if m, err = w.describe(w.open, proc); m.Stale {
			version = "stale"
		}
		if err == nil && m.Error != nil {
			err = m.Error
		}
	}
	next := &code{manifest: m, label: old.label, outdated: &atomic.Bool{}}
	if err != nil {
		if proc != nil {
			proc.stop()
		}
		next = old.failing(err)
		next.Files, next.version, next.outdated = files, version, &atomic.Bool{}
		next.retry = time.Now().Add(min(time.Since(began), 5*time.Second))
		w.current.Store(next)
		return
	}
	start := func(ctx context.Context) (*process, error) { return w.startAt(ctx, next) }
	calls, extending := newPool(w.processes, 1, w.timeout, start), newPool(1, 1, w.timeout, start)
	if len(m.Groups)+len(m.Readers)+len(m.Writers)+len(m.Validators)+len(m.Methods)+len(m.EventFunctions) == 0 {
		extending.adopt(proc)
	} else {
		calls.adopt(proc)
	}
	next.calls, next.extending, next.version = calls, extending, version
	w.current.Store(next)
	w.retire(calls, extending)
}

// retire puts new pools in place of the others.
func (w *local) retire(successors ...*pool) {
	for _, p := range w.pools {
		p.retire()
	}
	w.pools = append(slices.DeleteFunc(w.pools, (*pool).isEmpty), successors...)
}

func (w *local) load(ctx context.Context) (*process, manifest, error) {
	proc, err := w.start(ctx)
	if err != nil {
		return nil, manifest{}, err
	}
	m, err := w.describe(ctx, proc)
	if err != nil {
		proc.stop()
		return nil, m, err
	}
	return proc, m, nil
}

func (w *local) describe(ctx context.Context, proc *process) (manifest, error) {
	timeout := startTime
	if w.timeout != defaultTimeout {
		timeout = max(timeout, w.timeout)
	}
	return readManifest(proc.call(ctx, nil, describing, timeout))
}

// startAt starts a further process, which must find the same code.
func (w *local) startAt(ctx context.Context, c *code) (*process, error) {
	proc, m, err := w.load(ctx)
	switch {
	case err != nil:
		return nil, err
	case m.Error != nil:
		err = c.failing(m.Error).fault
	case m.Revision != c.Revision:
		c.outdated.Store(true)
		err = errEdited
	default:
		return proc, nil
	}
	proc.stop()
	return nil, err
}

func (w *local) close() {
	w.shut()
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, p := range w.pools {
		p.close()
	}
}
