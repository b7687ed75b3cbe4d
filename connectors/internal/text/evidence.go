// Package text is what the formats without types share. Their files are split into
// cells, and the rules here say which type a column of cells has, from all its values.
package text

import (
	"fmt"
	"strings"

	"fletching/internal/duck"
)

// Evidence is a set of statements about a value. A column's evidence is what holds for all its values.
type Evidence int

const (
	plain    Evidence = 1 << iota // a number such as 1234.5
	grouped                       // that, or one such as 1,234.5
	comma                         // a number such as 1.234,5
	noPoint                       // whole, if the decimal mark is a point
	noComma                       // whole, if it is a comma
	amount                        // no code such as 007, and within the range of int64 or double
	unspaced                      // without an ordinary space, which also divides codes
	exact                         // no integer that a double would round

	boolean
	clock // a time of day

	canonical // ISO 8601, as DuckDB casts it
	iso
	yearFirst
	dayFirst
	monthFirst
	namedMonth
	shortYear // a date in some order, with two digits for the year
	formatted // fits the source's date_format
	noTime
	noFraction
	naive
	zoned
	modern // in the years that nanoseconds can count

	bare // has a usual spelling, with no space around it

	// Nested is a list or an object.
	Nested
)

// The kinds of evidence that a format may allow for a value.
const (
	Numbers  = plain | noPoint | amount | exact | bare
	Booleans = boolean | bare
	Times    = Nested - clock
	Scalars  = Nested - 1
)

func (e Evidence) has(all Evidence) bool { return e&all == all }

// What holds for the usual spellings.
const (
	usualNumber  = bare | plain | grouped | amount | unspaced | exact
	usualInteger = usualNumber | comma | noPoint | noComma
	usualDate    = bare | canonical | iso | yearFirst | dayFirst | monthFirst | namedMonth
)

var (
	// nullTexts are pyarrow's. They are null in every column but one of text.
	nullTexts  = []string{"", "#N/A", "#N/A N/A", "#NA", "-1.#IND", "-1.#QNAN", "-NaN", "-nan", "1.#IND", "1.#QNAN", "N/A", "NA", "NULL", "NaN", "n/a", "nan", "null"}
	truthTexts = []string{"true", "True", "TRUE", "false", "False", "FALSE"}

	nullTokens, truthValues = duck.QuoteList(nullTexts), duck.QuoteList(truthTexts)
)

const (
	spaceMarks = ` '’\x{a0}\x{202f}`
	exponent   = `([eE][+-]?\d+)?`
	unbounded  = `|(?i:[+-]?(inf|infinity|nan))`
	plainForm  = `[+-]?(\d+\.?\d*|\.\d+)` + exponent + unbounded
	// At most 15 digits are grouped, which every number type holds.
	groupedForm = plainForm + `|[+-]?[1-9]\d{0,2}([,` + spaceMarks + `]\d{3}){1,4}(\.\d+)?`
	commaForm   = `[+-]?(\d+|[1-9]\d{0,2}([.` + spaceMarks + `]\d{3}){1,4})(,\d+)?` + exponent + unbounded
	// Leading zeros, telephone numbers and IP addresses.
	codeForm = `[+-]?0\d.*|\+\d{8,}|([12]\d\d\.){3}[0-2]\d\d`

	// typedForm is found in all the rare spellings of all the types.
	typedForm = `^(\PL*\d|[\s\x{a0}]|[+-]?(?i:inf|nan)|[A-Za-z]{3,9} \d)|[\s\x{a0}]$`

	offsetForm  = `[+-]([01]\d|2[0-3])(:?[0-5]\d)?`
	zoneForm    = `(Z| UTC| ?` + offsetForm + `)`
	secondsForm = `(:\d\d(\.\d{1,9})?)?`
	isoForm     = `\d{4}-\d\d-\d\d`
	isoTimeForm = `[T ]\d\d:\d\d` + secondsForm
	namedForm   = `\d\d?[ -][A-Za-z]{3,9}[ -]\d{4}|[A-Za-z]{3,9} \d\d?,? \d{4}`
	shortForm   = `\d\d?/\d\d?/\d\d|\d\d[.-]\d\d[.-]\d\d`
	anyTimeForm = `((T|,? )\d\d?:\d\d` + secondsForm + `( ?[AaPp][Mm]|` + zoneForm + `)?)?`
	anyDateForm = `(\d{4}[/.-]\d\d?[/.-]\d\d?|\d\d?[/.-]\d\d?[/.-]\d{4}|` + shortForm + `|` + namedForm + `)` + anyTimeForm
)

// trimmed drops the spaces around a number or date, and spells a minus sign as a hyphen.
func trimmed(v string) string { return "replace(trim(" + v + ", ' \t\u00a0'), '\u2212', '-')" }

func matches(value, form string) string {
	return "regexp_full_match(" + value + ", " + duck.Quote(form) + ")"
}

