package events

import (
	"bytes"
	"fmt"
	"regexp"
	"strconv"
	"time"

	"fletching/connectors/eventfile"
	"fletching/internal/digits"
	"fletching/internal/jsonscan"
)

func isNull(cell []byte) bool {
	switch string(cell) {
	case "", "None", "null", "nan", "NULL", "NaN", `\N`:
		return true
	}
	return false
}

// parseWhole reads an integer, which a spreadsheet or pandas may have given a zero fraction.
func parseWhole(cell []byte) (int64, bool) {
	whole, err := strconv.ParseInt(string(bytes.TrimSuffix(bytes.TrimSpace(cell), []byte(".0"))), 10, 64)
	return whole, err == nil
}

// parseTime gives microseconds since 1970. It reads a date with perhaps a time and an offset, without which
// the time is in zone; or else a count since 1970.
func parseTime(cell []byte, zone *time.Location) (micros int64, ok bool) {
	cell = bytes.TrimSpace(cell)
	if length := jsonscan.Digits(cell, 0); length > 4 {
		return parseEpoch(cell, length)
	}
	at, ok := eventfile.Time(cell, zone)
	return at.UnixMicro(), ok
}

// parseEpoch tells seconds, milliseconds, microseconds and nanoseconds by their digits, which is certain from 2001 to 2286.
func parseEpoch(cell []byte, length int) (micros int64, ok bool) {
	if length < 10 || length > 19 || length%3 != 1 {
		return 0, false
	}
	fraction, rest := cell[10:length], cell[length:]
	if end := jsonscan.Digits(rest, 1); length == 10 && jsonscan.Is(rest, 0, '.') && end > 1 {
		fraction, rest = rest[1:end], rest[end:]
	}
	spelled := [16]byte([]byte("0000000000000000"))
	copy(spelled[copy(spelled[:], cell[:10]):], fraction)
	micros = int64(digits.Value(digits.Word(spelled[:8]))*1e8 + digits.Value(digits.Word(spelled[8:])))
	return micros, len(rest) == 0 || length > 10 && string(rest) == ".0"
}

var (
	zoneOffset = regexp.MustCompile(`^(?:UTC|GMT)?(?:([+-]?)(\d{1,2}):(\d\d)(?::(\d\d(?:\.\d+)?))?)?$`)
	daysOffset = regexp.MustCompile(`^(-?\d{1,4}) days?,? \+?(\d{1,2}):(\d\d):(\d\d(?:\.\d+)?)$`)
)

// spellOffset gives a zone as UTC-05:00, and any other duration as Python prints it. A bare number has no known unit, and stays one.
func spellOffset(cell []byte) (string, bool) {
	if whole, ok := parseWhole(cell); ok {
		return strconv.FormatInt(whole, 10), true
	}
	text := string(bytes.TrimSpace(cell))
	if parts := zoneOffset.FindStringSubmatch(text); parts != nil {
		text = fmt.Sprintf("%s0%sh0%sm0%ss", parts[1], parts[2], parts[3], parts[4])
	}
	var days int
	if parts := daysOffset.FindStringSubmatch(text); parts != nil {
		days, _ = strconv.Atoi(parts[1])
		text = fmt.Sprintf("%sh%sm%ss", parts[2], parts[3], parts[4])
	}
	offset, err := time.ParseDuration(text)
	if offset += time.Duration(days) * 24 * time.Hour; offset%time.Minute != 0 || offset.Abs() >= 24*time.Hour {
		return string(appendDuration(nil, offset.Microseconds())), err == nil
	}
	return "UTC" + time.Unix(0, 0).In(time.FixedZone("", int(offset.Seconds()))).Format("-07:00"), err == nil
}

const dayMicros = 86_400_000_000

// appendDuration spells microseconds as Python prints a timedelta, which is how OpenGameData's files have them.
func appendDuration(to []byte, micros int64) []byte {
	days, rest := micros/dayMicros, micros%dayMicros
	if rest < 0 {
		days, rest = days-1, rest+dayMicros
	}
	if days == 1 || days == -1 {
		to = fmt.Appendf(to, "%d day, ", days)
	} else if days != 0 {
		to = fmt.Appendf(to, "%d days, ", days)
	}
	if to = fmt.Appendf(to, "%d:%02d:%02d", rest/3600e6, rest/60e6%60, rest/1e6%60); rest%1e6 != 0 {
		to = fmt.Appendf(to, ".%06d", rest%1e6)
	}
	return to
}

// appendTime always has six digits after the point, since pandas wants one format for a whole column.
func appendTime(to []byte, moment time.Time) []byte {
	start := len(to)
	to = moment.AppendFormat(to, time.RFC3339)
	to[bytes.IndexByte(to[start:], 'T')+start] = ' '
	point := len(to) - len("Z")
	to = strconv.AppendInt(to[:point], int64(1e6+moment.Nanosecond()/1000), 10)
	to[point] = '.'
	return to
}
