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
			return operations[call.Text("arithmetic_op")](common.Pair(call))
		},
	}
}
