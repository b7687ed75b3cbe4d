package aggregate

import (
	"errors"
	"strings"

	"fletching/feature"
	"fletching/groups/internal/common"
)

func closed() feature.Option {
	return feature.Option{
		Name: "closed", Kind: feature.TextValue, Values: []string{"right", "both"}, Default: "right",
		Description: "Whether a time window is (t-span, t] or [t-span, t]",
	}
}

func optional(option feature.Option) feature.Option {
	option.Required = false
	return option
}

func frameAggregate() *feature.Group {
	return &feature.Group{
		Name: "frame_aggregate", Version: "1", Timing: feature.UpToTime, Families: []string{"FrameAggregateFeatureGroup"},
		Description: "An aggregate of the last N rows, or of all rows so far",
		Examples:    []feature.Example{common.Example("amount__avg_rolling_5", true), common.Example("amount__cumsum", true)},
		Forms: []feature.Form{
			{Pattern: "{aggregation_type}_rolling_{frame_size}", Sets: feature.Options{"frame_type": "rolling"}},
			{Pattern: "cum{aggregation_type}", Sets: feature.Options{"frame_type": "cumulative"}},
			{Pattern: "expanding_{aggregation_type}", Sets: feature.Options{"frame_type": "expanding"}},
		},
		Options: withConditions(
			function(aggregationType, all),
			common.Choice("frame_type", "The kind of frame", "rolling", "time", "cumulative", "expanding"),
			optional(common.Count("frame_size", "The rows of a rolling frame, or the units of a time frame")),
			optional(common.Choice("frame_unit", "The unit of a time frame", common.TimeUnits...)),
			common.Partition(), common.Order(), closed(),
		),
		Claims: func(given func(string) bool) bool { return given("frame_type") },
		Check: func(options feature.Options) error {
			switch kind := options.Text("frame_type"); {
			case options.Has("frame_size") != (kind == "rolling" || kind == "time"):
				return errors.New("rolling and time frames, and only those, take the option frame_size")
			case options.Has("frame_unit") != (kind == "time"):
				return errors.New("time frames, and only those, take the option frame_unit")
			}
			return nil
		},
		Build: func(call *feature.Call) *feature.Column {
			name, input, size := call.Text(aggregationType), masked(call, call.Input()), call.Int("frame_size")
			switch call.Text("frame_type") {
			case "time":
				return trailing(call, name, input, size, call.Text("frame_unit"))
			case "rolling":
				return feature.Over(statistic(name), input, common.Layout(call), feature.Frame{Extent: feature.LastRows, N: size})
			}
			return feature.Over(statistic(name), input, common.Layout(call), feature.Frame{Extent: feature.SoFar})
		},
	}
}

func trailing(call *feature.Call, name string, input *feature.Column, size int64, unit string) *feature.Column {
	return feature.Trailing(statistic(name), input, common.Layout(call), size, feature.Unit(unit), call.Text("closed") == "both")
}

func timeWindow() *feature.Group {
	return &feature.Group{
		Name: "time_window", Version: "1", Timing: feature.UpToTime, Families: []string{"TimeWindowFeatureGroup", "FrameAggregateFeatureGroup"},
		Description: "An aggregate of the span of time that ends at each row",
		Examples:    []feature.Example{common.Example("amount__sum_7_day_window", true)},
		Forms:       []feature.Form{{Pattern: "{window_function}_{window_size}_{time_unit}_window"}},
		Options: withConditions(
			function("window_function", all),
			common.Count("window_size", "The length of the window"),
			common.Choice("time_unit", "The unit of the length; months and years follow the calendar", common.TimeUnits...),
			common.Partition(), common.Time(), closed(),
		),
		Claims: func(given func(string) bool) bool { return given("window_function") || given("window_size") },
		Build: func(call *feature.Call) *feature.Column {
			name := call.Text("window_function")
			return eachThenAcross(call, name, func(input *feature.Column) *feature.Column {
				return trailing(call, name, input, call.Int("window_size"), call.Text("time_unit"))
			})
		},
	}
}

func resample() *feature.Group {
	var operations []string
	for _, unit := range []string{"minute", "hour", "day"} {
		for _, name := range []string{"mean", "sum", "count", "min", "max"} {
			operations = append(operations, "N_"+unit+"_"+name)
		}
	}
	return &feature.Group{
		Name: "resample", Version: "1", Timing: feature.UpToTime, Families: []string{"ResampleFeatureGroup"},
		Description: "Reduces to one row for each partition and time bucket that has rows",
		Examples: []feature.Example{{
			Name: "amount__resample_1_day_sum", Options: feature.Options{"time_column": "ts", common.PartitionBy: []string{"user_id"}},
		}},
		Forms: []feature.Form{{Pattern: "resample_{resample_op}"}},
		Options: withConditions(
			common.Choice("resample_op", "The bucket and the aggregate", operations...),
			feature.Option{
				Name: "time_column", Kind: feature.FeatureName, Required: true, FromSource: true,
				Description: "The time of each row; in the result it holds the start of the bucket",
			},
			common.Partition(),
		),
		Build: func(call *feature.Call) *feature.Column {
			form, n := feature.SplitCount(call.Text("resample_op"))
			unit, name, _ := strings.Cut(strings.TrimPrefix(form, "N_"), "_")
			bucket := call.References["time_column"][0]
			bucket.Column = feature.ClockOf(bucket.Column).Bucket(feature.Floor, n, feature.Unit(unit))
			return feature.Reduce(statistic(name), masked(call, call.Input()), append(call.References[common.PartitionBy], bucket)...)
		},
	}
}
