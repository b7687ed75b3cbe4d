package aggregate

import "fletching/feature"

// maxMedianColumns bounds a median across columns, which compares every pair of them.
const maxMedianColumns = 64

// eachThenAcross applies each to the input. An input of several columns has it applied to
// them all, and the aggregate then taken across those results, row by row.
func eachThenAcross(call *feature.Call, name string, each func(*feature.Column) *feature.Column) *feature.Column {
	row := columns(feature.Columns(call.Inputs)).each(func(c *feature.Column) *feature.Column { return each(masked(call, c)) })
	if len(row) == 1 {
		return row[0]
	}
	switch kind := statistic(name).Kind; kind {
	case feature.Sum:
		return row.sum()
	case feature.Count:
		return row.count()
	case feature.Min:
		return row.extreme(feature.Less)
	case feature.Max:
		return row.greatest()
	case feature.Mean, feature.First, feature.Last:
		return row.mean()
	case feature.Quantile:
		return row.median()
	case feature.VarSamp, feature.VarPop:
		return row.variance(kind == feature.VarSamp)
	case feature.StdSamp, feature.StdPop:
		return feature.Sqrt(row.variance(kind == feature.StdSamp))
	default:
		return call.Input()
	}
}

// columns are aggregated row by row, skipping nulls.
type columns []*feature.Column

func (row columns) each(change func(*feature.Column) *feature.Column) columns {
	changed := make(columns, len(row))
	for i, c := range row {
		changed[i] = change(c)
	}
	return changed
}

// fold combines the values in pairs, so that the expression stays shallow.
func (row columns) fold(combine func(a, b *feature.Column) *feature.Column) *feature.Column {
	if len(row) == 1 {
		return row[0]
	}
	a, b := row[:len(row)/2].fold(combine), row[len(row)/2:].fold(combine)
	return feature.Coalesce(combine(a, b), feature.Coalesce(a, b))
}

func (row columns) sum() *feature.Column { return row.fold(feature.Add) }

func (row columns) count() *feature.Column {
	return row.each(func(c *feature.Column) *feature.Column { return feature.ToInt(feature.Not(feature.IsNull(c))) }).sum()
}

func (row columns) extreme(beats func(a, b *feature.Column) *feature.Column) *feature.Column {
	return row.fold(func(a, b *feature.Column) *feature.Column { return feature.If(beats(a, b), a, b) })
}

func (row columns) greatest() *feature.Column {
	return row.extreme(func(a, b *feature.Column) *feature.Column { return feature.Less(b, a) })
}

func (row columns) mean() *feature.Column {
	return feature.Divide(row.each(feature.ToFloat).sum(), row.count())
}

func (row columns) variance(sample bool) *feature.Column {
	mean, divisor := row.mean(), row.count()
	if sample {
		divisor = feature.Subtract(divisor, feature.Int(1))
	}
	squares := row.each(func(c *feature.Column) *feature.Column {
		distance := feature.Subtract(c, mean)
		return feature.Multiply(distance, distance)
	})
	return feature.Mask(feature.Divide(squares.sum(), divisor), feature.Less(feature.Int(0), divisor))
}

// median finds the middle two as the greatest values that have few enough below them.
func (row columns) median() *feature.Column {
	if len(row) > maxMedianColumns {
		return feature.Failed(feature.Errorf(feature.Exhausted, "a median across columns takes at most %d, not %d", maxMedianColumns, len(row)))
	}
	row = row.each(feature.ToFloat)
	nth := func(n *feature.Column) *feature.Column {
		return row.each(func(c *feature.Column) *feature.Column {
			below := row.each(func(other *feature.Column) *feature.Column { return feature.ToInt(feature.Less(other, c)) }).sum()
			return feature.Mask(c, feature.LessEqual(below, n))
		}).greatest()
	}
	count := row.count()
	return columns{nth(feature.FloorDivide(feature.Subtract(count, feature.Int(1)), 2)), nth(feature.FloorDivide(count, 2))}.mean()
}
