package workers

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"slices"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"fletching/compute"
	"fletching/feature"
	"fletching/internal/batches"
	"fletching/planner"
)

// leaveTime is how long an extender may take to finish once its request has ended.
const leaveTime = 2 * time.Second

// step is fletching.Step.
type step struct {
	Hook     string          `json:"hook"`
	Group    string          `json:"group"`
	Options  feature.Options `json:"options"`
	Features []string        `json:"features"`
	Engine   string          `json:"engine"`
	Operator string          `json:"operator"`
}

func stepOf(hook, group string, options feature.Options, features ...string) step {
	if options == nil {
		options = feature.Options{}
	}
	return step{Hook: hook, Group: group, Options: options, Features: append([]string{}, features...)}
}

func (c *code) validator(e validatorEntry) feature.Validator {
	v := feature.Validator{Name: e.Name, Version: c.versioned(e.entry), Scope: e.Scope, Input: e.Input, WarnOnly: e.WarnOnly, RowWise: e.RowWise}
	v.Validate = func(ctx context.Context, s feature.Subject) error {
		return c.ask(ctx, "validate", params{"name": e.Name, "step": stepOf(s.Hook, s.Group, s.Options, s.Feature)}, nil, s.Data)
	}
	return v
}

func (c *code) extender(e extenderEntry) compute.Extender {
	x := compute.Extender{
		Name: e.Name, Description: e.Description, Version: c.versioned(e.entry), Scope: e.Scope, WarnOnly: e.WarnOnly,
		// Zero would ask for the default.
		Priority: cmp.Or(e.Priority, -1),
	}
	validate := func(ctx context.Context, s feature.Subject, run func(context.Context) error) error {
		return c.around(ctx, e.Name, stepOf(s.Hook, s.Group, s.Options, s.Feature), []arrow.RecordBatch{s.Data}, run, &result{})
	}
	if slices.Contains(e.Wraps, feature.HookValidateInput) {
		x.ValidateInput = validate
	}
	if slices.Contains(e.Wraps, feature.HookValidateOutput) {
		x.ValidateOutput = validate
	}
	if !slices.Contains(e.Wraps, feature.HookCalculate) {
		return x
	}
	// Each extender has a key of its own, and a step's value hides those of the steps that read it.
	key := new(int)
	x.Calculate = func(ctx context.Context, planned *planner.Step, run func(context.Context) error) error {
		s := stepOf(feature.HookCalculate, planned.Origin().Group, planned.Origin().Options, compute.FeaturesOf(planned)...)
		s.Engine, s.Operator = planned.Engine, string(planned.Operator)
		seen := &result{}
		if e.Data {
			seen = resultOf(planned)
		}
		defer func() { batches.Release(seen.table) }()
		return c.around(context.WithValue(ctx, key, seen), e.Name, s, nil, run, seen)
	}
	if e.Data {
		x.Batch = func(ctx context.Context, _ *planner.Step, batch arrow.RecordBatch) error {
			ctx.Value(key).(*result).add(batch)
			return nil
		}
	}
	return x
}

// around runs the two halves of an extender, and the work between them.
func (c *code) around(ctx context.Context, name string, s step, data []arrow.RecordBatch, run func(context.Context) error, seen *result) error {
	id, mem := rand.Text(), memory.DefaultAllocator
	entered, err := c.callOn(ctx, c.extending, mem, message{Method: "enter", Params: params{"name": name, "id": id, "step": s}, table: data})
	var waits bool
	if err == nil {
		err = json.Unmarshal(entered.Result, &waits)
	}
	if err != nil {
		return err
	}
	failure := run(ctx)
	if !waits {
		return failure
	}
	leave := message{Method: "leave", Params: params{"name": name, "id": id, "error": ""}, table: seen.table}
	if failure != nil {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(context.WithoutCancel(ctx), leaveTime)
		defer cancel()
		leave.Params, leave.table = params{"name": name, "id": id, "error": failure.Error()}, nil
	}
	_, err = c.callOn(ctx, c.extending, mem, leave)
	return cmp.Or(failure, err)
}

// result gathers the columns that a step computes and passes on.
type result struct {
	schema    *arrow.Schema
	positions []int
	table     []arrow.RecordBatch
}

func resultOf(planned *planner.Step) *result {
	r, computed := &result{}, planner.Positions(planned.Computes)
	var fields []arrow.Field
	for i, c := range planned.Output {
		if _, own := computed[c.ID]; own {
			fields, r.positions = append(fields, arrow.Field{Name: c.Origin.Feature, Type: c.Type, Nullable: true}), append(r.positions, i)
		}
	}
	r.schema = arrow.NewSchema(fields, nil)
	r.table = []arrow.RecordBatch{batches.Empty(memory.DefaultAllocator, r.schema)}
	return r
}

func (r *result) add(batch arrow.RecordBatch) {
	columns := make([]arrow.Array, len(r.positions))
	for i, position := range r.positions {
		columns[i] = batch.Column(position)
	}
	r.table = append(r.table, array.NewRecordBatch(r.schema, columns, batch.NumRows()))
}
