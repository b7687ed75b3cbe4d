package events

import (
	"context"
	"maps"
	"slices"
	"strings"

	"fletching/feature"
)

// keyNames are the columns that tell the rows of each level apart. A level's view has its own and those of the levels above.
var keyNames = map[Mode]string{Session: sessionColumn, Player: playerColumn, Population: "#population"}

// builder describes some features of one level. Its rows are the events, reduced by the level's key. A value that lies on other
// rows, such as a per-count feature or another level's, comes from a side that is joined to those.
type builder struct {
	*reading
	ctx    context.Context
	level  Mode
	events view
	// within names the features that are being described around this one.
	within []string

	key   feature.Named
	base  *feature.Rows
	sides []side
	joins []*feature.Rows

	planned map[string]pending
	// measured has the results of each output's measures, which its units share.
	measured map[*output]measured
	// above has the names that are wanted of each higher level, and higher their columns.
	above  map[Mode][]string
	higher map[Mode]view
	// lower has what each aggregate of a lower level reads.
	lower map[*output]view
}

// side has one row, at most, for each value of a level's key.
type side struct {
	key   *feature.Column
	level Mode
}

// pending gives a column once the sides have been joined.
type pending func() *feature.Column

type measured struct {
	results []*feature.Column
	// key and unit lie on the rows of the results.
	key, unit *feature.Column
	finish    finish
}

// level returns some columns of a level, and its keys.
func (r *reading) level(ctx context.Context, level Mode, names, within []string) (view, error) {
	events, err := r.processed(ctx)
	if err != nil {
		return view{}, err
	}
	b := &builder{
		reading: r, ctx: ctx, level: level, events: events, within: within,
		planned: map[string]pending{}, measured: map[*output]measured{}, above: map[Mode][]string{}, higher: map[Mode]view{}, lower: map[*output]view{},
	}
	b.key = feature.Named{Name: keyNames[level], Column: keyOf(events, level)}
	b.base = b.reduce(feature.Size, b.key.Column).Rows
	for _, name := range names {
		if _, err := b.plan(name); err != nil {
			return view{}, err
		}
	}
	if err := b.join(); err != nil {
		return view{}, err
	}
	all := view{columns: map[string]*feature.Column{}}
	for _, higher := range levels[slices.Index(levels, level):] {
		all.columns[keyNames[higher]] = b.carry(b.baseKey(higher))
	}
	all.rows = all.columns[keyNames[level]].Rows
	for _, name := range names {
		all.columns[name] = b.planned[name]()
		if err := blamed(name, all.columns[name]); err != nil {
			return view{}, err
		}
	}
	return all, nil
}

func keyOf(v view, level Mode) *feature.Column {
	if level == Population {
		return v.rows.Repeat(feature.Int(0))
	}
	return v.column(keyNames[level])
}

func (b *builder) reduce(kind feature.Kind, c *feature.Column) *feature.Column {
	return b.sized(feature.Reduce(of(kind), c, b.key), 1)
}

// sized tells the planner that a reduction has only so many rows for each key. It would otherwise reserve one for each event.
func (b *builder) sized(reduced *feature.Column, each int) *feature.Column {
	keys := b.events.sessions
	if b.level == Population {
		keys = 1
	}
	if reduced.Err == nil {
		reduced.Rows.Count = min(reduced.Rows.Count, keys*int64(each))
	}
	return reduced
}

func (b *builder) baseKey(level Mode) *feature.Column {
	switch level {
	case b.level:
		return b.base.KeyColumns()[0].Column
	case Population:
		return b.base.Repeat(feature.Int(0))
	}
	return b.reduce(feature.First, b.events.column(keyNames[level]))
}

// beside notes that key's rows are needed, unless they are the level's own.
func (b *builder) beside(key *feature.Column, level Mode) {
	if key.Rows.ID != b.base.ID && b.sideOf(key) < 0 {
		b.sides = append(b.sides, side{key, level})
	}
}

func (b *builder) sideOf(c *feature.Column) int {
	return slices.IndexFunc(b.sides, func(s side) bool { return s.key.Rows.ID == c.Rows.ID })
}

func (b *builder) join() (err error) {
	for _, level := range slices.Sorted(maps.Keys(b.above)) {
		if b.higher[level], err = b.reading.level(b.ctx, level, b.above[level], b.within); err != nil {
			return err
		}
		b.beside(b.higher[level].column(keyNames[level]), level)
	}
	keyed := func(key *feature.Column) feature.Side {
		return feature.Side{Rows: key.Rows, Keys: []feature.Named{{Name: keyColumn, Column: key}}}
	}
	for _, s := range b.sides {
		joined, err := feature.JoinRows(feature.Left, keyed(b.carry(b.baseKey(s.level))), keyed(s.key))
		if err != nil {
			return err
		}
		joined.Count = b.base.Count
		b.joins = append(b.joins, joined)
	}
	return nil
}

// carry brings a column of the level's own rows, or of a side's, onto the rows that have been joined so far.
func (b *builder) carry(c *feature.Column) *feature.Column {
	if c.Err != nil {
		return c
	}
	at := b.sideOf(c)
	if at >= 0 {
		c = b.joins[at].FromRight(c)
	}
	for _, joined := range b.joins[at+1:] {
		c = joined.FromLeft(c)
	}
	return c
}

