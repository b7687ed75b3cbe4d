// Package kernels is the arrow engine: Go functions over Arrow buffers.
//
// Windows and aggregates share one method. A layout sorts the rows by partition and order;
// frames are ranges of that layout, one for each value wanted; and a statistic turns the
// values and the frames into a result, in time linear in the rows whatever the frames' length.
package kernels

import (
	"github.com/apache/arrow-go/v18/arrow"

	"fletching/compute"
	"fletching/feature"
	"fletching/planner"
)

// Engine is the arrow engine.
type Engine struct{}

var _ compute.Engine = Engine{}

// Info implements compute.Engine.
func (Engine) Info() compute.EngineInfo {
	return compute.EngineInfo{
		Name:        feature.Arrow,
		Description: "Go kernels over Arrow buffers: windows, aggregates and row-wise functions, in memory",
		Version:     arrow.PkgVersion,
		Available:   true,
	}
}

// Run implements compute.Engine.
func (Engine) Run(step *planner.Step, input feature.Stream, env compute.Env) feature.Stream {
	switch {
	case step.Operator == planner.Project:
		return project(step, input, env)
	case step.Operator == planner.Probe:
		return probes(step, input, env)
	case step.Operator == planner.Join:
		return join(step, input, env)
	case step.Operator == planner.Window:
		return compute.Hold(step.Input, input, env, func(held *compute.Held) feature.Stream { return windows(step, held, env) })
	case step.HoldsRows():
		return compute.Hold(step.Input, input, env, func(held *compute.Held) feature.Stream { return reduce(step, held, env) })
	}
	return totals(step, input, env)
}
