package events

import (
	"bytes"
	"fmt"
	"slices"
	"strconv"
	"unicode/utf16"
	"unicode/utf8"

	"fletching/internal/jsonscan"
)

const maxNesting = 200

// respeller reads a value that is written as JSON or as a Python literal, and writes it as JSON in
// one spelling: keys sorted and distinct, and a space after each comma and colon. So an event has
// the same text from every backend. Numbers keep their digits.
type respeller struct {
	in  []byte
	at  int
	out []byte
	// entries are those of the objects that are open, and at the end those of the outermost.
	entries []entry
	depth   int
	spare   []byte
}

// entry has the places in out of a key's opening quote, of its value, and of the value's end.
type entry struct{ key, value, end int }

func (r *respeller) keyOf(e entry) []byte { return r.out[e.key+1 : e.value-len(`": `)] }

// respell appends to out. It reports whether text is one well-formed value.
func (r *respeller) respell(text []byte) bool {
	r.in, r.at, r.depth, r.entries = text, 0, 0, r.entries[:0]
	return r.value() && r.peek() == 0 && r.at == len(text)
}

// member returns the value of a key, in the object that was respelled last.
func (r *respeller) member(key []byte) []byte {
	for _, e := range r.entries {
		if bytes.Equal(r.keyOf(e), key) {
			return r.out[e.value:e.end]
		}
	}
	return nil
}

// peek skips white space, and returns the next byte or 0.
func (r *respeller) peek() byte {
	if r.at = jsonscan.Space(r.in, r.at); r.at < len(r.in) {
		return r.in[r.at]
	}
	return 0
}

func (r *respeller) value() bool {
	switch c := r.peek(); c {
	case '"', '\'':
		return r.text(c)
	case '{':
		return r.object()
	case '[':
		return r.list(']')
	case '(':
		return r.list(')')
	}
	return r.number() || r.word()
}

var words = [][2]string{
	{"null", "null"}, {"true", "true"}, {"false", "false"}, {"None", "null"}, {"True", "true"}, {"False", "false"},
	{"NaN", "NaN"}, {"nan", "NaN"}, {"inf", "Infinity"}, {"-inf", "-Infinity"},
}

func (r *respeller) word() bool {
	for _, word := range words {
		if end := r.at + len(word[0]); end <= len(r.in) && string(r.in[r.at:end]) == word[0] {
			r.out, r.at = append(r.out, word[1]...), end
			return true
		}
	}
	return false
}

func (r *respeller) number() bool {
	end, ok := jsonscan.Number(r.in, r.at)
	if ok {
		r.out, r.at = append(r.out, r.in[r.at:end]...), end
	}
	return ok
}

// isNumber holds for a finite number as JSON spells it.
func isNumber(text []byte) bool {
	end, ok := jsonscan.Number(text, 0)
	return ok && end == len(text) && !bytes.HasSuffix(text, []byte("Infinity"))
}

func (r *respeller) text(quote byte) bool {
	if quote == '"' {
		if end, escaped, ok := jsonscan.String(r.in, r.at); ok && !escaped {
			r.out, r.at = append(r.out, r.in[r.at:end]...), end
			return true
		}
	}
	plain, length := appendUnquoted(r.spare[:0], r.in[r.at:])
	r.spare, r.out, r.at = plain, appendQuoted(r.out, plain), r.at+length
	return length > 0
}

var unescaped = [256]byte{'"': '"', '\'': '\'', '\\': '\\', '/': '/', 'b': '\b', 'f': '\f', 'n': '\n', 'r': '\r', 't': '\t'}

// appendUnquoted appends the text of the string that quoted starts with. Length is 0 for a broken one.
func appendUnquoted(to, quoted []byte) (_ []byte, length int) {
	for at := 1; at < len(quoted); at++ {
		switch c := quoted[at]; {
		case c == quoted[0]:
			return to, at + 1
		case c != '\\':
			to = append(to, c)
		case at+1 < len(quoted) && unescaped[quoted[at+1]] != 0:
			to, at = append(to, unescaped[quoted[at+1]]), at+1
		default:
			char, size := numberedEscape(quoted[at:])
			if size == 0 {
				return to, 0
			}
			if low, more := numberedEscape(quoted[at+size:]); utf16.DecodeRune(char, low) != utf8.RuneError {
				char, size = utf16.DecodeRune(char, low), size+more
			}
			to, at = utf8.AppendRune(to, char), at+size-1
		}
	}
	return to, 0
}

