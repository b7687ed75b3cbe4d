// Package duckdb is the engine that runs steps as SQL.
package duckdb

import (
	"context"

	"github.com/apache/arrow-go/v18/arrow"

	"fletching/compute"
	"fletching/feature"
	"fletching/internal/duck"
	"fletching/planner"
)

type engine struct{ pool *duck.Pool }

// New returns the engine, which takes a database from the pool for each run of a step.
func New(pool *duck.Pool) compute.Engine { return engine{pool} }

func (engine) Info() compute.EngineInfo {
	return compute.EngineInfo{Name: feature.DuckDB, Version: duck.Version(), Available: true}
}

func (engine) Run(*planner.Step, feature.Stream, compute.Env) feature.Stream {
	return func(context.Context, func(arrow.RecordBatch) error) error {
		return feature.Errorf(feature.Internal, "the duckdb engine is not built yet")
	}
}
