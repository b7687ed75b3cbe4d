package match

import (
	"math"
	"math/bits"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/zeebo/xxh3"

	"fletching/feature"
	"fletching/internal/textclean"
	"fletching/internal/vector"
	"fletching/linkage/blocking"
)

// maxText is the most bytes of a value that inexact measures see.
const maxText = 1024

// null is the code of a missing value.
const null = 0

// column is the distinct values of one input, as text.
type column struct {
	name string
	// values are by code. The order of codes follows the rows, so nothing may depend on it.
	values []value
	text   []byte
	// slots find a code by its hash.
	slots []int32
	// counts has the number of records with each value.
	counts []int32
	// words counts the records with each word, by its hash, once blocking needs that.
	words      map[uint64]int32
	countWords sync.Once
}

type value struct {
	hash uint64
	// letters has a bit for the first and the second time that each character occurs, which bounds most measures.
	letters      uint64
	start        int64
	bytes, chars uint16
}

func (c *column) textOf(code int32) []byte {
	v := &c.values[code]
	return c.text[v.start : v.start+int64(v.bytes)]
}

func isComparable(t arrow.DataType) bool { return !arrow.IsNested(t.ID()) }

var plainNumber = regexp.MustCompile(`^[+-]?\d*\.?\d+$`)

// encode returns a column, and the code of each row of some arrays in turn.
func encode(name string, how Comparison, arrays []arrow.Array) (*column, []int32) {
	rows := 0
	for _, values := range arrays {
		rows += values.Len()
	}
	c := &column{name: name, values: make([]value, 1), slots: make([]int32, 1024)}
	codes := make([]int32, 0, rows)
	// Cleaning would take the sign and the point out of a number.
	subtracts := slices.ContainsFunc(how.Levels, func(l Level) bool { return strings.Contains(l.If, string(difference)) })
	var spelled, folded []byte
	for _, values := range arrays {
		texts, _ := values.(*array.String)
		valid := vector.Validity(values)
		for i := range values.Len() {
			switch {
			case !valid.Valid(i):
				spelled = spelled[:0]
			case texts == nil:
				spelled = spell(spelled[:0], values, i)
			case how.Raw, subtracts && plainNumber.MatchString(texts.Value(i)):
				spelled = append(spelled[:0], texts.Value(i)...)
			default:
				folded = textclean.Normalize(folded[:0], texts.Value(i))
				spelled = appendWords(spelled[:0], folded)
			}
			codes = append(codes, c.add(spelled))
		}
	}
	return c, codes
}

// spell writes a value as its digits would be typed, so that a date or a code is the same whichever type it was read as.
func spell(out []byte, values arrow.Array, i int) []byte {
	switch typed := values.(type) {
	case *array.Int64:
		return strconv.AppendInt(out, typed.Value(i), 10)
	case *array.Float64:
		if math.IsNaN(typed.Value(i)) {
			return out
		}
		return strconv.AppendFloat(out, typed.Value(i)+0, 'f', -1, 64)
	case *array.Float32:
		if math.IsNaN(float64(typed.Value(i))) {
			return out
		}
		return strconv.AppendFloat(out, float64(typed.Value(i))+0, 'f', -1, 32)
	case *array.Date32:
		return appendDate(out, typed.Value(i).ToTime())
	case *array.Timestamp:
		moment := typed.Value(i).ToTime(typed.DataType().(*arrow.TimestampType).Unit)
		if out = appendDate(out, moment); !moment.Equal(moment.Truncate(24 * time.Hour)) {
			out = moment.AppendFormat(out, "150405.999999999")
		}
		return out
	}
	return append(out, feature.ValueText(values, i)...)
}

func appendDate(out []byte, moment time.Time) []byte {
	year, month, day := moment.Date()
	return strconv.AppendInt(out, int64(year*10000+int(month)*100+day), 10)
}

// appendWords keeps letters and digits, with one space for whatever stood between them. Apostrophes
// and what stands between two digits leave none.
func appendWords(out, text []byte) []byte {
	gap := false
	for len(text) > 0 {
		char, size := rune(text[0]), 1
		kept := 'a' <= char && char <= 'z' || isDigit(text[0])
		if char >= utf8.RuneSelf {
			char, size = utf8.DecodeRune(text)
			kept = unicode.IsLetter(char) || unicode.IsNumber(char) || unicode.IsMark(char)
		}
		if kept {
			if gap && len(out) > 0 && (!isDigit(text[0]) || !isDigit(out[len(out)-1])) {
				out = append(out, ' ')
			}
			out, gap = append(out, text[:size]...), false
		} else if char != '\'' && char != '’' {
			gap = true
		}
		text = text[size:]
	}
	return out
}

func isDigit(char byte) bool { return '0' <= char && char <= '9' }

// add returns the code of a text. An empty one is null.
func (c *column) add(text []byte) int32 {
	if len(text) == 0 {
		return null
	}
	hash := max(xxh3.Hash(text), blocking.Null+1)
	slot := c.slot(hash)
	if *slot != null {
		return *slot
	}
	text = text[:min(len(text), maxText)]
	v := value{hash: hash, start: int64(len(c.text)), bytes: uint16(len(text))}
	for _, char := range string(text) {
		first := uint64(1) << (char & 31)
		v.letters, v.chars = v.letters|first|(v.letters&first)<<32, v.chars+1
	}
	code := int32(len(c.values))
	*slot, c.values, c.text = code, append(c.values, v), append(c.text, text...)
	if 2*len(c.values) > len(c.slots) {
		c.slots = make([]int32, 4*len(c.slots))
		for i := 1; i < len(c.values); i++ {
			*c.slot(c.values[i].hash) = int32(i)
		}
	}
	return code
}

func (c *column) slot(hash uint64) *int32 {
	for mask, i := uint64(len(c.slots)-1), hash; ; i++ {
		if slot := &c.slots[i&mask]; *slot == null || c.values[*slot].hash == hash {
			return slot
		}
	}
}

// common is the most characters that two values can share.
func common(a, b *value) int {
	return min(int(a.chars)-bits.OnesCount64(a.letters&^b.letters), int(b.chars)-bits.OnesCount64(b.letters&^a.letters))
}
