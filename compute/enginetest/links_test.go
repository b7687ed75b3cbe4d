package enginetest_test

import (
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"fletching/feature"
)

// linkable makes a sheet whose columns all start with its name.
func linkable(r *rand.Rand, name string, rows, distinct int, c calendar) *sheet {
	s := newSheet(name, rows)
	s.add(r, name+"_row", feature.Int64, 0, func(row int) any { return float64(row) })
	s.addKeys(r, name+"_key", name+"_text", distinct)
	s.addTimes(r, name+"_time", c)
	s.add(r, name+"_x", feature.Float64, 5, func(int) any { return float64(r.IntN(17)) / 4 })
	s.add(r, name+"_tags", arrow.ListOf(feature.Text), 5, func(int) any { return pick(r, `[]`, `["a",null]`) })
	s.add(r, name+"_visit", arrow.StructOf(arrow.Field{Name: "n", Type: feature.Int64, Nullable: true}), 5, func(int) any { return pick(r, `{"n":1}`, `{"n":null}`) })
	return s
}

func (s *sheet) rename(from, to string) {
	s.fields[slices.IndexFunc(s.fields, func(field arrow.Field) bool { return field.Name == from })].Name = to
	for _, row := range s.rows {
		row[to] = row[from]
	}
}

// both returns the values of two rows, the first's where they share a name.
func both(left, right object) object {
	row := object{}
	maps.Copy(row, right)
	for name, value := range left {
		row[name] = cmp.Or(value, row[name])
	}
	return row
}

// link is a request's link, and the oracle of its rows.
type link struct {
	object
	leftOn, rightOn []string
	// reach is an as-of link's tolerance, in nanoseconds or plain numbers.
	reach float64
}

func newLink(r *rand.Rand, kind, left, right string, c calendar) link {
	l := link{object: object{"type": kind, "left": left, "right": right}, reach: 1e30}
	keys := pick(r, []string{"_key"}, []string{"_text"}, []string{"_key", "_text"})
	if kind == "asof" {
		column := pick(r, "_time", "_time", "_x")
		l.object["left_time_column"], l.object["right_time_column"] = left+column, right+column
		l.object["direction"], l.object["allow_exact_matches"] = pick(r, "backward", "forward", "nearest"), r.IntN(2) == 0
		switch steps := r.IntN(6); {
		case steps > 2:
		case column == "_x":
			l.object["tolerance"], l.reach = float64(steps)/2, float64(steps)/2
		default:
			l.object["tolerance"], l.reach = fmt.Sprint(int64(steps)*c.step.Milliseconds(), "ms"), float64(steps)*float64(c.step)
		}
		keys = pick(r, keys, keys, nil)
	}
	for _, key := range keys {
		l.leftOn, l.rightOn = append(l.leftOn, left+key), append(l.rightOn, right+key)
		l.object["left_on"], l.object["right_on"] = l.leftOn, l.rightOn
	}
	return l
}

func (l link) rows(left, right []object) (rows []object) {
	kind, candidates, lefts := l.object["type"], byKey(right, l.rightOn), byKey(left, l.leftOn)
	for _, row := range left {
		matches := candidates[keyOf(row, l.leftOn)]
		if kind == "asof" {
			matches = []object{l.closest(row, matches)}
		}
		if len(matches) == 0 && (kind == "left" || kind == "outer") {
			matches = []object{nil}
		}
		for _, match := range matches {
			rows = append(rows, both(row, match))
		}
	}
	for _, row := range right {
		if (kind == "right" || kind == "outer") && lefts[keyOf(row, l.rightOn)] == nil {
			rows = append(rows, row)
		}
	}
	return rows
}

func (l link) closest(row object, candidates []object) object {
	var before, after object
	behind, ahead := l.reach, l.reach
	for _, candidate := range candidates {
		from, to := row[l.object["left_time_column"].(string)], candidate[l.object["right_time_column"].(string)]
		var gap float64
		if at, timed := from.(time.Time); from == nil || to == nil {
			continue
		} else if timed {
			gap = float64(to.(time.Time).Sub(at))
		} else {
			gap = to.(float64) - from.(float64)
		}
		if gap == 0 && l.object["allow_exact_matches"] == false {
			continue
		}
		if gap <= 0 && -gap <= behind {
			before, behind = candidate, -gap
		}
		if gap >= 0 && (gap < ahead || gap == ahead && after == nil) {
			after, ahead = candidate, gap
		}
	}
	if direction := l.object["direction"]; direction == "forward" || direction == "nearest" && (before == nil || ahead < behind) {
		return after
	}
	return before
}

