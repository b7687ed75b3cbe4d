package text

import (
	"math"
	"math/bits"
	"strconv"
	"time"

	"fletching/internal/digits"
)

// The spellings that programs write are read here, quickly. The other files have all the rest.

// number is a decimal such as -12.5 or 1.25e-07, without its sign. A fifth field would keep it out of registers.
type number struct {
	// digits are all of them, if there are at most one more than maxDigits.
	digits          uint64
	whole, fraction int
	exponent        bool
}

const (
	maxDigits   = 18
	exactDigits = 15
	// A spreadsheet's day numbers from 10000 to 79999 are the years 1927 to 2119.
	dayDigits = 5
)

func readDigits(cell []byte, at int, value uint64) (end int, _ uint64) {
	for ; at < len(cell) && cell[at]-'0' <= 9; at++ {
		value = 10*value + uint64(cell[at]-'0')
	}
	return at, value
}

var powersOfTen = [...]int64{1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15, 1e16, 1e17, 1e18}

// readManyDigits is readDigits for those that may be long, and most likely end their cell.
func readManyDigits(cell []byte, at int, value uint64) (end int, _ uint64) {
	for ; at+8 < len(cell); at += 8 {
		word := digits.Word(cell[at:])
		if digits.Others(word) != 0 {
			return readDigits(cell, at, value)
		}
		value = 1e8*value + digits.Value(word)
	}
	if left := len(cell) - at; len(cell) >= 8 && left > 0 {
		if word := digits.Word(cell[len(cell)-8:]) & (math.MaxUint64 << ((64 - 8*left) & 63)); digits.Others(word) == 0 {
			return len(cell), uint64(powersOfTen[left])*value + digits.Value(word)
		}
	}
	return readDigits(cell, at, value)
}

// minus is 1 for that sign, and otherwise 0. It has no branch, since signs cannot be foreseen.
func minus(first byte) uint64 { return (uint64(first^'-') - 1) >> 63 }

func readNumber(cell []byte, point byte) (n number, ok bool) {
	if len(cell) == 0 {
		return n, false
	}
	start := int(minus(cell[0]))
	at, value := readManyDigits(cell, start, 0)
	if n.whole = at - start; n.whole == 0 || n.whole > maxDigits || n.whole > 1 && cell[start] == '0' {
		return n, false
	}
	if at < len(cell) && cell[at] == point {
		start = at + 1
		if at, value = readManyDigits(cell, start, value); at == start {
			return n, false
		}
		n.fraction = at - start
	}
	if n.digits = value; len(cell)-at == len("e+00") && cell[at]|0x20 == 'e' && (cell[at+1] == '+' || cell[at+1] == '-') {
		at, _ = readDigits(cell, at+2, 0)
		n.exponent = true
	}
	return n, at == len(cell)
}

func (n number) evidence(cell []byte) evidence {
	switch {
	case n.exponent:
		return usualNumber
	case n.fraction == 3 && n.whole <= 3 && n.digits >= 1000:
		return usualNumber | noComma | comma
	case n.whole == dayDigits && cell[0] != '-' && cell[0] < '8' && n.fraction > 0:
		return usualNumber | noComma | dayNumber
	case n.whole == dayDigits && cell[0] != '-' && cell[0] < '8':
		return usualInteger | dayNumber | noTime
	case n.fraction > 0:
		return usualNumber | noComma
	case len(cell) == 1 && n.digits <= 1:
		return usualInteger | boolean
	case n.whole > exactDigits && uint64(float64(n.digits)) != n.digits:
		return usualInteger &^ exact
	}
	return usualInteger
}

func (n number) integer(cell []byte) (int64, bool) {
	return int64(n.digits) * (1 - 2*int64(minus(cell[0]))), n.fraction == 0 && !n.exponent
}

func (n number) float(cell []byte) (float64, bool) {
	if n.exponent || n.whole+n.fraction > maxDigits+1 {
		value, err := strconv.ParseFloat(string(cell), 64)
		return value, err == nil
	}
	// The quotient has 62 or 63 bits, the last of which stands for any remainder, so it is rounded only once.
	power := uint64(powersOfTen[n.fraction])
	up, down := bits.LeadingZeros64(n.digits|1), bits.LeadingZeros64(power)
	quotient, remainder := bits.Div64(n.digits<<up>>2, n.digits<<up<<62, power<<down)
	const bias, mantissaBits = 1023, 52
	return float64(int64(quotient|min(remainder, 1))) * math.Float64frombits(minus(cell[0])<<63|uint64(bias+down-up-62)<<mantissaBits), true
}

func readFloat(cell []byte) (float64, bool) {
	if n, ok := readNumber(cell, '.'); ok {
		return n.float(cell)
	}
	return 0, false
}

const secondsInDay = 86400

// readDate reads the ISO date that some ten or more characters start with, as days since 1970. Its evidence is 0 if there is none.
func readDate(cell []byte) (days int64, e evidence) {
	days, year, ok := digits.Date(cell)
	return days, when(ok && year > 0, usualDate|when(year >= 1678 && year < 2262, modern))
}

// readTime reads what follows a date, as the time since that began in UTC. Its evidence is 0 unless it is nothing, or an ISO time.
func readTime(rest []byte) (since time.Duration, e evidence) {
	if len(rest) < len("T00:00:00") {
		return 0, when(len(rest) == 0, naive|noTime|noFraction)
	}
	seconds, ok := digits.Clock(rest[1:])
	if !ok || rest[0] != 'T' && rest[0] != ' ' {
		return 0, 0
	}
	since, e = time.Duration(seconds)*time.Second, noFraction
	if rest = rest[len("T00:00:00"):]; len(rest) > 0 && rest[0] == '.' {
		end, fraction := readDigits(rest, 1, 0)
		if end == 1 || end > 10 {
			return 0, 0
		}
		since, e, rest = since+time.Duration(fraction)*time.Duration(powersOfTen[10-end]), 0, rest[end:]
	}
	if len(rest) == 0 {
		return since, e | naive
	}
	offset, ok := readOffset(rest)
	return since - time.Duration(offset)*time.Second, when(ok, e|zoned)
}

// readInstant reads an ISO date, or a date and time, as seconds since 1970. Its evidence is 0 for anything else.
func readInstant(cell []byte) (seconds, nanos int64, e evidence) {
	if len(cell) < len(time.DateOnly) {
		return 0, 0, 0
	}
	days, date := readDate(cell)
	since, clock := readTime(cell[len(time.DateOnly):])
	// An offset can lead into the day before.
	since += 24 * time.Hour
	return (days-1)*secondsInDay + int64(since/time.Second), int64(since % time.Second), when(date != 0 && clock != 0, date|clock)
}

func readOffset(zone []byte) (seconds int64, ok bool) {
	if string(zone) == " UTC" || string(zone) == " GMT" {
		return 0, true
	}
	return digits.Offset(zone)
}
