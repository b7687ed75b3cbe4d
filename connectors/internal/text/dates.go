package text

import (
	"bytes"
	"math"
	"strings"
	"time"

	"fletching/internal/digits"
)

// cursor reads text from left to right.
type cursor struct {
	text []byte
	at   int
}

func (c *cursor) done() bool { return c.at == len(c.text) }

// take moves past one of some characters, and returns it or 0.
func (c *cursor) take(among string) byte {
	for i := 0; i < len(among) && c.at < len(c.text); i++ {
		if c.text[c.at] == among[i] {
			c.at++
			return among[i]
		}
	}
	return 0
}

func (c *cursor) number() (value, length int) {
	end, read := readDigits(c.text, c.at, 0)
	length, c.at = end-c.at, end
	return int(read), length
}

func (c *cursor) word() []byte {
	start := c.at
	for !c.done() && c.text[c.at]|0x20-'a' < 26 {
		c.at++
	}
	return c.text[start:c.at]
}

// abbreviates holds for an English name, or three or more of its first letters.
func abbreviates(word []byte, name string) bool {
	return len(word) >= 3 && len(word) <= len(name) && strings.EqualFold(string(word), name[:len(word)])
}

func (c *cursor) month() int {
	word := c.word()
	for month := time.January; month <= time.December; month++ {
		if abbreviates(word, month.String()) {
			c.take(".")
			return int(month)
		}
	}
	return 0
}

// moment is a date whose numbers may be in any order, and perhaps a time.
type moment struct {
	numbers [3]int
	// orders are those that its shape allows.
	orders evidence
	// seconds are since the day began in UTC, if the time has a zone.
	seconds, nanos int64
	// time has what else holds for it.
	time evidence
}

func parseMoment(text []byte) (m moment, ok bool) {
	c := cursor{text: text}
	if !m.readDate(&c) {
		return m, false
	}
	if m.time = naive | noTime | noFraction; c.done() {
		return m, true
	}
	if c.take(","); c.take("T ") == 0 {
		return m, false
	}
	if m.seconds, m.nanos, m.time = readClock(&c); m.time == 0 || c.done() {
		return m, m.time != 0
	}
	zone := text[c.at:]
	if len(zone) > 1 && zone[0] == ' ' && (zone[1] == '+' || zone[1] == '-') {
		zone = zone[1:]
	}
	offset, ok := readOffset(zone)
	m.seconds, m.time = m.seconds-offset, m.time&^naive|zoned
	return m, ok
}

func (m *moment) readDate(c *cursor) bool {
	if word := c.word(); len(word) > 0 {
		c.at = 0
		for day := time.Sunday; day <= time.Saturday; day++ {
			if abbreviates(word, day.String()) {
				c.at = len(word)
				c.take(",")
				c.take(" ")
			}
		}
	}
	first, firstDigits := c.number()
	mark := byte(0)
	if firstDigits > 0 {
		mark = c.take("/.- ")
	}
	if second, secondDigits := c.number(); secondDigits > 0 {
		if mark == 0 || mark == ' ' || secondDigits > 2 || c.take("/.-") == 0 {
			return false
		}
		third, thirdDigits := c.number()
		switch m.numbers = [3]int{first, second, third}; {
		case firstDigits == 4 && secondDigits == 2 && thirdDigits == 2 && mark == '-':
			m.orders = anyOrder
		case firstDigits == 4 && thirdDigits > 0 && thirdDigits <= 2:
			m.orders = yearFirst
		case firstDigits <= 2 && thirdDigits == 4:
			m.orders = dayFirst | monthFirst
		// Other short forms, such as 1.2.10, are as likely versions.
		case firstDigits <= 2 && thirdDigits == 2 && (mark == '/' || firstDigits == 2 && secondDigits == 2):
			m.orders = shortYear
		}
		return m.orders != 0
	}
	day, dayDigits, month := first, firstDigits, c.month()
	if month == 0 || c.take(" -") == 0 || firstDigits > 0 && mark == 0 {
		return false
	}
	if firstDigits == 0 {
		day, dayDigits = c.number()
		if c.take(","); c.take(" ") == 0 {
			return false
		}
	}
	year, yearDigits := c.number()
	m.numbers, m.orders = [3]int{year, month, day}, when(yearDigits == 4, namedMonth)|when(yearDigits == 2, shortYear)
	return dayDigits > 0 && dayDigits <= 2 && m.orders != 0
}

