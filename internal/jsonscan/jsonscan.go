// Package jsonscan finds where JSON values end, without decoding them. Like Python, it knows NaN and Infinity.
package jsonscan

import (
	"bytes"
	"encoding/binary"
	"iter"
	"math/bits"
	"strconv"
	"unicode/utf16"
	"unicode/utf8"
)

const maxDepth = 1000

// Space returns the first place from at that holds no white space.
func Space(text []byte, at int) int {
	for at < len(text) && text[at] <= ' ' && (text[at] == ' ' || text[at] == '\n' || text[at] == '\r' || text[at] == '\t') {
		at++
	}
	return at
}

// Is reports whether a place holds a character.
func Is(text []byte, at int, c byte) bool { return at < len(text) && text[at] == c }

// Value returns where the value that starts at a place ends, or else where it goes wrong.
func Value(text []byte, at int) (end int, ok bool) { return value(text, at, 0) }

func value(text []byte, at, depth int) (int, bool) {
	if at >= len(text) {
		return at, false
	}
	switch text[at] {
	case '"':
		end, _, ok := String(text, at)
		return end, ok
	case '[', '{':
		return container(text, at, depth+1)
	case 't':
		return word(text, at, "true")
	case 'f':
		return word(text, at, "false")
	case 'n':
		return word(text, at, "null")
	case 'N':
		return word(text, at, "NaN")
	}
	return Number(text, at)
}

func word(text []byte, at int, word string) (int, bool) {
	if end := at + len(word); end <= len(text) && string(text[at:end]) == word {
		return end, true
	}
	return at, false
}

// Digits returns the first place from at that holds no digit.
func Digits(text []byte, at int) int {
	for at < len(text) && text[at]-'0' <= 9 {
		at++
	}
	return at
}

// Number is [Value] for a number.
func Number(text []byte, at int) (int, bool) {
	if Is(text, at, '-') {
		at++
	}
	end := Digits(text, at)
	if end == at {
		return word(text, at, "Infinity")
	}
	if text[at] == '0' && end > at+1 {
		return at, false
	}
	if Is(text, end, '.') {
		if at, end = end+1, Digits(text, end+1); end == at {
			return at, false
		}
	}
	if end < len(text) && text[end]|0x20 == 'e' {
		if at = end + 1; Is(text, at, '+') || Is(text, at, '-') {
			at++
		}
		end = Digits(text, at)
	}
	return end, end > at
}

const lowBits, highBits = 0x0101010101010101, 0x8080808080808080

// String is [Value] for a string. It also says whether that holds an escape.
func String(text []byte, at int) (end int, escaped, ok bool) {
	for at++; at < len(text); at++ {
		for at+8 < len(text) {
			word := binary.LittleEndian.Uint64(text[at:])
			quotes, slashes := word^(lowBits*'"'), word^(lowBits*'\\')
			if found := ((quotes-lowBits)&^quotes | (slashes-lowBits)&^slashes | (word-lowBits*' ')&^word) & highBits; found != 0 {
				at += bits.TrailingZeros64(found) / 8
				break
			}
			at += 8
		}
		switch c := text[at]; {
		case c == '"':
			return at + 1, escaped, true
		case c < ' ':
			return at, escaped, false
		case c == '\\':
			_, size := escape(text[at:])
			if size == 0 {
				return at, true, false
			}
			at, escaped = at+size-1, true
		}
	}
	return len(text), escaped, false
}

var escapes = [256]byte{'"': '"', '\\': '\\', '/': '/', 'b': '\b', 'f': '\f', 'n': '\n', 'r': '\r', 't': '\t'}

// escape reads the one at the start of some text. Its size is 0 if there is none.
func escape(text []byte) (r rune, size int) {
	switch {
	case len(text) < 2 || text[0] != '\\':
	case escapes[text[1]] != 0:
		return rune(escapes[text[1]]), 2
	case text[1] == 'u' && len(text) >= len(`\u0000`):
		if code, err := strconv.ParseUint(string(text[2:6]), 16, 16); err == nil {
			return rune(code), len(`\u0000`)
		}
	}
	return 0, 0
}

// AppendUnescaped appends the text between the quotes of a well-formed string.
func AppendUnescaped(to, text []byte) []byte {
	for {
		at := bytes.IndexByte(text, '\\')
		if at < 0 {
			return append(to, text...)
		}
		r, size := escape(text[at:])
		if to, text = append(to, text[:at]...), text[at+size:]; utf16.IsSurrogate(r) {
			low, size := escape(text)
			if r = utf16.DecodeRune(r, low); r != utf8.RuneError {
				text = text[size:]
			}
		}
		to = utf8.AppendRune(to, r)
	}
}

// Unquote returns the text of a well-formed string, which it may share.
func Unquote(quoted []byte) []byte {
	text := quoted[1 : len(quoted)-1]
	if bytes.IndexByte(text, '\\') < 0 {
		return text
	}
	return AppendUnescaped(nil, text)
}

// Key reads a key and its colon, and returns the key in its quotes and where its value starts.
func Key(text []byte, at int) (quoted []byte, next int, ok bool) {
	if !Is(text, at, '"') {
		return nil, at, false
	}
	end, _, ok := String(text, at)
	if !ok {
		return nil, end, false
	}
	if next = Space(text, end); !Is(text, next, ':') {
		return nil, next, false
	}
	return text[at:end], Space(text, next+1), true
}

// closer returns the bracket that matches an opening one.
func closer(opening byte) byte { return opening + 2 }

func container(text []byte, at, depth int) (_ int, ok bool) {
	if depth > maxDepth {
		return at, false
	}
	closing := closer(text[at])
	if at = Space(text, at+1); Is(text, at, closing) {
		return at + 1, true
	}
	for {
		if closing == '}' {
			if _, at, ok = Key(text, at); !ok {
				return at, false
			}
		}
		if at, ok = value(text, at, depth); !ok {
			return at, false
		}
		switch at = Space(text, at); {
		case Is(text, at, closing):
			return at + 1, true
		case !Is(text, at, ','):
			return at, false
		}
		at = Space(text, at+1)
	}
}

// Entries yields the keys and values of a well-formed object, or the items of a list with nil keys.
func Entries(text []byte) iter.Seq2[[]byte, []byte] {
	return func(yield func(key, value []byte) bool) {
		for at := Space(text, 1); at < len(text) && text[at] != closer(text[0]); {
			var key []byte
			if text[0] == '{' {
				key, at, _ = Key(text, at)
				key = Unquote(key)
			}
			end, _ := Value(text, at)
			if !yield(key, text[at:end]) {
				return
			}
			at = Space(text, Space(text, end)+1)
		}
	}
}
