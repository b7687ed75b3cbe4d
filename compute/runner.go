// Package compute runs plans: it reserves memory, joins the steps into one stream, and
// hands each to its engine.
package compute

import (
	"context"
	"runtime"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/hashicorp/go-hclog"

	"fletching/feature"
	"fletching/planner"
	"fletching/store"
)

// patience is how long a run waits for the memory to hold its rows before it settles for spilling.
const patience = 2 * time.Second

// Runner runs plans, any number at once.
type Runner struct {
	Engines   map[string]Engine
	Budget    *Budget
	Allocator memory.Allocator
	Logger    hclog.Logger
	Extenders Extenders
	// SpillMemory is what a step is granted when it has to go to disk after all.
	SpillMemory int64
}

// Settings are one run's choices.
type Settings struct {
	// Parallelism caps the goroutines of each step; 0 is one for each core.
	Parallelism int
	// Share lets the run use, and leave, work that the request's other endpoints also need.
	Share bool
	// Loads has a result for each column that the plan loads, and Saves a recording for those to save, by ID.
	Loads map[string]*store.Result
	Saves map[string]*store.Recording
	// Observe, if set, wraps the output of every step.
	Observe func(*planner.Step, feature.Stream) feature.Stream
	// Delivery, if set, takes the result of a plan that ends on the cluster.
	Delivery *Delivery
}

// Stream returns the plan's result. Each read of it is an independent run.
func (r *Runner) Stream(plan *planner.Plan, settings Settings) feature.Stream {
	return func(ctx context.Context, emit func(arrow.RecordBatch) error) error {
		run := &run{Runner: r, settings: settings, result: plan.Result(), env: Env{Allocator: r.Allocator, Workers: runtime.GOMAXPROCS(0)}}
		if settings.Parallelism > 0 {
			run.env.Workers = min(run.env.Workers, settings.Parallelism)
		}
		if settings.Share {
			run.env.Shared = r.Budget.Shelf()
		}
		run.derived = derivations{}
		defer run.derived.release()
		release, err := run.reserve(ctx, plan)
		if err != nil {
			return err
		}
		return r.givingWay(func(ctx context.Context, emit func(arrow.RecordBatch) error) error {
			return run.open(plan.Result())(ctx, emit)
		}, release)(ctx, emit)
	}
}

type run struct {
	*Runner
	settings Settings
	result   *planner.Step
	env      Env
	derived  derivations
	// spilling is set when other runs hold the memory that the plan counted on.
	spilling bool
}

// reserve takes the memory of all steps at once, so that two runs cannot each wait for the other's.
func (r *run) reserve(ctx context.Context, plan *planner.Plan) (release func(), err error) {
	var planned, reduced int64
	for _, step := range plan.Steps {
		planned += step.Memory
		if r.wouldSpill(step) {
			reduced += r.SpillMemory
		} else {
			reduced += step.Memory
		}
	}
	if reduced < planned {
		impatient, cancel := context.WithTimeout(ctx, patience)
		defer cancel()
		if release, err = r.Budget.Reserve(impatient, planned); err == nil || ctx.Err() != nil {
			return release, err
		}
		r.spilling = true
	}
	return r.Budget.settle(ctx, reduced)
}

func (r *run) wouldSpill(step *planner.Step) bool { return step.Spills && step.Memory > r.SpillMemory }

func (r *run) open(step *planner.Step) feature.Stream {
	if step.Engine == feature.Spark {
		return r.onCluster(step)
	}
	env := r.env
	env.Memory, env.Budget, env.step = step.Memory, r.Budget, step
	if step.Operator == planner.Project && step.Rows.Table != nil && !step.Rows.Estimated && !step.Rows.Volatile && step.Rows.Count <= feature.BatchRows {
		// Waking other threads takes longer than one batch.
		env.Workers = 1
	}
	if env.session != nil && !varies(step) {
		return env.session.replay(step)
	}
	if env.session != nil && (step.Engine == feature.Arrow || step.Engine == feature.Worker) {
		// The plan was sized for a usual batch.
		env.Memory = max(env.Memory, r.Budget.StepLimit())
	}
	var input, output feature.Stream
	if step.Input != nil {
		input = r.open(step.Input)
	}
	if step.Side != nil {
		env.Side = r.beside(step).open(step.Side)
	}
	switch step.Operator {
	case planner.Scan:
		output = scan(step, r.tableOf(step), env)
	case planner.Filter:
		output = filter(step, input, env)
	case planner.Broadcast:
		output = broadcast(step, input, env)
	case planner.Append:
		output = appendRows(step, input, env)
	case planner.Load:
		output = load(step, input, env, r.settings.Loads)
	case planner.Save:
		output = save(step, input, r.settings.Saves)
	case planner.Derive:
		// The size of a model's edges cannot be planned.
		env.Memory = max(env.Memory, r.Budget.StepLimit())
		output = r.derived.open(step, input, env)
	case planner.Call:
		output = call(step, input, env)
	default:
		if step.Spills && env.session == nil {
			env.Spill = r.spill(step, input, env)
		}
		if output = env.Spill; env.Spill == nil || !step.InParts && (!r.spilling || !r.wouldSpill(step)) {
			output = r.Engines[step.Engine].Run(step, input, env)
		}
	}
	if step.HoldsRows() {
		output = orSpill(output, env)
	}
	return r.watched(step, output)
}

// watched shows a step's output to the extenders and the observer.
func (r *run) watched(step *planner.Step, output feature.Stream) feature.Stream {
	if step.Operator != planner.Save {
		output = r.extend(step, output)
	}
	if r.settings.Observe != nil {
		output = r.settings.Observe(step, output)
	}
	return output
}

// spill computes a step with the help of the disk.
func (r *run) spill(step *planner.Step, input feature.Stream, env Env) feature.Stream {
	if r.spilling || !step.InParts {
		env.Memory = r.SpillMemory
	}
	if !step.Splits() {
		return r.onDuckDB(step, input, env)
	}
	return func(ctx context.Context, emit func(arrow.RecordBatch) error) error {
		r.Logger.Info("a step runs in parts for lack of memory", "step", step.Fingerprint)
		return parting{run: r, step: step, env: env}.stream(input)(ctx, emit)
	}
}

func (r *run) onDuckDB(step *planner.Step, input feature.Stream, env Env) feature.Stream {
	return func(ctx context.Context, emit func(arrow.RecordBatch) error) error {
		r.Logger.Info("a step moves to duckdb for lack of memory", "step", step.Fingerprint)
		return r.Engines[feature.DuckDB].Run(step, input, env)(ctx, emit)
	}
}
