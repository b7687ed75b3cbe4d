// Package csv reads delimited text.
package csv

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"

	"fletching/connectors"
	"fletching/connectors/internal/lines"
	"fletching/connectors/internal/text"
	"fletching/feature"
	"fletching/internal/duck"
)

// maxLine is the most bytes that a row may have.
const maxLine = 4 << 20

// Format reads CSV and TSV.
func Format(pool *duck.Pool) connectors.Format {
	return connectors.Format{
		Name:     "csv",
		Suffixes: []string{".csv", ".tsv"},
		Unpacks:  true,
		Options:  []string{"delimiter", "skip", "header", "empty_rows", "decimal", "date_format", "encoding"},
		Open: func(ctx context.Context, files []connectors.File, spec connectors.Spec) (connectors.Reader, error) {
			reader := &text.Reader{Files: text.Files{Pool: pool, Explain: explain}, Spec: spec, Tokens: true}
			for _, source := range files {
				file := text.File{File: source, Encoding: spec.Encoding}
				top, err := readHead(file, spec)
				if err != nil {
					return nil, err
				}
				if len(top.names) == 0 && len(files) == 1 {
					return nil, feature.Errorf(feature.BadData, "%s is empty, with no header; write it again, or check the source's skip", connectors.Short(file.Path))
				}
				file.Mend, file.Untidy = top.mend, top.quoteAbove
				layout := top.layout(spec)
				layout.Lines = top.lines(file, spec, layout)
				reader.All, reader.Layouts = append(reader.All, file), append(reader.Layouts, layout)
				reader.European = reader.European || top.delimiter == ';'
			}
			return reader.Start(), ctx.Err()
		},
	}
}

// lines is nil for a file that only DuckDB can split.
func (h head) lines(file text.File, spec connectors.Spec, layout text.Layout) *lines.File {
	if file.Encoding != "" || connectors.Packed(file.Path) || h.delimiter >= utf8.RuneSelf || h.delimiter == ' ' || h.lineEnd != '\n' || h.padded || len(h.names) < 2 {
		return nil
	}
	offset := h.offset
	if file.Holds(0, text.ByteOrderMark) {
		offset += len(text.ByteOrderMark)
	}
	return &lines.File{
		File: file.File, Offset: int64(offset), Header: spec.Header == nil || *spec.Header,
		Delimiter: byte(h.delimiter), Width: len(h.names), KeepEmpty: layout.KeepEmpty && !layout.DropEmpty,
	}
}

// mend blanks the lines above the header, which DuckDB miscounts if they hold quotes, and
// the lines of spaces. It ends each row with a line feed.
func (h head) mend(to io.Writer, from io.Reader) error {
	if _, err := io.CopyN(io.Discard, from, int64(h.offset)); err != nil {
		return err
	}
	in, out := bufio.NewReader(from), bufio.NewWriter(to)
	// The writer keeps its first error for Flush.
	_, _ = out.WriteString(strings.Repeat("\n", h.skip))
	for quoted := false; ; {
		line, err := in.ReadString(h.lineEnd)
		if quoted = quoted != (strings.Count(line, `"`)%2 == 1); !quoted && line != "" {
			if line = strings.TrimRight(line, "\r\n") + "\n"; len(h.names) > 1 && strings.TrimSpace(line) == "" && !strings.ContainsRune(line, h.delimiter) {
				line = "\n"
			}
		}
		_, _ = out.WriteString(line)
		if err == io.EOF {
			return out.Flush()
		} else if err != nil {
			return err
		}
	}
}

