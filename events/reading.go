package events

import (
	"context"
	"encoding/json"
	"sync"

	"fletching/feature"
)

// reading is a log under one set of filters. Its source is read at most once, and only if the store lacks something.
type reading struct {
	*Log
	sieve   *sieve
	light   bool
	origin  *origin
	members []member
	spool   *spool

	sorted         lazy[*sorted]
	base, detected lazy[view]
	// surveyed is set with base.
	surveyed survey
}

// lazy keeps the first value that is made without an error.
type lazy[T any] struct {
	mu    sync.Mutex
	made  bool
	value T
}

func (l *lazy[T]) get(build func() (T, error)) (_ T, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.made {
		l.value, err = build()
		l.made = err == nil
	}
	return l.value, err
}

// fingerprint goes by JSON, which follows pointers.
func fingerprint(parts ...any) string {
	text, _ := json.Marshal(parts)
	return feature.Fingerprint(string(text))
}

// early is the part of the sieve that applies while the source is read.
func (r *reading) early() *sieve {
	if len(r.detectors) > 0 && !r.light {
		return r.sieve.withoutNames()
	}
	return r.sieve
}

func (r *reading) replaced() (names []string) {
	for _, d := range r.detectors {
		names = append(names, d.name)
	}
	return names
}

func (r *reading) sort(ctx context.Context) (*sorted, error) {
	return r.sorted.get(func() (*sorted, error) {
		l, s, replaced := r.layout, r.early(), r.replaced()
		if r.light {
			l = l.withoutObjects()
		}
		blocks, err := read(ctx, r.origin, l, s, func(b block) (spooled, error) {
			return spoolBlock(r.spool, &rowReader{origin: r.origin, block: b, sieve: s, members: r.members, replaced: replaced})
		})
		if err != nil {
			return nil, err
		}
		return sortEvents(ctx, r.spool, r.members, blocks)
	})
}

// given returns the events that the source has, generated ones included.
func (r *reading) given(ctx context.Context) (view, error) {
	return r.base.get(func() (view, error) {
		unversioned, err := r.origin.unversioned(ctx)
		if err != nil {
			return view{}, err
		}
		identity := fingerprint(r.origin.table.Identity(), r.layout, r.Game, r.origin.Timezone, r.origin.margin, r.early().filters, r.replaced(), r.light)
		t := &table{reading: r, identity: identity, unversioned: unversioned}
		all, err := t.scan(ctx, func(ctx context.Context) (chunks, error) { return r.sort(ctx) })
		r.surveyed = t.survey
		return all, err
	})
}

// played returns the events that the game itself sent.
func (r *reading) played(ctx context.Context) (view, error) {
	all, err := r.given(ctx)
	if err != nil || !all.generated {
		return all, err
	}
	return all.filter(all.fromGame()), nil
}

func (r *reading) raw(ctx context.Context) (view, error) { return r.chosen(r.played(ctx)) }

func (r *reading) processed(ctx context.Context) (view, error) {
	if len(r.detectors) == 0 {
		return r.chosen(r.given(ctx))
	}
	return r.chosen(r.detected.get(func() (view, error) { return r.detect(ctx) }))
}

// chosen applies what the sieve could not while reading: the index, which may have been counted up since, and the names.
func (r *reading) chosen(all view, err error) (view, error) {
	if err != nil {
		return all, err
	}
	key := fingerprint(r.sieve.filters)
	if r.sieve.index != nil {
		all = all.filter(numbersPassing(key, all.column(eventIndex.String()), r.sieve.index.pass))
	}
	if names := r.sieve.text[eventName]; len(names) > len(r.early().text[eventName]) {
		all = all.filter(textPassing(key, all.column(eventName.String()), names.pass))
	}
	return all, nil
}
