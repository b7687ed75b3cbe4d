package sqlgen

import (
	"fmt"

	"fletching/feature"
)

// amongKnown serves histories whose rows become known late, so that those a probe sees are not
// a range. It pairs each probe with the rows of its longest frame, and reduces the pairs.
func (p *probing) amongKnown() {
	var starts []term
	for _, c := range p.Outputs {
		starts = append(starts, p.tooOld(c))
	}
	start, h := p.name(combined("least("+list(starts)+")", starts...)), p.history
	visible := fmt.Sprintf("%s AND past_%s <= %s", p.isRow("rows", "member"), p.ofHistory(h.Known).sql, p.ofProbes(h.KnownBy).sql)
	if h.Replaced != nil {
		visible += fmt.Sprintf(" AND (past_%s <= %s) IS NOT TRUE", p.ofHistory(h.Replaced).sql, p.ofProbes(h.KnownBy).sql)
	}
	pairs := fmt.Sprintf(framePairs, p.selecting([]term{word("*")}), start.sql, p.seen.sql, fmt.Sprintf(pastRows, "located"), visible)
	p.chain, p.defined = chain{base: "pairs", definition: pairs, stored: true, ending: "\nGROUP BY probe"}, map[string]term{}

	results := make([]term, len(p.Outputs))
	for i, c := range p.Outputs {
		results[i] = p.reducePairs(c)
	}
	p.Select = p.selecting(results) + "\nORDER BY probe"
}

// lastRows returns how many of the last rows seen a probe needs, or 0 if their number has no limit.
func lastRows(op feature.Probe) int64 {
	switch {
	case op.Statistic.Kind == feature.Shift:
		return min(op.Statistic.N, maxRows) + 1
	case op.Frame.Extent == feature.LastRows:
		return min(op.Frame.N, maxRows)
	}
	return 0
}

// tooOld counts the first rows of a probe's history that are sure to lie outside its frame.
func (p *probing) tooOld(c *feature.Column) term {
	if _, _, after := p.operands(c); after.sql != "" {
		return p.rowsBefore(after, false, p.layout, past)
	}
	last, h := lastRows(c.Op.(feature.Probe)), p.history
	if last == 0 {
		return number(0)
	}
	// The rows that are never replaced are all seen as far as the first of them that is not yet known.
	lasting := p.ofHistory(h.Known)
	if h.Replaced != nil {
		lasting = p.name(p.fill("CASE WHEN $1 IS NULL THEN $2 END", p.ofHistory(h.Replaced), lasting))
	}
	count, allKnown := p.countSoFar(lasting), p.windowed(p.fill(statistics[feature.Max], lasting, p.rows(soFar)))
	known := p.rowsBefore(p.ofProbes(h.KnownBy), false, p.by(allKnown), lasting)
	spare := p.name(p.fill("CASE WHEN past IS NULL THEN least($1, $2) - $3 END", count, known, number(last)))
	if h.Replaced == nil {
		return p.fill("greatest($1, 0)", spare)
	}
	return p.rowsBefore(spare, false, p.by(count), past)
}

// reducePairs returns an aggregate of each probe's pairs. A pair with a row that it does not see holds nulls.
func (p *probing) reducePairs(c *feature.Column) term {
	op, l := c.Op.(feature.Probe), layout{keys: []term{{sql: "probe", named: true}}}
	statistic, value, after := p.operands(c)
	value.sql = "past_" + value.sql
	fromLast := func() term {
		return p.windowed(p.fill("count(past_past)$1", over(l.keys, []string{ordinal + " DESC"}, soFar)))
	}
	switch last := lastRows(op); {
	case statistic.Kind == feature.Shift:
		statistic.Kind, value = feature.Last, p.fill("CASE WHEN $1 = $2 THEN $3 END", fromLast(), number(last), value)
	case statistic.Kind == feature.ExponentialMean:
		statistic.Kind, value = feature.Last, p.fill("CASE WHEN $1 = 1 THEN $2 END", fromLast(), p.exponentialMean(value, l, statistic.N))
	case last > 0:
		value = p.fill("CASE WHEN $1 <= $2 THEN $3 END", fromLast(), number(last), value)
	case after.sql != "":
		value = p.fill("CASE WHEN past_$1 > $2 THEN $3 END", p.order[0], after, value)
	}
	result := p.statistic(c, statistic, p.name(value), l, term{})
	p.suspectTotal(c, statistic, result)
	return result
}
