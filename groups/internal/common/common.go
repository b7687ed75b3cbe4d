// Package common holds the options that several feature families share.
package common

import "fletching/feature"

// The names of the shared options.
const (
	PartitionBy = "partition_by"
	OrderBy     = "order_by"
)

// Partition declares partition_by, which a source's keys can supply.
func Partition() feature.Option {
	return feature.Option{
		Name: PartitionBy, Kind: feature.FeatureList, FromSource: true,
		Description: "Features whose values split the rows into partitions; without any there is one partition",
	}
}

// OwnPartition declares a partition_by that a source does not supply.
func OwnPartition() feature.Option {
	option := Partition()
	option.FromSource = false
	return option
}

// Order declares a required order_by, which a source's time can supply.
func Order() feature.Option {
	return feature.Option{
		Name: OrderBy, Kind: feature.FeatureName, FromSource: true, Required: true,
		Description: "The feature that orders each partition: ascending, nulls last, ties in row order",
	}
}

// Time declares an order_by of times, which mloda calls reference_time.
func Time() feature.Option {
	order := Order()
	order.Description, order.Aliases, order.IfPresent = "The time of each row", []string{"reference_time"}, "reference_time"
	return order
}

// TimeUnits are those of windows and horizons.
var TimeUnits = []string{"second", "minute", "hour", "day", "week", "month", "year"}

// Pair returns the inputs of a group that takes two, or failed columns if their parts make them more.
func Pair(call *feature.Call) (a, b *feature.Column) {
	if len(call.Inputs) != 2 {
		failed := feature.Failed(feature.Errorf(feature.Invalid, "it takes two columns, but its inputs have %d; pick one of each with ~", len(call.Inputs)))
		return failed, failed
	}
	return call.Inputs[0].Column, call.Inputs[1].Column
}

// Choice declares a required option that picks the operation.
func Choice(name, description string, values ...string) feature.Option {
	return feature.Option{Name: name, Description: description, Kind: feature.TextValue, Values: values, Required: true}
}

// Count declares a required positive integer.
func Count(name, description string) feature.Option {
	return feature.Option{Name: name, Description: description, Kind: feature.PositiveValue, Required: true}
}

// Layout returns the call's partition and order.
func Layout(call *feature.Call) feature.Layout {
	return feature.Layout{Partition: feature.Columns(call.References[PartitionBy]), Order: call.Reference(OrderBy)}
}

// Example returns a listing's example that is computed per user, and in time order if ordered.
func Example(name string, ordered bool) feature.Example {
	options := feature.Options{PartitionBy: []string{"user_id"}}
	if ordered {
		options[OrderBy] = "ts"
	}
	return feature.Example{Name: name, Options: options}
}

// Position returns a statistic that needs no value, such as a rank, on the rows of x.
func Position(kind feature.Kind, x *feature.Column, layout feature.Layout) *feature.Column {
	return feature.Over(feature.Statistic{Kind: kind}, x, layout, feature.Frame{})
}

// Tile splits count ordered rows into so many tiles, numbered from 0: row r goes to floor(r*tiles/count).
func Tile(x *feature.Column, layout feature.Layout, count *feature.Column, tiles int64) *feature.Column {
	before := feature.Subtract(Position(feature.RowNumber, x, layout), feature.Int(1))
	return feature.Quotient(feature.Multiply(before, feature.Int(tiles)), count)
}
