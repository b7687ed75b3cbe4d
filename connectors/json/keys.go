package json

import (
	"context"
	"fmt"
	"strings"

	"fletching/connectors"
	"fletching/connectors/internal/text"
	"fletching/feature"
	"fletching/internal/duck"
)

// keysQuery orders the keys by their last place in any object. A record that is no object counts as one without keys.
const keysQuery = `
WITH shapes AS MATERIALIZED (SELECT DISTINCT CASE WHEN prefix(json, '{') THEN json_keys(json) END AS keys FROM %s)
SELECT * FROM (
	SELECT DISTINCT 'record', '', 0 FROM shapes WHERE keys IS NULL
	UNION ALL SELECT CASE WHEN bool_or(repeated) THEN 'repeated' END, key, max(place) FROM (
		SELECT unnest(keys) AS key, generate_subscripts(keys, 1) AS place,
			CASE WHEN list_unique(keys) < len(keys) THEN list_position(keys, key) <> place END AS repeated FROM shapes)
	GROUP BY key)
ORDER BY 1 NULLS LAST, 3, 2 LIMIT %d`

// layoutOf reads a whole file for its keys, since any object may bring a new one.
func layoutOf(ctx context.Context, s text.Session, file int, path, from string) (layout text.Layout, err error) {
	rows, err := s.Texts(ctx, fmt.Sprintf(keysQuery, strings.Replace(from, text.Paths, duck.Quote(s.Paths[file]), 1), maxColumns+1))
	if err != nil {
		return layout, err
	}
	keys := make([]string, len(rows))
	for i, row := range rows {
		switch keys[i] = row[1]; {
		case row[0] == "record":
			return layout, feature.Errorf(feature.BadData, "%s has a record that is not an object; write an array of objects, or one object on each line", connectors.Short(path))
		case row[0] == "repeated":
			return layout, feature.Errorf(feature.BadData, "%s has an object with the key %q twice; keep one", connectors.Short(path), connectors.Clip(row[1]))
		case i == maxColumns:
			return layout, feature.Errorf(feature.Exhausted, "%s has more than %d different keys; write an array of objects, or one object on each line", connectors.Short(path), maxColumns)
		}
	}
	layout.Header = connectors.Distinct(keys)
	layout.Cells = func(positions []int) (string, []text.Cell) { return cells(from, keys, positions) }
	return layout, nil
}

var pointerEscapes = strings.NewReplacer("~", "~0", "/", "~1")

// numbersQuoted is the record with its numbers as strings, since DuckDB would respell 1.10 and -0. A character
// that JSON forbids marks both ends of each number; after a string the two marks meet, and are dropped.
const numbersQuoted = `replace(replace(regexp_replace(json, '("(?:[^"\\]|\\.)*")|(-?\d[\d.eE+-]*)', '` + "\\1\x01\\2\x01', 'g'), '\x01\x01', ''), '\x01', '\"')"

// cells extracts all the keys with one call, so that a record is parsed once. JSON's own
// types limit the rules: a string can be a date, but never a number.
func cells(from string, keys []string, positions []int) (string, []text.Cell) {
	pointers, all := make([]string, len(positions)), make([]text.Cell, len(positions))
	for i, position := range positions {
		pointers[i] = "/" + pointerEscapes.Replace(keys[position])
		all[i] = text.Cell{
			Text: fmt.Sprintf("texts[%d]", i+1),
			Verbatim: fmt.Sprintf("CASE WHEN kinds[%d] = 'DOUBLE' OR texts[%[1]d] = '0' THEN json_extract_string(%s, %s) ELSE texts[%[1]d] END",
				i+1, numbersQuoted, duck.Quote(pointers[i])),
			Allowed: fmt.Sprintf("CASE kinds[%d] WHEN 'VARCHAR' THEN %d WHEN 'BOOLEAN' THEN %d WHEN 'ARRAY' THEN %d WHEN 'OBJECT' THEN %[4]d ELSE %d END",
				i+1, text.Times, text.Booleans, text.Nested, text.Numbers),
		}
	}
	if len(positions) == 0 {
		return from, nil
	}
	return fmt.Sprintf("(SELECT file_index, json, json_extract_string(json, %s) AS texts, json_type(json, %[1]s) AS kinds FROM %s)", duck.QuoteList(pointers), from), all
}
