package compute

import (
	"cmp"
	"context"
	"runtime"
	"slices"
	"sync"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"fletching/feature"
	"fletching/internal/batches"
	"fletching/internal/parallel"
	"fletching/planner"
)

// valueBytes is the guess at what a step of a session needs for each row of each column.
const valueBytes = 32

// Session runs one plan again and again, one run at a time, with another table in place of
// its parameter each time. What does not depend on that table is made once, and no source is read again.
type Session struct {
	runner    *Runner
	plan      *planner.Plan
	parameter feature.Table
	argument  argument
	loading   bool
	// small is the plan on one goroutine, and large on all cores.
	small, large feature.Stream

	mu   sync.Mutex
	kept map[*planner.Step]kept
}

type kept struct {
	work     Releaser
	giveBack func(stale bool)
}

// argument is the table of the current run.
type argument struct{ feature.Table }

func (a *argument) Scan(mem memory.Allocator, columns []string) feature.Stream {
	return func(ctx context.Context, emit func(arrow.RecordBatch) error) error {
		return a.Table.Scan(mem, columns)(ctx, emit)
	}
}

// NewSession returns a session, which the caller closes. The parameter is volatile, and has no rows.
func (r *Runner) NewSession(plan *planner.Plan, parameter feature.Table) *Session {
	return &Session{runner: r, plan: plan, parameter: parameter, kept: map[*planner.Step]kept{}}
}

// Load brings in the sources, which the first run would otherwise do.
func (s *Session) Load(ctx context.Context) error {
	s.loading = true
	defer func() { s.loading = false }()
	return s.Run(ctx, s.parameter, 0, func(arrow.RecordBatch) error { return nil })
}

// Live reports whether the run is one of a session's.
func (e Env) Live() bool { return e.session != nil }

// Loading reports whether the run is a session's [Session.Load], the time for whatever would slow its first call.
func (e Env) Loading() bool { return e.session != nil && e.session.loading }

// Run computes the plan for a table of so many rows.
func (s *Session) Run(ctx context.Context, table feature.Table, rows int64, emit func(arrow.RecordBatch) error) error {
	stream, workers := &s.small, 1
	if rows > feature.BatchRows {
		stream, workers = &s.large, runtime.GOMAXPROCS(0)
		var columns int64
		for _, step := range s.plan.Steps {
			columns += int64(len(step.Computes))
		}
		release, err := s.runner.Budget.reserveSoon(ctx, min(rows*columns*valueBytes, s.runner.Budget.Total()/8), "the batch")
		if err != nil {
			return err
		}
		defer release()
	}
	s.argument.Table = table
	defer func() { s.argument.Table = nil }()
	return parallel.Safely(func() error {
		if *stream == nil {
			*stream = (&run{Runner: s.runner, env: Env{Allocator: s.runner.Allocator, Workers: workers, session: s}}).open(s.plan.Result())
		}
		return (*stream)(ctx, emit)
	})
}

// Close frees what the session kept. Stale says that its sources have changed, so that no other will want it.
func (s *Session) Close(stale bool) {
	for _, item := range s.kept {
		item.giveBack(stale)
	}
	clear(s.kept)
}

func (r *run) tableOf(step *planner.Step) feature.Table {
	if s := r.env.session; s != nil && step.Rows.Table == s.parameter {
		return &s.argument
	}
	return step.Rows.Table
}

// varies reports whether a step's output may differ between runs.
func varies(step *planner.Step) bool {
	return step.Rows.Volatile || slices.ContainsFunc(step.Output, func(c *feature.Column) bool { return c.Volatile })
}

// beside returns the run for a step's side. A side that the arrow engine makes [Resident] is read once, by an ordinary run.
func (r *run) beside(step *planner.Step) *run {
	if r.env.session == nil || step.SideIsVolatile() || step.Engine != feature.Arrow || !step.HoldsRows() {
		return r
	}
	return r.ordinary()
}

