package text

import (
	"encoding/binary"
	"math/bits"
	"slices"
	"time"

	"fletching/internal/digits"
)

// run reads cells for as long as they have a usual spelling, and returns how many it read.
// It lowers its conversion's floor to what holds for all of them.
type run[T any] func(spans []Span, values []T) int

// leastOf has the least number of so many digits that does not start with a needless zero.
var leastOf = [16]uint64{1 << 63, 0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7}

// shortNumbers is a [run] for numbers of up to eight characters, each of which it reads as one word.
func shortNumbers[T int64 | float64](text []byte, point byte, spans []Span, values []T) int {
	hasFractions, signs := T(1)/2 != 0, [2]T{1, -1}
	values = values[:len(spans)]
	for row, span := range spans {
		size := uint(span.End - span.Start)
		if size-1 >= 8 {
			return row
		}
		word, negative := digits.Word(text[span.Start:int(span.Start)+8]), minus(text[span.Start])
		// The characters end up in the high bytes, as the values of digits, after zeros.
		word = (word - negative*('-'^'0')) << ((64 - 8*size) & 63)
		places, fraction := size-uint(negative), uint(0)
		if others := digits.Others(word); others != 0 {
			at := uint(bits.TrailingZeros64(others)) & 56
			if fraction, places = 7-at/8, places-1; !hasFractions || byte(word>>at) != point^'0' || fraction-1 >= places-1 {
				return row
			}
			before := uint64(1)<<at - 1
			if word = word&before<<8 | word&^(before<<8|0xff); digits.Others(word) != 0 {
				return row
			}
		}
		value := digits.Value(word)
		if value < leastOf[(places-fraction)&15]*uint64(powersOfTen[fraction&7]) {
			return row
		}
		if values[row] = T(int64(value)) * signs[negative]; hasFractions {
			values[row] /= T(powersOfTen[fraction&7])
		}
	}
	return len(spans)
}

// numbers returns a run that leaves the long ones to a function. What holds for all that are short is given.
func numbers[T int64 | float64](v *conversion, point byte, short evidence, long func(number, []byte) (T, bool)) run[T] {
	v.cells.Text = slices.Grow(v.cells.Text, 8)
	text := v.cells.Text
	return func(spans []Span, values []T) (row int) {
		for v.floor &= short; row < len(spans); row++ {
			if spans[row].End-spans[row].Start <= 8 {
				if row += shortNumbers(text, point, spans[row:], values[row:]); row == len(spans) {
					break
				}
			}
			cell := text[spans[row].Start:spans[row].End]
			n, ok := readNumber(cell, point)
			if ok {
				values[row], ok = long(n, cell)
			}
			if !ok {
				break
			}
			if n.fraction == 0 || n.exponent {
				v.floor &= n.evidence(cell)
			}
		}
		return row
	}
}

func (v *conversion) integers() run[int64] { return numbers(v, '.', usualInteger, number.integer) }

func (v *conversion) doubles() run[float64] {
	if v.point == ',' {
		return numbers(v, ',', usualWithComma, number.float)
	}
	return numbers(v, '.', usualNumber|noComma, number.float)
}

// knownDate is what ten characters are as a date. Its evidence is 0 if they are none.
type knownDate struct {
	head uint64
	tail uint16
	days int32
	evidence
}

func dateIn(order evidence, text []byte) (days int64, e evidence) {
	if days, e = readDate(text); e != 0 {
		return days, e
	}
	m, shaped := parseMoment(text)
	days, _, exists := m.days(order)
	return days, when(shaped && exists, timeEvidence(text)&^(naive|noTime|noFraction))
}

// instants returns a run for dates of ten characters, in any spelling, with or without an ISO time. It counts ticks since 1970.
func instants[T int32 | int64](v *conversion, tick time.Duration) run[T] {
	if v.order == formatted {
		return nil
	}
	// A column has few dates, and each many times.
	const placeBits = 9
	known, perDay, needed := new([1 << placeBits]knownDate), int64(24*time.Hour/tick), when(tick == time.Nanosecond, modern)
	return func(spans []Span, values []T) int {
		for row, span := range spans {
			cell := v.cells.Of(span)
			if len(cell) < len(time.DateOnly) {
				return row
			}
			head, tail := binary.LittleEndian.Uint64(cell), binary.LittleEndian.Uint16(cell[8:])
			date := &known[(head+uint64(tail)*0x10001)*0x9e3779b97f4a7c15>>(64-placeBits)]
			if date.head != head || date.tail != tail {
				days, e := dateIn(v.order, cell[:len(time.DateOnly)])
				*date = knownDate{head, tail, int32(days), when(e.has(needed), e)}
			}
			since, e := readTime(cell[len(time.DateOnly):])
			if date.evidence == 0 || e == 0 || since%tick != 0 {
				return row
			}
			values[row], v.floor = T(int64(date.days)*perDay+int64(since/tick)), v.floor&(date.evidence|e)
		}
		return len(spans)
	}
}
