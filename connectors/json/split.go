package json

import (
	"bytes"
	"fmt"

	"fletching/connectors"
	"fletching/connectors/internal/text"
	"fletching/internal/jsonscan"
)

// splitter finds objects that follow one another, or that stand in an array.
type splitter struct {
	// inside says that the array is not the whole file.
	array, inside bool
	keys          []string
}

func (s *splitter) SetKeys(keys []string) { s.keys = keys }

// Next guesses at an object that follows another.
func (s *splitter) Next(all []byte, at int) int {
	for {
		found := bytes.IndexByte(all[min(at+1, len(all)):], '{')
		if at += found + 1; found < 0 {
			return -1
		}
		before := bytes.TrimRight(all[:at], " \t\r\n")
		if rest, comma := bytes.CutSuffix(before, []byte(",")); comma && s.array {
			before = bytes.TrimRight(rest, " \t\r\n")
		}
		if len(before) == 0 || before[len(before)-1] == '}' {
			return at
		}
	}
}

// key is one that the objects of a block have.
type key struct {
	name string
	// column is its place in the cells, or negative if it is not wanted.
	column int
	// seenIn is the last row that had it, plus one.
	seenIn int
	// Objects mostly repeat one order and spacing, so lead is the text that last led from this key's value to the next one's.
	lead []byte
	next *key
}

// block is the state of one call of Split.
type block struct {
	*text.Cells
	all   []byte
	keys  map[string]*key
	first key
}

func (s *splitter) Split(c *text.Cells, at, limit int) (int, error) {
	b := &block{Cells: c, all: c.Text[:c.Size], keys: map[string]*key{}}
	for i, position := range c.Positions {
		b.keys[s.keys[position]] = &key{name: s.keys[position], column: i}
	}
	at = jsonscan.Space(b.all, at)
	for at < c.Size && (!s.array || b.all[at] != ']') && at <= limit {
		start, err := at, error(nil)
		if at, err = b.object(at); err != nil {
			return start, err
		}
		if at = jsonscan.Space(b.all, at); s.array && jsonscan.Is(b.all, at, ',') {
			at = jsonscan.Space(b.all, at+1)
		} else if s.array && at < c.Size && b.all[at] != ']' {
			return start, b.malformed(at)
		}
	}
	b.fill()
	return at, s.checkEnd(b, at)
}

func (s *splitter) checkEnd(b *block, at int) error {
	b.Done = s.array && jsonscan.Is(b.all, at, ']')
	switch after := jsonscan.Space(b.all, at+1); {
	case b.Done && !s.inside && after < b.Size:
		return &text.Flaw{At: after, Says: "has text after the ] of its array; remove it, or write one object on each line"}
	case !b.Final && (at == b.Size || b.Done && !s.inside):
		return text.ErrShort
	case s.array && at == b.Size:
		return &text.Flaw{At: at, Says: "does not end with the ] of its array; it is truncated"}
	}
	return nil
}

// longestWord bounds how far before the end of the text a value that was cut there can seem to go wrong.
const longestWord = len("Infinity")

func (b *block) malformed(at int) error {
	if at+longestWord >= b.Size && !b.Final {
		return text.ErrShort
	}
	return &text.Flaw{At: min(at, b.Size), Says: "has malformed JSON; correct it, and check that the file is complete"}
}

// Of the keys that are only being met, so many line up with the rows. A block with thousands would be nearly all gaps.
const linedUp = 64

func (b *block) linesUp(column int) bool { return column < linedUp || b.Positions != nil }

// fill makes the columns as long as the rows.
func (b *block) fill() {
	for i := 0; i < len(b.Columns) && b.linesUp(i); i++ {
		b.fillColumn(&b.Columns[i])
	}
}

func (b *block) fillColumn(column *text.Column) {
	for len(column.Spans) < b.Rows {
		column.Append(text.Span{}, text.Missing)
	}
}

func (b *block) object(at int) (int, error) {
	all := b.all
	if all[at] != '{' {
		if end, ok := jsonscan.Value(all, at); !ok {
			return at, b.malformed(end)
		}
		return at, &text.Flaw{At: at, Says: "has a record that is not an object; write an array of objects, or one object on each line"}
	}
	at++
	for last := &b.first; ; {
		if end := at + len(last.lead); last.next != nil && end <= len(all) && string(all[at:end]) == string(last.lead) {
			at = jsonscan.Space(all, end)
		} else {
			next := jsonscan.Space(all, at)
			if comma := jsonscan.Is(all, next, ','); comma && last != &b.first {
				next = jsonscan.Space(all, next+1)
			} else if last != &b.first && !jsonscan.Is(all, next, '}') {
				return at, b.malformed(next)
			}
			if jsonscan.Is(all, next, '}') {
				b.Rows++
				return next + 1, nil
			}
			quoted, value, ok := jsonscan.Key(all, next)
			if !ok {
				return at, b.malformed(value)
			}
			last.lead, last.next, at = all[at:value], b.key(jsonscan.Unquote(quoted)), value
		}
		if last = last.next; last.seenIn > b.Rows {
			return at, &text.Flaw{At: at, Says: fmt.Sprintf("has an object with the key %q twice; keep one", connectors.Clip(last.name))}
		}
		last.seenIn = b.Rows + 1
		var ok bool
		if at, ok = b.value(last.column, at); !ok {
			return at, b.malformed(at)
		}
	}
}

func (b *block) key(name []byte) *key {
	k := b.keys[string(name)]
	if k == nil {
		if k = (&key{name: string(name), column: -1}); b.Positions == nil {
			k.column = b.AddKey(k.name)
		}
		b.keys[k.name] = k
	}
	return k
}

var kinds = func() (kinds [256]text.Kind) {
	for i := range kinds {
		kinds[i] = text.Number
	}
	kinds['"'], kinds['['], kinds['{'], kinds['t'], kinds['f'], kinds['n'] = text.Quoted, text.Nested, text.Nested, text.Truth, text.Truth, text.Missing
	return kinds
}()

func (b *block) value(column, at int) (end int, ok bool) {
	if at >= len(b.all) {
		return at, false
	}
	kind, escaped := kinds[b.all[at]], false
	switch {
	case kind == text.Quoted:
		end, escaped, ok = jsonscan.String(b.all, at)
	case b.all[at] <= '9':
		end, ok = jsonscan.Number(b.all, at)
	default:
		end, ok = jsonscan.Value(b.all, at)
	}
	if !ok || column < 0 {
		return end, ok
	}
	span := text.Span{Start: uint32(at), End: uint32(end)}
	if escaped {
		span = b.Spell(func(to []byte) []byte { return jsonscan.AppendUnescaped(to, b.all[at+1:end-1]) })
	} else if kind == text.Quoted {
		span.Start, span.End = span.Start+1, span.End-1
	}
	cells := &b.Columns[column]
	if len(cells.Spans) < b.Rows && b.linesUp(column) {
		b.fillColumn(cells)
	}
	cells.Append(span, kind)
	return end, true
}
