package events

import (
	"bytes"
	"cmp"
	"context"
	"slices"
	"strconv"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"fletching/feature"
	"fletching/internal/batches"
	"fletching/internal/vector"
)

// withGenerated is a log's events, each followed by those that it triggered.
type withGenerated struct {
	*sorted
	survey survey
	// added has, for each chunk, what each detector adds to it.
	added [][]addition
}

// addition is some generated events: the rows of their triggers, and the columns in which they differ from those.
type addition struct {
	triggers stored
	columns  map[string]stored
}

func (r *reading) generate(ctx context.Context, detections []detection) (*withGenerated, error) {
	given, err := r.sort(ctx)
	if err != nil {
		return nil, err
	}
	all := &withGenerated{sorted: given, survey: given.survey, added: make([][]addition, len(given.chunks))}
	all.survey.Kinds, all.survey.Vocabulary = slices.Clone(given.survey.Kinds), newVocabulary()
	all.survey.Vocabulary.add(given.survey.Vocabulary)
	for i, detect := range detections {
		c := collector{withGenerated: all, name: []byte(r.detectors[i].name), values: make([]textColumn, len(r.members))}
		err := detect(ctx, c.add)
		if err == nil {
			err = c.flush()
		}
		if err != nil {
			return nil, feature.Blame(r.detectors[i].name, err)
		}
	}
	return all, nil
}

// collector stores the events of one detector, chunk by chunk.
type collector struct {
	*withGenerated
	name []byte

	chunk                int
	triggers             []int64
	names, sources, data textColumn
	values               []textColumn
	objects              objects
	value                []byte
}

func (c *collector) add(row int64, data []byte) error {
	for row >= c.chunks[c.chunk].first+int64(c.chunks[c.chunk].rows) {
		if err := c.flush(); err != nil {
			return err
		}
		c.chunk++
	}
	if c.objects.out = c.objects.out[:0]; !c.objects.read(data) {
		return feature.Errorf(feature.BadData, "the data of its event is not a JSON object: %.60s", data)
	}
	c.triggers = append(c.triggers, row-c.chunks[c.chunk].first)
	c.names.add(c.name)
	c.sources.add(generatedText)
	c.data.add(c.objects.out)
	holds, first := c.survey.Vocabulary.holdsOf(c.name, len(c.members))
	if first {
		c.survey.Vocabulary.sample(eventData.String(), c.objects.out)
	}
	for i, m := range c.members {
		if m.inData() {
			found := c.objects.find(m.path)
			value, kind := appendValue(c.value[:0], found)
			c.value = value
			c.values[i].add(value)
			c.survey.Kinds[i], holds[i] = c.survey.Kinds[i]|kind, holds[i] || found != nil
		} else if first {
			// Its triggers may be any of the events.
			holds[i] = !c.sorted.survey.Vocabulary.lacks(i, nil)
		}
	}
	c.survey.Rows, c.survey.Generated = c.survey.Rows+1, true
	return nil
}

func (c *collector) flush() (err error) {
	if len(c.triggers) == 0 {
		return nil
	}
	columns := map[string]*textColumn{eventName.String(): &c.names, eventSource.String(): &c.sources, eventData.String(): &c.data}
	for i, m := range c.members {
		if m.inData() {
			columns[m.name] = &c.values[i]
		}
	}
	added := addition{columns: map[string]stored{}}
	for name, column := range columns {
		if added.columns[name], err = column.flush(c.spool); err != nil {
			return err
		}
	}
	added.triggers, err = c.putInts(c.triggers)
	c.added[c.chunk], c.triggers = append(c.added[c.chunk], added), c.triggers[:0]
	return err
}

func (w *withGenerated) summary() (survey, int) { return w.survey, len(w.chunks) }

func (w *withGenerated) columns(mem memory.Allocator, chunk int, names []string) ([]arrow.Array, error) {
	all, err := w.sorted.columns(mem, chunk, names)
	added := w.added[chunk]
	if err != nil || added == nil {
		return all, err
	}
	copied, own, err := w.order(mem, chunk)
	for i := 0; i < len(names) && err == nil; i++ {
		given := all[i]
		if _, differs := added[0].columns[names[i]]; differs {
			all[i], err = w.interleave(mem, given, added, names[i], own)
		} else {
			all[i], err = vector.Take(context.Background(), mem, 1, given, copied)
		}
		given.Release()
	}
	return all, err
}

// order gives, for each row of a chunk with its generated events, the row that it is or that triggered
// it, and its place among the chunk's rows followed by each addition's.
func (w *withGenerated) order(mem memory.Allocator, chunk int) (copied, own []int32, err error) {
	rows := w.chunks[chunk].rows
	var generated [][2]int32
	for _, added := range w.added[chunk] {
		triggers, err := w.get(mem, added.triggers, feature.Int64)
		if err != nil {
			return nil, nil, err
		}
		for _, trigger := range vector.View[int64](triggers) {
			generated = append(generated, [2]int32{int32(trigger), int32(rows + len(generated))})
		}
		triggers.Release()
	}
	slices.SortFunc(generated, func(a, b [2]int32) int { return cmp.Or(cmp.Compare(a[0], b[0]), cmp.Compare(a[1], b[1])) })
	copied, own = make([]int32, 0, rows+len(generated)), make([]int32, 0, rows+len(generated))
	for row := range int32(rows) {
		for copied, own = append(copied, row), append(own, row); len(generated) > 0 && generated[0][0] == row; generated = generated[1:] {
			copied, own = append(copied, row), append(own, generated[0][1])
		}
	}
	return copied, own, nil
}

func (w *withGenerated) interleave(mem memory.Allocator, given arrow.Array, added []addition, name string, order []int32) (arrow.Array, error) {
	parts := []arrow.Array{given}
	defer func() { batches.Release(parts[1:]) }()
	for _, one := range added {
		part, err := w.get(mem, one.columns[name], feature.Text)
		if err != nil {
			return nil, err
		}
		parts = append(parts, part)
	}
	joined, err := array.Concatenate(parts, mem)
	if err != nil {
		return nil, err
	}
	defer joined.Release()
	return vector.Take(context.Background(), mem, 1, joined, order)
}

// appendSeconds always has a point, so that the value is a float in every event.
func appendSeconds(to []byte, micros int64) []byte {
	start := len(to)
	if to = strconv.AppendFloat(to, float64(micros)/1e6, 'f', -1, 64); !bytes.Contains(to[start:], []byte(".")) {
		to = append(to, ".0"...)
	}
	return to
}
