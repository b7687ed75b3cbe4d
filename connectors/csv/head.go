package csv

import (
	"bytes"
	"cmp"
	"encoding/csv"
	"io"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"fletching/connectors"
	"fletching/connectors/internal/text"
	"fletching/feature"
)

// The header is looked for in this much of a file. DuckDB's sniffer is no help: it
// answers a ragged line by skipping the rows above it, or with a delimiter that never occurs.
const (
	headBytes   = 1 << 20
	headRecords = 64
)

// head is what the top of a file says about its layout.
type head struct {
	delimiter rune
	names     []string
	// skip and offset are the lines and the bytes above the header.
	skip, offset int
	quoteAbove   bool
	lineEnd      byte
	// padded files have spaces around their names, and so around their values.
	padded bool
	// agreeing is the share of the records below that are as wide as the header.
	agreeing float64
}

var separatorHint = regexp.MustCompile(`^"?sep=(.)"?\r?\n`)

func readHead(file text.File, spec connectors.Spec) (head, error) {
	var sample []byte
	err := file.Read(func(all io.Reader) (err error) {
		sample, err = io.ReadAll(io.LimitReader(all, headBytes))
		return err
	})
	if err != nil {
		return head{}, err
	}
	cut, lineEnd := len(sample) == headBytes, byte('\n')
	if first := bytes.IndexAny(sample, "\r\n"); first >= 0 && sample[first] == '\r' && !bytes.HasPrefix(sample[first:], []byte("\r\n")) {
		sample, lineEnd = bytes.ReplaceAll(sample, []byte("\r"), []byte("\n")), '\r'
	}
	if cut {
		sample = sample[:bytes.LastIndexByte(sample, '\n')+1]
	}
	if !utf8.Valid(sample) || bytes.IndexByte(sample[:min(len(sample), 4)], 0) >= 0 {
		return head{}, text.NotUTF8(file.Path)
	}
	best, err := bestHead(file.Path, sample, spec)
	if cut && len(best.names) == 0 {
		return best, feature.Errorf(feature.Exhausted, "%s has no complete header in its first %d MiB", connectors.Short(file.Path), headBytes>>20)
	}
	best.offset, best.lineEnd = lineStart(sample, best.skip), lineEnd
	best.quoteAbove = bytes.IndexByte(sample[:best.offset], '"') >= 0
	return best, err
}

func lineStart(sample []byte, lines int) (offset int) {
	for line := range bytes.Lines(sample) {
		if lines--; lines < 0 {
			break
		}
		offset += len(line)
	}
	return offset
}

// bestHead tries each delimiter, and takes the one that splits the header and gives the most rows its width.
func bestHead(path string, sample []byte, spec connectors.Spec) (head, error) {
	delimiters, skip := strings.Replace(spec.Delimiter, `\t`, "\t", 1), 0
	if hint := separatorHint.FindSubmatch(sample); hint != nil {
		delimiters, skip = cmp.Or(delimiters, string(hint[1])), 1
	}
	if spec.Skip != nil {
		skip = *spec.Skip
	}
	usual := ",\t;|"
	if strings.EqualFold(filepath.Ext(connectors.Unpacked(path)), ".tsv") {
		usual = "\t,;|"
	}
	var heads []head
	for _, delimiter := range cmp.Or(delimiters, usual) {
		h := headFor(split(sample[lineStart(sample, skip):], delimiter), spec)
		h.delimiter, h.skip = delimiter, h.skip+skip
		heads = append(heads, h)
	}
	single := heads[0]
	heads = slices.DeleteFunc(heads, func(h head) bool { return len(h.names) < 2 })
	better := func(a, b head) int {
		return cmp.Or(cmp.Compare(b.agreeing, a.agreeing), cmp.Compare(len(b.names), len(a.names)))
	}
	slices.SortStableFunc(heads, better)
	switch {
	case len(heads) == 0:
		return single, nil
	case len(heads) > 1 && better(heads[0], heads[1]) == 0 && heads[0].delimiter != '\t':
		return heads[0], feature.Errorf(feature.BadData, "both %q and %q could separate the fields of %s; set the source's delimiter",
			heads[0].delimiter, heads[1].delimiter, connectors.Short(path))
	}
	return heads[0], nil
}

// record is a row that holds something.
type record struct {
	fields []string
	// line counts from 0, and filled is the number of fields that hold something.
	line, filled int
	afterGap     bool
}

func split(sample []byte, delimiter rune) (records []record) {
	reader := csv.NewReader(bytes.NewReader(sample))
	reader.Comma, reader.FieldsPerRecord, reader.LazyQuotes = delimiter, -1, true
	for next := 0; len(records) < headRecords; {
		fields, err := reader.Read()
		if err != nil {
			break
		}
		line, _ := reader.FieldPos(0)
		r := record{fields: fields, line: line - 1, afterGap: line-1 > next}
		for _, field := range fields {
			if strings.TrimSpace(field) != "" {
				r.filled++
			}
		}
		if r.filled > 0 {
			records, next = append(records, r), line+strings.Count(strings.Join(fields, ""), "\n")
		}
	}
	return records
}

func headFor(records []record, spec connectors.Spec) (h head) {
	if len(records) == 0 {
		return h
	}
	named := spec.Header == nil || *spec.Header
	if named && spec.Skip == nil {
		records = records[titles(records):]
	}
	h.skip = records[0].line
	for _, r := range records {
		if len(r.fields) == len(records[0].fields) {
			h.agreeing++
		}
	}
	h.agreeing /= float64(len(records))
	padded := 0
	for _, field := range records[0].fields {
		name := strings.TrimSpace(field)
		if name != field {
			// A quote after a space was not taken for one.
			if padded++; len(name) > 1 && name[0] == '"' && name[len(name)-1] == '"' {
				name = name[1 : len(name)-1]
			}
		}
		if !named {
			name = ""
		}
		h.names = append(h.names, name)
	}
	h.padded = padded > 0 && padded >= len(h.names)-1
	return h
}

var figure = regexp.MustCompile(`^\s*[+-]?\d[\d.,:/ T-]*$`)

// titles counts the records above the header. It finds none unless they are clearly not
// part of the table, so that a first row that is merely ragged is reported, not dropped.
func titles(records []record) int {
	width := len(records[len(records)/2].fields)
	header := slices.IndexFunc(records, func(r record) bool { return len(r.fields) == width && r.filled >= 2 && 2*r.filled > width })
	if header <= 0 || slices.ContainsFunc(records[header].fields, figure.MatchString) {
		return 0
	}
	above := records[:header]
	if records[header].afterGap {
		return header
	}
	if slices.ContainsFunc(above, func(r record) bool {
		sparse := r.filled == 1 || len(r.fields) == width && 2*r.filled <= width
		return r.fields[0] == "" || !sparse && !strings.HasPrefix(r.fields[0], "#")
	}) {
		return 0
	}
	prose := slices.ContainsFunc(above, func(r record) bool { return strings.ContainsAny(r.fields[0], " #:") })
	if prose || header+1 < len(records) && slices.ContainsFunc(records[header+1].fields, figure.MatchString) {
		return header
	}
	return 0
}
