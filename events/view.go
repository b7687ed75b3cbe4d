package events

import (
	"context"
	"maps"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"fletching/config"
	"fletching/feature"
	"fletching/internal/vector"
)

// allEvents, among names, stands for every event.
const allEvents = "all_events"

// view is some rows, and named columns on them or on the rows that they were filtered from.
type view struct {
	rows    *feature.Rows
	columns map[string]*feature.Column
	// For events, generated says that some may be, and sessions is at least the number of sessions.
	generated bool
	sessions  int64
	// kinds has those of each member, whose column is as appendValue spells it.
	kinds      map[string]kinds
	vocabulary vocabulary
}

func scanned(ctx context.Context, source string, t feature.Table) (view, error) {
	rows, columns, err := feature.Scan(ctx, source, t, t.Columns()...)
	all := view{rows: rows, columns: map[string]*feature.Column{}}
	for i, c := range columns {
		c.Origin = feature.Origin{Feature: t.Columns()[i], Group: "source"}
		all.columns[c.Origin.Feature] = c
	}
	return all, err
}

func (v view) column(name string) *feature.Column {
	c := v.columns[name]
	if c == nil {
		known := slices.DeleteFunc(slices.Sorted(maps.Keys(v.columns)), func(name string) bool { return name[0] == '#' })
		fault := feature.Unknown(feature.Invalid, "column", name, known)
		fault.Message += "; name a value within an event as event_data.KEY"
		return feature.Failed(fault)
	}
	return v.rows.Adopt(c)
}

func (v view) all(names ...string) []*feature.Column {
	columns := make([]*feature.Column, len(names))
	for i, name := range names {
		columns[i] = v.column(name)
	}
	return columns
}

func (v view) filter(where *feature.Column) view {
	if where != nil {
		v.rows = v.rows.Filter(where)
	}
	return v
}

func (v view) fromGame() *feature.Column {
	if !v.generated {
		return nil
	}
	return feature.Equal(v.column(eventSource.String()), feature.Constant(game, feature.Text))
}

// named is true for the events that have one of some names.
func (v view) named(names []string) *feature.Column {
	among := feature.Constant(slices.Contains(names, allEvents), feature.Bool)
	for i, name := range names {
		if same := feature.Equal(v.column(eventName.String()), feature.Constant(name, feature.Text)); i == 0 && !slices.Contains(names, allEvents) {
			among = same
		} else {
			among = feature.Or(among, same)
		}
	}
	return among
}

// both and only take nil for a condition that every row passes.
func both(a, b *feature.Column) *feature.Column {
	switch {
	case a == nil:
		return b
	case b == nil:
		return a
	}
	return feature.And(a, b)
}

func only(c, where *feature.Column) *feature.Column {
	if where == nil || c.Type.ID() == arrow.NULL {
		return c
	}
	return feature.Mask(c, where)
}

// watched is true for those of the events that pass where, and that are to be seen. It is nil if all are.
func (r *reading) watched(ctx context.Context, v view, w config.Watching, where *feature.Column) *feature.Column {
	if len(w.Events) > 0 && !slices.Contains(w.Events, allEvents) {
		where = both(where, v.named(w.Events))
	}
	if versions := (Values{Min: w.MinVersion, Max: w.MaxVersion}); w.MinVersion+w.MaxVersion != "" {
		test, _ := amongVersions(versions)
		where = both(where, textPassing(fingerprint(versions), v.column(logVersion.String()), test))
	}
	if w.Where != "" {
		where = feature.And(both(where, feature.Constant(true, feature.Bool)), r.expression(ctx, w.Where, v, where))
	}
	return where
}

// expression sees nulls on the rows that fail where, so that the data of other events cannot make it fail.
func (r *reading) expression(ctx context.Context, text string, v view, where *feature.Column) *feature.Column {
	return r.bind(ctx, text, v.rows, func(name string) *feature.Column { return r.input(ctx, v, name, where) })
}

func (r *reading) bind(ctx context.Context, text string, rows *feature.Rows, input func(name string) *feature.Column) *feature.Column {
	parsed, err := r.env.Parser.Parse(ctx, text)
	if err != nil {
		return feature.Failed(err)
	}
	inputs := make([]*feature.Column, len(parsed.Inputs()))
	for i, name := range parsed.Inputs() {
		inputs[i] = input(name)
	}
	bound, err := parsed.Bind(ctx, rows, inputs)
	if err != nil {
		return feature.Failed(err)
	}
	return bound
}

// apply binds an expression whose one input is x.
func (r *reading) apply(ctx context.Context, text string, x *feature.Column) *feature.Column {
	return r.bind(ctx, text, x.Rows, func(string) *feature.Column { return x })
}

// textPassing and numbersPassing test a column in Go. Key stands for the test in fingerprints.
func textPassing(key string, c *feature.Column, test func([]byte) bool) *feature.Column {
	return passing(key, c, func(values arrow.Array) func(int) bool {
		text, last, passed := values.(*array.String), "", test(nil)
		return func(row int) bool {
			if value := text.Value(row); value != last {
				last, passed = value, test([]byte(value))
			}
			return passed
		}
	})
}

func numbersPassing(key string, c *feature.Column, test func(int64) bool) *feature.Column {
	return passing(key, c, func(values arrow.Array) func(int) bool {
		numbers := vector.View[int64](values)
		return func(row int) bool { return test(numbers[row]) }
	})
}

func passing(key string, c *feature.Column, tester func(arrow.Array) func(row int) bool) *feature.Column {
	run := func(_ context.Context, mem memory.Allocator, args []arrow.Array) (arrow.Array, error) {
		bits, buffer := vector.AllocateBits(mem, args[0].Len())
		defer buffer.Release()
		passes := tester(args[0])
		for row := range args[0].Len() {
			vector.Put(bits, row, passes(row))
		}
		return vector.Wrap(feature.Bool, args[0].Len(), nil, buffer), nil
	}
	return feature.Computed(feature.Opaque{Name: "events passing " + key, RowWise: true, Run: run}, feature.Bool, c)
}

// blamed gives a feature's name to its error, or to the columns that were made for it.
func blamed(name string, columns ...*feature.Column) error {
	for _, c := range columns {
		if c != nil && c.Err != nil {
			return feature.Blame(name, c.Err)
		}
	}
	columns = slices.DeleteFunc(slices.Clone(columns), func(c *feature.Column) bool { return c == nil })
	feature.Walk(columns, func(c *feature.Column) bool { return c.Origin.Group != "" }, func(c *feature.Column) {
		c.Origin = feature.Origin{Feature: name, Group: Format, Version: "1"}
	})
	return nil
}
