package enginetest_test

import (
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"fletching/feature"
)

// past is a source of events and a table of labels, with the oracle of what each label may see.
type past struct {
	calendar
	events, labels *sheet
	zone           *time.Location
	strict         bool
	// versions has the rows of each row id.
	versions map[string][]object
}

// newPast makes events that come on time, late, corrected, or both, as the last two bits of lateness say.
func newPast(r *rand.Rand, c calendar, events, labels, users int, lateness uint64) *past {
	p := &past{calendar: c, events: newSheet("events", events), labels: newSheet("labels", labels), strict: r.IntN(2) == 0}
	e := p.events
	if e.Time = "ts"; c.zoned && r.IntN(3) == 0 {
		e.Timezone = "Europe/Berlin"
	}
	if r.IntN(2) == 0 {
		e.TTL = 3 * c.step
	}
	e.addKeys(r, "user", "shop", users)
	p.zone = e.addTimes(r, "ts", c)
	e.add(r, "x", feature.Float64, 5, func(int) any { return float64(r.IntN(41)-20) / 4 })
	e.add(r, "n", arrow.PrimitiveTypes.Int32, 5, func(int) any { return float64(r.IntN(7) - 3) })
	e.add(r, "status", feature.Text, 5, func(int) any { return pick(r, "ok", "ok", "declined", "") })
	e.add(r, "tags", arrow.ListOf(feature.Text), 5, func(int) any { return pick(r, `[]`, `["a",null]`) })
	if lateness&1 != 0 {
		e.Created = "loaded"
		e.addTimes(r, "loaded", c)
	}
	if lateness&2 != 0 {
		e.RowID = []string{"id"}
		e.add(r, "id", feature.Int64, 9, func(int) any { return float64(r.IntN(events/2 + 1)) })
		p.versions = byKey(e.rows, e.RowID)
	}
	for i, row := range e.rows {
		row["position"] = i
	}
	p.labels.addKeys(r, "user", "shop", users+1)
	p.labels.addTimes(r, "t", c)
	for i := 7; i < labels; i += 7 {
		p.labels.rows[i] = p.labels.rows[r.IntN(i)]
	}
	return p
}

func (p *past) knownAt(row object) (at time.Time, ever bool) {
	at, ever = cmp.Or(row[p.events.Created], row["ts"]).(time.Time)
	return at, ever
}

// later reports how two rows are ordered by when they became known, and then by position.
func (p *past) later(a, b object) int {
	knownA, _ := p.knownAt(a)
	knownB, _ := p.knownAt(b)
	return cmp.Or(knownA.Compare(knownB), a["position"].(int)-b["position"].(int))
}

// seen returns those of the rows that count at a time, oldest first.
func (p *past) seen(rows []object, t time.Time) []object {
	known := func(row object) bool {
		at, ever := p.knownAt(row)
		return ever && !at.After(t)
	}
	rows = those(rows, func(row object) bool {
		at, timed := row["ts"].(time.Time)
		return timed && (at.Before(t) || at.Equal(t) && !p.strict) && known(row) &&
			!slices.ContainsFunc(p.versions[keyOf(row, p.events.RowID)], func(other object) bool { return known(other) && p.later(other, row) > 0 })
	})
	slices.SortFunc(rows, func(a, b object) int { return cmp.Or(a["ts"].(time.Time).Compare(b["ts"].(time.Time)), p.later(a, b)) })
	return rows
}

// question is a feature, and its value given the rows seen at a time.
type question struct {
	name    string
	options object
	value   func(seen []object, t time.Time) any
}

func isOK(row object) bool { return row["status"] == "ok" }

// atLatest asks for a value of the latest row, which expires.
func (p *past) atLatest(r *rand.Rand, column, operation string, value func([]any) any) question {
	options, limit := object{}, time.Duration(1<<62)
	if r.IntN(2) == 0 {
		limit = time.Duration(r.IntN(6)) * p.step
		options["tolerance"] = fmt.Sprint(limit.Milliseconds(), "ms")
	}
	if ttl, ok := p.events.TTL.(time.Duration); ok {
		limit = min(limit, ttl)
	}
	if operation == "" && r.IntN(3) == 0 {
		options["where"] = "status = 'ok'"
	}
	return question{column + operation, options, func(seen []object, t time.Time) any {
		if options["where"] != nil {
			seen = those(seen, isOK)
		}
		if len(seen) == 0 || t.Sub(seen[len(seen)-1]["ts"].(time.Time)) > limit {
			return nil
		}
		return value(valuesOf(seen, column))
	}}
}

