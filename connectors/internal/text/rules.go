package text

import (
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"fletching/feature"
	"fletching/internal/duck"
)

// reading is a column's type, and how its text becomes values.
type reading struct {
	dataType arrow.DataType
	// parse is SQL over trimmed text that is no null token; null where it does not fit. Text has none.
	parse func(t string) string
	// doubt, if set, says why the column cannot be read and which option settles that.
	doubt string
}

// rules are the options that bear on types.
type rules struct {
	decimal, dateFormat string
	// european files, by their delimiter, may mean a thousand by 1.000.
	european bool
}

func castTo(sqlType string) func(string) string {
	return func(t string) string { return "try_cast(" + t + " AS " + sqlType + ")" }
}

// infer follows pyarrow, except where that would change a value.
func (r rules) infer(e Evidence) reading {
	number, isNumber := r.notation(e)
	switch {
	case e.has(formatted):
		return r.byFormat()
	case isNumber && e.has(amount) && number.whole:
		return number.as(feature.Int64, castTo("BIGINT"))
	case isNumber && e.has(amount|exact):
		return number.as(feature.Float64, castTo("DOUBLE"))
	case e.has(boolean):
		return reading{dataType: feature.Bool, parse: castTo("BOOLEAN")}
	case e.has(clock):
		return reading{dataType: arrow.FixedWidthTypes.Time32s, parse: castTo("TIME")}
	}
	toISO, doubt := r.dateOrder(e)
	stamp := &arrow.TimestampType{Unit: arrow.Second}
	if !e.has(noFraction) {
		stamp.Unit = arrow.Nanosecond
	}
	if e.has(zoned) {
		stamp.TimeZone = "UTC"
	}
	switch {
	case toISO == nil || e&(naive|zoned) == 0 || e&(noFraction|modern) == 0:
		return reading{dataType: feature.Text, doubt: doubt}
	case e.has(noTime):
		return reading{dataType: arrow.FixedWidthTypes.Date32, parse: func(t string) string { return castTo("DATE")(toISO(t)) }}
	default:
		return reading{dataType: stamp, parse: func(t string) string { return timestamp(toISO(t), stamp, e.has(naive)) }}
	}
}

// notation is a way to write numbers.
type notation struct {
	form  string
	whole bool
	// toPlain is SQL that rewrites a number as 1234.5.
	toPlain func(t string) string
	doubt   string
}

func (n notation) as(dataType arrow.DataType, parse func(string) string) reading {
	return reading{dataType: dataType, doubt: n.doubt, parse: func(t string) string { return parse(n.toPlain(t)) }}
}

func without(marks, t string) string {
	return "regexp_replace(" + t + ", " + duck.Quote("["+marks+spaceMarks+"]") + ", '', 'g')"
}

// notation finds the one that all the numbers are in. Without one, it returns the source's default.
func (r rules) notation(e Evidence) (n notation, fits bool) {
	asPlain := notation{form: plainForm, whole: e.has(noPoint), toPlain: func(t string) string { return t }}
	asGrouped := notation{form: groupedForm, whole: e.has(noPoint), toPlain: func(t string) string { return without(",", t) }}
	asComma := notation{form: commaForm, whole: e.has(noComma), toPlain: func(t string) string { return "replace(" + without(".", t) + ", ',', '.')" }}
	const doubt = `whose mark could set off decimals or thousands; set the source's decimal to "." or ","`
	switch {
	case e.has(plain | noPoint):
		return asPlain, true
	case r.decimal == ",":
		return asComma, e.has(comma)
	case e.has(plain):
		if r.decimal == "" && r.european && e.has(comma|noComma) {
			asPlain.doubt = doubt
		}
		return asPlain, true
	case r.decimal == "" && e.has(grouped|comma):
		// Digits that only spaces divide are as likely a code as a number.
		if !e.has(noPoint | noComma) {
			asGrouped.doubt = doubt
		}
		return asGrouped, asGrouped.doubt != "" || e.has(unspaced)
	case e.has(grouped):
		return asGrouped, true
	case r.decimal == "" && e.has(comma):
		return asComma, true
	}
	return asPlain, false
}

