// Package calendar holds the features that read or round a timestamp, in its own time zone.
package calendar

import (
	"strings"

	"fletching/feature"
	"fletching/groups/internal/common"
)

// Groups returns the family's groups.
func Groups() []*feature.Group { return []*feature.Group{datePart(), bucket()} }

func datePart() *feature.Group {
	return &feature.Group{
		Name: "datetime", Version: "1", Families: []string{"DateTimeFeatureGroup"},
		Description: "One part of a timestamp or date",
		Examples:    []feature.Example{{Name: "ts__dayofweek"}},
		Forms:       []feature.Form{{Pattern: "{datetime_op}"}},
		Options: []feature.Option{common.Choice("datetime_op", "The part; Monday is day 0 of the week",
			"year", "month", "day", "hour", "minute", "second", "quarter", "dayofweek", "is_weekend")},
		Build: func(call *feature.Call) *feature.Column {
			return part(feature.ClockOf(call.Input()), call.Text("datetime_op"))
		},
	}
}

func part(clock feature.Clock, name string) *feature.Column {
	const saturday = 5
	one := feature.Int(1)
	switch name {
	case "year":
		return feature.Add(feature.FloorDivide(clock.Months(), 12), feature.Int(1970))
	case "quarter":
		return feature.Add(feature.FloorDivide(feature.Modulo(clock.Months(), 12), 3), one)
	case "month":
		return feature.Add(feature.Modulo(clock.Months(), 12), one)
	case "day":
		return feature.Add(feature.Subtract(clock.Days(), feature.FirstDayOf(clock.Months())), one)
	case "dayofweek":
		return clock.Weekday()
	case "is_weekend":
		return feature.FloorDivide(clock.Weekday(), saturday)
	case "hour":
		return feature.Modulo(feature.FloorDivide(clock.Wall(), clock.TicksIn(feature.Hour)), 24)
	}
	return feature.Modulo(feature.FloorDivide(clock.Wall(), clock.TicksIn(feature.Unit(name))), 60)
}

func bucket() *feature.Group {
	var operations []string
	for _, rounding := range []string{"floor", "ceil", "round"} {
		for _, size := range []string{"N_minute", "N_hour", "N_day", "1_week", "1_month", "1_year"} {
			operations = append(operations, rounding+"_"+size)
		}
	}
	return &feature.Group{
		Name: "time_bucketization", Version: "1", Families: []string{"TimeBucketizationFeatureGroup"},
		Description: "A timestamp rounded to the edge of a bucket",
		Examples:    []feature.Example{{Name: "ts__floor_15_minute"}},
		Forms:       []feature.Form{{Pattern: "{bucket_op}"}},
		Options:     []feature.Option{common.Choice("bucket_op", "The direction and the bucket", operations...)},
		Build: func(call *feature.Call) *feature.Column {
			form, n := feature.SplitCount(call.Text("bucket_op"))
			rounding, unit, _ := strings.Cut(form, "_N_")
			return feature.ClockOf(call.Input()).Bucket(feature.Rounding(rounding), n, feature.Unit(unit))
		},
	}
}