// aggregate asks for a statistic of a frame, which the format of the operation's name spells.
func aggregate(r *rand.Rand, kind, format string, options object, frame func(seen []object, t time.Time) []object) question {
	column := pick(r, "x", "n")
	if slices.Contains([]string{"min", "max", "count", "nunique", "mode", "first", "last"}, kind) {
		column = pick(r, "x", "n", "status")
	}
	passes := func(object) bool { return true }
	switch r.IntN(5) {
	case 0:
		options["where"], passes = "status = 'ok'", isOK
	case 1:
		options["mask"], passes = []any{"status", "equal", "ok"}, isOK
	}
	return question{column + "__" + fmt.Sprintf(format, kind), options, func(seen []object, t time.Time) any {
		return summary(kind, valuesOf(those(frame(seen, t), passes), column))
	}}
}

// window returns the name and the frame of a time window that ends at a label's time.
func (p *past) window(r *rand.Rand, closed bool) (string, func([]object, time.Time) []object) {
	n, unit := 1+r.IntN(4), map[time.Duration]string{time.Hour: "hour", 24 * time.Hour: pick(r, "day", "week", "month")}[p.step]
	if unit = cmp.Or(unit, "second"); unit == "month" {
		n = 1
	}
	length := map[string]time.Duration{"second": time.Second, "hour": time.Hour, "day": 24 * time.Hour, "week": 7 * 24 * time.Hour}[unit]
	return fmt.Sprint("_", n, "_", unit, "_window"), func(seen []object, t time.Time) []object {
		start := t.Add(-time.Duration(n) * length)
		if t = t.In(p.zone); unit == "month" {
			days := time.Date(t.Year(), t.Month(), 0, 0, 0, 0, 0, time.UTC).Day()
			start = time.Date(t.Year(), t.Month()-1, min(t.Day(), days), t.Hour(), t.Minute(), t.Second(), t.Nanosecond(), p.zone)
		}
		return those(seen, func(row object) bool {
			return row["ts"].(time.Time).After(start) || closed && start.Equal(row["ts"].(time.Time))
		})
	}
}

var summaries = []string{"sum", "avg", "min", "max", "count", "nunique", "mode", "first", "last", "median", "std_pop", "std_samp", "var_pop", "var_samp"}

func everything(seen []object, _ time.Time) []object { return seen }

func (p *past) questions(r *rand.Rand) []question {
	n := pick(r, 1, 2, 5)
	latest := func(values []any) any { return lagged(values, 0) }
	questions := []question{
		p.atLatest(r, "x", "", latest), p.atLatest(r, pick(r, "status", "tags"), "", latest),
		p.atLatest(r, "status", fmt.Sprintf("__lag_%d_offset", n), func(values []any) any { return lagged(values, n) }),
		p.atLatest(r, "n", fmt.Sprintf("__diff_%d_offset", n), func(values []any) any { return difference(lagged(values, 0), lagged(values, n)) }),
		p.atLatest(r, "x", fmt.Sprint("__ema_", n), func(values []any) any { return exponentialMean(values, n) }),
		p.atLatest(r, "x", "__ffill", func(values []any) any { return summary("last", values) }),
		p.atLatest(r, "n", "__first_value_offset", func(values []any) any { return summary("first", values) }),
		p.atLatest(r, "x", "__pct_change_1_offset", func(values []any) any {
			if change, before := difference(lagged(values, 0), lagged(values, 1)), lagged(values, 1); change != nil && before != 0.0 {
				return change.(float64) / before.(float64)
			}
			return nil
		}),
		aggregate(r, "p37", "%s_percentile", object{}, everything),
		aggregate(r, pick(r, summaries...), pick(r, "%s_window", "%s_agg"), object{}, everything),
	}
	for _, kind := range summaries {
		switch closed, last := r.IntN(3) == 0, pick(r, 1, 3, 40); r.IntN(4) {
		case 0:
			questions = append(questions, aggregate(r, kind, "expanding_%s", object{}, everything))
		case 1:
			questions = append(questions, aggregate(r, kind, fmt.Sprintf("%%s_rolling_%d", last), object{}, func(seen []object, _ time.Time) []object {
				return seen[max(len(seen)-last, 0):]
			}))
		default:
			name, frame := p.window(r, closed)
			questions = append(questions, aggregate(r, kind, "%s"+name, object{"closed": map[bool]string{true: "both", false: "right"}[closed]}, frame))
		}
	}
	if p.events.Created == "" && p.versions == nil {
		questions = append(questions, question{"x__diff_1_offset__max_rolling_3", object{}, func(seen []object, _ time.Time) any {
			values := valuesOf(seen, "x")
			step := func(back int) any { return difference(lagged(values, back), lagged(values, back+1)) }
			return summary("max", []any{step(0), step(1), step(2)})
		}})
	}
	r.Shuffle(len(questions), func(i, j int) { questions[i], questions[j] = questions[j], questions[i] })
	return questions
}

