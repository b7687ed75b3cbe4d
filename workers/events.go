package workers

import (
	"context"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/flight"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"fletching/events"
	"fletching/feature"
	"fletching/internal/batches"
)

type eventEntry struct {
	entry
	Events []string `json:"events"`
	// Schema is an extractor's results, serialized.
	Schema []byte `json:"schema"`
}

// EventFunctions returns the detectors and the extractors.
func (r Revision) EventFunctions() (all []*events.Function) {
	for _, c := range r {
		for _, e := range c.EventFunctions {
			f := &events.Function{Name: e.Name, Version: c.versioned(e.entry), Events: e.Events}
			if schema, err := flight.DeserializeSchema(e.Schema, memory.DefaultAllocator); e.Schema != nil && err == nil {
				f.Results = schema.Fields()
			}
			f.Call = func(ctx context.Context, mem memory.Allocator, options feature.Options, rows arrow.RecordBatch, emit func(arrow.RecordBatch) error) error {
				answer, err := c.call(ctx, mem, "watch", params{"name": e.Name, "options": options}, rows)
				if err != nil {
					return err
				}
				defer answer.release()
				return batches.Each(answer.table, emit)
			}
			all = append(all, f)
		}
	}
	return all
}