func (h head) layout(spec connectors.Spec) text.Layout {
	width := max(len(h.names), 1)
	names := make([]string, width)
	for i := range names {
		names[i] = "c" + strconv.Itoa(i)
	}
	// cell joins some fields, taking a missing one for empty text as pyarrow does.
	cell := func(fields ...string) string {
		joined := "concat(" + strings.Join(fields, ", ") + ")"
		if len(fields) == 1 {
			joined = "coalesce(" + fields[0] + ", '')"
		}
		if h.padded {
			return "trim(" + joined + ")"
		}
		return joined
	}
	ifFirstEmpty := "CASE WHEN " + cell("c0") + " = '' THEN " + cell(names...) + " %s '' ELSE false END"
	// DuckDB drops the extra fields of a line if they are null, and no unquoted field is a line feed.
	null := "\n"
	if width == 1 && spec.EmptyRows == "keep" {
		// Only this makes a blank line a row.
		null = ""
	}
	from := fmt.Sprintf(`read_csv(%s, auto_detect = false, strict_mode = true, hive_partitioning = false, compression = 'none',
			delim = %s, quote = '"', escape = '"', nullstr = %s, allow_quoted_nulls = false, skip = %d, header = %t, max_line_size = %d, buffer_size = %d, columns = {%s: 'VARCHAR'})`,
		text.Paths, duck.Quote(string(h.delimiter)), duck.Quote(null), h.skip, spec.Header == nil || *spec.Header, maxLine, 3*maxLine, strings.Join(names, ": 'VARCHAR', "))
	layout := text.Layout{
		Header: connectors.Distinct(h.names),
		Cells: func(positions []int) (_ string, chosen []text.Cell) {
			for _, position := range positions {
				chosen = append(chosen, text.Cell{Text: cell(names[position]), Allowed: strconv.Itoa(int(text.Scalars))})
			}
			return from, chosen
		},
		Empty:     fmt.Sprintf(ifFirstEmpty, "="),
		Doubtful:  fmt.Sprintf(ifFirstEmpty, "<>"),
		DropEmpty: spec.EmptyRows == "drop",
		// In a narrow table, a record without values is nothing unusual.
		KeepEmpty: spec.EmptyRows == "keep" || width == 2,
	}
	if width == 1 {
		// Wider files skip blank lines anyway.
		layout.Empty, layout.DropEmpty = "c0 IS NULL", spec.EmptyRows != "keep"
	}
	return layout
}

var (
	faultyLine = regexp.MustCompile(`CSV Error on Line: (\d+)\s+Original Line:\s*(.*)`)
	blankLine  = regexp.MustCompile(`Original Line:\s*Expected Number`)
	fieldCount = regexp.MustCompile(`Expected Number of Columns: (\d+) Found: (\d+)`)
)

func explain(path, message string) error {
	place := connectors.Short(path)
	if line := faultyLine.FindStringSubmatch(message); line != nil {
		place = fmt.Sprintf("line %s of %s", line[1], place)
		if shown := strings.TrimSpace(line[2]); !fieldCount.MatchString(shown) {
			place += fmt.Sprintf(" (%.60q)", shown)
		}
	}
	switch counts := fieldCount.FindStringSubmatch(message); {
	case counts != nil:
		// DuckDB stops counting at the first field too many.
		expected, _ := strconv.Atoi(counts[1])
		if found, _ := strconv.Atoi(counts[2]); found > expected {
			counts[2] = "more"
		}
		fault := feature.Errorf(feature.BadData, "%s is ragged: the header has %d fields, and it has %s; correct the line, or set the source's delimiter or skip", place, expected, counts[2])
		if blankLine.MatchString(message) {
			return errors.Join(fault, text.ErrUntidy)
		}
		return fault
	case strings.Contains(message, "unterminated quote"):
		fault := feature.Errorf(feature.BadData, `%s has a quote that is not closed; write a quote inside a value as "", and check that the file is complete`, place)
		return errors.Join(fault, text.ErrUntidy)
	case strings.Contains(message, "Maximum line size"):
		return feature.Errorf(feature.Exhausted, "%s is longer than the limit of %d MiB for a row; look for a quote that is not closed", place, maxLine>>20)
	case strings.Contains(message, "invalid state"):
		return errors.Join(feature.Errorf(feature.BadData, "%s has a stray quote or carriage return; put quotes around the value that holds it", place), text.ErrUntidy)
	}
	return nil
}
