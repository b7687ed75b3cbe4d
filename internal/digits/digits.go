// Package digits reads numbers, ISO dates and times from text, eight characters at a time.
package digits

import "encoding/binary"

const eachByte, highBits = 0x0101010101010101, 0x8080808080808080

// Word returns eight characters with the first in the low byte, and each digit as its value.
func Word(text []byte) uint64 { return binary.LittleEndian.Uint64(text) ^ eachByte*'0' }

// Others sets the high bit of the first byte of a word that is no digit, and perhaps of later ones.
func Others(word uint64) uint64 { return (word + eachByte*0x76 | word) & highBits }

// Value returns the number in a word of digits.
func Value(word uint64) uint64 {
	word = word * (10<<8 + 1) >> 8 & 0x00ff00ff00ff00ff
	word = word * (100<<16 + 1) >> 16 & 0x0000ffff0000ffff
	return word * (10000<<32 + 1) >> 32
}

// Pair reads two digits, and is 100 for anything else.
func Pair(text []byte, at int) int64 {
	if at+1 >= len(text) || text[at]-'0' > 9 || text[at+1]-'0' > 9 {
		return 100
	}
	return int64(text[at]-'0')*10 + int64(text[at+1]-'0')
}

// daysBefore has the days of a common year before each month, and before the next year.
var daysBefore = [...]int64{0, 31, 59, 90, 120, 151, 181, 212, 243, 273, 304, 334, 365}

// Days returns the days since 1970 of a date from the year 0 on, if it exists.
func Days(year, month, day int) (days int64, ok bool) {
	if month < 1 || month > 12 || day < 1 {
		return 0, false
	}
	start, end := daysBefore[month-1], daysBefore[month]
	if month >= 2 && year%4 == 0 && (year%100 != 0 || year%400 == 0) {
		if end++; month > 2 {
			start++
		}
	}
	// Counting from one cycle of leap years before the year 1 keeps the years positive.
	const daysBefore1970 = 719162 + 146097
	past := uint32(year + 399)
	return int64(365*past+past/4-past/100+past/400) + start + int64(day) - 1 - daysBefore1970, start+int64(day) <= end
}

// pairsOf reads eight characters that have digits where a pattern has zeros, and its marks
// elsewhere. Each byte of the result is the number of two digits that starts there.
func pairsOf(text []byte, pattern, marks uint64) (pairs uint64, ok bool) {
	values := binary.LittleEndian.Uint64(text) ^ pattern
	return values*10 + values>>8, Others(values)|values&marks == 0
}

// The patterns are 0000-00- and 00:00:00, from their last character.
const (
	datePattern, dateMarks = 0x2d30302d30303030, 0xff0000ff00000000
	timePattern, timeMarks = 0x30303a30303a3030, 0x0000ff0000ff0000
)

// Date reads ten characters such as 2024-01-31, as days since 1970.
func Date(text []byte) (days int64, year int, ok bool) {
	date, shaped := pairsOf(text, datePattern, dateMarks)
	year = 100*int(byte(date)) + int(byte(date>>16))
	days, ok = Days(year, int(byte(date>>40)), int(Pair(text, 8)))
	return days, year, shaped && ok
}

// Offset reads Z, +HH, +HHMM or +HH:MM, as seconds east of UTC.
func Offset(zone []byte) (seconds int64, ok bool) {
	hours, minutes := Pair(zone, 1), int64(0)
	if len(zone) == len("+0000") || len(zone) == len("+00:00") && zone[3] == ':' {
		minutes = Pair(zone, len(zone)-2)
	} else if len(zone) != len("+00") {
		return 0, string(zone) == "Z"
	}
	switch seconds = 3600*hours + 60*minutes; {
	case hours > 23 || minutes > 59:
	case zone[0] == '+':
		return seconds, true
	case zone[0] == '-':
		return -seconds, true
	}
	return 0, false
}

// Clock reads eight characters such as 23:59:59, as seconds since midnight.
func Clock(text []byte) (seconds int64, ok bool) {
	clock, shaped := pairsOf(text, timePattern, timeMarks)
	hour, minute, second := int64(byte(clock)), int64(byte(clock>>24)), int64(byte(clock>>48))
	return 3600*hour + 60*minute + second, shaped && hour <= 23 && minute <= 59 && second <= 59
}
