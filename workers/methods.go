package workers

import (
	"context"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/flight"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"fletching/internal/batches"
	"fletching/linkage"
)

type methodEntry struct {
	entry
	Kind    linkage.Kind  `json:"kind"`
	Options []optionEntry `json:"options"`
	// Schema is a transformer's result, serialized, if the function declares it.
	Schema []byte `json:"schema"`
}

// method is a Python function as a type of step.
func (c *code) method(e methodEntry) *linkage.Method {
	m := &linkage.Method{Name: e.Name, Kind: e.Kind, Description: e.Description, Version: e.Version, Source: c.Revision}
	if c.fault != nil {
		m.Version = ""
	}
	for _, option := range e.Options {
		m.Options = append(m.Options, option.option(nil))
	}
	if e.Schema != nil {
		// A type that the server cannot hold fails in the trial instead.
		m.Schema, _ = flight.DeserializeSchema(e.Schema, memory.DefaultAllocator)
	}
	m.Run = func(ctx context.Context, mem memory.Allocator, task linkage.Task, inputs []arrow.RecordBatch) (arrow.RecordBatch, error) {
		p := params{"name": e.Name, "options": task.Options, "resources": task.Resources}
		if task.Schema != nil {
			p["schema"] = flight.SerializeSchema(task.Schema, memory.DefaultAllocator)
		}
		if len(inputs) == 2 {
			inputs = []arrow.RecordBatch{sideBySide(inputs)}
			defer inputs[0].Release()
		}
		answer, err := c.call(ctx, mem, "apply", p, inputs...)
		if err != nil {
			return nil, err
		}
		defer answer.release()
		return batches.Concat(mem, answer.table)
	}
	return m
}

// sideBySide packs tables, without copying, into one row with a list of each one's rows, since a call carries one table.
func sideBySide(tables []arrow.RecordBatch) arrow.RecordBatch {
	lists := make([]arrow.Array, len(tables))
	defer batches.Release(lists)
	for i, table := range tables {
		rows := array.RecordToStructArray(table)
		defer rows.Release()
		offsets := memory.NewBufferBytes(arrow.GetBytes([]int32{0, int32(rows.Len())}))
		data := array.NewData(arrow.ListOf(rows.DataType()), 1, []*memory.Buffer{nil, offsets}, []arrow.ArrayData{rows.Data()}, 0, 0)
		defer data.Release()
		lists[i] = array.MakeFromData(data)
	}
	return batches.New(lists, 1)
}