var keyedLinks = []string{"inner", "left", "right", "outer", "asof", "asof", "asof"}

func askLinks(names []string, links ...link) object {
	var given []object
	for _, l := range links {
		given = append(given, l.object)
	}
	return object{"features": names, "links": given}
}

func TestLinks(t *testing.T) {
	tries(t, 21, 210, func(t *testing.T, s *server, seed uint64, r *rand.Rand) {
		c := randomCalendar(r)
		a, b := linkable(r, "a", pick(r, 0, 1, 30, 30, 60, 60), 6, c), linkable(r, "b", pick(r, 0, 1, 9, 30, 30, 60), 8, c)
		l := newLink(r, keyedLinks[seed%7], "a", "b", c)
		names := []string{"a_row", "b_row", "a_tags", "b_tags", "a_visit", "b_visit", "b_time", "a_text"}
		if len(l.leftOn) > 0 && l.leftOn[0] == "a_key" && r.IntN(2) == 0 {
			a.rename("a_key", "key")
			b.rename("b_key", "key")
			l.leftOn[0], l.rightOn[0], names = "key", "key", append(names, "key")
		}
		s.offer(t, a, b)
		s.expect(t, askLinks(names, l), names, l.rows(a.rows, b.rows))
	})
}

func TestLinksOnManyRows(t *testing.T) {
	tries(t, 1, 1, func(t *testing.T, s *server, _ uint64, r *rand.Rand) {
		c := randomCalendar(r)
		a, b := linkable(r, "a", 70_000, 30_000, c), linkable(r, "b", 40_000, 1, c)
		// Half of the left rows have the key 0, which is on two right rows.
		for i, row := range b.rows {
			row["b_key"] = float64(i * 7 % 32_000)
		}
		s.offer(t, a, b)
		for _, kind := range []string{"outer", "asof"} {
			l, names := newLink(r, kind, "a", "b", c), []string{"a_row", "b_row", "a_tags", "b_text"}
			l.leftOn, l.rightOn = []string{"a_key"}, []string{"b_key"}
			l.object["left_on"], l.object["right_on"] = l.leftOn, l.rightOn
			s.expect(t, askLinks(names, l), names, l.rows(a.rows, b.rows))
		}
	})
}

// The middle source of a chain gives no feature, and so no column but its keys.
func TestChainsAndStars(t *testing.T) {
	tries(t, 8, 80, func(t *testing.T, s *server, seed uint64, r *rand.Rand) {
		c := randomCalendar(r)
		a, b, z := linkable(r, "a", 20, 6, c), linkable(r, "b", 15, 8, c), linkable(r, "z", 12, 8, c)
		hub, names := "a", []string{"z_row", "a_row", "b_tags", "b_row"}
		if seed%2 == 0 {
			hub, names = "b", names[:2]
		}
		kinds := []string{"inner", "left", "outer", "asof"}
		first, second := newLink(r, pick(r, kinds...), "a", "b", c), newLink(r, pick(r, kinds...), hub, "z", c)
		s.offer(t, a, b, z)
		s.expect(t, askLinks(names, first, second), names, second.rows(first.rows(a.rows, b.rows), z.rows))
	})
}

func TestSelfJoins(t *testing.T) {
	tries(t, 7, 28, func(t *testing.T, s *server, seed uint64, r *rand.Rand) {
		c := randomCalendar(r)
		a := linkable(r, "a", 25, 6, c)
		var specs, again []object
		for _, column := range []string{"_row", "_key", "_text", "_time", "_x"} {
			specs = append(specs, object{"name": "a" + column, "as": "b" + column})
		}
		for _, row := range a.rows {
			again = append(again, object{"b_row": row["a_row"], "b_key": row["a_key"], "b_text": row["a_text"], "b_time": row["a_time"], "b_x": row["a_x"]})
		}
		l, names := newLink(r, keyedLinks[seed%7], "a", "b", c), []string{"a_row", "b_row", "b_x"}
		request := askLinks(names, l)
		request["with"] = object{"b": object{"features": specs}}
		s.offer(t, a)
		s.expect(t, request, names, l.rows(a.rows, again))
	})
}

