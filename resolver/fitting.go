package resolver

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"fletching/feature"
)

// fits is what a request and its views know of fitted state.
type fits struct {
	// loaded is the artifact that applies where the resolver now is, or nil.
	loaded     feature.Artifact
	loadedName string
	saving     bool
	// entries are the fitted features of a request that saves.
	entries []*entry
	// learnt are the IDs of the columns whose state this request fitted, rather than loaded.
	learnt map[string]bool
}

// enterView lets a view apply an artifact of its own, until restore is called.
func (r *resolving) enterView(view string, own feature.Artifacts) (restore func(), err error) {
	loaded, name := r.loaded, r.loadedName
	switch {
	case own.Save != "":
		return nil, feature.Errorf(feature.Invalid, "view %q has artifacts.save, which only the request itself can have; move it there", view)
	case own.Load == "":
		return func() {}, nil
	case r.catalog.Load == nil:
		return nil, feature.Errorf(feature.NotFound, "view %q loads the artifact %q, but no artifacts are kept here", view, own.Load)
	}
	artifact, err := r.catalog.Load(r.ctx, own.Load)
	if err != nil {
		return nil, err
	}
	r.loaded, r.loadedName = artifact, own.Load
	return func() { r.loaded, r.loadedName = loaded, name }, nil
}

// goesWithout reports whether an option is only for fitting, and nothing will be fitted.
func (f *fits) goesWithout(option *feature.Option) bool {
	return option.FitOnly && f.loaded != nil && !f.saving
}

// fitting gives one call its state.
type fitting struct {
	*session
	node *node
	call *feature.Call
	// entry gathers the state, if the request has an artifact.
	entry *entry
	// saved is the loaded entry. Without one, unloadable says why the call may not fit instead.
	saved      *entry
	unloadable error
	stages     int
	learns     bool
}

// newFitting fills in the parts of a call that fit.
func (s *session) newFitting(n *node, call *feature.Call) (*fitting, error) {
	f := &fitting{session: s, node: n, call: call}
	call.State, call.Fit, call.Peek, call.Artifact = f.state, f.fit, f.peek, s.saving || s.loaded != nil
	if call.Live = s.onBatch(columnsOf(call)...); call.Artifact {
		f.entry = s.entryOf(n, call)
	}
	if s.loaded == nil {
		return f, nil
	}
	candidates, err := entriesIn(s.loaded, f.entry.name)
	if err != nil || len(candidates) == 0 && s.saving {
		return f, err
	}
	if f.saved, f.unloadable = s.pick(candidates, f.entry, appliedTo(n, call)); f.saved != nil {
		for i, argument := range appliedTo(n, call) {
			argument.Column, _ = feature.AsFitted(argument.Column, f.saved.Types[i])
		}
		f.entry.Types = f.saved.Types
	}
	call.Loaded = f.saved != nil || f.unloadable != nil
	return f, nil
}

func (f *fitting) state(learn func() (json.RawMessage, error)) (state json.RawMessage, err error) {
	if f.saving && f.period != nil && f.saved == nil && f.unloadable == nil && f.stages == 0 {
		f.saved, f.unloadable = f.fitOnPeriod()
	}
	switch {
	case f.unloadable != nil:
		return nil, f.unloadable
	case f.saved == nil:
		state, err = f.learn(learn)
	case f.stages < len(f.saved.State):
		state = f.saved.State[f.stages]
	default:
		err = feature.ErrDamagedState()
	}
	if err != nil {
		return nil, err
	}
	if f.stages++; f.entry != nil {
		f.entry.State = append(f.entry.State, state)
	}
	f.call.Identity = feature.Fingerprint(f.call.Identity, string(state))
	return state, nil
}

