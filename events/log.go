package events

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"fletching/config"
	"fletching/connectors"
	"fletching/feature"
	"fletching/internal/sqlexpr"
)

// Format is that of a log's sources in listings.
const Format = "events"

// Env is what logs take from the service.
type Env struct {
	Parser *sqlexpr.Parser
	// Compute runs columns that lie on the same rows.
	Compute   func(columns []*feature.Column) feature.Stream
	Allocator memory.Allocator
	Functions []*Function
	// Sources lists all that a log may read, except views.
	Sources func() []feature.Source
	// View returns the columns of a saved view or step, and their rows. There are none if it does not exist.
	View func(ctx context.Context, name string) ([]feature.Named, feature.Stream, error)
}

// Log is an event log as one snapshot of the data has it.
type Log struct {
	*definition
	env    Env
	opened atomic.Pointer[opened]

	mu sync.Mutex
	// readings has one for each set of filters.
	readings map[string]*reading
}

// SourceName names one of a log's sources.
func SourceName(log string, mode Mode) string { return log + "_" + string(mode) }

// LogOf returns the name of the log, if any, that a source is a mode of.
func LogOf(source feature.Source, mode Mode) (log string, ok bool) {
	log, ok = strings.CutSuffix(source.Name, "_"+string(mode))
	return log, ok && source.Format == Format
}

// Sources returns the sources of a log. It does no I/O. They are refreshed as its own source is, if that is among the others.
func Sources(name string, declared config.EventLog, others []feature.Source, env Env) (sources []feature.Source) {
	definition, err := define(name, declared, env.Functions)
	l := &Log{definition: definition, env: env, readings: map[string]*reading{}}
	for _, mode := range Modes {
		source := feature.Source{Name: SourceName(name, mode), Format: Format, OnlyByName: !slices.Contains(levels, mode)}
		for _, own := range sourcesNamed(l.Source, others) {
			source.Refresh = own.Refresh
		}
		source.Handle, source.Keys = source.Name, map[Mode][]string{Session: {SessionID}, Player: {PlayerID}}[mode]
		source.Names = func(context.Context) ([]string, error) { return l.names(mode, nil), nil }
		source.Open = func(ctx context.Context) (feature.Table, error) {
			if err != nil {
				return nil, err
			}
			own, err := l.source(ctx)
			if err != nil {
				return nil, within("event log "+strconv.Quote(name), err)
			}
			return &Table{l, mode, feature.Fingerprint(own.table.Identity(), source.Name, l.Revision())}, nil
		}
		sources = append(sources, source)
	}
	return sources
}

// Revision changes with the declaration, and with the code of the functions that it names.
func (l *Log) Revision() string {
	var versions []string
	for _, d := range l.detectors {
		versions = append(versions, cmp.Or(d.function, &Function{}).Version)
	}
	for _, name := range slices.Sorted(maps.Keys(l.outputs)) {
		versions = append(versions, cmp.Or(l.outputs[name].function, &Function{}).Version)
	}
	return fingerprint(l.EventLog, versions)
}

// Names lists the columns of a mode: all, or the leading ones and those of some features.
func (l *Log) Names(mode Mode, features []string) ([]string, error) {
	for _, name := range features {
		if o := cmp.Or(l.outputs[name], l.byName[name].output); o == nil || !enabled(o.Enabled) {
			known := slices.DeleteFunc(slices.Sorted(maps.Keys(l.outputs)), func(name string) bool { return !enabled(l.outputs[name].Enabled) })
			return nil, feature.Unknown(feature.NotFound, "feature", name, known)
		}
	}
	return l.names(mode, features), nil
}

// Outputs returns the names that some features and their sub-features have in the long table.
func (l *Log) Outputs(features []string) (names []any) {
	for _, c := range l.columns {
		if c.among(features) && !slices.Contains(names, any(c.output.name)) {
			names = append(names, c.output.name)
		}
	}
	return names
}

