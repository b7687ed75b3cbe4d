package resolver

import (
	"cmp"
	"slices"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"fletching/feature"
)

// lookBack turns a node's columns on its history into their values at each row of the at table.
func (s *session) lookBack(n *node, parts []feature.Named) ([]feature.Named, error) {
	leaks := &leakCheck{n: n, learnt: s.learnt}
	timeline, err := s.timeline(n, leaks)
	if err != nil {
		return nil, err
	}
	limit := n.lookup.tolerance
	if ttl := n.relation.TTL; limit == nil || ttl != nil && shorter(ttl, limit) {
		limit = ttl
	}
	looked := slices.Clone(parts)
	for i, part := range parts {
		c := part.Column
		switch {
		case n.column == "" && aggregates(c, n.group.Timing):
			leaks.aggregate(c)
			if c = timeline.Replay(c); n.group.Timing == feature.AtLatestRow {
				c = timeline.Fresh(c, limit)
			}
		case n.column == "" && n.group.Timing == feature.UpToTime:
			return nil, feature.Errorf(feature.Invalid, "at a point in time it must be a single aggregate; pick one column with ~ or, in Go, give its group the Timing AtLatestRow")
		default:
			leaks.columns(c)
			c = timeline.Fresh(timeline.Recall(c), limit)
		}
		if err := cmp.Or(leaks.err, c.Err); err != nil {
			return nil, err
		}
		stamp(c, n.origin())
		looked[i].Column = c
	}
	n.reduces = false
	return looked, nil
}

func shorter(a, b feature.Tolerance) bool {
	spanA, okA := a.(time.Duration)
	spanB, okB := b.(time.Duration)
	return okA && okB && spanA < spanB
}

// aggregates reports whether a column is an aggregate to take up to each time, rather than a value at the latest row.
func aggregates(c *feature.Column, timing feature.Timing) bool {
	switch op := c.Op.(type) {
	case feature.Aggregate:
		return true
	case feature.Window:
		return timing == feature.UpToTime || op.Statistic.Kind == feature.First || op.Statistic.Kind == feature.Last && op.Frame.Extent == feature.Whole
	}
	return false
}

func (s *session) timeline(n *node, leaks *leakCheck) (*feature.Timeline, error) {
	from := n.relation
	if from.unfit != "" {
		return nil, feature.Errorf(feature.Invalid, "at a point in time it could leak the future: %q %s", from.label(), from.unfit)
	}
	lists, _, err := s.buildAll(n.lookup.nodes(), from.rows, false)
	if err != nil {
		return nil, err
	}
	built := map[*node]feature.Named{}
	for i, part := range n.lookup.nodes() {
		built[part] = lists[i][0]
	}
	probe, history := feature.Side{Rows: s.at.rows}, feature.Side{Rows: from.rows}
	for _, key := range n.lookup.keys {
		history.Keys, probe.Keys = append(history.Keys, built[key]), append(probe.Keys, s.at.named(key.plainName()))
	}
	if n.lookup.time != nil {
		leaks.time, history.Time = built[n.lookup.time].Column, inZone(built[n.lookup.time], from.Timezone)
		if probe.Time, err = s.probeTime(feature.Zoned(history.Time.Column.Type)); err != nil {
			return nil, err
		}
	}
	strict := s.request.At.AllowExactMatches != nil && !*s.request.At.AllowExactMatches
	timeline := feature.NewTimeline("at", probe, history, from.versions, strict)
	leaks.rows(from.rows)
	leaks.columns(feature.Columns(slices.Concat(lists...))...)
	if n.lookup.where == nil {
		return timeline, nil
	}
	condition := built[n.lookup.where].Column
	return timeline.Where(condition), checkCondition(whereOption, condition)
}

// probeTime returns the time of each row of the at table. Only a live call may leave it to be now.
func (s *session) probeTime(zoned bool) (feature.Named, error) {
	switch at := s.request.At; {
	case s.at.Time != "":
		time := inZone(s.at.named(s.at.Time), cmp.Or(at.Timezone, s.at.Timezone))
		if id := time.Column.Type.ID(); zoned && !feature.Zoned(time.Column.Type) && (id == arrow.TIMESTAMP || id == arrow.DATE32) {
			return time, feature.Errorf(feature.Invalid, `its source's time has a zone, and %q of %q has none; add "timezone": "UTC" to at, or declare that source's timezone`,
				time.Name, cmp.Or(at.Source, feature.RequestSource))
		}
		return time, nil
	case s.snapshot.Batch == nil:
		return feature.Named{}, feature.Errorf(feature.Invalid, "at needs a time_column, the time of each row of %q", at.Source)
	}
	return feature.Named{Name: "now", Column: feature.Now(s.at.rows, zoned)}, nil
}

var errOrderedOnResult = feature.Errorf(feature.Invalid, "it goes by order_by, but at a point in time it would run across the rows of the at table, "+
	"and not its source's history; keep its result as a label with keys and a time and look that up or, in Go, give its group a Timing")

func readsOtherRows(c *feature.Column) bool {
	_, isWindow := c.Op.(feature.Window)
	op, isCode := c.Op.(feature.Opaque)
	return isWindow || isCode && !op.RowWise
}
