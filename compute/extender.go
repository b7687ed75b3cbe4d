package compute

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/hashicorp/go-hclog"

	"fletching/feature"
	"fletching/planner"
	"fletching/progress"
)

const defaultPriority = 100

// Extender wraps work at up to four hooks, for logging, tracing or checks. Each of its hooks must call
// run, which does the work only once however often it is called. Nothing can hide the work's own error.
type Extender struct {
	Name        string
	Description string
	// Priority orders extenders, lowest outermost; ties go by registration. Zero means 100.
	Priority int
	// WarnOnly makes its own failure a warning, after which the work is still done. Otherwise that ends the request.
	WarnOnly bool
	feature.Scope

	// Run wraps each read of a result, or of one of its groups, whatever the scope. A live call is none.
	Run func(ctx context.Context, whole Whole, run func(context.Context) error) error
	// Calculate wraps each step that computes a feature in the scope. Steps stream into one another, so run lasts
	// until the step's last batch has been consumed.
	Calculate func(ctx context.Context, step *planner.Step, run func(context.Context) error) error
	// Batch is shown each batch of the step's Output, with the context that Calculate gave to run.
	Batch func(ctx context.Context, step *planner.Step, batch arrow.RecordBatch) error

	// ValidateInput and ValidateOutput wrap each feature's checks and validators, even if it has none. They see whole columns.
	ValidateInput, ValidateOutput ValidationHook
	// Version is as a [feature.Validator]'s, for those two hooks.
	Version string
}

// Whole describes a run.
type Whole struct {
	// Name is that of the result's destination, label or saved view, if it has one.
	Name string
	// Plan is what would run if nothing were stored.
	Plan    *planner.Plan
	Columns []feature.Named
	// Record says how the run stands.
	Record func() progress.Run
}

// HookRun is the name of an extender's Run in listings.
const HookRun = "run"

// ValidationHook wraps the validation of a feature's inputs or result.
type ValidationHook func(ctx context.Context, subject feature.Subject, run func(context.Context) error) error

// Wraps lists the extender's hooks.
func (e Extender) Wraps() []string {
	hooks := []string{}
	if e.Run != nil {
		hooks = append(hooks, HookRun)
	}
	if e.ValidateInput != nil {
		hooks = append(hooks, feature.HookValidateInput)
	}
	if e.Calculate != nil {
		hooks = append(hooks, feature.HookCalculate)
	}
	if e.ValidateOutput != nil {
		hooks = append(hooks, feature.HookValidateOutput)
	}
	return hooks
}

// Around runs work inside one of the extender's hooks.
func (e Extender) Around(ctx context.Context, hook func(context.Context, func(context.Context) error) error, work func(context.Context) error) error {
	var ran, ended bool
	var outcome error
	once := func(ctx context.Context) error {
		if !ran {
			ran = true
			outcome, ended = work(ctx), true
		}
		return outcome
	}
	err := hook(ctx, once)
	if ran && !ended {
		// The hook has recovered from a panic of the work.
		outcome = feature.Errorf(feature.Internal, "the work inside extender %q did not end", e.Name)
	}
	switch {
	case err == nil && !ran && !e.WarnOnly:
		return feature.Errorf(feature.Internal, "extender %q did not run its step", e.Name)
	case err == nil && !ran:
		err = errors.New("it did not run its step")
	case outcome != nil && errors.Is(err, outcome):
		return err
	case outcome != nil || err == nil:
		return outcome
	}
	if err = e.fail(ctx, err); err != nil {
		return err
	}
	return once(ctx)
}

// fail returns the extender's own error under its name, or only warns of it.
func (e Extender) fail(ctx context.Context, err error) error {
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case e.WarnOnly:
		feature.Warn(ctx, "extender %q failed: %v", e.Name, err)
		return nil
	}
	if fault, ok := errors.AsType[*feature.Error](err); ok {
		named := *fault
		named.Message = fmt.Sprintf("extender %q failed: %s", e.Name, fault.Message)
		return &named
	}
	return fmt.Errorf("extender %q failed: %w", e.Name, err)
}

// Extenders is a runner's, which change with the worker files that define some. The zero value has none.
type Extenders struct{ list atomic.Pointer[[]Extender] }

// Set replaces the extenders, which come in order of registration. It returns them outermost first.
func (x *Extenders) Set(extenders ...Extender) []Extender {
	sorted := slices.Clone(extenders)
	for i := range sorted {
		sorted[i].Priority = cmp.Or(sorted[i].Priority, defaultPriority)
	}
	slices.SortStableFunc(sorted, func(a, b Extender) int { return cmp.Compare(a.Priority, b.Priority) })
	x.list.Store(&sorted)
	return sorted
}

// List returns the extenders, outermost first.
func (x *Extenders) List() []Extender {
	if list := x.list.Load(); list != nil {
		return *list
	}
	return nil
}

// AroundRun does the work of a run inside the extenders' Run hooks.
func (x *Extenders) AroundRun(ctx context.Context, whole Whole, work func(context.Context) error) error {
	for _, extender := range slices.Backward(x.List()) {
		if inner := work; extender.Run != nil {
			hook := func(ctx context.Context, run func(context.Context) error) error { return extender.Run(ctx, whole, run) }
			work = func(ctx context.Context) error { return extender.Around(ctx, hook, inner) }
		}
	}
	return work(ctx)
}

// Timing logs how long each step took, at debug level.
func Timing(logger hclog.Logger) Extender {
	return Extender{
		Name:        "timing",
		Description: "Logs the time from each step's start to its last batch, at debug level",
		Calculate: func(ctx context.Context, step *planner.Step, run func(context.Context) error) error {
			if !logger.IsDebug() {
				return run(ctx)
			}
			start := time.Now()
			err := run(ctx)
			logger.Debug("step ended", "request", progress.CallOf(ctx).Request().ID, "operator", step.Operator, "engine", step.Engine, "features", FeaturesOf(step), "took", time.Since(start), "error", err)
			return err
		},
	}
}

// FeaturesOf names the features that a step works on.
func FeaturesOf(step *planner.Step) (names []string) {
	for _, c := range step.Computes {
		if name := c.Origin.Feature; name != "" && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}

func (e Extender) calculates(step *planner.Step) bool {
	return e.Calculate != nil && (e.Covers("", "") || slices.ContainsFunc(step.Computes, func(c *feature.Column) bool {
		return e.Covers(c.Origin.Feature, c.Origin.Group)
	}))
}

func (r *run) extend(step *planner.Step, output feature.Stream) feature.Stream {
	for _, extender := range slices.Backward(r.Extenders.List()) {
		if extender.calculates(step) {
			output = extender.extend(step, output)
		}
	}
	return output
}

func (e Extender) extend(step *planner.Step, inner feature.Stream) feature.Stream {
	calculate := func(ctx context.Context, run func(context.Context) error) error { return e.Calculate(ctx, step, run) }
	return func(outer context.Context, emit func(arrow.RecordBatch) error) error {
		return e.Around(outer, calculate, func(ctx context.Context) error {
			if e.Batch == nil {
				return inner(ctx, emit)
			}
			return inner(ctx, func(batch arrow.RecordBatch) error {
				if err := e.Batch(ctx, step, batch); err != nil {
					if err = e.fail(ctx, err); err != nil {
						return err
					}
				}
				return emit(batch)
			})
		})
	}
}