// plan notes all that a column needs, whatever levels its feature is listed at.
func (b *builder) plan(name string) (_ pending, err error) {
	if later := b.planned[name]; later != nil {
		return later, nil
	}
	var later pending
	c, known := b.byName[name]
	switch {
	case isLead(name):
		later, err = b.lead(name)
	case !known:
		return nil, feature.Unknown(feature.NotFound, "feature", name, slices.Sorted(maps.Keys(b.byName)))
	case slices.Contains(b.within, name):
		return nil, feature.Errorf(feature.Invalid, "it stands on itself: %s", strings.Join(append(b.within, name), " → "))
	default:
		outer := b.within
		b.within = append(slices.Clip(outer), name)
		later, err = b.feature(c)
		b.within = outer
	}
	if err != nil {
		return nil, feature.Blame(name, err)
	}
	var made *feature.Column
	b.planned[name] = func() *feature.Column {
		if made == nil {
			if made = later(); known {
				made = b.returned(b.ctx, c.ReturnType, made)
			}
		}
		return made
	}
	return b.planned[name], nil
}

func (b *builder) lead(name string) (pending, error) {
	var c *feature.Column
	switch {
	case name == SessionCount:
		c = b.reduce(feature.Distinct, b.events.column(sessionColumn))
	case name == PlayerCount:
		c = b.reduce(feature.Distinct, b.events.column(playerColumn))
	case !slices.Contains(leads[b.level], name):
		return nil, feature.Errorf(feature.Invalid, "the %s level has no such column", b.level)
	case name == PlayerID:
		c = b.reduce(feature.First, b.events.column(userID.String()))
	default:
		c = b.reduce(feature.First, b.events.column(sessionID.String()))
	}
	return func() *feature.Column { return b.carry(c) }, blamed(name, c)
}

func (b *builder) feature(c column) (pending, error) {
	switch {
	case c.Type == derived:
		return b.derived(c)
	case c.Of != "":
		return b.fromBelow(c)
	}
	m, known := b.measured[c.output]
	if !known {
		var err error
		if m, err = b.measure(c.output); err != nil {
			return nil, err
		}
		b.measured[c.output] = m
	}
	results, key := slices.Clone(m.results), m.key
	if c.units != nil {
		for i, result := range results {
			own := feature.Mask(result, feature.Equal(m.unit, feature.Int(int64(c.unit))))
			results[i] = b.sized(feature.Reduce(of(feature.First), own, feature.Named{Name: keyColumn, Column: m.key}), 1)
		}
		if err := blamed(c.name(), results...); err != nil {
			return nil, err
		}
		key = results[0].Rows.KeyColumns()[0].Column
	}
	b.beside(key, b.level)
	return func() *feature.Column {
		for i, result := range results {
			results[i] = b.carry(result)
		}
		return m.finish(results)
	}, nil
}

// measure reduces the events by the level's key, and by the unit of a per-count feature.
func (b *builder) measure(o *output) (done measured, err error) {
	watching := o.Watching
	if o.Target != nil {
		watching.Events = o.Target
	} else if watching.Events == nil && o.function != nil {
		watching.Events = o.function.Events
	}
	b.warnOfFeature(b.ctx, o, b.events.vocabulary, watching.Events)
	m := measurer{reading: b.reading, output: o, ctx: b.ctx, events: b.events, level: b.level, key: b.key.Column, seen: b.watched(b.ctx, b.events, watching, nil)}
	keys, each := []feature.Named{b.key}, 1
	if o.units != nil {
		// The events of all other units share a null one.
		m.unit, each = b.unitOf(b.ctx, o, b.events), o.units.Max-o.units.Min+2
		m.unit = feature.Mask(m.unit, feature.And(feature.LessEqual(feature.Int(int64(o.units.Min)), m.unit), feature.LessEqual(m.unit, feature.Int(int64(o.units.Max)))))
		keys = append(keys, feature.Named{Name: unitColumn, Column: m.unit})
	}
	if err := blamed(o.name, m.seen, m.unit); err != nil {
		return done, err
	}
	if o.function != nil {
		return m.extract()
	}
	measures, finish := m.measures()
	for _, one := range measures {
		done.results = append(done.results, b.sized(feature.Reduce(one.statistic, one.values, keys...), each))
	}
	if err := blamed(o.name, done.results...); err != nil {
		return done, err
	}
	rows := done.results[0].Rows
	reduced := feature.Columns(rows.KeyColumns())
	done.key, done.unit, done.finish = reduced[0], reduced[len(reduced)-1], finish
	return done, nil
}

func (m measurer) extract() (measured, error) {
	unit, seen := feature.Int(0), m.seen
	if m.unit != nil {
		unit, seen = m.unit, both(seen, feature.Not(feature.IsNull(m.unit)))
	}
	results, err := m.extracted(m.ctx, m.output, m.events.filter(seen), m.key, unit)
	if err != nil {
		return measured{}, err
	}
	return measured{results.all(m.function.Results[m.part].Name), results.column(keyColumn), results.column(unitColumn), finishOf(feature.Statistic{})}, nil
}
