package events

import (
	"bytes"
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"fletching/feature"
	"fletching/internal/tabular"
	"fletching/internal/vector"
)

// detection passes on the row of each event that triggers a detector, in order, with the data of the event to generate.
type detection func(ctx context.Context, trigger func(row int64, data []byte) error) error

// detect returns the source's events and the generated ones.
func (r *reading) detect(ctx context.Context) (view, error) {
	played, err := r.played(ctx)
	if err != nil {
		return view{}, err
	}
	t := &table{reading: r, identity: played.rows.ID}
	detections := make([]detection, len(r.detectors))
	for i, d := range r.detectors {
		var columns []*feature.Column
		if detections[i], columns, err = r.detection(ctx, d, played); err != nil {
			return view{}, err
		}
		function := cmp.Or(d.function, &Function{Version: "built in"})
		t.identity = fingerprint(t.identity, d.name, d.Detector, feature.IDs(columns), function.Version)
		t.unversioned = t.unversioned || function.Version == "" || isRefreshed(played.rows, columns)
	}
	var once lazy[chunks]
	return t.scan(ctx, func(ctx context.Context) (chunks, error) {
		return once.get(func() (chunks, error) { return r.generate(ctx, detections) })
	})
}

// detection also returns the columns that the detector reads.
func (r *reading) detection(ctx context.Context, d detector, played view) (detection, []*feature.Column, error) {
	if d.Events = slices.Concat(d.Events, d.Sequence); len(d.Events) == 0 && d.function != nil {
		d.Events = d.function.Events
	}
	r.warnOfNames(ctx, d.name, played.vocabulary, d.Events)
	r.warnOfKeys(ctx, d.name, played.vocabulary, d.Events, slices.AppendSeq([]string{d.Where, d.Same}, maps.Values(d.Data))...)
	where := r.watched(ctx, played, d.Watching, nil)
	if err := blamed(d.name, where); err != nil {
		return nil, nil, err
	}
	seen := played.filter(where)
	if d.function != nil {
		columns := seen.all(slices.Concat([]string{sessionColumn, rowColumn}, Columns[:])...)
		return r.pythonDetection(d, columns), columns, nil
	}
	columns := append(seen.all(rowColumn, sessionColumn, timestamp.String(), eventName.String()), r.expression(ctx, cmp.Or(d.Same, "0"), seen, nil))
	keys := slices.Sorted(maps.Keys(d.Data))
	for _, key := range keys {
		columns = append(columns, r.expression(ctx, d.Data[key], seen, nil))
	}
	p, err := d.pattern()
	return func(ctx context.Context, trigger func(int64, []byte) error) error {
		m := matcher{pattern: p, keys: keys, trigger: trigger}
		return r.env.Compute(columns)(ctx, m.take)
	}, columns, cmp.Or(err, blamed(d.name, columns...))
}

// pattern is what the latest events that a detector has seen must look like. A condition has the empty one.
type pattern struct {
	steps []string
	// within bounds the microseconds from the first step to the last, and gap is the least since the event before.
	within, gap int64
}

func (d detector) pattern() (p pattern, err error) {
	micros := func(setting, text string) int64 {
		if text == "" || err != nil {
			return 0
		}
		var length time.Duration
		if length, err = feature.ParseDuration(text); err != nil || length < time.Microsecond {
			err = feature.Errorf(feature.Invalid, "%s must be a duration such as 30s, not %q", setting, text)
		}
		return length.Microseconds()
	}
	p = pattern{d.Sequence, micros("within", d.Within), micros("gap", d.Gap)}
	return p, err
}

// matcher follows a pattern through events in order.
type matcher struct {
	pattern
	keys    []string
	trigger func(int64, []byte) error

	session int64
	same    []byte
	// recent are the latest events since the session or the value of same began, or a sequence ended.
	recent []sighting
}

// sighting has an event's time, and the first step that has its name or -1.
type sighting struct {
	time int64
	step int
}

// take reads the row, session, time, name and same of some events, and then their data.
func (m *matcher) take(batch arrow.RecordBatch) error {
	rows, sessions, times := vector.View[int64](batch.Column(0)), vector.View[int64](batch.Column(1)), vector.View[int64](batch.Column(2))
	names, spellSame := batch.Column(3).(*array.String), tabular.AsJSON(batch.Column(4))
	var spell []func([]byte, int) []byte
	for _, values := range batch.Columns()[5:] {
		spell = append(spell, tabular.AsJSON(values))
	}
	var text []byte
	for i, row := range rows {
		if text = spellSame(text[:0], i); sessions[i] != m.session || !bytes.Equal(text, m.same) {
			m.session, m.same, m.recent = sessions[i], append(m.same[:0], text...), m.recent[:0]
		}
		elapsed, matched := m.see(sighting{times[i], slices.Index(m.steps, names.Value(i))})
		if !matched {
			continue
		}
		if text = append(text[:0], '{'); m.gap > 0 || m.steps != nil {
			text = append(appendSeconds(append(text, `"seconds":`...), elapsed), ',')
		}
		for k, key := range m.keys {
			text = append(spell[k](append(appendQuoted(text, []byte(key)), ':'), i), ',')
		}
		if err := m.trigger(row, append(bytes.TrimSuffix(text, []byte(",")), '}')); err != nil {
			return err
		}
	}
	return nil
}

// see reports whether an event completes the pattern, and how long that took.
func (m *matcher) see(now sighting) (elapsed int64, matched bool) {
	if len(m.recent) == max(len(m.steps), 2) || len(m.steps) == 1 {
		m.recent = slices.Delete(m.recent, 0, min(1, len(m.recent)))
	}
	m.recent = append(m.recent, now)
	elapsed = now.time - m.recent[0].time
	if m.steps == nil {
		return elapsed, m.gap == 0 || elapsed >= m.gap
	}
	matched = (m.within == 0 || elapsed <= m.within) && slices.EqualFunc(m.recent, m.steps, func(seen sighting, step string) bool {
		return seen.step >= 0 && m.steps[seen.step] == step
	})
	if matched {
		m.recent = m.recent[:0]
	}
	return elapsed, matched
}
