// Package arithmetic holds the features that combine numbers row by row, or sort them into bins.
package arithmetic

import (
	"errors"

	"fletching/feature"
	"fletching/groups/internal/common"
)

// Groups returns the family's groups.
func Groups() []*feature.Group { return []*feature.Group{withConstant(), pointwise(), binning()} }

var operations = map[string]func(a, b *feature.Column) *feature.Column{
	"add": feature.Add, "subtract": feature.Subtract, "multiply": feature.Multiply, "divide": feature.Divide,
}

func operation() feature.Option {
	return common.Choice("arithmetic_op", "The operation; two integers give an integer unless divided", "add", "subtract", "multiply", "divide")
}

func withConstant() *feature.Group {
	return &feature.Group{
		Name: "scalar_arithmetic", Version: "1", Families: []string{"ScalarArithmeticFeatureGroup"},
		Description: "A number combined with a constant",
		Examples:    []feature.Example{{Name: "amount__multiply_constant", Options: feature.Options{"constant": 1.2}}},
		Forms:       []feature.Form{{Pattern: "{arithmetic_op}_constant"}},
		Options: []feature.Option{
			operation(), {Name: "constant", Kind: feature.NumberValue, Required: true, Description: "The right-hand operand"},
		},
		Check: func(options feature.Options) error {
			if options.Text("arithmetic_op") == "divide" && options.Float("constant") == 0 {
				return errors.New("cannot divide by a constant of zero")
			}
			return nil
		},
		Build: func(call *feature.Call) *feature.Column {
			return operations[call.Text("arithmetic_op")](call.Input(), feature.NumberConstant(call.Options["constant"]))
		},
	}
}

func pointwise() *feature.Group {
	return &feature.Group{
		Name: "point_arithmetic", Version: "1", Families: []string{"PointArithmeticFeatureGroup"},
		Description: "Two numbers combined on each row; a zero divisor gives an infinity or NaN",
		Examples:    []feature.Example{{Name: "amount&fee__subtract_point"}},
		Forms:       []feature.Form{{Pattern: "{arithmetic_op}_point"}},
		Arity:       2,
		Options:     []feature.Option{operation()},
		Build: func(call *feature.Call) *feature.Column {
			if len(call.Inputs) != 2 {
				return feature.Failed(feature.Errorf(feature.Invalid, "it takes two columns, but its inputs have %d; pick one of each with ~", len(call.Inputs)))
			}
			return operations[call.Text("arithmetic_op")](call.Inputs[0].Column, call.Inputs[1].Column)
		},
	}
}

func binning() *feature.Group {
	return &feature.Group{
		Name: "binning", Version: "1", Families: []string{"BinningFeatureGroup"},
		Description: "The number, from 0, of a value's bin: of equal width (bin) or equal count (qbin)",
		Examples:    []feature.Example{{Name: "amount__bin_5"}, {Name: "amount__qbin_4"}},
		Forms: []feature.Form{
			{Pattern: "bin_{n_bins}", Sets: feature.Options{"binning_op": "bin"}},
			{Pattern: "qbin_{n_bins}", Sets: feature.Options{"binning_op": "qbin"}},
		},
		Options: []feature.Option{common.Choice("binning_op", "The kind of bin", "bin", "qbin"), common.Count("n_bins", "The number of bins")},
		Build: func(call *feature.Call) *feature.Column {
			x, bins := call.Input(), call.Int("n_bins")
			if number := feature.ToFloat(x); number.Err != nil {
				return number
			}
			total := func(kind feature.Kind) *feature.Column { return feature.Total(feature.Statistic{Kind: kind}, x) }
			if call.Text("binning_op") == "bin" {
				return feature.Bin(x, total(feature.Min), total(feature.Max), bins)
			}
			return feature.Mask(common.Tile(x, feature.Layout{Order: x}, total(feature.Count), bins), feature.Not(feature.IsNull(x)))
		},
	}
}
