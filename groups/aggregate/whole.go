package aggregate

import (
	"encoding/json"
	"errors"
	"fmt"
	"strconv"

	"fletching/feature"
	"fletching/groups/internal/common"
)

func never(func(string) bool) bool { return false }

func columnAggregate() *feature.Group {
	return &feature.Group{
		Name: "column_aggregate", Version: "1", Timing: feature.UpToTime, Families: []string{"AggregatedFeatureGroup"},
		Description: "The aggregate of a whole column, on every row; of several columns, across each row",
		Examples:    []feature.Example{{Name: "amount__sum_aggr"}},
		Forms:       []feature.Form{{Pattern: "{aggregation_type}_aggr"}},
		Options:     withConditions(function(aggregationType, plain)),
		Claims: func(given func(string) bool) bool {
			return given(aggregationType) && !given("frame_type") && !given(common.PartitionBy)
		},
		Build: func(call *feature.Call) *feature.Column {
			if len(call.Inputs) == 1 {
				return total(call)
			}
			return eachThenAcross(call, call.Text(aggregationType), func(c *feature.Column) *feature.Column { return c })
		},
	}
}

func scalarAggregate() *feature.Group {
	return &feature.Group{
		Name: "scalar_aggregate", Version: "1", Timing: feature.UpToTime, Families: []string{"ScalarAggregateFeatureGroup"},
		Description: "The aggregate of a whole column, on every row",
		Examples:    []feature.Example{{Name: "amount__max_scalar"}},
		Forms:       []feature.Form{{Pattern: "{aggregation_type}_scalar"}},
		Options:     withConditions(function(aggregationType, plain)),
		Claims:      never,
		Build:       total,
	}
}

func total(call *feature.Call) *feature.Column {
	return feature.Total(statistic(call.Text(aggregationType)), masked(call, call.Input()))
}

func aggregation() *feature.Group {
	return &feature.Group{
		Name: "aggregation", Version: "1", Timing: feature.UpToTime, Families: []string{"AggregationFeatureGroup"},
		Description: "Reduces to one row for each partition, sorted by key",
		Examples:    []feature.Example{common.Example("amount__sum_agg", false)},
		Forms:       []feature.Form{{Pattern: "{aggregation_type}_agg"}},
		Options:     withConditions(function(aggregationType, all), common.Partition()),
		Claims:      never,
		Build: func(call *feature.Call) *feature.Column {
			return feature.Reduce(statistic(call.Text(aggregationType)), masked(call, call.Input()), call.References[common.PartitionBy]...)
		},
	}
}

func windowAggregation() *feature.Group {
	order := common.Order()
	order.Required, order.Description = false, "The feature that orders each partition; first and last need it"
	return &feature.Group{
		Name: "window_aggregation", Version: "1", Timing: feature.UpToTime, Families: []string{"WindowAggregationFeatureGroup"},
		Description: "The aggregate of a whole partition, on each of its rows",
		Examples:    []feature.Example{common.Example("amount__avg_window", false)},
		Forms:       []feature.Form{{Pattern: "{aggregation_type}_window"}},
		Options:     withConditions(function(aggregationType, all), common.Partition(), order),
		Claims: func(given func(string) bool) bool {
			return given(aggregationType) && !given("frame_type") && given(common.PartitionBy)
		},
		Check: func(options feature.Options) error {
			if name := options.Text(aggregationType); (name == "first" || name == "last") && !options.Has(common.OrderBy) {
				return fmt.Errorf("%s needs the option order_by", name)
			}
			return nil
		},
		Build: func(call *feature.Call) *feature.Column {
			return feature.Over(statistic(call.Text(aggregationType)), masked(call, call.Input()), common.Layout(call), feature.Frame{})
		},
	}
}

func percentile() *feature.Group {
	fraction := feature.Option{
		Name: "percentile", Kind: feature.NumberValue, Required: true, Description: "The quantile, from 0 to 1",
		FromName: func(digits string) any {
			hundredths, _ := strconv.ParseFloat(digits, 64)
			return json.Number(strconv.FormatFloat(hundredths/100, 'g', -1, 64))
		},
		Refine: func(value any) (any, error) {
			fraction := feature.Options{"": value}.Float("")
			if fraction < 0 || fraction > 1 {
				return nil, errors.New("must be from 0 to 1, which in a name is p0 to p100")
			}
			return fraction, nil
		},
	}
	return &feature.Group{
		Name: "percentile", Version: "1", Timing: feature.UpToTime, Families: []string{"PercentileFeatureGroup"},
		Description: "A linearly interpolated quantile of the partition, on each of its rows",
		Examples:    []feature.Example{common.Example("amount__p95_percentile", false)},
		Forms:       []feature.Form{{Pattern: "p{percentile}_percentile"}},
		Options:     withConditions(fraction, common.OwnPartition()),
		Build: func(call *feature.Call) *feature.Column {
			quantile := feature.Statistic{Kind: feature.Quantile, Fraction: call.Float("percentile")}
			return feature.Over(quantile, masked(call, call.Input()), common.Layout(call), feature.Frame{})
		},
	}
}
