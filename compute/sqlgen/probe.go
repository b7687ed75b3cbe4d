package sqlgen

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"fletching/feature"
)

// past is true on the rows of history, and null on the probes.
var past = term{sql: "past", named: true}

// probing sorts a step's probes in among the rows of its history. Each is null in the other's
// columns, so a statistic of a frame that ends at a probe is one of the history alone.
type probing struct {
	*builder
	layout
	history *feature.History
	// The merged rows have these columns from the history and from the probes.
	fromSide, fromInput []string
	// seen numbers the rows of each key's history from 1. On a probe it counts those before it.
	seen term
	// found has the aliases under which earlier rows were joined in.
	found map[string]string
}

// probes writes the query of a Probe step.
func (b *builder) probes(h *feature.History) {
	p := &probing{builder: b, history: h, found: map[string]string{}}
	p.merge()
	if h.Known != nil {
		p.amongKnown()
		return
	}
	results := make([]term, len(b.Outputs))
	for i, c := range b.Outputs {
		results[i] = p.probe(c, c.Op.(feature.Probe))
	}
	b.ending = "\nWHERE past IS NULL"
	b.Select = b.selecting(results) + inRowOrder
}

// both adds a column to the merged rows.
func (p *probing) both(name, ofHistory, ofProbes string) term {
	if column := ofHistory + " AS " + name; !slices.Contains(p.fromSide, column) {
		p.fromSide, p.fromInput = append(p.fromSide, column), append(p.fromInput, ofProbes)
	}
	return term{sql: name, named: true}
}

func (p *probing) ofHistory(c *feature.Column) term {
	name := p.read(p.Side, c).sql
	return p.both(name, name, "NULL")
}

func (p *probing) ofProbes(c *feature.Column) term {
	name := p.read(p.Input, c).sql
	return p.both(name, "NULL", name)
}

// merge makes the merged rows the base of the query, with every column that it will read.
func (p *probing) merge() {
	h := p.history
	// A probe's ordinal puts it before or after the rows of its own time.
	offset := " + "
	if h.Time != nil && h.Strict != h.Forward {
		offset = " - "
	}
	p.both(ordinal, ordinal, ordinal+offset+number(maxRows).sql)
	p.both(past.sql, "true", "NULL")
	var visible []string
	match := func(name string, ofHistory, ofProbes *feature.Column) term {
		visible = append(visible, p.read(p.Side, ofHistory).sql+" IS NOT NULL")
		return p.both(name, p.read(p.Side, ofHistory).sql, p.read(p.Input, ofProbes).sql)
	}
	for i, key := range h.Keys {
		p.keys = append(p.keys, match("k"+strconv.Itoa(i), key, h.ProbeKeys[i]))
	}
	if h.Time != nil {
		// Probes without a time are kept apart, as those with a null key are.
		p.order = []term{match("moment", h.Time, h.Until)}
		p.keys = append(p.keys, p.both("timed", "true", p.read(p.Input, h.Until).sql+" IS NOT NULL"))
	}
	if h.Known != nil {
		p.order = append(p.order, word(ordinal+" >> "+strconv.Itoa(rowBits)), p.ofHistory(h.Known))
		p.ofProbes(h.KnownBy)
	}
	if h.Replaced != nil {
		p.ofHistory(h.Replaced)
	}
	for _, c := range p.Outputs {
		p.operands(c)
	}
	p.base, p.definition = "merged", fmt.Sprintf("SELECT %s FROM %s WHERE %s\n  UNION ALL SELECT %s FROM %s",
		strings.Join(p.fromSide, ", "), p.Side.Table, allOf(visible), strings.Join(p.fromInput, ", "), p.Input.Table)
	p.seen = p.countSoFar(past)
}

// operands returns a probe's statistic and its value, and the time after which a Since frame starts.
func (p *probing) operands(c *feature.Column) (statistic feature.Statistic, value, after term) {
	op := c.Op.(feature.Probe)
	if statistic, value = op.Statistic, past; statistic.TakesValue() {
		value = p.ofHistory(c.Args[0])
	} else {
		statistic.Kind = feature.Count
	}
	if op.Frame.Extent == feature.Since {
		after = p.ofProbes(c.Args[len(c.Args)-1])
	}
	return statistic, value, after
}

func (p *probing) countSoFar(value term) term {
	return p.windowed(p.fill(statistics[feature.Count], value, p.rows(soFar)))
}

// by returns the layout with frames measured by another term, which never falls within a partition.
func (p *probing) by(measure term) layout { return layout{keys: p.keys, order: []term{measure}} }

func (p *probing) probe(c *feature.Column, op feature.Probe) term {
	statistic, value, after := p.operands(c)
	switch {
	case p.history.Forward:
		return p.shifted(value, -1)
	case statistic.Kind == feature.Shift:
		return p.shifted(value, min(statistic.N, maxRows))
	case statistic.Kind == feature.ExponentialMean:
		return p.shifted(p.name(p.exponentialMean(value, p.layout, statistic.N)), 0)
	}
	earlier := unbounded
	if op.Frame.Extent != feature.SoFar {
		earlier = p.rowsWithin(op, after)
	}
	if statistic.Kind == feature.Mode {
		return p.movingMode(value, earlier, p.layout)
	}
	// A total that overflows on a row of history is no probe's fault.
	framed := p.statistic(c, statistic, value, p.layout, p.rows(p.fill("ROWS $1 PRECEDING", earlier)))
	result := p.windowed(combined("CASE WHEN past IS NULL THEN "+framed.sql+" END", framed))
	p.suspectTotal(c, statistic, result)
	return result
}

// rowsWithin returns how many of the merged rows before each probe lie in its frame.
func (p *probing) rowsWithin(op feature.Probe, after term) term {
	l := p.layout
	if op.Frame.Extent == feature.LastRows {
		l, after = p.by(p.seen), p.name(p.fill("CASE WHEN past IS NULL THEN $1 - $2 END", p.seen, number(min(op.Frame.N, maxRows))))
	}
	old := p.rowsBefore(after, false, l, word(ordinal))
	if op.Statistic.Kind == feature.Mode {
		// A mode costs as much as its frames move, so rows of history keep the last probe's start.
		old = p.fill("coalesce($1, $2, 0)", old, p.windowed(p.fill(statistics[feature.Max], old, p.rows(soFar))))
	}
	return p.name(p.fill("greatest($1 - 1 - $2, 0)", p.position(p.layout), old))
}

// shifted joins in a value of the row that is so many before the last one seen.
func (p *probing) shifted(value term, back int64) term {
	reads := combined("", value, p.seen)
	request := fmt.Sprint(back, reads.at)
	if alias, joined := p.found[request]; joined {
		return p.define(reads.at.nextLayer(), alias+".past_"+value.sql)
	}
	alias := p.fresh("row")
	p.found[request] = alias
	return p.joinSelf(reads, alias+".past_"+value.sql, func(from string) string {
		return fmt.Sprintf("LEFT JOIN "+pastRows+" AS %s ON %s", from, alias, p.isRow(alias, fmt.Sprintf("%s - (%d)", p.seen.sql, back)))
	})
}

// isRow is the condition that one of pastRows has a probe's key and a number.
func (p *probing) isRow(alias, number string) string {
	conditions := []string{alias + ".past_" + p.seen.sql + " = " + number}
	for _, key := range texts(p.keys) {
		conditions = append(conditions, alias+".past_"+key+" = "+key)
	}
	return allOf(conditions)
}
