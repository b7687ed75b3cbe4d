package eventfile

import (
	"bytes"
	"encoding/json"
	"fmt"
	"iter"
	"slices"

	"fletching/internal/jsonscan"
)

var newline, carriageReturn = []byte("\n"), []byte("\r")

// dialect is how one file spells its rows.
type dialect struct {
	Header    []string
	delimiter byte
	// json says that a quoted cell is a JSON string, with backslashes, where CSV would double its quotes.
	json bool
}

// spellsJSON knows such a file by a bare object beside a quoted cell that CSV would not have quoted, or by an object with escaped quotes.
func (d *dialect) spellsJSON(lines [][]byte) (spells bool) {
	for _, line := range lines {
		var bare, quoted bool
		for cell := range bytes.SplitSeq(bytes.TrimRight(line, "\r\n"), []byte{d.delimiter}) {
			if doubled := bytes.HasPrefix(cell, []byte(`"{""`)); doubled || bytes.HasPrefix(cell, []byte(`"{\"`)) {
				return !doubled
			}
			bare = bare || bytes.HasPrefix(cell, []byte(`{"`)) || string(cell) == "{}"
			// Databases write empty text as "" in CSV too.
			quoted = quoted || len(cell) > len(`""`) && cell[0] == '"' && json.Valid(cell)
		}
		spells = spells || bare && quoted
	}
	return spells
}

// lastRowEnd returns the end of the last whole row, or 0. A line that is a row by itself cannot lie within a quoted cell,
// so only the rows after the last such line are followed.
func (d *dialect) lastRowEnd(all []byte) (end int) {
	all = all[:bytes.LastIndexByte(all, '\n')+1]
	s := splitter{dialect: d}
	isRow := func(text []byte) (int, bool) {
		size, flaw := s.split(text)
		return size, flaw == "" && len(s.cells) == len(d.Header)
	}
	for end = len(all); end > 0; {
		start := bytes.LastIndexByte(all[:end-1], '\n') + 1
		if _, whole := isRow(all[start:end]); whole {
			break
		}
		end = start
	}
	for at := end; at < len(all); {
		if size, whole := isRow(all[at:]); whole {
			at += size
			end = at
		} else {
			at = lineEnd(all, at) + 1
		}
	}
	return end
}

// Row is valid until the next.
type Row struct {
	Line int64
	// Cells have the header's order. They are nil if there is a Flaw, which completes "the line ...".
	Cells [][]byte
	Flaw  string
}

// Rows yields the rows that hold anything. After a flaw it goes on with the next line.
func (b Block) Rows() iter.Seq[Row] {
	return func(yield func(Row) bool) {
		s := splitter{dialect: b.dialect}
		for rest, line := b.text, b.line; len(rest) > 0; {
			end, flaw := s.split(rest)
			blank := flaw == "" && !slices.ContainsFunc(s.cells, func(cell []byte) bool { return len(bytes.TrimSpace(cell)) > 0 })
			if flaw == "" && len(s.cells) != len(b.Header) {
				flaw = fmt.Sprintf("has %d fields, where the header has %d", len(s.cells), len(b.Header))
			}
			row := Row{Line: line, Cells: s.cells}
			if flaw != "" {
				row.Cells, row.Flaw, end = nil, flaw, min(lineEnd(rest, 0)+1, len(rest))
			}
			if !blank && !yield(row) {
				return
			}
			rest, line = rest[end:], line+int64(bytes.Count(rest[:end], newline))
		}
	}
}

type splitter struct {
	*dialect
	cells [][]byte
	// spelled holds the cells that had escapes.
	spelled []byte
}

func lineEnd(all []byte, at int) int {
	if found := bytes.IndexByte(all[at:], '\n'); found >= 0 {
		return at + found
	}
	return len(all)
}

func (d *dialect) isSpace(c byte) bool { return (c == ' ' || c == '\r') && c != d.delimiter }

func (d *dialect) afterSpaces(all []byte, at int) int {
	for at < len(all) && d.isSpace(all[at]) {
		at++
	}
	return at
}

// split reads the first row into cells, without the spaces around them, and returns where the next starts.
func (s *splitter) split(all []byte) (next int, flaw string) {
	s.cells, s.spelled = s.cells[:0], s.spelled[:0]
	for at, limit := 0, lineEnd(all, 0); ; at++ {
		var cell []byte
		if at = s.afterSpaces(all, at); at < limit && all[at] == '"' {
			var closed bool
			if s.json {
				cell, at, closed = s.jsonString(all[:limit], at)
			} else {
				cell, at, closed = s.csvString(all, at)
			}
			if at > limit {
				limit = lineEnd(all, at)
			}
			if at = s.afterSpaces(all, at); !closed || at < limit && all[at] != s.delimiter {
				return 0, "has a stray quote, or one that is not closed"
			}
		} else {
			cell = all[at:limit]
			if found := bytes.IndexByte(cell, s.delimiter); found >= 0 {
				cell = cell[:found]
			}
			for at += len(cell); len(cell) > 0 && s.isSpace(cell[len(cell)-1]); {
				cell = cell[:len(cell)-1]
			}
		}
		if s.cells = append(s.cells, cell); at == limit {
			return min(limit+1, len(all)), ""
		}
	}
}

func (s *splitter) jsonString(line []byte, at int) (cell []byte, end int, closed bool) {
	end, escaped, closed := jsonscan.String(line, at)
	if !closed {
		return nil, at, false
	}
	if cell = line[at+1 : end-1]; escaped {
		start := len(s.spelled)
		s.spelled = jsonscan.AppendUnescaped(s.spelled, cell)
		cell = s.spelled[start:]
	}
	return cell, end, true
}

func (s *splitter) csvString(all []byte, at int) (cell []byte, end int, closed bool) {
	start := len(s.spelled)
	for from := at + 1; ; from = end + 1 {
		found := bytes.IndexByte(all[from:], '"')
		if found < 0 {
			return nil, at, false
		}
		end = from + found + 1
		if s.spelled = append(s.spelled, all[from:end]...); end == len(all) || all[end] != '"' {
			return s.spelled[start : len(s.spelled)-1], end, true
		}
	}
}
