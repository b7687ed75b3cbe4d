package planner

import (
	"slices"

	"fletching/feature"
)

// tier is one pass over one set of rows.
type tier struct {
	rows *feature.Rows
	// columns are distinct, and each comes after its inputs.
	columns []*feature.Column
	wanted  []*feature.Column
	// parent feeds a filter or a reduction; totals feeds the Broadcast columns.
	parent, totals *tier
	last           *Step
}

// shareSubexpressions finds the distinct columns on each set of rows, so that each is computed once.
func shareSubexpressions(d *draft) error {
	d.addTier(d.wanted[0].Rows, d.wanted)
	return nil
}

// addTier appends the tier of the wanted columns, after those of the rows beneath.
func (d *draft) addTier(rows *feature.Rows, wanted []*feature.Column) *tier {
	t := &tier{rows: rows, wanted: wanted}
	var below []*feature.Column
	elsewhere := func(c *feature.Column) bool {
		if c.Rows != nil && c.Rows.ID != rows.ID {
			below = append(below, c)
			return true
		}
		return c.Rows == nil
	}
	feature.Walk(wanted, elsewhere, func(c *feature.Column) { t.columns = append(t.columns, c) })
	if rows.Parent != nil {
		t.parent = d.addTier(rows.Parent, slices.Concat(definition(rows), below))
	}
	d.tiers = append(d.tiers, t)
	return t
}

// definition returns the columns of the parent that decide which rows there are.
func definition(rows *feature.Rows) []*feature.Column {
	if rows.Where != nil {
		return []*feature.Column{rows.Where}
	}
	return feature.Columns(rows.Keys)
}

// takeTotalsFirst computes whole-column values in a pass of their own, so that the rest can
// stream. It pays only if nothing else holds the rows and scanning again is cheap.
func takeTotalsFirst(d *draft) error {
	for i := 0; i < len(d.tiers); i++ {
		t := d.tiers[i]
		holding := slices.DeleteFunc(slices.Clone(t.columns), func(c *feature.Column) bool { return !holdsRows(c) })
		if len(holding) == 0 || t.rows.Count <= feature.BatchRows || !cheapRows(t.rows) ||
			slices.ContainsFunc(holding, func(c *feature.Column) bool { return !isCheapTotal(c) }) {
			continue
		}
		var totals []*feature.Column
		for j, c := range t.columns {
			if holdsRows(c) {
				total := feature.Reduce(c.Op.(feature.Window).Statistic, c.Args[0])
				total.Origin = c.Origin
				totals = append(totals, total)
				// The ID stays, since the values do.
				repeated := *c
				repeated.Op, repeated.Args = feature.Broadcast{}, []*feature.Column{total}
				t.columns[j] = &repeated
			}
		}
		t.dropUnused()
		later := slices.Clone(d.tiers[i:])
		d.tiers = d.tiers[:i]
		t.totals = d.addTier(totals[0].Rows, totals)
		i = len(d.tiers)
		d.tiers = append(d.tiers, later...)
	}
	return nil
}

func (t *tier) dropUnused() {
	used := Positions(t.wanted)
	for _, c := range slices.Backward(t.columns) {
		if _, ok := used[c.ID]; ok {
			for _, input := range c.Inputs() {
				used[input.ID] = 0
			}
		}
	}
	t.columns = slices.DeleteFunc(t.columns, func(c *feature.Column) bool {
		_, ok := used[c.ID]
		return !ok
	})
}

// holdsRows reports whether a column can be computed only with all its rows at hand.
func holdsRows(c *feature.Column) bool {
	switch op := c.Op.(type) {
	case feature.Window:
		return true
	case feature.Opaque:
		return !op.RowWise
	}
	return false
}

func isCheapTotal(c *feature.Column) bool {
	window, ok := c.Op.(feature.Window)
	return ok && window.IgnoresOrder() && len(c.Over.Partition) == 0 && len(c.Args) == 1 && cheap(c.Args[0])
}

func cheapRows(rows *feature.Rows) bool {
	if rows.Parent == nil {
		return rows.Columnar
	}
	return rows.Where != nil && cheap(rows.Where) && cheapRows(rows.Parent)
}

// cheap reports whether a column is made of plain row-wise functions alone.
func cheap(column *feature.Column) bool {
	result := true
	feature.Walk([]*feature.Column{column}, func(*feature.Column) bool { return !result }, func(c *feature.Column) {
		switch c.Op.(type) {
		case feature.Read, feature.Literal, feature.Apply, feature.Lookup, feature.Keep:
		default:
			result = false
		}
	})
	return result
}
