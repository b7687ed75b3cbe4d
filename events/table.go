package events

import (
	"context"
	"runtime"
	"slices"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"fletching/feature"
	"fletching/internal/batches"
	"fletching/internal/parallel"
)

var timeType = &arrow.TimestampType{Unit: arrow.Microsecond, TimeZone: "UTC"}

func timeOf(micros int64) time.Time { return time.UnixMicro(micros).UTC() }

func storedType(name string) arrow.DataType {
	switch {
	case name == timestamp.String():
		return timeType
	case slices.Contains(numberColumns[:], name):
		return feature.Int64
	}
	return feature.Text
}

// survey is what planning needs to know of some events. The store remembers it.
type survey struct {
	Rows, Sessions, ObjectBytes int64
	// Generated says that some of them are.
	Generated bool
	// Kinds has those of each member.
	Kinds      []kinds
	Skipped    faults
	Vocabulary vocabulary
}

func (s *survey) add(more survey) {
	s.Rows, s.Generated = s.Rows+more.Rows, s.Generated || more.Generated
	s.Skipped.add(more.Skipped)
	s.Vocabulary.add(more.Vocabulary)
	for i, found := range more.Kinds {
		s.Kinds[i] |= found
	}
}

// chunks are sorted events.
type chunks interface {
	summary() (_ survey, chunks int)
	// columns returns some of one chunk's, for the caller to release even after an error. Members are as appendValue spells them.
	columns(mem memory.Allocator, chunk int, names []string) ([]arrow.Array, error)
}

func (s *sorted) summary() (survey, int) { return s.survey, len(s.chunks) }

// table lets a plan scan chunks.
type table struct {
	*reading
	identity    string
	unversioned bool

	load   func(context.Context) (chunks, error)
	survey survey
	names  []string
}

// scan returns all the table's columns. It loads the chunks now, unless the store remembers their survey.
func (t *table) scan(ctx context.Context, load func(context.Context) (chunks, error)) (view, error) {
	learn := func() (found survey, err error) {
		loaded, err := load(ctx)
		if err == nil {
			found, _ = loaded.summary()
		}
		return found, err
	}
	t.load, t.names = load, slices.Concat(Columns[:], numberColumns[2:])
	for _, m := range t.members {
		t.names = append(t.names, m.name)
	}
	var err error
	if t.survey, err = feature.Recall(ctx, fingerprint(t.identity, t.names), !t.unversioned, nil, learn); err != nil {
		return view{}, err
	}
	all, err := scanned(ctx, t.origin.Name, t)
	all.generated, all.sessions, all.vocabulary, all.kinds = t.survey.Generated, t.survey.Sessions, t.survey.Vocabulary, map[string]kinds{}
	for i, m := range t.members {
		all.kinds[m.name] = t.survey.Kinds[i]
	}
	return all, err
}

func (t *table) Columns() []string { return t.names }

func (t *table) Identity() string { return t.identity }

func (t *table) Describe(ctx context.Context, names []string) (feature.Description, error) {
	types := make([]arrow.DataType, len(names))
	for i, name := range names {
		types[i] = storedType(name)
	}
	description := describe(t.survey.Rows, types, t.unversioned)
	description.Estimated, description.Columnar = false, true
	if i := slices.Index(names, eventData.String()); i >= 0 {
		description.Bytes[i] = t.survey.ObjectBytes
	}
	_, err := t.origin.unversioned(ctx)
	return description, err
}

func (t *table) Scan(mem memory.Allocator, names []string) feature.Stream {
	return func(ctx context.Context, emit func(arrow.RecordBatch) error) error {
		loaded, err := t.load(ctx)
		if err != nil {
			return err
		}
		_, count := loaded.summary()
		parts := make([]feature.Stream, count)
		for chunk := range parts {
			parts[chunk] = func(ctx context.Context, emit func(arrow.RecordBatch) error) error {
				// The last column gives the number of rows, even if no other is wanted.
				all, err := loaded.columns(mem, chunk, append(slices.Clip(names), rowColumn))
				defer batches.Release(all)
				if err != nil {
					return err
				}
				batch := batches.New(all[:len(names)], all[len(names)].Len())
				defer batch.Release()
				return batches.Slices(batch, feature.BatchRows)(ctx, emit)
			}
		}
		return parallel.Concat(parts, runtime.GOMAXPROCS(0), 2)(ctx, emit)
	}
}
