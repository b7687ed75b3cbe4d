// Package aggregate holds the features that summarise many rows: whole columns, partitions,
// sliding frames and time buckets.
package aggregate

import (
	"fmt"
	"slices"
	"strings"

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

// eachThenAcross applies each to the input. An input of several columns has it applied to
// them all, and the aggregate then taken across those results, row by row.
func eachThenAcross(call *feature.Call, name string, each func(*feature.Column) *feature.Column) *feature.Column {
	columns := make([]*feature.Column, len(call.Inputs))
	for i, input := range call.Inputs {
		columns[i] = each(masked(call, input.Column))
	}
	if len(columns) == 1 {
		return columns[0]
	}
	function, found := acrossColumns[statistic(name).Kind]
	if !found {
		return call.Input()
	}
	whole := function.exact && !slices.ContainsFunc(columns, func(c *feature.Column) bool { return feature.ToInt(c).Err != nil })
	convert, result, sqlType := feature.ToFloat, feature.Float64, "DOUBLE"
	if whole || name == "count" {
		result, sqlType = feature.Int64, "BIGINT"
	}
	if whole {
		convert = feature.ToInt
	}
	names := make([]string, len(columns))
	for i, c := range columns {
		columns[i], names[i] = convert(c), fmt.Sprintf("c%d", i)
	}
	text := fmt.Sprintf("CAST(list_aggregate([%s], '%s') AS %s)", strings.Join(names, ", "), function.name, sqlType)
	return feature.Expression(feature.SQL{Text: text}, result, nil, columns...)
}

// acrossColumns has the SQL aggregate for each statistic, and whether it keeps integers.
var acrossColumns = map[feature.Kind]struct {
	name  string
	exact bool
}{
	feature.Sum: {"sum", true}, feature.Min: {"min", true}, feature.Max: {"max", true}, feature.Count: {"count", true},
	feature.Mean: {"avg", false}, feature.First: {"avg", false}, feature.Last: {"avg", false}, feature.Quantile: {"median", false},
	feature.StdSamp: {"stddev_samp", false}, feature.StdPop: {"stddev_pop", false},
	feature.VarSamp: {"var_samp", false}, feature.VarPop: {"var_pop", false},
}
