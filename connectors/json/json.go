// Package json reads objects as rows, from a JSON array or from JSON Lines.
package json

import (
	"bytes"
	"context"
	"path/filepath"
	"slices"
	"strings"

	"fletching/connectors"
	"fletching/connectors/internal/text"
	"fletching/feature"
	"fletching/internal/jsonscan"
)

const (
	maxObject = 16 << 20
	// headBytes is how much of a file its framing is looked for in.
	headBytes = 256 << 10
)

// Format reads JSON and JSON Lines.
func Format() connectors.Format {
	return connectors.Format{
		Name:     "json",
		Aliases:  []string{"JsonReader"},
		Suffixes: []string{".json", ".jsonl", ".ndjson"},
		Options:  []string{"records", "nulls", "decimal", "date_format", "encoding"},
		Open:     text.Open(find),
	}
}

func find(ctx context.Context, file connectors.File, spec connectors.Spec) (*text.Sheet, error) {
	file, err := text.Decoded(file, spec.Encoding)
	if err != nil {
		return nil, err
	}
	head, err := file.Head(ctx, headBytes)
	if err != nil {
		return nil, err
	}
	if bytes.IndexByte(head[:min(len(head), 4)], 0) >= 0 {
		return nil, text.NotUTF8(file.Path)
	}
	objects := &splitter{}
	sheet := &text.Sheet{File: file, Splitter: objects, LongestRow: maxObject, TooLong: "write an array of objects, or one object on each line"}
	at := jsonscan.Space(head, len(head)-len(bytes.TrimPrefix(head, []byte(text.ByteOrderMark))))
	switch {
	case spec.Records != "":
		if at, objects.inside = arrayUnder(head, at, strings.Split(spec.Records, ".")), true; at < 0 {
			return nil, feature.Errorf(feature.BadData, "%s has no array under %q in its first %d KiB; correct the source's records", connectors.Short(file.Path), spec.Records, headBytes>>10)
		}
	case jsonscan.Is(head, at, '{') && strings.EqualFold(filepath.Ext(connectors.Unpacked(file.Path)), ".json") && !severalValues(head, at):
		if wrapped := wrappedRows(head, at); wrapped >= 0 {
			at, objects.inside = wrapped, true
		} else if byColumns(head, at) {
			sheet.File = file.Converted("by rows", transpose)
			return sheet, nil
		}
	}
	if objects.array = jsonscan.Is(head, at, '['); objects.array {
		at++
	}
	sheet.Start = int64(at)
	return sheet, nil
}

func severalValues(head []byte, at int) bool {
	end, ok := jsonscan.Value(head, at)
	return ok && jsonscan.Space(head, end) < len(head)
}

// members yields the keys of an object with the start of each value, as far as the text goes.
func members(head []byte, object int) func(yield func(string, int) bool) {
	return func(yield func(string, int) bool) {
		for at := object; jsonscan.Is(head, at, '{') && at == object || jsonscan.Is(head, at, ','); {
			key, start, ok := jsonscan.Key(head, jsonscan.Space(head, at+1))
			if !ok || !yield(string(jsonscan.Unquote(key)), start) {
				return
			}
			if at, ok = jsonscan.Value(head, start); !ok {
				return
			}
			at = jsonscan.Space(head, at)
		}
	}
}

// arrayUnder returns where the array under some keys starts, or -1.
func arrayUnder(head []byte, at int, keys []string) int {
	if len(keys) == 0 && jsonscan.Is(head, at, '[') {
		return at
	}
	for key, start := range members(head, at) {
		if len(keys) > 0 && key == keys[0] {
			return arrayUnder(head, start, keys[1:])
		}
	}
	return -1
}

// rowKeys are those under which programs and web services put an array of rows.
var rowKeys = []string{"data", "records", "rows", "results", "value"}

// wrappedRows returns where the rows start in an object that only wraps them, or -1.
func wrappedRows(head []byte, object int) int {
	keys, found := 0, -1
	for key, start := range members(head, object) {
		if keys++; jsonscan.Is(head, start, '[') && jsonscan.Is(head, jsonscan.Space(head, start+1), '{') {
			if slices.Contains(rowKeys, key) {
				return start
			}
			found = start
		}
	}
	if keys == 1 {
		return found
	}
	return -1
}
