package match

import (
	"math"
	"strconv"
	"sync"
	"time"

	"fletching/linkage/similarity"
)

// noLevel is the level of a pair with a null.
const noLevel = maxLevels

// comparer finds the levels of pairs.
type comparer struct {
	*Records
	// tests are by comparison and level.
	tests [][][]test
	// equal has the level of equal values, by comparison.
	equal []uint8
}

// bench is the memory of one goroutine's comparisons.
type bench struct {
	similarity.Scratch
	a, b []rune
}

var benches = sync.Pool{New: func() any { return new(bench) }}

func newComparer(model Model, records *Records) (*comparer, error) {
	c := &comparer{Records: records}
	for _, comparison := range model.Comparisons {
		levels, err := model.parseLevels(comparison)
		if err != nil {
			return nil, err
		}
		equal := 0
		for equal < len(levels) && levels[equal][0].measure == swapped {
			equal++
		}
		c.tests, c.equal = append(c.tests, levels), append(c.equal, uint8(equal))
	}
	return c, nil
}

// isExact reports whether a level takes equal values and no others.
func (c *comparer) isExact(at, level int) bool {
	return level < len(c.tests[at]) && len(c.tests[at][level]) == 1 && c.tests[at][level][0].measure == exact
}

// level compares two rows of codes in one column.
func (c *comparer) level(w *bench, at int, left, right []int32) uint8 {
	switch {
	case left[at] == null || right[at] == null:
		return noLevel
	case left[at] == right[at]:
		return c.equal[at]
	}
	column := c.columns[at]
	p := valuePair{bench: w, column: column, codes: [2]int32{left[at], right[at]}, a: &column.values[left[at]], b: &column.values[right[at]], jaro: -1, trigrams: -1}
	p.common = common(p.a, p.b)
	for level, tests := range c.tests[at] {
		for i := range tests {
			if t := &tests[i]; t.measure == swapped && p.a.hash == c.columns[t.other].values[right[t.other]].hash || p.passes(t) {
				return uint8(level)
			}
		}
	}
	return uint8(len(c.tests[at]))
}

// valuePair is two different values, with the measures that have been taken of them.
type valuePair struct {
	bench          *bench
	column         *column
	codes          [2]int32
	a, b           *value
	common         int
	jaro, trigrams float64
}

// passes rules out what it can from the values' lengths and letters, before it reads their text.
func (p *valuePair) passes(t *test) bool {
	shorter, longer := int(min(p.a.chars, p.b.chars)), int(max(p.a.chars, p.b.chars))
	switch t.measure {
	case exact, swapped:
		return false
	case levenshtein, damerau:
		if float64(longer-p.common) > t.bound {
			return false
		}
	case jaro, jaroWinkler:
		if similarity.Winkler(similarity.JaroOf(p.common, 0, shorter, longer), 4) < t.bound {
			return false
		}
	case startsAlike:
		if p.common < shorter {
			return false
		}
	}
	a, b := p.column.textOf(p.codes[0]), p.column.textOf(p.codes[1])
	switch {
	case t.measure == difference:
		return apart(a, b) <= t.bound
	case p.a.chars == p.a.bytes && p.b.chars == p.b.bytes:
		return passes(p, t, a, b)
	}
	w := p.bench
	w.a, w.b = appendRunes(w.a[:0], a), appendRunes(w.b[:0], b)
	return passes(p, t, w.a, w.b)
}

func passes[C similarity.Char](p *valuePair, t *test, a, b []C) bool {
	scratch := &p.bench.Scratch
	switch t.measure {
	case levenshtein, damerau:
		return similarity.Distance(scratch, a, b, int(t.bound), t.measure == damerau) <= int(t.bound)
	case startsAlike:
		return similarity.Prefix(a, b) == min(len(a), len(b))
	case trigrams:
		if p.trigrams < 0 {
			p.trigrams = similarity.Trigrams(scratch, a, b)
		}
		return p.trigrams >= t.bound
	}
	if p.jaro < 0 {
		p.jaro = similarity.Jaro(scratch, a, b)
	}
	return p.jaro >= t.bound || t.measure == jaroWinkler && similarity.Winkler(p.jaro, similarity.Prefix(a, b)) >= t.bound
}

func appendRunes(out []rune, text []byte) []rune {
	for _, char := range string(text) {
		out = append(out, char)
	}
	return out
}

// apart is the days between two values that both spell a date or a time, and else their difference as numbers, or NaN.
func apart(a, b []byte) float64 {
	if first, ok := momentOf(a); ok {
		if second, ok := momentOf(b); ok {
			return math.Abs(float64(first.Unix()-second.Unix())) / (24 * 60 * 60)
		}
	}
	return math.Abs(numberOf(a) - numberOf(b))
}

// momentOf reads the digits that spell gives a date or a time. Other years are more likely amounts.
func momentOf(text []byte) (time.Time, bool) {
	layout := "20060102150405"
	if len(text) == len("20060102") {
		layout = "20060102"
	}
	if len(text) < len(layout) || string(text[:4]) < "1500" || string(text[:4]) > "2199" {
		return time.Time{}, false
	}
	moment, err := time.Parse(layout, string(text))
	return moment, err == nil
}

func numberOf(text []byte) float64 {
	number, err := strconv.ParseFloat(string(text), 64)
	if err != nil {
		return math.NaN()
	}
	return number
}
