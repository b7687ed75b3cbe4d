// Package aggregate holds the features that summarise many rows: whole columns, partitions,
// sliding frames and time buckets.
package aggregate

import (
	"slices"

	"fletching/feature"
	"fletching/groups/internal/common"
)

// Groups returns the family's groups.
func Groups() []*feature.Group {
	return []*feature.Group{
		columnAggregate(), scalarAggregate(), aggregation(), windowAggregation(), percentile(),
		frameAggregate(), timeWindow(), resample(),
	}
}

const aggregationType = "aggregation_type"

var (
	// plain are the aggregates that need numbers or an order of values; all adds the rest.
	plain = []string{"sum", "min", "max", "avg", "mean", "count", "std", "var", "median", "std_pop", "std_samp", "var_pop", "var_samp"}
	all   = slices.Concat(plain, []string{"mode", "nunique", "first", "last"})
)

func statistic(name string) feature.Statistic {
	switch name {
	case "median":
		return feature.Statistic{Kind: feature.Quantile, Fraction: 0.5}
	case "avg":
		return feature.Statistic{Kind: feature.Mean}
	case "std":
		return feature.Statistic{Kind: feature.StdSamp}
	case "var":
		return feature.Statistic{Kind: feature.VarSamp}
	case "nunique":
		return feature.Statistic{Kind: feature.Distinct}
	}
	return feature.Statistic{Kind: feature.Kind(name)}
}

func function(name string, values []string) feature.Option {
	return common.Choice(name, "The aggregate; std and var divide by n-1", values...)
}

// withConditions adds the options that hide input rows from an aggregate.
func withConditions(options ...feature.Option) []feature.Option {
	return append(options,
		feature.Option{
			Name: "mask", Kind: feature.Conditions,
			Description: "[column, operator, value], or a list of those; rows that fail count as null",
		},
		feature.Option{Name: "where", Kind: feature.SQLCondition, Description: "An SQL condition; rows that fail count as null"},
	)
}

func masked(call *feature.Call, input *feature.Column) *feature.Column {
	for _, option := range []string{"mask", "where"} {
		if condition := call.Reference(option); condition != nil {
			input = feature.Mask(input, condition)
		}
	}
	return input
}
