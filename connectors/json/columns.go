package json

import (
	"bytes"
	"encoding/json"
	"io"
	"slices"

	"fletching/connectors/internal/text"
	"fletching/feature"
	"fletching/internal/jsonscan"
)

// maxByColumns is the size of the largest file of columns, which is turned into rows in memory.
const maxByColumns = 512 << 20

// byColumns reports whether an object holds a table in one of the ways that pandas writes: each
// column as a list or by row number, or as "columns" with "data".
func byColumns(head []byte, object int) bool {
	columns := 0
	for _, start := range members(head, object) {
		first := jsonscan.Space(head, start+1)
		numbered := jsonscan.Is(head, start, '{') && jsonscan.Is(head, first, '"') && first+1 < len(head) && head[first+1]-'0' <= 9
		if columns++; !numbered && !jsonscan.Is(head, start, '[') {
			return false
		}
	}
	return columns > 0
}

type entries struct{ keys, values [][]byte }

func entriesOf(container []byte) (e entries) {
	for key, value := range jsonscan.Entries(container) {
		e.keys, e.values = append(e.keys, key), append(e.values, value)
	}
	return e
}

func (e entries) under(key string) []byte {
	if at := slices.IndexFunc(e.keys, func(own []byte) bool { return string(own) == key }); at >= 0 && e.values[at][0] == '[' {
		return e.values[at]
	}
	return nil
}

// transpose passes on a table of columns as JSON Lines. Whatever turns out to be none is passed on as it is.
func transpose(contents io.Reader, use func(io.Reader) error) error {
	all, err := io.ReadAll(io.LimitReader(contents, maxByColumns+1))
	if err != nil {
		return err
	}
	if len(all) > maxByColumns {
		return feature.Errorf(feature.Exhausted, `JSON that is written by columns has a limit of %d MiB; write it with orient="records"`, maxByColumns>>20)
	}
	all = bytes.TrimSpace(bytes.TrimPrefix(all, []byte(text.ByteOrderMark)))
	if end, ok := jsonscan.Value(all, 0); ok && end == len(all) {
		if names, rows := tableOf(entriesOf(all)); rows != nil {
			all = linesOf(names, rows)
		}
	}
	return use(bytes.NewReader(all))
}

// tableOf returns nil rows if the entries are no table.
func tableOf(top entries) (names [][]byte, rows [][][]byte) {
	rows = [][][]byte{}
	if header, data := top.under("columns"), top.under("data"); header != nil && data != nil {
		for _, name := range entriesOf(header).values {
			if name[0] == '"' {
				name = jsonscan.Unquote(name)
			}
			names = append(names, name)
		}
		for _, row := range jsonscan.Entries(data) {
			if row[0] != '[' || len(entriesOf(row).values) != len(names) {
				return nil, nil
			}
			rows = append(rows, entriesOf(row).values)
		}
		return names, rows
	}
	var first entries
	for i, values := range top.values {
		if values[0] != '[' && values[0] != '{' {
			return nil, nil
		}
		column := entriesOf(values)
		if i == 0 {
			first, rows = column, make([][][]byte, len(column.values))
		}
		if !slices.EqualFunc(first.keys, column.keys, bytes.Equal) {
			return nil, nil
		}
		for row, value := range column.values {
			rows[row] = append(rows[row], value)
		}
	}
	return top.keys, rows
}

func linesOf(names [][]byte, rows [][][]byte) (lines []byte) {
	keys := make([][]byte, len(names))
	for i, name := range names {
		keys[i], _ = json.Marshal(string(name))
	}
	for _, row := range rows {
		lines = append(lines, '{')
		for i, value := range row {
			lines = append(append(append(append(lines, keys[i]...), ':'), value...), ',')
		}
		lines = append(bytes.TrimSuffix(lines, []byte(",")), "}\n"...)
	}
	return lines
}
