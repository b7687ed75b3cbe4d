// Package json reads objects as rows, from a JSON array or from JSON Lines.
package json

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"
	"unicode"

	"fletching/connectors"
	"fletching/connectors/internal/text"
	"fletching/feature"
	"fletching/internal/duck"
)

const (
	maxObject  = 16 << 20
	maxColumns = 10_000
)

// Format reads JSON and JSON Lines.
func Format(pool *duck.Pool) connectors.Format {
	return connectors.Format{
		Name:     "json",
		Suffixes: []string{".json", ".jsonl", ".ndjson"},
		Options:  []string{"decimal", "date_format", "encoding"},
		Open: func(ctx context.Context, files []connectors.File, spec connectors.Spec) (connectors.Reader, error) {
			reader := &text.Reader{Files: text.Files{Pool: pool, Explain: explain}, Spec: spec, Nested: nested}
			for _, source := range files {
				file := text.File{File: source, Encoding: spec.Encoding}
				if file.Encoding == "" && file.Holds(0, text.ByteOrderMark) {
					// DuckDB refuses the mark, which decoding drops.
					file.Encoding = "utf-8"
				}
				framing, err := framingOf(file)
				if err != nil {
					return nil, err
				}
				from := fmt.Sprintf("read_json_objects(%s, format = '%s', maximum_object_size = %d, hive_partitioning = false, compression = 'uncompressed')",
					text.Paths, framing, maxObject)
				reader.All, reader.Layouts = append(reader.All, file), append(reader.Layouts, text.Layout{From: from})
			}
			return reader.Start(), reader.Use(ctx, 0, func(s text.Session) (err error) {
				for i := 0; i < len(files) && err == nil; i++ {
					err = findKeys(ctx, s, s.Paths[i], files[i].Path, &reader.Layouts[i])
				}
				return err
			})
		},
	}
}

// framingOf tells an array, one object on each line, and objects over several lines apart.
func framingOf(file text.File) (framing string, err error) {
	err = file.Read(func(all io.Reader) error {
		start, err := bufio.NewReaderSize(all, 64<<10).Peek(64 << 10)
		start = bytes.TrimLeftFunc(start, unicode.IsSpace)
		line, _, complete := bytes.Cut(start, []byte("\n"))
		switch {
		case err != nil && err != io.EOF:
			return err
		case bytes.IndexByte(start[:min(len(start), 4)], 0) >= 0:
			return text.NotUTF8(file.Path)
		case bytes.HasPrefix(start, []byte("[")):
			framing = "array"
		case complete && json.Valid(line):
			framing = "newline_delimited"
		default:
			framing = "unstructured"
		}
		return nil
	})
	if err == nil && framing == "array" {
		err = checkClosed(file)
	}
	return framing, err
}

// checkClosed finds an array that was cut short after a comma, which DuckDB takes for complete.
func checkClosed(file text.File) error {
	opened, err := file.Open()
	if err != nil {
		return err
	}
	defer opened.Close()
	end := make([]byte, min(file.Size(), 64<<10))
	if _, err := opened.ReadAt(end, file.Size()-int64(len(end))); err != nil {
		return err
	}
	if !bytes.HasSuffix(bytes.TrimRight(end, " \t\r\n\x00"), []byte("]")) {
		return feature.Errorf(feature.BadData, "%s does not end with the ] of its array; it is truncated, or has text after it", connectors.Short(file.Path))
	}
	return nil
}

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

func findKeys(ctx context.Context, s text.Session, staged, path string, layout *text.Layout) error {
	rows, err := s.Texts(ctx, fmt.Sprintf(keysQuery, strings.Replace(layout.From, text.Paths, duck.Quote(staged), 1), maxColumns+1))
	if err != nil {
		return err
	}
	keys := make([]string, len(rows))
	for i, row := range rows {
		switch keys[i] = row[1]; {
		case row[0] == "record":
			return feature.Errorf(feature.BadData, "%s has a record that is not an object; write an array of objects, or one object on each line", connectors.Short(path))
		case row[0] == "repeated":
			return feature.Errorf(feature.BadData, "%s has an object with the key %q twice; keep one", connectors.Short(path), connectors.Clip(row[1]))
		case i == maxColumns:
			return feature.Errorf(feature.Exhausted, "%s has more than %d different keys; write an array of objects, or one object on each line", connectors.Short(path), maxColumns)
		}
	}
	layout.Header = connectors.Distinct(keys)
	layout.Cells = func(positions []int) []text.Cell { return cells(keys, positions) }
	return nil
}

var pointerEscapes = strings.NewReplacer("~", "~0", "/", "~1")

// cells extracts all the keys with one call, so that a record is parsed once. JSON's own
// types limit the rules: a string can be a date, but never a number.
func cells(keys []string, positions []int) []text.Cell {
	pointers, all := make([]string, len(positions)), make([]text.Cell, len(positions))
	for i, position := range positions {
		pointers[i] = "/" + pointerEscapes.Replace(keys[position])
	}
	for i := range all {
		element := fmt.Sprintf("(json, %s)[%d]", duck.QuoteList(pointers), i+1)
		all[i] = text.Cell{
			Text: "json_extract_string" + element,
			Allowed: fmt.Sprintf("CASE json_type%s WHEN 'VARCHAR' THEN %d WHEN 'BOOLEAN' THEN %d WHEN 'ARRAY' THEN %d WHEN 'OBJECT' THEN %[4]d ELSE %d END",
				element, text.Times, text.Booleans, text.Nested, text.Numbers),
		}
	}
	return all
}

var malformed = regexp.MustCompile(`Malformed JSON .* in (?:line|record/value) (\d+): ([^.]*)`)

func explain(path, message string) error {
	if match := malformed.FindStringSubmatch(message); match != nil {
		// DuckDB's count is one ahead.
		record, _ := strconv.Atoi(match[1])
		return feature.Errorf(feature.BadData, "%s has malformed JSON near record %d (%s); correct it, and check that the file is complete",
			connectors.Short(path), max(record-1, 1), connectors.Clip(match[2]))
	}
	if strings.Contains(message, "maximum_object_size") {
		return feature.Errorf(feature.Exhausted, "%s has a record above the limit of %d MiB; write an array of objects, or one object on each line", connectors.Short(path), maxObject>>20)
	}
	return nil
}
