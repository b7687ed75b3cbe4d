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
		Unpacks:  true,
		Options:  []string{"date_format", "encoding"},
		Open: func(ctx context.Context, files []connectors.File, spec connectors.Spec) (connectors.Reader, error) {
			reader := &text.Reader{Files: text.Files{Pool: pool, Explain: explain}, Spec: spec, Nested: nested}
			var froms []string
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
				reader.All, froms = append(reader.All, file), append(froms, from)
			}
			reader.Layouts = make([]text.Layout, len(files))
			return reader.Start(), reader.Use(ctx, 0, func(s text.Session) (err error) {
				for i := 0; i < len(files) && err == nil; i++ {
					reader.Layouts[i], err = layoutOf(ctx, s, i, files[i].Path, froms[i])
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
	var last lastMark
	err := file.Read(func(all io.Reader) error {
		_, err := io.Copy(&last, all)
		return err
	})
	if err == nil && last != ']' {
		return feature.Errorf(feature.BadData, "%s does not end with the ] of its array; it is truncated, or has text after it", connectors.Short(file.Path))
	}
	return err
}

// lastMark is the last byte written to it that is no space.
type lastMark byte

func (m *lastMark) Write(text []byte) (int, error) {
	if marks := bytes.TrimRight(text, " \t\r\n\x00"); len(marks) > 0 {
		*m = lastMark(marks[len(marks)-1])
	}
	return len(text), nil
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
