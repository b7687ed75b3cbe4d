// Package ordered holds the features that depend on a row's place in its partition.
package ordered

import (
	"fletching/feature"
	"fletching/groups/internal/common"
)

// Groups returns the family's groups.
func Groups() []*feature.Group {
	return []*feature.Group{rank(), offset(), forwardFill(), exponentialMean(), sessions()}
}

// ownOrder declares an order_by that defaults to the input.
func ownOrder() feature.Option {
	return feature.Option{Name: common.OrderBy, Kind: feature.FeatureName, Description: "The feature that orders each partition, if not the input"}
}

func orderedByInput(call *feature.Call) feature.Layout {
	layout := common.Layout(call)
	if layout.Order == nil {
		layout.Order = call.Input()
	}
	return layout
}

func rank() *feature.Group {
	order := ownOrder()
	order.OwnOnly = true
	return &feature.Group{
		Name: "rank", Version: "1", Timing: feature.AtLatestRow, Families: []string{"RankFeatureGroup"},
		Description: "A row's rank in its partition, from 1; nulls rank last in both directions",
		Examples:    []feature.Example{common.Example("amount__dense_rank_ranked", false)},
		Forms:       []feature.Form{{Pattern: "{rank_type}_ranked"}},
		Options: []feature.Option{
			common.Choice("rank_type", "The kind of rank", "row_number", "rank", "dense_rank", "percent_rank", "ntile_N", "top_N", "bottom_N"),
			common.OwnPartition(), order,
		},
		Build: func(call *feature.Call) *feature.Column {
			layout, one := orderedByInput(call), feature.Int(1)
			position := func(kind feature.Kind) *feature.Column { return common.Position(kind, call.Input(), layout) }
			switch kind, n := feature.SplitCount(call.Text("rank_type")); kind {
			case "percent_rank":
				others := feature.Subtract(position(feature.Size), one)
				return feature.If(feature.Less(others, one), feature.Float(0), feature.Divide(feature.Subtract(position(feature.Rank), one), others))
			case "ntile_N":
				return feature.Add(common.Tile(call.Input(), layout, position(feature.Size), n), one)
			case "top_N", "bottom_N":
				layout.Descending = kind == "top_N"
				return feature.LessEqual(position(feature.RowNumber), feature.Int(n))
			default:
				return position(feature.Kind(kind))
			}
		},
	}
}

func shifted(x *feature.Column, layout feature.Layout, n int64) *feature.Column {
	return feature.Over(feature.Statistic{Kind: feature.Shift, N: n}, x, layout, feature.Frame{})
}

func offset() *feature.Group {
	return &feature.Group{
		Name: "offset", Version: "1", Timing: feature.AtLatestRow, Families: []string{"OffsetFeatureGroup"},
		Description: "Another row's value, or the change since then",
		Examples:    []feature.Example{common.Example("amount__lag_1_offset", true)},
		Forms:       []feature.Form{{Pattern: "{offset_type}_offset"}},
		Options: []feature.Option{
			common.Choice("offset_type", "The kind of offset", "lag_N", "lead_N", "diff_N", "pct_change_N", "first_value", "last_value"),
			common.Partition(), common.Order(),
		},
		Build: func(call *feature.Call) *feature.Column {
			x, layout := call.Input(), common.Layout(call)
			switch kind, n := feature.SplitCount(call.Text("offset_type")); kind {
			case "lag_N":
				return shifted(x, layout, n)
			case "lead_N":
				return shifted(x, layout, -n)
			case "diff_N":
				return feature.Difference(x, shifted(x, layout, n))
			case "pct_change_N":
				before := shifted(feature.ToFloat(x), layout, n)
				return feature.Mask(feature.Divide(feature.Subtract(x, before), before), feature.Not(feature.Equal(before, feature.Float(0))))
			case "first_value":
				return feature.Over(feature.Statistic{Kind: feature.First}, x, layout, feature.Frame{})
			default:
				return feature.Over(feature.Statistic{Kind: feature.Last}, x, layout, feature.Frame{})
			}
		},
	}
}

func forwardFill() *feature.Group {
	return &feature.Group{
		Name: "ffill", Version: "1", Timing: feature.AtLatestRow, Families: []string{"FfillFeatureGroup"},
		Description: "The latest value that is not null",
		Examples:    []feature.Example{common.Example("fee__ffill", true)},
		Forms:       []feature.Form{{Pattern: "ffill"}},
		Options:     []feature.Option{common.Partition(), common.Order()},
		Build: func(call *feature.Call) *feature.Column {
			return feature.Over(feature.Statistic{Kind: feature.Last}, call.Input(), common.Layout(call), feature.Frame{Extent: feature.SoFar})
		},
	}
}

func exponentialMean() *feature.Group {
	return &feature.Group{
		Name: "ema", Version: "1", Timing: feature.AtLatestRow, Families: []string{"EmaFeatureGroup"},
		Description: "An exponential moving average that starts at the first value and skips nulls",
		Examples:    []feature.Example{common.Example("amount__ema_10", true)},
		Forms:       []feature.Form{{Pattern: "ema_{span}"}},
		Options:     []feature.Option{common.Count("span", "Each value weighs 2/(span+1)"), common.Partition(), common.Order()},
		Build: func(call *feature.Call) *feature.Column {
			if call.Int("span") == 1 {
				return feature.ToFloat(call.Input())
			}
			return feature.Over(feature.Statistic{Kind: feature.ExponentialMean, N: call.Int("span")}, call.Input(), common.Layout(call), feature.Frame{})
		},
	}
}

func sessions() *feature.Group {
	return &feature.Group{
		Name: "sessionization", Version: "1", Timing: feature.AtLatestRow, Families: []string{"SessionizationFeatureGroup"},
		Description: "A session id, from 0, that goes up at each partition and after each longer gap",
		Examples:    []feature.Example{common.Example("ts__sessionize_30_minute", false)},
		Forms:       []feature.Form{{Pattern: "sessionize_{gap_size}_{gap_unit}"}},
		Options: []feature.Option{
			common.Count("gap_size", "The longest gap within a session"),
			common.Choice("gap_unit", "The unit of the gap", "minute", "hour", "day", "week"),
			common.Partition(), ownOrder(),
		},
		Build: func(call *feature.Call) *feature.Column {
			layout := orderedByInput(call)
			clock := feature.ClockOf(layout.Order)
			longest, err := clock.Ticks(call.Int("gap_size"), feature.Unit(call.Text("gap_unit")))
			if err != nil {
				return feature.Failed(err)
			}
			ticks := feature.ToInt(clock.Time)
			continues := feature.LessEqual(feature.Subtract(ticks, shifted(ticks, layout, 1)), feature.Int(longest))
			starts := feature.If(continues, feature.Int(0), feature.Int(1))
			started := feature.Over(feature.Statistic{Kind: feature.Sum}, starts, layout, feature.Frame{Extent: feature.AllSoFar})
			return feature.Subtract(started, feature.Int(1))
		},
	}
}
