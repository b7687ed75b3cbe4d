package resolver

import (
	"cmp"
	"slices"

	"fletching/feature"
)

// checkNoLeak refuses columns whose value on a row of history depends on later rows. The
// aggregate on top of them, if there is one, may cover any frame, but only in order of time.
func checkNoLeak(columns []*feature.Column, top *feature.Column, history *feature.Rows, time *feature.Column) (err error) {
	leak := func(c *feature.Column, why string) {
		err = cmp.Or(err, error(feature.Errorf(feature.Invalid, "at a point in time it would leak the future: %q %s", c.Origin.Feature, why)))
	}
	inTimeOrder := func(c *feature.Column) {
		if order := c.Over.Order; order != nil && (time == nil || c.Over.Descending || !sameOrder(order, time)) {
			leak(c, "is not ordered by its source's time")
		}
	}
	if top != nil {
		if inTimeOrder(top); top.Rows.ID != history.ID && !sameKeys(top) {
			leak(top, "reduces by time; use a time window")
		}
	}
	columns = slices.DeleteFunc(columns, func(c *feature.Column) bool { return c == nil })
	feature.Walk(columns, func(*feature.Column) bool { return err != nil }, func(c *feature.Column) {
		switch op := c.Op.(type) {
		case feature.Aggregate:
			if !reducedAbove(history, c.Rows) {
				leak(c, "reduces rows of all times")
			}
		case feature.Opaque:
			if !op.RowWise {
				leak(c, "sees whole columns")
			}
		case feature.Window:
			switch kind := op.Statistic.Kind; {
			case time == nil:
			case kind == feature.Rank || kind == feature.DenseRank || kind == feature.RowNumber:
				leak(c, "ranks a row among later ones")
			case kind == feature.Shift && op.Statistic.N < 0 || op.Frame.Extent == feature.AllSoFar:
				leak(c, "reads later rows")
			case kind != feature.Shift && kind != feature.ExponentialMean && op.Frame.Extent == feature.Whole:
				leak(c, "summarises or is fitted on later rows too; put it on top of the aggregate, not beneath")
			default:
				inTimeOrder(c)
			}
		}
	})
	return err
}

// reducedAbove reports whether a view made the history by this reduction, and so chose what its times mean.
func reducedAbove(history, reduced *feature.Rows) bool {
	for rows := history; rows != nil; rows = rows.Parent {
		if rows.ID == reduced.ID {
			return true
		}
	}
	return false
}

// sameKeys reports whether a reduction is by its partition alone.
func sameKeys(c *feature.Column) bool {
	return !slices.ContainsFunc(c.Rows.Keys, func(key feature.Named) bool {
		_, computed := key.Column.Op.(feature.Apply)
		return computed && key.Column.Origin.Feature == c.Origin.Feature && key.Column.Op != feature.Op(feature.Apply{Func: feature.FuncNaNToNull})
	})
}

// sameOrder reports whether two columns are one time, perhaps converted.
func sameOrder(order, time *feature.Column) bool {
	return order.ID == time.ID || order.ID == feature.ClockOf(time).Time.ID
}