// check asks the questions in one request, and holds one label in every so many to the oracle.
func (p *past) check(t *testing.T, s *server, keys []string, questions []question, every int) {
	names, specs := []string{"user", "shop", "t"}, []object{}
	for i, q := range questions {
		q.options["partition_by"], names = keys, append(names, fmt.Sprint(i, ":", q.name, q.options))
		specs = append(specs, object{"name": "events." + q.name, "as": names[len(names)-1], "options": q.options})
	}
	histories, want := byKey(p.events.rows, keys), make([]object, len(p.labels.rows))
	for row := 0; row < len(want); row += every {
		want[row] = maps.Clone(p.labels.rows[row])
		var seen []object
		at, timed := want[row]["t"].(time.Time)
		if timed {
			seen = p.seen(histories[keyOf(want[row], keys)], at)
		}
		for i, q := range questions {
			want[row][names[3+i]] = q.value(seen, at)
		}
	}
	s.offer(t, p.events, p.labels)
	s.expect(t, object{"features": specs, "at": object{"source": "labels", "time_column": "t", "allow_exact_matches": !p.strict}}, names, want)
}

func TestPointInTime(t *testing.T) {
	tries(t, 12, 120, func(t *testing.T, s *server, seed uint64, r *rand.Rand) {
		size := [][2]int{{40, 60}, {300, 80}, {12, 40}, {100, 100}, pick(r, [2]int{0, 5}, [2]int{5, 0}, [2]int{1, 9}, [2]int{30, 1})}[seed%5]
		p := newPast(r, randomCalendar(r), size[0], size[1], 4, []uint64{0, 1, 0, 2, 0, 3}[seed%6])
		p.check(t, s, pick(r, []string{"user"}, []string{"shop"}, []string{"user", "shop"}, []string{}), p.questions(r), 1)
	})
}

// Alone, a question narrows the history to what its own frames need, and a history in time order is not sorted.
func TestEachQuestionAlone(t *testing.T) {
	tries(t, 3, 60, func(t *testing.T, s *server, seed uint64, r *rand.Rand) {
		p := newPast(r, randomCalendar(r), 200, pick(r, 3, 15, 120), pick(r, 3, 30), []uint64{0, 0, 0, 0, 1, 2}[seed%6])
		// All is in order, or only the start, or each of the table's two batches by itself, or nothing.
		all := p.events.rows
		for _, ordered := range [][][]object{{all}, {all}, {all[:150]}, {all[:101], all[101:]}, nil}[seed%5] {
			slices.SortStableFunc(ordered, func(a, b object) int {
				first, _ := a["ts"].(time.Time)
				second, _ := b["ts"].(time.Time)
				return first.Compare(second)
			})
		}
		for i, row := range p.events.rows {
			row["position"] = i
		}
		keys := pick(r, []string{"user"}, []string{"user", "shop"}, []string{})
		for i, q := range p.questions(r) {
			if i < 8 || !strings.Contains(q.name, "__") {
				p.check(t, s, keys, []question{q}, 1)
			}
		}
	})
}