var escapeSizes = [256]int{'x': len(`\xe9`), 'u': len(`\u00e9`), 'U': len(`\U0001f600`)}

func numberedEscape(text []byte) (char rune, size int) {
	if len(text) < 2 || text[0] != '\\' || escapeSizes[text[1]] == 0 || len(text) < escapeSizes[text[1]] {
		return 0, 0
	}
	size = escapeSizes[text[1]]
	code, err := strconv.ParseUint(string(text[2:size]), 16, 21)
	if err != nil {
		return 0, 0
	}
	return rune(code), size
}

var escapes = [256]string{'"': `\"`, '\\': `\\`, '\b': `\b`, '\f': `\f`, '\n': `\n`, '\r': `\r`, '\t': `\t`}

func appendQuoted(to, plain []byte) []byte {
	to = append(to, '"')
	for _, c := range plain {
		switch {
		case escapes[c] != "":
			to = append(to, escapes[c]...)
		case c < ' ':
			to = fmt.Appendf(to, `\u%04x`, c)
		default:
			to = append(to, c)
		}
	}
	return append(to, '"')
}

// open moves past a bracket, and reports whether the nesting is still within its limit.
func (r *respeller) open(bracket byte) bool {
	r.out, r.at, r.depth = append(r.out, bracket), r.at+1, r.depth+1
	return r.depth <= maxNesting
}

// more moves past the comma before an item, or past the closing bracket.
func (r *respeller) more(first bool, closing byte) (more, ok bool) {
	c := r.peek()
	comma := !first && c == ','
	if comma {
		r.at++
		c = r.peek()
	}
	if c == closing {
		r.at, r.depth = r.at+1, r.depth-1
		// Python ends a tuple of one item with a comma.
		return false, !comma || closing == ')'
	}
	if comma {
		r.out = append(r.out, ',', ' ')
	}
	return true, first || comma
}

func (r *respeller) list(closing byte) bool {
	for first, ok := true, r.open('['); ok; first = false {
		more, wellFormed := r.more(first, closing)
		if !more {
			r.out = append(r.out, ']')
			return wellFormed
		}
		ok = wellFormed && r.value()
	}
	return false
}

func (r *respeller) object() bool {
	base, sorted := len(r.entries), true
	if !r.open('{') {
		return false
	}
	for first := true; ; first = false {
		more, ok := r.more(first, '}')
		if !ok {
			return false
		} else if !more {
			break
		}
		e := entry{key: len(r.out)}
		if !r.key() {
			return false
		}
		if e.value = len(r.out); !r.value() {
			return false
		}
		e.end, sorted = len(r.out), sorted && (first || bytes.Compare(r.keyOf(r.entries[len(r.entries)-1]), r.keyOf(e)) < 0)
		r.entries = append(r.entries, e)
	}
	if !sorted {
		r.sort(base)
	}
	if r.out = append(r.out, '}'); r.depth > 0 {
		r.entries = r.entries[:base]
	}
	return true
}

func (r *respeller) key() (ok bool) {
	if c := r.peek(); c == '"' || c == '\'' {
		ok = r.text(c)
	} else {
		r.out = append(r.out, '"')
		ok = r.number()
		r.out = append(r.out, '"')
	}
	if !ok || r.peek() != ':' {
		return false
	}
	r.out, r.at = append(r.out, ':', ' '), r.at+1
	return true
}

// sort rewrites the entries from base on in order. Of those with one key, the last stays.
func (r *respeller) sort(base int) {
	given, start := r.entries[base:], r.entries[base].key
	slices.SortStableFunc(given, func(a, b entry) int { return bytes.Compare(r.keyOf(a), r.keyOf(b)) })
	r.entries, r.spare = r.entries[:base], r.spare[:0]
	for i, e := range given {
		if i+1 < len(given) && bytes.Equal(r.keyOf(e), r.keyOf(given[i+1])) {
			continue
		}
		if len(r.spare) > 0 {
			r.spare = append(r.spare, ',', ' ')
		}
		moved := start + len(r.spare) - e.key
		r.spare, r.entries = append(r.spare, r.out[e.key:e.end]...), append(r.entries, entry{e.key + moved, e.value + moved, e.end + moved})
	}
	r.out = append(r.out[:start], r.spare...)
}
