package duckdb

import (
	"fmt"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"fletching/feature"
	"fletching/internal/duck"
)

// conditions is SQL for the bounds that DuckDB can test just as a filter would.
func (r *relation) conditions(bounds []feature.Bound) (conditions []string) {
	for _, b := range bounds {
		p := slices.Index(r.columns, b.Column)
		if p < 0 {
			continue
		}
		column := r.selects[p]
		if r.sqlTypes[p] == "VARCHAR" {
			// The column may have a collation of its own.
			column += ` COLLATE "binary"`
		}
		if low := r.literal(p, b.Min); low != "" {
			conditions = append(conditions, column+" >= "+low)
		}
		if high := r.literal(p, b.Max); high != "" {
			conditions = append(conditions, column+" <= "+high)
		}
	}
	return conditions
}

// literal is SQL for an end of a column's bound, or empty.
func (r *relation) literal(column int, end any) string {
	switch end := end.(type) {
	case string:
		// An ENUM or a UUID has an order other than its text's.
		if r.sqlTypes[column] == "VARCHAR" && !strings.Contains(end, "\x00") {
			return duck.Quote(end)
		}
	case float64:
		return fmt.Sprintf("'%v'::DOUBLE", end)
	case int64:
		if arrow.IsInteger(r.types[column].ID()) {
			return fmt.Sprintf("'%d'::BIGINT", end)
		}
		return r.timeLiteral(column, end)
	}
	return ""
}

// timeLiteral leaves out the years that not all of DuckDB's times can hold.
func (r *relation) timeLiteral(column int, ticks int64) string {
	moment, layout := arrow.Date32(max(-1e6, min(ticks, 1e6))).ToTime(), "2006-01-02"
	if stamp, ok := r.types[column].(*arrow.TimestampType); ok {
		moment, layout = arrow.Timestamp(ticks).ToTime(stamp.Unit), "2006-01-02 15:04:05.999999999Z"
	}
	if moment.Year() < 1700 || moment.Year() > 2200 {
		return ""
	}
	return "'" + moment.Format(layout) + "'::" + r.sqlTypes[column]
}
