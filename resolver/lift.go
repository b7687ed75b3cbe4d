package resolver

import (
	"slices"

	"fletching/feature"
)

// lift returns a column as it is on some rows, or nil: itself, what a filter left of it, or
// the key of that name that the rows were reduced by.
func lift(rows *feature.Rows, column feature.Named) *feature.Column {
	if adopted := rows.Adopt(column.Column); adopted != nil {
		return adopted
	}
	for _, key := range rows.KeyColumns() {
		if key.Name == column.Name && derivesFrom(key.Column, column.Column) {
			return key.Column
		}
	}
	return nil
}

func derivesFrom(c, source *feature.Column) (found bool) {
	feature.Walk([]*feature.Column{c}, func(*feature.Column) bool { return found }, func(input *feature.Column) {
		found = found || input.ID == source.ID
	})
	return found
}

// commonRows returns the rows, among the columns' own, on which they all have a value, or nil.
func commonRows(columns []feature.Named) *feature.Rows {
	tried := map[string]bool{}
	for _, candidate := range columns {
		rows := candidate.Column.Rows
		if !tried[rows.ID] && !slices.ContainsFunc(columns, func(column feature.Named) bool { return lift(rows, column) == nil }) {
			return rows
		}
		tried[rows.ID] = true
	}
	return nil
}
