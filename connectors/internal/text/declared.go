package text

import (
	"fmt"

	"github.com/apache/arrow-go/v18/arrow"

	"fletching/feature"
)

var sqlNumbers = map[arrow.Type]string{
	arrow.INT8: "TINYINT", arrow.INT16: "SMALLINT", arrow.INT32: "INTEGER", arrow.INT64: "BIGINT",
	arrow.UINT8: "UTINYINT", arrow.UINT16: "USMALLINT", arrow.UINT32: "UINTEGER", arrow.UINT64: "UBIGINT",
	arrow.FLOAT32: "FLOAT", arrow.FLOAT64: "DOUBLE",
}

// only gives null for text of another form: DuckDB's casts accept, and round, too much.
func only(form string, parse func(string) string) func(string) string {
	return func(t string) string { return "CASE WHEN " + matches(t, form) + " THEN " + parse(t) + " END" }
}

// declared reads a column as the type that the source gives it. Some values may not fit.
func (r rules) declared(to arrow.DataType, e Evidence) reading {
	switch {
	case feature.IsNumber(to):
		return r.declaredNumber(to, e)
	case to.ID() == arrow.BOOL:
		return reading{dataType: to, parse: castTo("BOOLEAN")}
	case to.ID() == arrow.TIME64:
		return reading{dataType: to, parse: only(`\d\d?:\d\d(:\d\d(\.\d{1,6}0*)?)?`, castTo("TIME"))}
	default:
		return r.declaredTime(to, e)
	}
}

func (r rules) declaredNumber(to arrow.DataType, e Evidence) reading {
	sqlType, scale := sqlNumbers[to.ID()], int32(0)
	if decimal, ok := to.(*arrow.Decimal128Type); ok {
		sqlType, scale = fmt.Sprintf("DECIMAL(%d,%d)", decimal.Precision, decimal.Scale), decimal.Scale
	}
	parse := castTo(sqlType)
	if !arrow.IsFloating(to.ID()) {
		parse = only(fmt.Sprintf(`[+-]?\d*(\.\d{0,%d}0*)?`, scale), parse)
	}
	number, _ := r.notation(e)
	chosen := number.as(to, parse)
	chosen.parse = only(number.form, chosen.parse)
	return chosen
}

func (r rules) declaredTime(to arrow.DataType, e Evidence) reading {
	stamp, isStamp := to.(*arrow.TimestampType)
	if !isStamp {
		stamp = &arrow.TimestampType{Unit: arrow.Microsecond}
	}
	toISO, doubt := r.dateOrder(e)
	parse := only(anyDateForm, func(t string) string { return timestamp(toISO(t), stamp, e.has(naive)) })
	switch {
	case r.dateFormat != "" && (e.has(formatted) || toISO == nil):
		parse, doubt = r.byFormat().parse, ""
		if wall := parse; !zoneInFormat.MatchString(r.dateFormat) {
			parse = func(t string) string { return fromZone(wall(t), stamp) }
		}
	case toISO == nil:
		toISO = dateOrders[0].toISO
		parse = only(isoForm+anyTimeForm, parse)
	}
	return reading{dataType: to, doubt: doubt, parse: func(t string) string {
		if !isStamp {
			return "CASE WHEN " + parse(t) + "::TIME = '00:00' THEN " + parse(t) + "::DATE END"
		}
		finer := fmt.Sprintf(`.*:\d\d\.\d{%d}0*[1-9].*`, 3*int(stamp.Unit))
		return "CASE WHEN NOT " + matches(t, finer) + " THEN " + parse(t) + " END"
	}}
}