// readClock reads a time of day. Its evidence is 0 if there is none.
func readClock(c *cursor) (seconds, nanos int64, e evidence) {
	hour, hourDigits := c.number()
	if hourDigits == 0 || hourDigits > 2 || c.take(":") == 0 {
		return 0, 0, 0
	}
	minute, length := c.number()
	second, e := 0, naive|noFraction
	if length == 2 && c.take(":") != 0 {
		if second, length = c.number(); length == 2 && c.take(".,") != 0 {
			fraction, places := c.number()
			if places == 0 || places > 9 {
				return 0, 0, 0
			}
			nanos, e = int64(fraction)*int64(math.Pow10(9-places)), naive
		}
	}
	if half := trim(c.text[c.at:]); len(half) == 2 && half[1]|0x20 == 'm' && (half[0]|0x20 == 'a' || half[0]|0x20 == 'p') && hour >= 1 && hour <= 12 {
		if hour, c.at = hour%12, len(c.text); half[0]|0x20 == 'p' {
			hour += 12
		}
	}
	if length != 2 || hour > 23 || minute > 59 || second > 59 {
		return 0, 0, 0
	}
	return int64(3600*hour + 60*minute + second), nanos, e
}

// days returns the days since 1970 of the date, if it is one in some order.
func (m moment) days(order evidence) (days int64, year int, ok bool) {
	year, month, day := m.numbers[0], m.numbers[1], m.numbers[2]
	switch {
	case m.orders&order == 0:
		return 0, 0, false
	case m.orders != anyOrder && order == dayFirst:
		year, day = day, year
	case m.orders != anyOrder && order == monthFirst:
		year, month, day = day, year, month
	}
	days, ok = digits.Days(year, month, day)
	return days, year, ok && year > 0
}

// CertainTime reads a date, with perhaps a time, whose order needs no other to settle it. Without an offset it is in zone.
func CertainTime(text []byte, zone *time.Location) (at time.Time, ok bool) {
	m, ok := parseMoment(text)
	days, _, exists := m.days(iso | yearFirst | namedMonth)
	if at = time.Unix(days*secondsInDay+m.seconds, m.nanos).UTC(); zone != time.UTC && !m.time.has(zoned) {
		at = time.Date(at.Year(), at.Month(), at.Day(), at.Hour(), at.Minute(), at.Second(), at.Nanosecond(), zone)
	}
	return at, ok && exists
}

var dateOrders = [...]evidence{iso, yearFirst, dayFirst, monthFirst, namedMonth}

// timeEvidence is 0 for text that is neither a date nor a time of day.
func timeEvidence(text []byte) (e evidence) {
	c := cursor{text: text}
	if len(text) > 2 && (text[1] == ':' || text[2] == ':') {
		// 3:45 is as likely a score, or minutes and seconds.
		_, _, of := readClock(&c)
		return when(of.has(noFraction) && c.done() && len(text) > len("0:00"), clock)
	}
	m, ok := parseMoment(text)
	if !ok {
		return 0
	}
	if a, b, c := m.numbers[0], m.numbers[1], m.numbers[2]; m.orders == shortYear {
		for _, date := range [][3]int{{c, b, a}, {c, a, b}, {a, b, c}} {
			_, exists := digits.Days(2000+date[0], date[1], date[2])
			e |= when(exists, shortYear)
		}
	} else {
		for _, order := range dateOrders {
			if _, year, exists := m.days(order); exists {
				e |= order | when(year >= 1678 && year < 2262, modern)
			}
		}
	}
	if e == 0 {
		return 0
	}
	return e | m.time | dated | unstored | when(m.orders != dayFirst|monthFirst, unspelled)
}

// DayNumber returns the time that a spreadsheet means by a number of days, to the millisecond.
func DayNumber(days float64, from1904 bool) time.Time {
	const before1970, before1904 = 25569, 1462
	switch {
	case from1904:
		days += before1904
	case days < 60:
		// Spreadsheets count a 29 February in 1900.
		days++
	}
	return time.UnixMilli(int64(math.Round(days*secondsInDay*1000)) - before1970*secondsInDay*1000).UTC()
}

func allDigits(text []byte) bool { return len(bytes.TrimLeft(text, "0123456789")) == 0 }
