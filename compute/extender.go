package compute

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/hashicorp/go-hclog"

	"fletching/feature"
	"fletching/planner"
)

// HookCalculate is the hook around the running of a step.
const HookCalculate = "calculate"

// Extender wraps every step of every run, for logging, tracing or checks.
type Extender struct {
	Name        string
	Description string
	// Priority orders extenders, lowest outermost; ties go by registration. Zero means 100.
	Priority int
	// Calculate must call run exactly once. Steps stream into one another, so run lasts
	// until the step's last batch has been consumed. An error ends the request.
	Calculate func(ctx context.Context, step *planner.Step, run func(context.Context) error) error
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
			logger.Debug("step ended", "operator", step.Operator, "engine", step.Engine, "took", time.Since(start), "error", err)
			return err
		},
	}
}

func (r *run) extend(step *planner.Step, output feature.Stream) feature.Stream {
	for _, extender := range slices.Backward(r.Extenders) {
		inner := output
		skipped := feature.Errorf(feature.Internal, "extender %q did not run its step", extender.Name)
		output = func(ctx context.Context, emit func(arrow.RecordBatch) error) error {
			// Neither skipping the step nor swallowing its error may pass for a short result.
			var ran bool
			var outcome error = skipped
			err := extender.Calculate(ctx, step, func(ctx context.Context) error {
				if !ran {
					ran, outcome = true, inner(ctx, emit)
				}
				return outcome
			})
			if err != nil && (!ran || outcome == nil || errors.Is(err, outcome)) {
				return err
			}
			return outcome
		}
	}
	return output
}
