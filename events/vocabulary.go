package events

import (
	"context"
	"maps"
	"slices"
	"strings"

	"fletching/connectors/eventfile"
	"fletching/feature"
	"fletching/internal/jsonscan"
)

// A name that no event has may be misspelt, or only rare. One declaration serves each day's log, so that is a warning.

const (
	// maxWords bounds the names of events that a vocabulary tells apart, and its keys.
	maxWords = 2000
	// sampledRows is how many of a source's first rows give their keys. So does each block's first event of each name.
	sampledRows = 200
)

// vocabulary is the names and keys that some events use.
type vocabulary struct {
	// Holds says, for each name, which members some event of that name has. Beyond maxWords, events share the empty name.
	Holds map[string][]bool
	// Mapped says, for each path in the layout, whether some row has it.
	Mapped map[string]bool
	// Keys is a sample of the paths, such as event_data.job.name.
	Keys map[string]bool
}

func newVocabulary() vocabulary {
	return vocabulary{map[string][]bool{}, map[string]bool{}, map[string]bool{}}
}

// holdsOf returns the entry of a name, and whether it is new.
func (v vocabulary) holdsOf(name []byte, members int) (holds []bool, added bool) {
	holds, known := v.Holds[string(name)]
	switch {
	case known:
		return holds, false
	case len(v.Holds) >= maxWords && name != nil:
		return v.holdsOf(nil, members)
	}
	holds = make([]bool, members)
	v.Holds[string(name)] = holds
	return holds, true
}

// sample notes the paths within a well-formed object.
func (v vocabulary) sample(prefix string, object []byte) {
	for key, value := range jsonscan.Entries(object) {
		if len(v.Keys) >= maxWords {
			return
		}
		path, inner := prefix+"."+string(key), objects{}
		if v.Keys[path] = true; inner.read(value) {
			v.sample(path, inner.out)
		}
	}
}

func (v vocabulary) add(more vocabulary) {
	for _, name := range slices.Sorted(maps.Keys(more.Holds)) {
		holds, _ := v.holdsOf([]byte(name), len(more.Holds[name]))
		for i, held := range more.Holds[name] {
			holds[i] = holds[i] || held
		}
	}
	for path, found := range more.Mapped {
		v.Mapped[path] = v.Mapped[path] || found
	}
	if len(v.Keys) < maxWords {
		maps.Copy(v.Keys, more.Keys)
	}
}

// lacks reports whether there are events of some names, or of any if none is given, and none of them has a member.
func (v vocabulary) lacks(member int, names []string) (lacks bool) {
	all := len(names) == 0 || slices.Contains(names, allEvents)
	for name, holds := range v.Holds {
		if named := all || slices.Contains(names, name); holds[member] && (named || name == "") {
			return false
		} else if named {
			lacks = true
		}
	}
	return lacks
}

// hint names the key that a path may have been meant for.
func (v vocabulary) hint(path string) string {
	if v.Keys[path] {
		return "; other events have it"
	}
	// The column's name is left out, since it would make all its keys look alike.
	column, wanted, _ := strings.Cut(path, ".")
	paths := map[string]string{}
	for _, known := range slices.Sorted(maps.Keys(v.Keys)) {
		if within, keys, _ := strings.Cut(known, "."); paths[keys] == "" || within == column {
			paths[keys] = known
		}
	}
	nearest := paths[wanted]
	if similar := feature.Similar(wanted, slices.Collect(maps.Keys(paths))); nearest == "" && len(similar) > 0 {
		nearest = paths[similar[0]]
	}
	if nearest == "" {
		return ""
	}
	return "; did you mean " + nearest + "?"
}

// warnOfKeys takes the expressions that a feature or a detector evaluates on the events of some names.
func (r *reading) warnOfKeys(ctx context.Context, owner string, v vocabulary, names []string, expressions ...string) {
	var inputs []string
	for _, text := range slices.DeleteFunc(expressions, func(text string) bool { return text == "" }) {
		// The reading has parsed them all before.
		if parsed, err := r.env.Parser.Parse(ctx, text); err == nil {
			inputs = append(inputs, parsed.Inputs()...)
		}
	}
	for i, m := range r.members {
		if slices.Contains(inputs, m.name) && v.lacks(i, names) {
			feature.Warn(ctx, "event log %q: none of the events that %q sees has %s, so that is always null%s", r.name, owner, m.name, v.hint(m.name))
		}
	}
}

// warnOfNames minds only letter case and gaps, since names such as FAIL.0 and FAIL.1 are alike by design.
func (r *reading) warnOfNames(ctx context.Context, owner string, v vocabulary, names ...[]string) {
	for _, name := range slices.Concat(names...) {
		if _, occurs := v.Holds[name]; occurs {
			continue
		}
		known := slices.Sorted(maps.Keys(v.Holds))
		if i := slices.IndexFunc(known, func(other string) bool { return eventfile.SameName(name, other) }); i >= 0 {
			feature.Warn(ctx, "event log %q: %q looks for events named %q, and there are none; did you mean %q?", r.name, owner, name, known[i])
		}
	}
}

// warnOfFeature takes the names of the events that it sees.
func (r *reading) warnOfFeature(ctx context.Context, o *output, v vocabulary, names []string) {
	r.warnOfNames(ctx, o.root, v, names, o.StartEvent, o.EndEvent, o.IgnoreEvents, o.ResetEvents)
	r.warnOfKeys(ctx, o.root, v, names, o.Where, o.Expr, o.Unit)
	if o.units != nil && o.Unit == "" && v.lacks(slices.IndexFunc(r.members, func(m member) bool { return m.name == levelMember.name }), names) {
		feature.Warn(ctx, "event log %q: none of the events that %q sees has game_state.level or event_data.level, so it counts none; give it a unit", r.name, o.root)
	}
}

// warnOfSource tells of the rows that were skipped, and of the paths in column_map that lead nowhere.
func (r *reading) warnOfSource(ctx context.Context) {
	if skipped := r.surveyed.Skipped; skipped.Count > 0 {
		feature.Warn(ctx, "event log %q skipped %d of its rows; the first: %s", r.name, skipped.Count, skipped.First[0])
	}
	v := r.surveyed.Vocabulary
	for _, path := range slices.Sorted(maps.Keys(v.Mapped)) {
		if !v.Mapped[path] {
			feature.Warn(ctx, "event log %q: no row has %s, which its column_map names%s", r.name, path, v.hint(path))
		}
	}
}