// dateOrder finds the one that all the dates are in, and returns SQL that rewrites them as ISO text.
func (r rules) dateOrder(e Evidence) (toISO func(string) string, doubt string) {
	if e.has(canonical) {
		return func(t string) string { return t }, ""
	}
	if day, month := strings.Index(r.dateFormat, "d"), strings.Index(r.dateFormat, "m"); e.has(dayFirst|monthFirst) && !e.has(iso) {
		switch {
		case day < 0 || month < 0 || strings.HasPrefix(r.dateFormat, "%Y"):
			return nil, `which could have the day or the month first; set the source's date_format, such as "%d/%m/%Y" or "%m/%d/%Y"`
		case month < day:
			e &^= dayFirst
		}
	}
	for _, order := range dateOrders {
		if e.has(order.evidence) {
			return order.toISO, ""
		}
	}
	if e.has(shortYear) {
		doubt = `whose year has two digits; set the source's date_format, such as "%d/%m/%y", or give the column the type string`
	}
	return nil, doubt
}

// timestamp is SQL for ISO text as a time in UTC. Text without an offset is in the type's zone.
func timestamp(text string, to *arrow.TimestampType, allNaive bool) string {
	wall, shifted := castTo("TIMESTAMP")(text), "make_timestamp(epoch_us("+castTo("TIMESTAMPTZ")(text)+"))"
	if to.Unit == arrow.Nanosecond {
		wall, shifted = castTo("TIMESTAMP_NS")(text), "make_timestamp_ns(epoch_ns("+castTo("TIMESTAMPTZ_NS")(text)+"))"
	}
	if allNaive {
		return fromZone(wall, to)
	}
	// Zones are slow, and Z needs none.
	return "CASE WHEN suffix(" + text + ", 'Z') THEN " + wall + " WHEN " + matches(text, `.*:[\d.]+`+zoneForm) + " THEN " + shifted +
		" ELSE " + fromZone(wall, to) + " END"
}

// fromZone is SQL for the time in UTC at which clocks in the type's zone show wall.
func fromZone(wall string, to *arrow.TimestampType) string {
	if to.TimeZone == "" || to.TimeZone == "UTC" {
		return wall
	}
	inZone := func(t string) string { return "timezone(" + duck.Quote(to.TimeZone) + ", " + t + ")" }
	// Of a time that occurs twice DuckDB takes the second. The first has the offset of the day before.
	micros := wall + "::TIMESTAMP"
	first := "(" + inZone(micros+" - to_hours(24)") + " + to_hours(24))"
	offset := "epoch_us(CASE WHEN " + inZone(first) + " = " + micros + " THEN " + first + " ELSE " + inZone(micros) + " END) - epoch_us(" + micros + ")"
	if seconds, fixed := fixedOffset(to); fixed {
		offset = strconv.Itoa(-seconds) + "::BIGINT * 1000000"
	}
	if to.Unit == arrow.Nanosecond {
		return "make_timestamp_ns(epoch_ns(" + wall + ") + 1000 * (" + offset + "))"
	}
	return "make_timestamp(epoch_us(" + wall + ") + " + offset + ")"
}

// fixedOffset knows zones such as +02:00, which DuckDB does not.
func fixedOffset(stamp *arrow.TimestampType) (seconds int, fixed bool) {
	zone, err := stamp.GetZone()
	if err != nil {
		return 0, false
	}
	moment := time.Unix(0, 0).In(zone)
	_, seconds = moment.Zone()
	start, end := moment.ZoneBounds()
	return seconds, start.IsZero() && end.IsZero()
}

var (
	timeInFormat     = regexp.MustCompile(`%-?[HIMScXT]`)
	fractionInFormat = regexp.MustCompile(`%[fgn]`)
	zoneInFormat     = regexp.MustCompile(`%[zZ]`)
)

func (r rules) byFormat() reading {
	parse := func(t string) string { return "try_strptime(" + t + ", " + duck.Quote(r.dateFormat) + ")" }
	if !timeInFormat.MatchString(r.dateFormat) {
		return reading{dataType: arrow.FixedWidthTypes.Date32, parse: func(t string) string { return parse(t) + "::DATE" }}
	}
	stamp := &arrow.TimestampType{Unit: arrow.Second}
	if fractionInFormat.MatchString(r.dateFormat) {
		stamp.Unit = arrow.Nanosecond
	}
	if zoneInFormat.MatchString(r.dateFormat) {
		stamp.TimeZone = "UTC"
	}
	return reading{dataType: stamp, parse: parse}
}