// Description returns that of a feature's column, if it has one.
func (l *Log) Description(name string) string {
	return cmp.Or(l.byName[name].output, &output{}).Description
}

// Close frees the log's temporary files now, rather than when it is collected. Nothing may be reading it.
func (l *Log) Close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, r := range l.readings {
		r.spool.close()
	}
}

// reading returns the one reading of the log under the filters of ctx. A light one leaves out the objects.
func (l *Log) reading(ctx context.Context, light bool) (*reading, error) {
	filters := []Filter{{SkipBadRows: l.SkipBadRows}}
	for _, given := range feature.EventFilters(ctx) {
		filter, err := ParseFilter(given)
		if err != nil {
			return nil, err
		}
		filters = append(filters, filter)
	}
	s, err := newSieve(filters...)
	if err != nil {
		return nil, err
	}
	// Which rows are skipped depends on their objects.
	light = light && !s.skipBadRows
	key := fingerprint(filters, light)
	l.mu.Lock()
	defer l.mu.Unlock()
	if r := l.readings[key]; r != nil {
		return r, nil
	}
	r := &reading{Log: l, sieve: s, light: light, spool: &spool{}}
	if r.origin, err = l.newOrigin(ctx); err == nil && !light {
		r.members, err = l.members(ctx)
	}
	if err != nil {
		return nil, within("event log "+strconv.Quote(l.name), err)
	}
	l.readings[key] = r
	return r, nil
}

// members returns the values within objects that the declaration reads.
func (l *Log) members(ctx context.Context) (all []member, err error) {
	if slices.ContainsFunc(l.columns, func(c column) bool { return c.units != nil && c.Unit == "" }) {
		all = []member{levelMember}
	}
	var names []string
	for _, text := range l.expressions() {
		parsed, err := l.env.Parser.Parse(ctx, text)
		if err != nil {
			return nil, within(strconv.Quote(connectors.Clip(text)), err)
		}
		names = append(names, parsed.Inputs()...)
	}
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		if m, ok := memberNamed(name); ok {
			all = append(all, m)
		}
	}
	return all, nil
}

// Table is one of a log's sources.
type Table struct {
	*Log
	mode     Mode
	identity string
}

// Columns implements feature.Table.
func (t *Table) Columns() []string { return t.names(t.mode, nil) }

// Identity implements feature.Table.
func (t *Table) Identity() string { return t.identity }

// Compose implements feature.Composed.
func (t *Table) Compose(ctx context.Context, names []string) (*feature.Rows, []*feature.Column, error) {
	r, err := t.reading(ctx, false)
	if err != nil {
		return nil, nil, err
	}
	var whole view
	switch t.mode {
	case Raw:
		whole, err = r.raw(ctx)
	case Processed:
		whole, err = r.processed(ctx)
	case Features:
		whole, err = r.long(ctx)
	default:
		whole, err = r.level(ctx, t.mode, names, nil)
		if err == nil {
			whole.rows = whole.rows.AsSource(SourceName(t.name, t.mode))
		}
	}
	if err != nil {
		return nil, nil, err
	}
	r.warnOfSource(ctx)
	return whole.rows, whole.all(names...), nil
}

// Describe implements feature.Table.
func (t *Table) Describe(ctx context.Context, names []string) (feature.Description, error) {
	rows, columns, err := t.Compose(ctx, names)
	if err != nil {
		return feature.Description{}, err
	}
	return describe(rows.Count, feature.TypesOf(columns), isRefreshed(rows, columns)), nil
}

// Scan implements feature.Table.
func (t *Table) Scan(mem memory.Allocator, names []string) feature.Stream {
	return func(ctx context.Context, emit func(arrow.RecordBatch) error) error {
		// A plan needs a column.
		all := append(slices.Clip(names), t.Columns()[0])
		_, columns, err := t.Compose(ctx, all)
		if err != nil {
			return err
		}
		return computed(t.name, all, columns, t.env.Compute(columns)).table.Scan(mem, names)(ctx, emit)
	}
}
