package sqlgen

import (
	"cmp"
	"os"
	"slices"
	"strconv"
	"strings"
)

// maxNesting is how deep an expression grows before it gets a name.
const maxNesting = 24

// place orders layers. Each window opens a stage, and row-wise layers follow it by depth,
// so that windows which do not depend on one another meet in one layer and share its sorts.
type place struct{ stage, depth int }

func (p place) compare(other place) int {
	return cmp.Or(cmp.Compare(p.stage, other.stage), cmp.Compare(p.depth, other.depth))
}

func (p place) nextLayer() place { return place{p.stage, p.depth + 1} }
func (p place) nextStage() place { return place{p.stage + 1, 0} }

// term is an SQL expression that is safe to use as an operand.
type term struct {
	sql string
	// at is the last layer that it reads from.
	at place
	// nesting is 0 for a name or a literal, which cost nothing to repeat.
	nesting int
	// fallible terms can fail, so they must not stand where SQL might skip them.
	fallible bool
	named    bool
}

type layer struct {
	at      place
	columns []string
	// Each join is given the name of the layer before, which it may read again if rereads is set.
	joins   []func(from string) string
	rereads bool
}

func word(sql string) term { return term{sql: sql} }

func number(n int64) term { return word(strconv.FormatInt(n, 10)) }

func texts(terms []term) []string {
	sql := make([]string, len(terms))
	for i, t := range terms {
		sql[i] = t.sql
	}
	return sql
}

func list(terms []term) string { return strings.Join(texts(terms), ", ") }

// combined returns sql as a term that reads the parts.
func combined(sql string, parts ...term) term {
	result := word(sql)
	for _, part := range parts {
		if part.at.compare(result.at) > 0 {
			result.at = part.at
		}
		result.nesting = max(result.nesting, part.nesting)
		result.fallible = result.fallible || part.fallible
	}
	return result
}

// fill puts the arguments for $1, $2 and so on. An expression that the template repeats gets a name first.
func (b *builder) fill(template string, args ...term) term {
	args = slices.Clone(args)
	for i, arg := range args {
		if arg.nesting >= maxNesting || arg.nesting > 0 && strings.Count(template, "$"+strconv.Itoa(i+1)) > 1 {
			args[i] = b.name(arg)
		}
	}
	result := combined(os.Expand(template, func(digit string) string { return args[digit[0]-'1'].sql }), args...)
	result.nesting++
	return result
}

// name computes a term once, on every row.
func (b *builder) name(t term) term {
	if t.named {
		return t
	}
	return b.define(t.at.nextLayer(), t.sql)
}

// windowed computes a term that holds window functions.
func (b *builder) windowed(t term) term {
	b.reorders = true
	return b.define(t.at.nextStage(), t.sql)
}

// define adds a column to a layer, unless it is there already.
func (b *builder) define(at place, sql string) term {
	if known, ok := b.defined[sql]; ok {
		return known
	}
	defined := term{sql: b.fresh("v"), at: at, named: true}
	layer := b.layerAt(at)
	layer.columns = append(layer.columns, sql+" AS "+defined.sql)
	b.defined[sql] = defined
	return defined
}

// join computes value in a layer that has a join, which reads what the term does.
func (b *builder) join(reads term, value string, clause func(from string) string) term {
	b.reorders = true
	layer := b.layerAt(reads.at.nextLayer())
	layer.joins = append(layer.joins, clause)
	return b.define(layer.at, value)
}

// joinSelf is join for a clause that reads the layer before it again.
func (b *builder) joinSelf(reads term, value string, clause func(from string) string) term {
	b.layerAt(reads.at.nextLayer()).rereads = true
	return b.join(reads, value, clause)
}

func (b *builder) layerAt(at place) *layer {
	i, found := slices.BinarySearchFunc(b.layers, at, func(l *layer, at place) int { return l.at.compare(at) })
	if !found {
		b.layers = slices.Insert(b.layers, i, &layer{at: at})
	}
	return b.layers[i]
}

func (b *builder) fresh(prefix string) string {
	b.counts[prefix]++
	return prefix + strconv.Itoa(b.counts[prefix])
}
