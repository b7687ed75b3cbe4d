package store

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"fletching/internal/parallel"
)

// queueLength is how many arrays a run can be ahead of the disk, over all its lanes.
const queueLength = 128

// More lanes than this would only wait for the disk.
const mostLanes = 8

// laneBytes is the least that is worth another lane, which takes a core from the run.
const laneBytes = 1 << 20

// Want is a result that a run is about to compute.
type Want struct {
	About
	Type arrow.DataType
	// Bytes is a guess at its size.
	Bytes int64
	// Costly results are worth waiting for another run that is computing them.
	Costly bool
}

// Recorder writes one run's results, on goroutines of its own. No fault of the disk reaches the run.
type Recorder struct {
	// Recordings are by fingerprint. They leave out what other runs are recording.
	Recordings map[string]*Recording

	store *Store
	pace  pace
	// lanes are the queues of its goroutines. Each recording keeps to one.
	lanes     []chan func()
	cancelled atomic.Bool
	// room is the bytes that it may still write.
	room atomic.Int64
}

// Recording is one result under way.
type Recording struct {
	Want
	recorder *Recorder
	lane     chan func()
	complete atomic.Bool
	ended    chan struct{}

	// These belong to the lane's goroutine.
	draft  *draft
	writer *tableWriter
	schema *arrow.Schema
	closed bool
}

// Record returns a recorder, which the caller closes. It returns nil if the caller should look for the
// results again: others have stored some, which it may have waited for. After a few such turns it never does.
func (s *Store) Record(ctx context.Context, wants []Want, turn int) *Recorder {
	const turns = 4
	r := &Recorder{Recordings: map[string]*Recording{}, store: s, pace: pace{started: time.Now()}}
	wanted := make([]*Recording, len(wants))
	for i, want := range wants {
		wanted[i] = &Recording{Want: want, recorder: r, ended: make(chan struct{})}
	}
	taken, awaited := s.claims.take(wanted, turn < turns)
	if len(awaited) > 0 {
		if await(ctx, awaited) {
			return nil
		}
		taken, _ = s.claims.take(wanted, false)
	}
	for _, recording := range taken {
		r.Recordings[recording.Fingerprint] = recording
	}
	// A run that ended since the caller looked has left no claim, but its result.
	if turn == 0 && s.hasAny(taken) {
		closeAll(taken)
		return nil
	}
	if len(taken) > 0 {
		r.start(taken)
	}
	return r
}

func (r *Recorder) start(recordings []*Recording) {
	r.room.Store(r.store.Room())
	var bytes int64
	for _, recording := range recordings {
		bytes += recording.Bytes
	}
	lanes := min(runtime.GOMAXPROCS(0), mostLanes, int(bytes/laneBytes)+1)
	for some := range slices.Chunk(recordings, (len(recordings)+lanes-1)/lanes) {
		lane := make(chan func(), queueLength/min(lanes, len(recordings)))
		for _, recording := range some {
			recording.lane = lane
		}
		r.lanes = append(r.lanes, lane)
		r.store.writing.Go(func() {
			for task := range lane {
				task()
			}
			closeAll(some)
		})
	}
}

func (s *Store) hasAny(recordings []*Recording) bool {
	for _, recording := range recordings {
		if _, err := s.results.files.Stat(s.results.pathOf(recording.Fingerprint + tableSuffix)); err == nil {
			return true
		}
	}
	return false
}

func closeAll(recordings []*Recording) {
	for _, recording := range recordings {
		recording.close()
	}
}

// Cancel keeps out of the store whatever is not yet complete.
func (r *Recorder) Cancel() { r.cancelled.Store(true) }

// Cancelled reports whether nothing more will be stored, as when the disk is full.
func (r *Recorder) Cancelled() bool { return r.lanes == nil || r.cancelled.Load() }

// Flush waits until the disk has what it was given, or has failed.
func (r *Recorder) Flush() {
	var pending sync.WaitGroup
	for _, lane := range r.lanes {
		pending.Add(1)
		lane <- pending.Done
	}
	pending.Wait()
}

// Close drops what is not complete. It does not wait for the disk.
func (r *Recorder) Close() {
	for _, lane := range r.lanes {
		close(lane)
	}
}

// Restart forgets the values so far.
func (r *Recording) Restart() { r.lane <- r.discard }

// Write adds values, which it retains.
func (r *Recording) Write(values arrow.Array) {
	if r.recorder.Cancelled() || r.complete.Load() {
		return
	}
	values.Retain()
	r.lane <- func() {
		defer values.Release()
		r.attempt(func() error { return r.write(values) })
	}
}

// Commit says that the result is whole and right.
func (r *Recording) Commit() {
	if r.recorder.Cancelled() || r.complete.Swap(true) {
		return
	}
	r.lane <- func() {
		r.attempt(r.publish)
		r.close()
	}
}

var errNoRoom = errors.New("the run's results are larger than half the store's limit, or than half the free disk")

// attempt ends the recording at its first fault, and stops the run from sending more.
func (r *Recording) attempt(operation func() error) {
	if r.closed {
		return
	}
	err := parallel.Safely(func() (err error) {
		if r.draft == nil {
			if r.draft, err = r.recorder.store.results.create(); err != nil {
				return err
			}
			r.schema = arrow.NewSchema([]arrow.Field{{Name: r.Feature, Type: r.Type, Nullable: true}}, nil)
			r.writer = newTableWriter(r.draft, r.schema)
		}
		return operation()
	})
	if err != nil {
		r.recorder.store.complain(err)
		r.recorder.Cancel()
		r.close()
	}
}

func (r *Recording) write(values arrow.Array) error {
	batch := array.NewRecordBatch(r.schema, []arrow.Array{values}, int64(values.Len()))
	defer batch.Release()
	before := r.writer.out.bytes
	err := r.writer.write(batch)
	if r.recorder.room.Add(before-r.writer.out.bytes) < 0 && err == nil {
		return errNoRoom
	}
	return err
}

func (r *Recording) publish() error {
	r.Created = time.Now().UTC()
	if err := r.writer.finish(r.About); err != nil {
		return err
	}
	store, name := r.recorder.store, r.Fingerprint+tableSuffix
	if err := r.draft.publish(name); err != nil {
		return err
	}
	// The file system's own clock is too coarse to order uses.
	_ = store.results.files.Touch(store.results.pathOf(name))
	store.grew(r.writer.out.bytes)
	return nil
}

func (r *Recording) discard() {
	if r.draft != nil {
		r.draft.discard()
		r.draft, r.writer = nil, nil
	}
}

func (r *Recording) close() {
	if !r.closed {
		r.closed = true
		r.discard()
		r.recorder.store.claims.release(r)
	}
}
