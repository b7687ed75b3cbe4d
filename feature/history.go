package feature

import "slices"

// History says which rows of another set each row of a [Probe] sees: those of its key, up to its time.
type History struct {
	// Rows are the rows looked at. Keys, Time, Known and Replaced lie on them.
	Rows *Rows
	// Keys and ProbeKeys match in pairs of one type, and never where one is null.
	Keys []*Column
	// Time is int64 or float64, and orders each key's rows, with ties in order of Known and
	// then of row. A row without a time is never seen. If Time is nil, all rows are, in row order.
	Time *Column
	// Known and Replaced are int64 or float64, or nil. A row is seen only while Known <= KnownBy <
	// Replaced. Known is never null where Time is not; a null Replaced is never reached.
	Known, Replaced *Column

	// ProbeKeys, Until and KnownBy lie on the probing rows. A null in any of them sees nothing.
	ProbeKeys []*Column
	// Until has Time's type. Rows at or before it are seen; with Forward, at or after it.
	Until   *Column
	KnownBy *Column
	// Strict leaves out the rows at exactly Until.
	Strict, Forward bool
	// Label says in plans what kind of match this is.
	Label string
}

func present(columns ...*Column) []*Column {
	return slices.DeleteFunc(columns, func(c *Column) bool { return c == nil })
}

// Columns returns those that lie on the rows looked at.
func (h *History) Columns() []*Column {
	return slices.Concat(h.Keys, present(h.Time, h.Known, h.Replaced))
}

// ProbeColumns returns those that lie on the probing rows.
func (h *History) ProbeColumns() []*Column {
	return slices.Concat(h.ProbeKeys, present(h.Until, h.KnownBy))
}

// on returns the history of the rows that a filter left of its own.
func (h *History) on(rows *Rows) History {
	narrowed := *h
	narrowed.Rows, narrowed.Keys = rows, slices.Clone(h.Keys)
	for i, key := range h.Keys {
		narrowed.Keys[i] = rows.Adopt(key)
	}
	for _, c := range []**Column{&narrowed.Time, &narrowed.Known, &narrowed.Replaced} {
		if *c != nil {
			*c = rows.Adopt(*c)
		}
	}
	return narrowed
}

// LayoutID is a fingerprint of the rows looked at and their order, whoever looks.
func (h *History) LayoutID() string {
	return Fingerprint(h.Rows.ID, IDs(h.Columns()), len(h.Keys), h.Time != nil, h.Known != nil)
}

// ID is a fingerprint of the whole. Probes with one ID run in one step.
func (h *History) ID() string {
	return Fingerprint(h.LayoutID(), IDs(h.ProbeColumns()), h.Strict, h.Forward)
}