func TestValidatedLinks(t *testing.T) {
	tries(t, 6, 60, func(t *testing.T, s *server, seed uint64, r *rand.Rand) {
		c := randomCalendar(r)
		a, b := linkable(r, "a", 1+r.IntN(4), 6, c), linkable(r, "b", 1+r.IntN(4), 6, c)
		l, names := newLink(r, keyedLinks[seed%4], "a", "b", c), []string{"a_row", "b_row"}
		l.object["validate"] = pick(r, "many_to_one", "one_to_one")
		s.offer(t, a, b)
		if repeatsKey(b.rows, l.rightOn) || l.object["validate"] == "one_to_one" && repeatsKey(a.rows, l.leftOn) {
			s.expectRepeatedKey(t, askLinks(names, l))
		} else {
			s.expect(t, askLinks(names, l), names, l.rows(a.rows, b.rows))
		}
	})
}

// withTotals returns the rows, each with the sum of a column over those that share its key, null or not.
func withTotals(rows []object, column, key, name string) (totalled []object) {
	for _, row := range rows {
		total := summary("sum", valuesOf(those(rows, func(other object) bool { return other[key] == row[key] }), column))
		totalled = append(totalled, both(row, object{name: total}))
	}
	return totalled
}

func TestFeaturesBeforeAndAcrossLinks(t *testing.T) {
	tries(t, 7, 28, func(t *testing.T, s *server, seed uint64, r *rand.Rand) {
		c := randomCalendar(r)
		a, b := linkable(r, "a", 25, 6, c), linkable(r, "b", 20, 8, c)
		s.offer(t, a, b)
		total := func(as, name, key string) object {
			return object{"name": name, "as": as, "options": object{"partition_by": []string{key}}}
		}
		l := newLink(r, keyedLinks[seed%7], "a", "b", c)
		want := withTotals(l.rows(withTotals(a.rows, "a_x", "a_text", "before"), b.rows), "a_x", "b_text", "across")
		for _, row := range want {
			row["gap"] = difference(row["a_x"], row["b_x"])
		}
		s.expect(t, object{"links": []object{l.object}, "features": []object{
			total("before", "a_x__sum_window", "a_text"), total("across", "a_x__sum_window", "b_text"), {"name": "gap", "expr": "a_x - b_x"},
		}}, []string{"before", "across", "gap"}, want)

		// A reduced side has one row for each key.
		l = link{object: object{"type": pick(r, "inner", "left"), "left": "a", "right": "b", "left_on": "a_key", "right_on": "b_key"}, leftOn: []string{"a_key"}, rightOn: []string{"b_key"}}
		var reduced []object
		for _, same := range byKey(b.rows, l.rightOn) {
			reduced = append(reduced, object{"b_key": same[0]["b_key"], "total": summary("sum", valuesOf(same, "b_x"))})
		}
		s.expect(t, object{"links": []object{l.object}, "features": []any{"a_row", total("total", "b_x__sum_agg", "b_key")}},
			[]string{"a_row", "total"}, l.rows(a.rows, reduced))
	})
}

func TestAppendAndUnion(t *testing.T) {
	tries(t, 4, 40, func(t *testing.T, s *server, seed uint64, r *rand.Rand) {
		kind, names := []string{"append", "union"}[seed%2], []string{"key", "extra", "text"}
		a, b, z := newSheet("a", pick(r, 0, 30, 30)), newSheet("b", pick(r, 0, 30, 30)), newSheet("z", 10)
		var want []object
		for _, side := range []*sheet{a, b, z} {
			if side.addKeys(r, "key", "text", 4); side == b {
				b.add(r, "extra", feature.Float64, 2, func(int) any { return 0.5 })
			}
			for _, row := range side.rows {
				if kind == "append" || !slices.ContainsFunc(want, func(kept object) bool {
					return kept["key"] == row["key"] && kept["text"] == row["text"] && kept["extra"] == row["extra"]
				}) {
					want = append(want, both(row, object{"_source": side.Name}))
				}
			}
		}
		s.offer(t, a, b, z)
		links := []object{{"type": kind, "left": "a", "right": "b"}, {"type": kind, "left": pick(r, "a", "b"), "right": "z"}}
		s.expect(t, object{"features": names, "links": links}, append(names, "_source"), want)
	})
}
