// Package lines splits regular delimited text, in which each line is one whole row. Such a file
// can be cut at any line end, and so be read on all cores while its rows stream.
package lines

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"math/bits"
	"slices"
	"sync"
	"unicode/utf8"

	"fletching/connectors"
)

// ErrIrregular marks text that needs a full parser, which may well find it correct.
var ErrIrregular = errors.New("its lines are not all whole rows")

const (
	blockBytes  = 1 << 20
	longestLine = 64 << 10
	wordBytes   = 8
)

// File is delimited UTF-8 text of two or more columns.
type File struct {
	connectors.File
	// Offset is where the header starts, or the rows if there is none.
	Offset    int64
	Header    bool
	Delimiter byte
	Width     int
	// KeepEmpty makes a row without values regular.
	KeepEmpty bool
}

// Block is some whole lines of a file.
type Block struct {
	file       *File
	start, end int64
}

// Blocks cuts the file.
func (f *File) Blocks() (blocks []Block, err error) {
	opened, err := f.Open()
	if err != nil {
		return nil, err
	}
	defer opened.Close()
	ahead := make([]byte, longestLine)
	for start, end := f.Offset, int64(0); start < f.Size(); start = end {
		if end = start + blockBytes; end+longestLine >= f.Size() {
			end = f.Size()
		} else if _, err := opened.ReadAt(ahead, end); err != nil {
			return nil, err
		} else if rest := bytes.IndexByte(ahead, '\n'); rest >= 0 {
			end += int64(rest) + 1
		} else {
			return nil, ErrIrregular
		}
		blocks = append(blocks, Block{f, start, end})
	}
	return blocks, nil
}

// Span is where a cell lies in the text of its [Cells].
type Span struct{ Start, End uint32 }

// Cells are some columns of a block.
type Cells struct {
	Text []byte
	Rows int
	// Columns has the cells, without their quotes, at each position that was asked for.
	Columns [][]Span
}

var spare = sync.Pool{New: func() any { return new(Cells) }}

// Split lends use the cells at some positions.
func (b Block) Split(positions []int, use func(*Cells) error) error {
	cells := spare.Get().(*Cells)
	defer spare.Put(cells)
	opened, err := b.file.Open()
	if err != nil {
		return err
	}
	defer opened.Close()
	// Line feeds after the text end its last line, and let it be read a word at a time.
	size := int(b.end - b.start)
	cells.Text = slices.Grow(cells.Text[:0], size+wordBytes)[:size+wordBytes]
	binary.LittleEndian.PutUint64(cells.Text[size:], lowBits*'\n')
	if _, err := io.ReadFull(io.NewSectionReader(opened, b.start, int64(size)), cells.Text[:size]); err != nil {
		return err
	}
	cells.Rows, cells.Columns = 0, slices.Grow(cells.Columns[:0], b.file.Width)[:b.file.Width]
	wanted := make([]bool, b.file.Width)
	for _, position := range positions {
		wanted[position], cells.Columns[position] = true, cells.Columns[position][:0]
	}
	if !utf8.Valid(cells.Text) || cells.Text[size-1] == '\r' || !cells.split(b.file, size, wanted) {
		return ErrIrregular
	}
	if b.file.Header && b.start == b.file.Offset {
		cells.Rows--
		for position := range wanted {
			if wanted[position] {
				cells.Columns[position] = slices.Delete(cells.Columns[position], 0, 1)
			}
		}
	}
	return use(cells)
}

const lowBits, highBits = 0x0101010101010101, 0x8080808080808080

// holding sets the high bit of the first byte of a word that equals c, and perhaps of later ones.
func holding(word uint64, c byte) uint64 {
	word ^= lowBits * uint64(c)
	return (word - lowBits) &^ word & highBits
}

// next finds the first delimiter, quote or line break.
func next(text []byte, at int, delimiter byte) int {
	for ; ; at += wordBytes {
		word := binary.LittleEndian.Uint64(text[at:])
		if found := holding(word, delimiter) | holding(word, '"') | holding(word, '\n') | holding(word, '\r'); found != 0 {
			return at + bits.TrailingZeros64(found)/8
		}
	}
}

func (c *Cells) split(file *File, size int, wanted []bool) (regular bool) {
	text, delimiter, last := c.Text, file.Delimiter, len(wanted)-1
	for at := 0; at < size; at++ {
		if text[at] == '\n' || text[at] == '\r' && text[at+1] == '\n' {
			continue
		}
		filled := 0
		for position, keep := range wanted {
			start := at
			at = next(text, at, delimiter)
			end := at
			if text[start] == '"' {
				start++
				if end, at = unquote(text, start); end < 0 {
					return false
				}
			}
			if filled += end - start; keep {
				c.Columns[position] = append(c.Columns[position], Span{uint32(start), uint32(end)})
			}
			if position < last {
				if text[at] != delimiter {
					return false
				}
				at++
			}
		}
		if text[at] == '\r' {
			at++
		}
		if c.Rows++; text[at] != '\n' || filled == 0 && !file.KeepEmpty {
			return false
		}
	}
	return true
}

// unquote makes the doubled quotes of a value single, in place. It returns where the value
// now ends, or -1 if its line ends first, and where the text after its closing quote starts.
func unquote(text []byte, start int) (end, after int) {
	for at, end := start, start; ; at += 2 {
		stop := next(text, at, '"')
		if text[stop] != '"' {
			return -1, 0
		}
		if end != at {
			copy(text[end:], text[at:stop+1])
		}
		if end, at = end+stop-at, stop; text[at+1] != '"' {
			return end, at + 1
		}
		end++
	}
}