// fitOnPeriod fits the call on just the rows that event_time selects, so that an artifact knows nothing of the
// others. The call itself then applies that state to all rows, which windows on top may need. It returns nil
// if event_time says nothing of the call's rows.
func (f *fitting) fitOnPeriod() (*entry, error) {
	period, columns := f.period, columnsOf(f.call)
	// Features of one source are built before the links, which a time of several sources needs.
	if len(columns) == 0 || f.spans(period.node) && f.joins[period.node.relation] == nil {
		return nil, nil
	}
	f.period = nil
	defer func() { f.period = period }()
	times, err := f.buildJoined(period.node)
	if err != nil {
		return nil, err
	}
	rows := columns[0].Rows
	time := lift(rows, times[0])
	if time == nil {
		return nil, nil
	}
	where := period.on(time)
	if where.Err != nil {
		return nil, where.Err
	}
	rows = rows.Filter(where)
	narrow := func(columns []feature.Named) []feature.Named {
		narrowed := slices.Clone(columns)
		for i := range narrowed {
			narrowed[i].Column = rows.Adopt(narrowed[i].Column)
		}
		return narrowed
	}
	call := *f.call
	call.Inputs, call.References = narrow(call.Inputs), map[string][]feature.Named{}
	for option, columns := range f.call.References {
		call.References[option] = narrow(columns)
	}
	inner, err := f.newFitting(f.node, &call)
	if err == nil {
		_, err = invoke(f.node, &call)
	}
	f.learns = true
	return inner.entry, err
}

func (f *fitting) learn(learn func() (json.RawMessage, error)) (json.RawMessage, error) {
	if f.call.Live {
		return nil, errFitsOnBatch
	}
	f.learns = true
	columns := columnsOf(f.call)
	lineage := new(feature.Tracer).Of(columns...)
	// Only what the inputs alone decide can go by their fingerprints.
	if f.node.group.Version == "" || lineage.Refreshed != "" || len(columns) == 0 || f.node.connection != nil {
		return learn()
	}
	return feature.Remember(f.ctx, feature.Fingerprint(f.call.Identity, f.call.Artifact, f.engines, feature.IDs(columns), lineage.Facts), learn)
}

func (f *fitting) fit(columns ...*feature.Column) feature.Stream {
	f.learns = true
	return f.peek(columns...)
}

func (f *fitting) peek(columns ...*feature.Column) feature.Stream {
	var err error
	for _, c := range columns {
		err = cmp.Or(err, c.Err)
	}
	if err == nil && f.onBatch(columns...) {
		err = errFitsOnBatch
	}
	if err != nil {
		return func(context.Context, func(arrow.RecordBatch) error) error { return err }
	}
	return f.catalog.Compute(columns, f.engines)
}

// finish takes note of what the group built.
func (f *fitting) finish(parts []*feature.Column) (err error) {
	given := feature.IDs(columnsOf(f.call))
	isGiven := func(c *feature.Column) bool { return slices.Contains(given, c.ID) }
	if f.call.Live && f.node.group.Timing == feature.OnResult && !f.node.group.Extends {
		// Without an artifact, a group may leave its statistics to the plan.
		feature.Walk(parts, isGiven, func(c *feature.Column) {
			if _, summarises := c.Op.(feature.Window); summarises {
				err = errFitsOnBatch
			}
		})
	}
	if f.node.onResult && len(f.call.References[orderBy]) > 0 {
		feature.Walk(parts, isGiven, func(c *feature.Column) {
			if readsOtherRows(c) {
				err = errOrderedOnResult
			}
		})
	}
	for _, part := range parts {
		if f.learns && !isGiven(part) {
			f.learnt[part.ID] = true
		}
	}
	if f.saving && f.stages > 0 {
		f.entries = append(f.entries, f.entry)
	}
	return err
}

var errFitsOnBatch = feature.Errorf(feature.Invalid,
	"it is fitted on all its rows, so a live call would fit it on its own batch; "+
		`fit it in a batch request with "artifacts": {"save": NAME}, and give the live one "artifacts": {"load": NAME}`)

// NeedsArtifact reports whether a live request failed only because it would fit on its own batch.
func NeedsArtifact(err error) bool {
	// Blame copies an error.
	fault, ok := errors.AsType[*feature.Error](err)
	return ok && fault.Message == errFitsOnBatch.Message
}

// onBatch reports whether any of the columns depends on the batches of live calls. One that is given in order to save is not volatile.
func (s *session) onBatch(columns ...*feature.Column) (found bool) {
	if s.snapshot.Batch == nil {
		return false
	}
	batch, err := s.snapshot.Batch.Open(s.ctx)
	if err != nil {
		return true
	}
	var reads func(*feature.Rows) bool
	reads = func(rows *feature.Rows) bool {
		switch {
		case rows == nil:
			return false
		case rows.Parent == nil:
			return rows.Volatile && rows.Table.Identity() == batch.Identity()
		}
		return reads(rows.Parent) || rows.Join != nil && reads(rows.Join.Right)
	}
	return slices.ContainsFunc(columns, func(c *feature.Column) bool { return reads(c.Rows) })
}
