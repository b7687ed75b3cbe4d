// Package forecast extends each series with predicted rows.
package forecast

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"fletching/feature"
	"fletching/groups/internal/common"
	"fletching/groups/models/internal/fitting"
	"fletching/groups/models/internal/numeric"
)

const maxHorizon = 100_000

// Group returns the family's group.
func Group() *feature.Group {
	// One form for each, since nothing in the name parts the horizon from the unit.
	var forms []feature.Form
	for _, unit := range common.TimeUnits {
		forms = append(forms, feature.Form{Pattern: "{algorithm}_forecast_{horizon}" + unit, Sets: feature.Options{"time_unit": unit}})
	}
	partition, horizon := common.Partition(), common.Count("horizon", "The number of rows to predict for each series")
	partition.Description = "Features whose values split the rows into series, which share one model; without any there is one series"
	horizon.Refine = func(value any) (any, error) {
		if value.(int64) > maxHorizon {
			return nil, fmt.Errorf("must be at most %d", maxHorizon)
		}
		return value, nil
	}
	return &feature.Group{
		Name: "forecasting", Version: "1", Families: []string{"ForecastingFeatureGroup"}, Extends: true,
		Description: "Extends the rows: the input unchanged, then rows predicted from the calendar and the last values, with their times",
		Examples: []feature.Example{
			{Name: "amount__linear_forecast_7day", Options: feature.Options{common.OrderBy: "ts"}},
			{Name: "amount__ridge_forecast_2week", Options: feature.Options{common.OrderBy: "ts", "output_confidence_intervals": true}},
		},
		Forms: forms,
		Options: []feature.Option{
			common.Choice("algorithm", "ridge has alpha 1, lasso alpha 0.1 and knn 5 neighbours. randomforest and gbr (100 trees) and svr (RBF) need scikit-learn to fit, but not to apply",
				"linear", "ridge", "lasso", "knn", "randomforest", "gbr", "svr"),
			horizon, common.Choice("time_unit", "The time between predicted rows; days and longer follow the calendar", common.TimeUnits...), partition, common.Time(),
			{
				Name: "output_confidence_intervals", Kind: feature.BoolValue, Default: false,
				Description: "Adds ~lower and ~upper: 1.96 standard deviations of the residuals either way (randomforest: of its trees; gbr: 10%)",
			},
		},
		Claims:     func(given func(string) bool) bool { return given("horizon") },
		BuildParts: build,
	}
}

// request is one feature to forecast.
type request struct {
	call      *feature.Call
	algorithm string
	unit      feature.Unit
	intervals bool
	layout    feature.Layout
	scikit    fitting.ScikitLearn
}

func build(call *feature.Call) (parts []feature.Named, err error) {
	r := request{
		call: call, algorithm: call.Text("algorithm"), unit: feature.Unit(call.Text("time_unit")),
		intervals: call.Bool("output_confidence_intervals"), layout: common.Layout(call),
	}
	// This blames times of the wrong type on their own column, and gives a type to those that have none.
	if times := feature.ClockOf(r.layout.Order).Time; times.Err != nil {
		return nil, times.Err
	} else if r.layout.Order.Type.ID() == arrow.NULL {
		r.layout.Order = times
	}
	r.layout.Order = feature.Mask(r.layout.Order, feature.Require(feature.Not(feature.IsNull(r.layout.Order)),
		"a forecast needs a time on every row, but the order_by column holds a null; fill it or filter those rows out"))
	inputs, err := fitting.InputsOf(call)
	if err != nil {
		return nil, err
	}
	if r.scikit, err = fitting.ScikitLearnFor(call, "randomforest", "gbr", "svr"); err != nil {
		return nil, err
	}
	ahead, err := r.future()
	if err != nil {
		return nil, err
	}
	models := make([]*model, len(inputs))
	for i, input := range inputs {
		if models[i], err = r.learn(input); err != nil {
			return nil, err
		}
	}
	for i, input := range inputs {
		results, err := r.predictions(models[i], input, ahead)
		if err != nil {
			return nil, err
		}
		for _, result := range results {
			// An input of several columns is forecast column by column, under their own parts.
			if len(inputs) > 1 {
				result.Name = strings.TrimSuffix(input.Name[strings.LastIndexByte(input.Name, '~')+1:]+"~"+result.Name, "~")
			}
			parts = append(parts, feature.Named{Name: result.Name, Column: ahead.extended.Continue(input.Column, result.Column)})
		}
	}
	return parts, nil
}

// learn fits one input on the hour of each row, its place in its series and the values before it.
func (r request) learn(input feature.Named) (*model, error) {
	place := feature.ToFloat(common.Position(feature.RowNumber, input.Column, r.layout))
	columns := fitting.Inputs{input, {Column: place}, {Column: wallHour(r.layout.Order)}}
	for _, lag := range possibleLags(r.unit) {
		columns = append(columns, feature.Named{Column: feature.Over(feature.Statistic{Kind: feature.Shift, N: lag}, input.Column, r.layout, feature.Frame{})})
	}
	return fitting.Learn(r.call, r.limit(), func(ctx context.Context, arrays []arrow.Array) (*model, error) {
		read, err := columns.Read(arrays)
		if err != nil {
			return nil, err
		}
		lags := usableLags(r.unit, int64(slices.Max(read[1])))
		known := examples{targets: read[0], hours: read[2], lags: read[3:][:len(lags)]}.complete(byPlace(read[1]))
		if len(known.targets) == 0 {
			return nil, feature.Errorf(feature.BadData, "it needs a row of %q that has a value, as do the rows %v before it in its series, and there is none; fill the nulls, or give more history",
				input.Name, lags)
		}
		return r.fit(ctx, known, lags)
	}, feature.Columns(columns)...)
}

// predictions returns the forecast on the future rows, and its bounds if they are asked for.
func (r request) predictions(fitted *model, input feature.Named, ahead future) ([]feature.Named, error) {
	hour := wallHour(ahead.time)
	estimate := fitting.Unfitted(r.call, feature.Float64, hour)
	margin := estimate
	if fitted != nil {
		predict, err := fitted.predictor()
		if err != nil {
			return nil, err
		}
		args := fitting.Inputs{{Column: hour}}
		for _, lag := range fitted.Lags {
			args = append(args, feature.Named{Name: input.Name, Column: ahead.lastObserved(input.Column, lag)})
		}
		both := fitting.Several(r.call, r.call.ComputeRows, 2, func(ctx context.Context, arrays []arrow.Array, results numeric.Points) error {
			read, err := args.Read(arrays)
			if err != nil {
				return err
			}
			return predict.all(ctx, fitted.Points(predictors(read[0], read[1:])), results)
		}, feature.Columns(args)...).Floats()
		// A series with no value at all has no forecast.
		estimate, margin = feature.Mask(both[0], feature.Not(feature.IsNull(args[1].Column))), both[1]
	}
	if !r.intervals {
		return []feature.Named{{Column: estimate}}, nil
	}
	return []feature.Named{{Column: estimate}, {Name: "lower", Column: feature.Subtract(estimate, margin)}, {Name: "upper", Column: feature.Add(estimate, margin)}}, nil
}