// Half of the rows have one user, whose history and labels span several batches and tasks.
func TestPointInTimeOnManyRows(t *testing.T) {
	tries(t, 1, 1, func(t *testing.T, s *server, _ uint64, r *rand.Rand) {
		p := newPast(r, calendar{step: time.Hour, slots: 1500, zoned: true}, 70_000, 40_000, 2000, 0)
		p.check(t, s, []string{"user"}, p.questions(r), 3001)
		// Late rows cost the length of the frames, so there are fewer.
		p = newPast(r, calendar{step: time.Hour, slots: 1500}, 600, 9000, 300, 3)
		p.check(t, s, []string{"user"}, p.questions(r), 53)
	})
}

// A source without a time is looked up by those of the keys that it has, beside a history with keys of its own.
func TestPlainLookups(t *testing.T) {
	tries(t, 4, 40, func(t *testing.T, s *server, seed uint64, r *rand.Rand) {
		p, users := newPast(r, randomCalendar(r), 30, 40, 6, 0), newSheet("users", pick(r, 0, 3, 9, 9))
		p.events.Keys = []string{"shop"}
		users.add(r, "user", arrow.PrimitiveTypes.Uint8, 3, func(row int) any { return float64(row % pick(r, 9, 9, 9, 4+int(seed%2)*5)) })
		users.add(r, "tier", feature.Text, 4, func(int) any { return pick(r, "gold", "free") })
		s.offer(t, p.events, p.labels, users)
		request := object{
			"features": []any{"tier", "x__cumcount", "x__sum_aggr", object{"name": "gap", "expr": "request.user - x__cumcount"}},
			"at":       object{"source": "labels", "on": []string{"user", "shop"}, "time_column": "t", "allow_exact_matches": !p.strict},
		}
		if repeatsKey(users.rows, []string{"user"}) {
			s.expectRepeatedKey(t, request)
			return
		}
		var want []object
		for _, label := range p.labels.rows {
			row := maps.Clone(label)
			row["x__cumcount"], row["tier"] = 0.0, lagged(valuesOf(byKey(users.rows, []string{"user"})[keyOf(row, []string{"user"})], "tier"), 0)
			if at, timed := row["t"].(time.Time); timed {
				row["x__cumcount"] = summary("count", valuesOf(p.seen(byKey(p.events.rows, p.events.Keys)[keyOf(row, p.events.Keys)], at), "x"))
				row["x__sum_aggr"] = summary("sum", valuesOf(p.seen(p.events.rows, at), "x"))
			}
			row["gap"], want = difference(row["user"], row["x__cumcount"]), append(want, row)
		}
		s.expect(t, request, []string{"user", "shop", "t", "tier", "x__cumcount", "x__sum_aggr", "gap"}, want)
	})
}

func TestTimesMayBeNumbers(t *testing.T) {
	tries(t, 2, 40, func(t *testing.T, s *server, _ uint64, r *rand.Rand) {
		events, labels := newSheet("events", 20), newSheet("labels", 20)
		events.Time, events.Created = "ts", "loaded"
		for _, column := range []struct {
			of   *sheet
			name string
		}{{events, "ts"}, {events, "loaded"}, {labels, "t"}} {
			column.of.add(r, column.name, pick[arrow.DataType](r, feature.Int64, feature.Float64), 0, func(int) any { return float64(r.IntN(12) - 8) })
		}
		events.add(r, "x", feature.Int64, 0, func(row int) any { return float64(row) })
		for _, label := range labels.rows {
			known := those(events.rows, func(row object) bool {
				return max(row["ts"].(float64), row["loaded"].(float64)) <= label["t"].(float64)
			})
			label["total"] = summary("sum", valuesOf(known, "x"))
		}
		s.offer(t, events, labels)
		s.expect(t, object{
			"features": []object{{"name": "x__cumsum", "as": "total", "options": object{"partition_by": []string{}}}},
			"at":       object{"source": "labels", "time_column": "t"},
		}, []string{"t", "total"}, labels.rows)
	})
}
