package text

import "fmt"

// dateOrder is a way to spell dates.
type dateOrder struct {
	evidence Evidence
	form     string
	// date rewrites the date at the start of some text as year-month-day.
	date func(t string) string
}

var dateOrders = []dateOrder{
	{iso, isoForm, func(t string) string { return t }},
	{yearFirst, `\d{4}[/.-]\d\d?[/.-]\d\d?`, reorder(`^(\d{4})\D(\d+)\D(\d+),?`, `\1-\2-\3`)},
	{dayFirst, `\d\d?[/.-]\d\d?[/.-]\d{4}`, reorder(`^(\d\d?)\D(\d\d?)\D(\d{4}),?`, `\3-\2-\1`)},
	{monthFirst, `\d\d?[/.-]\d\d?[/.-]\d{4}`, reorder(`^(\d\d?)\D(\d\d?)\D(\d{4}),?`, `\3-\1-\2`)},
	{namedMonth, namedForm, func(t string) string {
		date := "translate(regexp_extract(" + t + ", '^(" + namedForm + ")'), '-,', ' ')"
		return "coalesce(try_strptime(" + date + ", ['%d %b %Y', '%d %B %Y', '%b %d %Y', '%B %d %Y'])::DATE::VARCHAR, '') || regexp_replace(" + t + ", '^(" + namedForm + "),?', '')"
	}},
}

func reorder(pattern, replacement string) func(string) string {
	return func(t string) string { return "regexp_replace(" + t + ", '" + pattern + "', '" + replacement + "')" }
}

// toISO rewrites a date and its time as text that DuckDB casts.
func (o dateOrder) toISO(t string) string {
	twelveHours := "try_strptime(regexp_replace(" + o.date(t) + `, ' ?(..)$', ' \1'), ['%Y-%m-%d %I:%M:%S %p', '%Y-%m-%d %I:%M %p', '%Y-%m-%d %I:%M:%S.%f %p'])::VARCHAR`
	return "CASE WHEN " + t + " ILIKE '%m' THEN " + twelveHours + " ELSE replace(replace(" + o.date(t) + ", ' +', '+'), ' -', '-') END"
}

func dateEvidence(t string) string {
	terms := []string{
		when("NOT contains("+t+", ':')", noTime),
		when("NOT "+matches(t, `.*:\d\d\.\d.*`), noFraction),
		fmt.Sprintf("CASE WHEN %s THEN %d ELSE %d END", matches(t, `.*:[\d.]+`+zoneForm), zoned, naive),
		when(matches(t, `([^:]*\D)?(1[7-9]|2[01])\d\d(\D.*)?`), modern),
	}
	for _, order := range dateOrders {
		terms = append(terms, when(matches(t, "("+isoForm+"|"+order.form+")"+anyTimeForm)+" AND "+instant(order.toISO(t))+" IS NOT NULL", order.evidence))
	}
	const shortOrders = `['%d/%m/%y', '%m/%d/%y', '%y/%m/%d']`
	short := "try_strptime(translate(regexp_extract(" + t + `, '^[\d/.-]+'), '.-', '//'), ` + shortOrders + ") IS NOT NULL"
	return either(append(terms, when(matches(t, "("+shortForm+")"+anyTimeForm)+" AND "+short, shortYear))...)
}

// instant is SQL that is null unless ISO text names a day and time that exist.
func instant(text string) string { return "try_cast(" + text + " AS TIMESTAMP)" }
