package sqldb

import (
	"time"

	"fletching/internal/digits"
)

// MicrosPerDay is the length of a day.
const MicrosPerDay = 24 * 60 * 60 * 1_000_000

// ParseTime reads an ISO 8601 date, with or without a time and an offset, as microseconds since 1970.
// It fails on a day that does not exist, and on a finer fraction.
func ParseTime(text []byte) (micros int64, zoned, ok bool) {
	if len(text) < len(time.DateOnly) {
		return 0, false, false
	}
	days, _, ok := digits.Date(text)
	if !ok || len(text) == len(time.DateOnly) {
		return days * MicrosPerDay, false, ok
	}
	clock, rest := parseClock(text[11:], 2)
	offset, zoned := digits.Offset(rest)
	return days*MicrosPerDay + clock - offset*1e6, zoned, (text[10] == ' ' || text[10] == 'T') && clock >= 0 && clock < MicrosPerDay && (zoned || len(rest) == 0)
}

// ParseSpan reads a signed number of hours, minutes and seconds, such as -838:59:59.5, as microseconds.
func ParseSpan(text []byte) (micros int64, ok bool) {
	sign := int64(1)
	if len(text) > 0 && text[0] == '-' {
		sign, text = -1, text[1:]
	}
	hourDigits := 0
	for hourDigits < min(len(text), 7) && text[hourDigits] != ':' {
		hourDigits++
	}
	micros, rest := parseClock(text, hourDigits)
	return sign * micros, micros >= 0 && len(rest) == 0
}

// parseClock reads H:MM, H:MM:SS or that with a fraction. It is negative if there is none.
func parseClock(text []byte, hourDigits int) (micros int64, rest []byte) {
	if hourDigits == 0 || len(text) < hourDigits+3 || text[hourDigits] != ':' {
		return -1, nil
	}
	hours, minutes, seconds := number(text[:hourDigits]), digits.Pair(text, hourDigits+1), int64(0)
	if rest = text[hourDigits+3:]; len(rest) >= 3 && rest[0] == ':' {
		seconds, rest = digits.Pair(rest, 1), rest[3:]
	}
	if hours < 0 || minutes > 59 || seconds > 59 {
		return -1, nil
	}
	micros = ((hours*60+minutes)*60 + seconds) * 1e6
	if len(rest) == 0 || rest[0] != '.' {
		return micros, rest
	}
	at := 1
	for ; at < len(rest) && rest[at]-'0' <= 9; at++ {
		if at < len(microsAt) {
			micros += microsAt[at] * int64(rest[at]-'0')
		} else if rest[at] != '0' {
			return -1, nil
		}
	}
	return micros, rest[at:]
}

// microsAt has the worth of a digit at each place from the point.
var microsAt = [...]int64{1: 1e5, 1e4, 1e3, 100, 10, 1}

// number is negative unless the text is all digits.
func number(text []byte) (n int64) {
	for _, c := range text {
		if c-'0' > 9 {
			return -1
		}
		n = 10*n + int64(c-'0')
	}
	return n
}

// appendTime writes microseconds since 1970 as SQL does, without a fraction of zero.
func appendTime(to []byte, micros int64) []byte {
	to = time.UnixMicro(micros).UTC().AppendFormat(to, time.RFC3339)
	to[len(to)-len("T15:04:05Z")] = ' '
	return appendFraction(to[:len(to)-1], (micros%1e6+1e6)%1e6)
}

func appendFraction(to []byte, micros int64) []byte {
	if micros == 0 {
		return to
	}
	to = append(to, '.')
	for worth := int64(1e5); worth > 0; worth /= 10 {
		to = append(to, byte('0'+micros/worth%10))
	}
	return to
}
