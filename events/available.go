package events

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"fletching/feature"
	"fletching/internal/vector"
)

// The methods below read the game's own events, under the filters of their context.

// IDs lists the sessions or the players, in order. The events that have no player add none.
func (l *Log) IDs(ctx context.Context, of string) ([]string, error) {
	return l.distinct(ctx, cmp.Or(of, "session"), map[string]field{"session": sessionID, "player": userID})
}

// Versions lists those of the log, the app or the branch, from the lowest.
func (l *Log) Versions(ctx context.Context, of string) ([]string, error) {
	versions, err := l.distinct(ctx, cmp.Or(of, "log"), map[string]field{"log": logVersion, "app": appVersion, "branch": appBranch})
	slices.SortStableFunc(versions, func(a, b string) int { return parseVersion(a).compare(parseVersion(b)) })
	return versions, err
}

func (l *Log) distinct(ctx context.Context, of string, fields map[string]field) ([]string, error) {
	f, known := fields[of]
	if !known {
		return nil, feature.Unknown(feature.Invalid, "kind", of, slices.Sorted(maps.Keys(fields)))
	}
	r, events, err := l.rawEvents(ctx, true)
	if err != nil {
		return nil, err
	}
	r.warnOfSource(ctx)
	values, key := []string{}, feature.Named{Name: of, Column: events.column(f.String())}
	err = l.env.Compute(feature.Columns(events.rows.Reduce(key).KeyColumns()))(ctx, func(batch arrow.RecordBatch) error {
		text := batch.Column(0).(*array.String)
		for row := range text.Len() {
			if text.IsValid(row) {
				values = append(values, strings.Clone(text.Value(row)))
			}
		}
		return nil
	})
	return values, err
}

func (l *Log) rawEvents(ctx context.Context, light bool) (*reading, view, error) {
	r, err := l.reading(ctx, light)
	if err != nil {
		return nil, view{}, err
	}
	events, err := r.raw(ctx)
	return r, events, err
}

// Dates are the earliest and the latest time of some events, or nil if there are none.
type Dates struct {
	Min *time.Time `json:"min"`
	Max *time.Time `json:"max"`
}

// Dates spans the events.
func (l *Log) Dates(ctx context.Context) (Dates, error) {
	r, events, err := l.rawEvents(ctx, true)
	if err != nil {
		return Dates{}, err
	}
	r.warnOfSource(ctx)
	census, err := r.census(ctx, events)
	return census.Dates, err
}

// Census describes the events that the features are made of.
type Census struct {
	Dates    Dates `json:"dates"`
	Sessions int64 `json:"sessions"`
	// Skipped counts the rows that could not be read, and FirstSkipped says why some could not.
	Skipped      int64    `json:"skipped"`
	FirstSkipped []string `json:"first_skipped,omitempty"`
}

// Census shares its reading of the source with the log's sources. With generated it counts those events too.
func (l *Log) Census(ctx context.Context, generated bool) (Census, error) {
	r, events, err := l.rawEvents(ctx, false)
	if err == nil && generated {
		events, err = r.processed(ctx)
	}
	if err != nil {
		return Census{}, err
	}
	return r.census(ctx, events)
}

func (r *reading) census(ctx context.Context, events view) (Census, error) {
	census, times := Census{Skipped: r.surveyed.Skipped.Count, FirstSkipped: r.surveyed.Skipped.First}, events.column(timestamp.String())
	columns := []*feature.Column{
		feature.Reduce(of(feature.Min), times), feature.Reduce(of(feature.Max), times), feature.Reduce(of(feature.Distinct), events.column(sessionColumn)),
	}
	err := r.env.Compute(columns)(ctx, func(batch arrow.RecordBatch) error {
		if value := func(i int) int64 { return vector.View[int64](batch.Column(i))[0] }; batch.NumRows() > 0 {
			census.Dates, census.Sessions = Dates{new(timeOf(value(0))), new(timeOf(value(1)))}, value(2)
		}
		return nil
	})
	return census, err
}

// Period returns the first and the last time that the filter lets an event have, where it sets those.
func (f Filter) Period() (dates Dates) {
	low, high := (&sieve{filters: []Filter{f}}).period().ends(0, func(moment time.Time) any { return &moment })
	dates.Min, _ = low.(*time.Time)
	dates.Max, _ = high.(*time.Time)
	return dates
}
