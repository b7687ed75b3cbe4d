package compute

import (
	"context"
	"runtime"
	"sync"

	"github.com/apache/arrow-go/v18/arrow"

	"fletching/feature"
	"fletching/internal/parallel"
	"fletching/planner"
)

// Session runs one plan again and again, one run at a time, with another table in place of
// its parameter each time. What does not depend on that table is made once.
type Session struct {
	runner    *Runner
	plan      *planner.Plan
	parameter feature.Table

	mu   sync.Mutex
	kept map[*planner.Step]kept
}

type kept struct {
	work     Releaser
	giveBack func(stale bool)
}

// NewSession returns a session, which the caller closes.
func (r *Runner) NewSession(plan *planner.Plan, parameter feature.Table) *Session {
	return &Session{runner: r, plan: plan, parameter: parameter, kept: map[*planner.Step]kept{}}
}

// Run computes the plan for a table of so many rows. The first run loads the sources that the plan looks into.
func (s *Session) Run(ctx context.Context, table feature.Table, rows int64, emit func(arrow.RecordBatch) error) error {
	run := &run{Runner: s.runner, request: table, env: Env{Allocator: s.runner.Allocator, Workers: 1, session: s}}
	if rows > feature.BatchRows {
		run.env.Workers = runtime.GOMAXPROCS(0)
	}
	return parallel.Safely(func() error { return run.open(s.plan.Result())(ctx, emit) })
}

// Close frees what the session kept. Stale says that its sources have changed, so that no other will want it.
func (s *Session) Close(stale bool) {
	for _, item := range s.kept {
		item.giveBack(stale)
	}
	clear(s.kept)
}

func (r *run) tableOf(step *planner.Step) feature.Table {
	if r.env.session != nil && step.Rows.Table == r.env.session.parameter {
		return r.request
	}
	return step.Rows.Table
}

// beside returns the run for a step's side. In a session a side that is the same each time is an ordinary run.
func (r *run) beside(step *planner.Step) *run {
	if r.env.session == nil || step.SideIsVolatile() {
		return r
	}
	return &run{Runner: r.Runner, env: Env{Allocator: r.Allocator, Workers: runtime.GOMAXPROCS(0)}}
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
	found, err := s.once(env.step, func() (item kept, err error) {
		item.work, item.giveBack, err = s.runner.Budget.shelf.borrow(ctx, key(), func() (Releaser, func(), error) {
			release, err := s.reserveToLoad(ctx, env.step)
			if err != nil {
				return nil, nil, err
			}
			defer release()
			work, bytes, err := load(env)
			if err != nil {
				return nil, nil, err
			}
			return work, s.runner.Budget.take(bytes), nil
		})
		return item, err
	})
	work, _ = found.(T)
	return work, func() {}, err
}

// loadPatience is how long a session waits for the memory to load a source.
const loadPatience = 5 * patience

func (s *Session) reserveToLoad(ctx context.Context, step *planner.Step) (release func(), err error) {
	bytes := step.Memory + memoryOf(step.Side)
	impatient, cancel := context.WithTimeout(ctx, loadPatience)
	defer cancel()
	if release, err = s.runner.Budget.Reserve(impatient, bytes); err != nil && ctx.Err() == nil {
		return nil, feature.Errorf(feature.Exhausted, "live calls need %d MiB to load %s, and other work holds it; try again, or raise --memory", bytes>>20, step.Side.Rows)
	}
	return release, err
}

func memoryOf(step *planner.Step) int64 {
	bytes := step.Memory
	for _, input := range step.Inputs() {
		bytes += memoryOf(input)
	}
	return bytes
}
