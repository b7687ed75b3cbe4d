package fletching

import (
	"context"
	"maps"
	"sync"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"fletching/compute"
	"fletching/connectors/memory"
	"fletching/feature"
	"fletching/internal/batches"
)

// MaxBatchBytes is the size of the largest batch of a live call.
const MaxBatchBytes = 64 << 20

// Exchange answers live calls: batches that are the source named request, or the at table.
// It keeps its other sources in memory and follows their changes. Calls can run at once.
type Exchange struct {
	service   *Service
	request   feature.Request
	parameter *memory.Parameter
	follower  *follower
	schema    *arrow.Schema
	shape     string

	// switched serves the latest data that a call has asked for.
	mu       sync.Mutex
	switched *follower
	data     map[string]string
}

// Open plans a request for batches of a schema, and loads its sources as they are now. The caller closes the exchange.
func (s *Service) Open(ctx context.Context, request feature.Request, schema *arrow.Schema) (*Exchange, error) {
	e := &Exchange{service: s, request: request, parameter: memory.NewParameter(schema, MaxBatchBytes)}
	var err error
	if e.follower, err = s.follow(ctx, request, e.parameter); err != nil {
		return nil, err
	}
	first := e.follower.current.Load()
	e.schema, e.shape = first.schema, first.shape
	return e, nil
}

// Schema returns the schema of every answer, with the plan in its metadata.
func (e *Exchange) Schema() *arrow.Schema { return e.schema }

// Call answers a batch with one batch, which the caller releases. It fails with
// [feature.Changed] once the sources no longer give the exchange's schema.
func (e *Exchange) Call(ctx context.Context, batch arrow.RecordBatch) (arrow.RecordBatch, error) {
	return e.call(ctx, e.follower, batch)
}

// CallWith is Call with other uploads for some sources, as in a request's Data.
func (e *Exchange) CallWith(ctx context.Context, batch arrow.RecordBatch, data map[string]string) (arrow.RecordBatch, error) {
	if len(data) == 0 {
		return e.Call(ctx, batch)
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if !maps.Equal(data, e.data) {
		request := e.request
		request.Data = maps.Collect(maps.All(request.Data))
		maps.Copy(request.Data, data)
		next, err := e.service.follow(ctx, request, e.parameter)
		if err != nil {
			return nil, err
		}
		e.switched.leave()
		e.switched, e.data = next, maps.Clone(data)
	}
	return e.call(ctx, e.switched, batch)
}

func (e *Exchange) call(ctx context.Context, f *follower, batch arrow.RecordBatch) (arrow.RecordBatch, error) {
	mem := e.service.runner.Allocator
	argument, err := e.parameter.Bind(mem, batch)
	if err != nil {
		return nil, err
	}
	defer argument.Release()
	v, session := f.borrow()
	if v == nil {
		return nil, feature.Errorf(feature.Invalid, "the exchange is closed")
	}
	defer v.giveBack(session)
	if v.shape != e.shape {
		return nil, feature.Errorf(feature.Changed, "with its data as it is now, the result has other columns (%s, where it had %s); open a new exchange",
			feature.List(fieldsNotIn(v.schema, e.schema)), feature.List(fieldsNotIn(e.schema, v.schema)))
	}
	var parts []arrow.RecordBatch
	defer func() { batches.Release(parts) }()
	// Links can multiply rows.
	limit, bytes := min(e.service.Memory()/4, memory.MaxBytes), int64(0)
	err = session.Run(ctx, argument, batch.NumRows(), func(part arrow.RecordBatch) error {
		if bytes += compute.Bytes(part); bytes > limit {
			return feature.Errorf(feature.Exhausted, "the answer is larger than the limit of %s; send a smaller batch", memory.Size(limit))
		}
		parts = append(parts, array.NewRecordBatch(e.schema, part.Columns(), part.NumRows()))
		return nil
	})
	if err != nil {
		return nil, err
	}
	if len(parts) == 0 {
		empty := array.NewRecordBuilder(mem, e.schema)
		defer empty.Release()
		return empty.NewRecordBatch(), nil
	}
	return batches.Concat(mem, parts)
}

func fieldsNotIn(schema, other *arrow.Schema) (names []string) {
	for _, field := range schema.Fields() {
		if same, found := other.FieldsByName(field.Name); !found || !arrow.TypeEqual(field.Type, same[0].Type) {
			names = append(names, field.Name+": "+field.Type.String())
		}
	}
	return names
}

// Close ends the exchange. It must be called once, when no call is running.
func (e *Exchange) Close() {
	e.switched.leave()
	e.follower.leave()
}