// among avoids IN, which DuckDB plans as a join that carries every other column along.
func among(value, list string) string { return "list_contains(" + list + ", " + value + ")" }

// when is evidence that holds where an SQL condition does.
func when(condition string, e Evidence) string {
	return fmt.Sprintf("CASE WHEN %s THEN %d ELSE 0 END", condition, e)
}

func either(terms ...string) string { return "(" + strings.Join(terms, " | ") + ")" }

func always(e Evidence) string { return fmt.Sprint(int(e)) }

// commonEvidence settles the usual spellings with few tests, and calls on rare for all else. It is null for a null token.
func commonEvidence(v string, tokens bool, rare string) string {
	null := v + " IS NULL"
	if tokens {
		null = among(v, nullTokens)
	}
	isoShape := "strlen(" + v + ") >= 10 AND "
	isoDetail := func(zone Evidence) string {
		return "CASE WHEN " + instant(v) + " IS NULL THEN 0 ELSE " + either(always(usualDate|zone), when("strlen("+v+") = 10", noTime),
			when("NOT contains("+v+", '.')", noFraction), when(v+" BETWEEN '1678' AND '2262'", modern)) + " END"
	}
	return "CASE WHEN " + v + " IS NULL THEN NULL" +
		" WHEN " + isoShape + matches(v, isoForm+"("+isoTimeForm+")?") + " THEN " + isoDetail(naive) +
		" WHEN " + isoShape + matches(v, isoForm+isoTimeForm+"(Z| UTC|"+offsetForm+")") + " THEN " + isoDetail(zoned) +
		" WHEN contains(" + v + ", '.') AND " + matches(v, `-?(0|[1-9]\d{0,14})\.\d+`) + " THEN " +
		either(always(usualNumber|noComma), when("strlen("+v+") - instr("+v+", '.') = 3 AND "+matches(v, `-?[1-9]\d?\d?\..*`), comma)) +
		" WHEN " + matches(v, `-?(0|[1-9]\d{0,14})`) + " THEN " +
		either(always(usualInteger), when(among(v, "['0', '1']"), boolean)) +
		" WHEN " + null + " THEN NULL" +
		" WHEN " + among(v, truthValues) + " THEN " + always(bare|boolean) +
		" WHEN NOT regexp_matches(" + v + ", " + duck.Quote(typedForm) + ") THEN " + always(bare) +
		" ELSE " + rare + " END"
}

// quickEvidence is cheap to plan. It takes a rare spelling to fit anything, and says so by lacking bare.
func quickEvidence(v string, tokens bool) string {
	return commonEvidence(v, tokens, always(Scalars&^bare))
}

// evidenceOf is SQL for all that holds of the text v.
func evidenceOf(v string, tokens bool, dateFormat string) string {
	t := trimmed(v)
	rare := "CASE WHEN " + among(t, truthValues) + " THEN " + always(boolean) +
		" WHEN " + matches(t, groupedForm+"|"+commaForm) + " THEN " + numberEvidence(t) +
		" WHEN " + matches(t, anyDateForm) + " THEN " + dateEvidence(t) +
		" ELSE " + when(matches(t, `([01]?\d|2[0-3]):[0-5]\d:[0-5]\d|([01]\d|2[0-3]):[0-5]\d`), clock) + " END"
	if tokens {
		rare = "CASE WHEN " + among(t, nullTokens) + " THEN " + always(Scalars&^bare) + " ELSE " + rare + " END"
	}
	all := commonEvidence(v, tokens, rare)
	if dateFormat == "" {
		return all
	}
	// A pattern without separators, such as %Y%m%d, would otherwise take most short numbers too.
	format := duck.Quote(dateFormat)
	parsed := "try_strptime(" + t + ", " + format + ")"
	return either(all, when(parsed+" IS NOT NULL AND (NOT "+matches(t, `\d+`)+" OR strftime("+parsed+", "+format+") = "+t+")", formatted))
}

func numberEvidence(t string) string {
	integer, double := matches(t, `[+-]?\d+`), "try_cast(replace("+t+", ',', '.') AS DOUBLE)"
	inRange := "CASE WHEN " + integer + " THEN try_cast(" + t + " AS BIGINT) IS NOT NULL WHEN regexp_matches(" + t + `, '[eE][+-]?\d{3}')` +
		" THEN isfinite(" + double + ") AND " + double + " <> 0 ELSE true END"
	return either(
		when(matches(t, plainForm), plain), when(matches(t, groupedForm), grouped), when(matches(t, commaForm), comma),
		when(matches(t, `[^.+A-Za-z]*`), noPoint), when(matches(t, `[^,+A-Za-z]*`), noComma),
		when("NOT contains("+t+", ' ')", unspaced),
		when("NOT "+matches(t, codeForm)+" AND "+inRange, amount),
		when("NOT "+integer+" OR try_cast("+double+" AS HUGEINT) = try_cast("+t+" AS HUGEINT)", exact),
		when(among(t, "['0', '1']"), boolean))
}
