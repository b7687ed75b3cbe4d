// Package eventfile cuts a file of events into rows of text. Unlike the CSV reader it infers no
// types, knows cells that are spelled as JSON, and goes on after a row that it cannot read.
package eventfile

import (
	"bytes"
	"context"
	"errors"
	"io"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"fletching/connectors"
	"fletching/connectors/internal/text"
	"fletching/feature"
)

const (
	blockBytes = 4 << 20
	// maxRow also bounds how far a quote that is not closed is followed.
	maxRow = 32 << 20
	// headLines is how many lines may precede the header, and how many after it show the spelling.
	headLines = 100
)

// Takes reports whether some files are delimited text with no options beyond those that [Read] knows, and no columns in their folders' names.
func Takes(at connectors.Location) bool {
	partitioned := at.Root != "" && slices.ContainsFunc(at.Files, func(file connectors.File) bool {
		return strings.Contains(strings.TrimPrefix(filepath.Dir(file.Path), at.Root), "=")
	})
	known := at.Spec.Suits(connectors.Format{Options: []string{"delimiter", "encoding"}}) == nil
	return at.Format.Name == "csv" && known && len(at.Spec.Types) == 0 && len(delimiterOf(at.Spec)) <= 1 && !partitioned
}

func delimiterOf(spec connectors.Spec) string { return strings.Replace(spec.Delimiter, `\t`, "\t", 1) }

var withoutGaps = strings.NewReplacer("_", "", " ", "").Replace

// SameName takes Session ID and sessionId for session_id.
func SameName(a, b string) bool { return strings.EqualFold(withoutGaps(a), withoutGaps(b)) }

// Time reads a date as a CSV file's are read, unless only other rows could tell its order. Without an offset it is in zone.
func Time(cell []byte, zone *time.Location) (at time.Time, ok bool) {
	return text.CertainTime(cell, zone)
}

// Block is some whole rows of a file. Blocks can be split at once.
type Block struct {
	*dialect
	text []byte
	// line is the number of its first line, from 1.
	line int64
}

var spare = sync.Pool{New: func() any { return new(make([]byte, 0, blockBytes)) }}

// Release ends the use of the block and of its cells.
func (b Block) Release() { spare.Put(new(b.text[:0])) }

// Read passes on the blocks of a file in order, and use releases them. The header is the first line that has a column named key.
func Read(ctx context.Context, file connectors.File, spec connectors.Spec, key string, use func(Block) error) error {
	decoded, err := text.Decoded(file, spec.Encoding)
	if err != nil {
		return err
	}
	var refused error
	err = decoded.Read(ctx, func(contents io.Reader) error {
		r := reader{contents: contents, path: file.Path, line: 1, delimiters: delimiterOf(spec), key: key}
		for !r.ended {
			block, err := r.next()
			if err != nil {
				return err
			}
			if refused = use(block); refused != nil {
				return refused
			}
		}
		return nil
	})
	if refused != nil {
		return refused
	}
	return connectors.Blame(file.Path, err)
}

type reader struct {
	contents              io.Reader
	path, delimiters, key string

	dialect *dialect
	// returns says that lines end in a carriage return alone.
	returns bool
	// rest was read beyond the last block.
	rest  []byte
	line  int64
	ended bool
}

func (r *reader) next() (Block, error) {
	all := append(*spare.Get().(*[]byte), r.rest...)
	for size := max(blockBytes, 2*len(all)); ; size *= 2 {
		all = slices.Grow(all, size-len(all))
		n, err := io.ReadFull(r.contents, all[len(all):size])
		// A truncated archive gives its own ErrUnexpectedEOF, and gives it again.
		if errors.Is(err, io.ErrUnexpectedEOF) {
			_, err = r.contents.Read(make([]byte, 1))
		}
		if all, r.ended = all[:len(all)+n], err == io.EOF; err != nil && !r.ended {
			return Block{}, err
		}
		if r.dialect == nil {
			r.returns = bytes.Contains(bytes.TrimSpace(all[:lineEnd(all, 0)]), carriageReturn)
		}
		if r.returns {
			copy(all, bytes.ReplaceAll(all, carriageReturn, newline))
		}
		if r.dialect == nil {
			start, err := r.readHead(all)
			if err != nil {
				return Block{}, err
			}
			r.line += int64(bytes.Count(all[:start], newline))
			all = all[:copy(all, all[start:])]
		}
		end := len(all)
		if !r.ended {
			end = r.dialect.lastRowEnd(all)
		}
		if end == 0 && size >= maxRow {
			if end = bytes.LastIndexByte(all, '\n') + 1; end == 0 {
				return Block{}, feature.Errorf(feature.Exhausted, "line %d of %s is longer than the limit of %d MiB", r.line, connectors.Short(r.path), maxRow>>20)
			}
		}
		if end > 0 || r.ended {
			block := Block{r.dialect, all[:end], r.line}
			r.rest, r.line = append(r.rest[:0], all[end:]...), r.line+int64(bytes.Count(block.text, newline))
			return block, nil
		}
	}
}

// readHead finds the dialect, and returns where the rows start.
func (r *reader) readHead(all []byte) (start int, err error) {
	if r.delimiters == "" {
		r.delimiters = "\t,;|"
	}
	start = len(all) - len(bytes.TrimPrefix(all, []byte(text.ByteOrderMark)))
	for _, line := range firstLines(all[start:]) {
		start += len(line)
		for _, delimiter := range []byte(r.delimiters) {
			header := strings.Split(strings.TrimRight(string(line), "\r\n"), string(delimiter))
			for i, name := range header {
				header[i] = strings.Trim(name, `" `)
			}
			if len(header) > 1 && slices.ContainsFunc(header, func(name string) bool { return SameName(name, r.key) }) {
				r.dialect = &dialect{Header: header, delimiter: delimiter}
				r.dialect.json = r.dialect.spellsJSON(firstLines(all[start:]))
				return start, nil
			}
		}
	}
	return 0, feature.Errorf(feature.BadData, "%s has no header with the column %q; check the event log's layout and column_map", connectors.Short(r.path), r.key)
}

func firstLines(all []byte) (lines [][]byte) {
	for line := range bytes.Lines(all) {
		if lines = append(lines, line); len(lines) == headLines {
			break
		}
	}
	return lines
}