func (r *Runner) ordinary() *run {
	return &run{Runner: r, env: Env{Allocator: r.Allocator, Workers: runtime.GOMAXPROCS(0)}}
}

// recording is the output of a step.
type recording struct{ batches []arrow.RecordBatch }

func (r *recording) Release() { batches.Release(r.batches) }

// replay streams, from memory, the output of a step that is the same in every run.
func (s *Session) replay(step *planner.Step) feature.Stream {
	key := func() string { return step.Fingerprint }
	return func(ctx context.Context, emit func(arrow.RecordBatch) error) error {
		found, err := s.resident(ctx, step, step, key, func() (Releaser, int64, error) { return s.record(ctx, step) })
		if err != nil {
			return err
		}
		return cmp.Or(batches.Each(found.(*recording).batches, emit), ctx.Err())
	}
}

func (s *Session) record(ctx context.Context, step *planner.Step) (_ Releaser, bytes int64, err error) {
	all, limit := &recording{}, s.runner.Budget.StepLimit()/2
	err = s.runner.ordinary().open(step)(ctx, func(batch arrow.RecordBatch) error {
		if bytes += Bytes(batch); bytes > limit {
			return feature.Errorf(feature.Exhausted, "live calls keep %s in memory, and it needs more than %d MiB; raise --memory", step.Rows, limit>>20)
		}
		batch.Retain()
		all.batches = append(all.batches, batch)
		return nil
	})
	if err != nil {
		all.Release()
	}
	return all, bytes, err
}

func (s *Session) once(step *planner.Step, create func() (kept, error)) (Releaser, error) {
	s.mu.Lock()
	item, found := s.kept[step]
	s.mu.Unlock()
	if found {
		return item.work, nil
	}
	item, err := create()
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.kept[step] = item
	return item.work, nil
}

// Keep returns what an engine prepares for a step, and done to call after the run. A session prepares it only once.
func Keep[T Releaser](env Env, prepare func() (T, error)) (work T, done func(), err error) {
	if env.session == nil {
		if work, err = prepare(); err != nil {
			return work, nil, err
		}
		return work, work.Release, nil
	}
	found, err := env.session.once(env.step, func() (kept, error) {
		work, err := prepare()
		return kept{work, func(bool) { work.Release() }}, err
	})
	work, _ = found.(T)
	return work, func() {}, err
}

// Resident is [Keep] for what a step makes of its side. Sessions that give the same key share
// one, inside the memory budget. load returns it with its size in bytes.
func Resident[T Releaser](ctx context.Context, env Env, key func() string, load func(Env) (T, int64, error)) (work T, done func(), err error) {
	s := env.session
	if s == nil || env.step.SideIsVolatile() {
		if work, _, err = load(env); err != nil {
			return work, nil, err
		}
		return work, work.Release, nil
	}
	env.Workers = runtime.GOMAXPROCS(0)
	found, err := s.resident(ctx, env.step, env.step.Side, key, func() (Releaser, int64, error) { return load(env) })
	work, _ = found.(T)
	return work, func() {}, err
}

// resident borrows what a step keeps of the output of from, and loads it if no session has.
func (s *Session) resident(ctx context.Context, step, from *planner.Step, key func() string, load func() (Releaser, int64, error)) (Releaser, error) {
	budget := s.runner.Budget
	return s.once(step, func() (item kept, err error) {
		item.work, item.giveBack, err = budget.shelf.borrow(ctx, key(), func() (Releaser, func(), error) {
			needed := memoryOf(from)
			if step != from {
				needed += step.Memory
			}
			release, err := budget.reserveSoon(ctx, needed, "loading "+from.Rows.String()+" for live calls")
			if err != nil {
				return nil, nil, err
			}
			defer release()
			work, bytes, err := load()
			if err != nil {
				return nil, nil, err
			}
			return work, budget.Charge(bytes), nil
		})
		return item, err
	})
}

func memoryOf(step *planner.Step) int64 {
	bytes := step.Memory
	for _, input := range step.Inputs() {
		bytes += memoryOf(input)
	}
	return bytes
}
