package fletching

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"fletching/compute"
	"fletching/feature"
	"fletching/internal/batches"
	"fletching/planner"
	"fletching/progress"
	"fletching/store"
)

// deferredBytes is the size from which storing cheap columns would slow their stream noticeably.
const deferredBytes = 16 << 20

// job is one run of a plan through the store.
type job struct {
	ledger
	service  *Service
	plan     *planner.Plan
	engines  []string
	settings compute.Settings
	// cache is false to neither read nor write the store.
	cache bool
	// filling is set for a run whose only purpose is to store its result.
	filling  bool
	tracker  *progress.Tracker
	borrower Borrower

	// unreadable has the fingerprints that have failed this job.
	unreadable map[string]bool
	sent       int64
}

// run starts over, past the rows that it has sent, if a stored result proves unreadable.
func (j job) run(ctx context.Context, emit func(arrow.RecordBatch) error) (err error) {
	if j.cache && j.plan.OnCluster() {
		if j.ledger, err = j.onCluster(ctx, j.service.cluster); err != nil {
			return err
		}
	}
	j.unreadable = map[string]bool{}
	for {
		err := j.attempt(ctx, emit)
		if errors.Is(err, errNotStored) {
			j.borrower.Patient = false
			continue
		}
		fault, ok := errors.AsType[*store.Unreadable](err)
		if !ok || j.unreadable[fault.Fingerprint] {
			return err
		}
		j.unreadable[fault.Fingerprint] = true
	}
}

// attempt is a job's plan as the store has shaped it.
type attempt struct {
	plan     *planner.Plan
	loads    map[string]*store.Result
	recorder *store.Recorder
	// storesFirst is the job's choice, which holds for the whole attempt.
	storesFirst bool
	// deferred are the columns to store once the reader has its rows.
	deferred []*feature.Column
}

func (a *attempt) close() {
	for _, result := range a.loads {
		if result != nil {
			result.Close()
		}
	}
	if a.recorder != nil {
		a.recorder.Close()
	}
}

func (j *job) attempt(ctx context.Context, emit func(arrow.RecordBatch) error) (err error) {
	a := &attempt{}
	defer func() { a.close() }()
	for turn := 0; a.recorder == nil && err == nil; turn++ {
		a.close()
		a, err = j.consult(ctx, turn)
	}
	if err != nil {
		return err
	}
	if err := j.checkSkippedSources(ctx, a.plan); err != nil {
		return err
	}
	settings := j.settings
	settings.Loads, settings.Saves = a.loads, map[string]*store.Recording{}
	for id, column := range j.storable {
		settings.Saves[id] = a.recorder.Recordings[column.Fingerprint]
	}
	if j.tracker != nil {
		j.tracker.Follow(a.plan, func(c *feature.Column) progress.Miss { return j.miss(c, j.cache) })
		settings.Observe = j.tracker.Observe
	}
	if columns := j.lendable(a); columns != nil {
		return j.checkAndLend(ctx, columns)
	}
	outer := ctx
	ctx = feature.WithWarnings(ctx, func(warning string) {
		a.recorder.Cancel()
		feature.Warn(outer, "%s", warning)
	})
	run := j.service.runner.Stream(a.plan, settings)
	if a.storesFirst && j.willHoldAll(a) {
		return j.storeAndLend(ctx, a, run)
	}
	var reached int64
	err = run(ctx, func(batch arrow.RecordBatch) error {
		if j.filling && a.recorder.Cancelled() {
			return context.Canceled
		}
		fresh := batch.NewSlice(min(j.sent-reached, batch.NumRows()), batch.NumRows())
		reached += batch.NumRows()
		if j.sent = max(j.sent, reached); fresh.NumRows() == 0 {
			fresh.Release()
			return nil
		}
		defer a.recorder.Waiting()()
		return batches.Emit(fresh, emit)
	})
	if err == nil && len(a.deferred) > 0 {
		j.service.fillLater(a.deferred, j.engines)
	}
	return err
}

// consult plans with what the store has now. The attempt has no recorder if it must be planned again.
func (j *job) consult(ctx context.Context, turn int) (a *attempt, err error) {
	s := j.service
	a = &attempt{plan: j.plan, loads: map[string]*store.Result{}, storesFirst: j.storesFirst()}
	var wants []store.Want
	if j.cache && len(j.storable) > 0 {
		saved, deferred := j.toSave(!j.filling && !a.storesFirst)
		a.plan, err = s.plan(j.plan.Result().Output, j.engines, planner.Reuse{
			Stored: func(c *feature.Column) bool {
				if _, asked := a.loads[c.ID]; !asked {
					a.loads[c.ID] = j.find(c)
				}
				return a.loads[c.ID] != nil
			},
			Saved: func(c *feature.Column) bool { return saved[c.ID] && a.loads[c.ID] == nil },
		})
		if err != nil {
			return a, err
		}
		for _, step := range a.plan.Steps {
			for _, c := range step.Saves {
				_, reads := c.Op.(feature.Read)
				column := j.storable[c.ID]
				// Endpoints share their source's keys, and must not wait for one another because of them.
				wants = append(wants, store.Want{About: column.About, Type: c.Type, Bytes: column.Bytes, Costly: column.Costly && !reads})
			}
		}
		a.deferred = slices.DeleteFunc(deferred, func(c *feature.Column) bool { return a.loads[c.ID] != nil })
	}
	a.recorder = s.store.Record(ctx, wants, turn)
	return a, ctx.Err()
}

func (j *job) find(c *feature.Column) *store.Result {
	column, known := j.storable[c.ID]
	if !known || j.unreadable[column.Fingerprint] {
		return nil
	}
	result := j.service.store.Find(column.Fingerprint)
	// A second start could give other values than those already sent.
	if result != nil && len(j.refreshed) > 0 && result.Verify(j.service.runner.Allocator) != nil {
		result.Close()
		return nil
	}
	return result
}

// toSave returns the IDs of the columns to store during the run, and the columns to store after it.
func (j *job) toSave(streamed bool) (saved map[string]bool, deferred []*feature.Column) {
	saved = map[string]bool{}
	var bytes, cheapBytes int64
	for _, id := range slices.Sorted(maps.Keys(j.storable)) {
		switch column := j.storable[id]; {
		case column.Cheap && streamed:
			deferred, cheapBytes = append(deferred, column.Column), cheapBytes+column.Bytes
		case column.Wanted || column.Costly:
			saved[id], bytes = true, bytes+column.Bytes
		}
	}
	if bytes+cheapBytes > deferredBytes {
		switch room := j.service.store.Room(); {
		case bytes > room:
			return nil, nil
		case bytes+cheapBytes > room:
			return saved, nil
		case cheapBytes > deferredBytes:
			return saved, deferred
		}
	}
	for _, c := range deferred {
		saved[c.ID] = true
	}
	return saved, nil
}

// checkSkippedSources fails if a source that the store spares a scan has changed since planning, as the scan would.
func (j *job) checkSkippedSources(ctx context.Context, reusing *planner.Plan) error {
	checked := map[string]bool{}
	for _, step := range reusing.Steps {
		checked[step.Rows.ID] = checked[step.Rows.ID] || step.Operator == planner.Scan
	}
	for _, step := range j.plan.Steps {
		if step.Operator == planner.Scan && !checked[step.Rows.ID] {
			checked[step.Rows.ID] = true
			if _, err := step.Rows.Table.Describe(ctx, nil); err != nil {
				return err
			}
		}
	}
	return nil
}
