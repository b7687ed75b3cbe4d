package sqlexpr

import (
	"math"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"fletching/feature"
)

// call lowers a call of a function by its name. DuckDB's upper is not among them, as it makes ß a capital.
func (l lowering) call(n *node) *feature.Column {
	// nullif is a CASE underneath.
	l.optional = l.optional || n.Function == "nullif"
	operands := l.operands(n)
	if len(operands) == 0 || len(operands) > maxLoweredList || slices.ContainsFunc(operands, isNull) ||
		slices.ContainsFunc(n.Arguments, func(a argument) bool { return a.Name != "" }) {
		return unlowered
	}
	switch x, t := operands[0], operands[0].Type.ID(); {
	case n.Function == "least":
		return extreme(operands, func(best, next *feature.Column) *feature.Column { return feature.Less(next, best) })
	case n.Function == "greatest":
		return extreme(operands, feature.Less)
	case n.Function == "nullif" && len(operands) == 2 && (t == arrow.FLOAT64 || keepsItsType(x)):
		return feature.If(comparison("COMPARE_EQUAL", unified(operands, true)), feature.Constant(nil, x.Type), x)
	case len(operands) > 1:
	case n.Function == "abs" && (t == arrow.FLOAT64 || t == arrow.INT64 && !l.optional):
		// Subtracting from 0, unlike negating, makes both zeroes positive.
		return feature.If(feature.Less(feature.Int(0), x), x, feature.Subtract(feature.Int(0), x))
	case n.Function == "sqrt" && fitsDouble(x):
		return feature.Sqrt(x)
	case n.Function == "isnan" && (t == arrow.FLOAT64 || t == arrow.FLOAT32):
		return feature.Less(feature.Float(math.Inf(1)), x)
	case n.Function == "lower" && t == arrow.STRING:
		return feature.OnText(feature.FuncLower, x)
	case (n.Function == "length" || n.Function == "len") && t == arrow.STRING:
		return feature.OnText(feature.FuncLength, x)
	}
	return unlowered
}

// extreme returns the first of the columns that no other beats. It skips nulls.
func extreme(columns []*feature.Column, beaten func(best, next *feature.Column) *feature.Column) *feature.Column {
	return fold(func(best, next *feature.Column) *feature.Column {
		return feature.If(feature.Or(feature.IsNull(best), beaten(best, next)), next, best)
	}, unified(columns, false))
}
