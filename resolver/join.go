package resolver

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"fletching/feature"
)

// joined is some relations on one set of rows.
type joined struct {
	rows    *feature.Rows
	members []*relation
	// versions are the rows on which each member came in: its own, or those that its features reduced it to.
	versions map[*relation]*feature.Rows
	// carry brings a column from a member's version onto the rows.
	carry map[*relation]carrier
	// gaps says that some rows have nothing of the first member.
	gaps bool
	// lead has the keys that the first member was reduced by, or else its declared keys and time.
	lead []feature.Named
	// unfit says why the rows cannot serve as history.
	unfit string
}

type carrier func(*feature.Column) *feature.Column

// spans reports whether a node needs more than one relation.
func (s *session) spans(n *node) bool { return len(s.links) > 0 && len(relationsOf([]*node{n})) > 1 }

// joinRelations applies the links. Each feature that needs only one relation is computed, and reduced, first.
func (s *session) joinRelations(nodes []*node, links []*link) error {
	own := map[*relation][]feature.Named{}
	var collect func([]*node) error
	collect = func(nodes []*node) error {
		for _, n := range nodes {
			if s.spans(n) {
				if err := collect(n.beneath()); err != nil {
					return err
				}
				continue
			}
			columns, err := s.build(n)
			if err != nil {
				return err
			}
			own[n.relation] = append(own[n.relation], columns...)
		}
		return nil
	}
	if err := collect(nodes); err != nil {
		return err
	}
	s.joins = map[*relation]*joined{}
	for _, l := range links {
		for r := range l.columns() {
			version := r.rows
			if len(own[r]) > 0 {
				if version = commonRows(own[r]); version == nil {
					return feature.Errorf(feature.Invalid, "the features of %q lie on different rows, some reduced and some not, so %s cannot tell which to join; "+
						`put the reduced ones in a request under "with"`, r.label(), l)
				}
			}
			if l.stacks() && version.ID != r.rows.ID {
				return feature.Errorf(feature.Invalid, `a feature reduces %q alone, so %s would mix its rows with others; put the link in a request under "with", and reduce that`, r.label(), l)
			}
			if s.joins[r] == nil {
				s.joins[r] = &joined{
					rows: version, members: []*relation{r}, versions: map[*relation]*feature.Rows{r: version},
					carry: map[*relation]carrier{r: func(c *feature.Column) *feature.Column { return c }},
				}
			}
		}
		left, right := s.joins[l.left], s.joins[l.right]
		both, err := s.apply(l, left, right)
		if err != nil {
			return err
		}
		both.lead, both.unfit = s.leadOf(both), cmp.Or(left.unfit, right.unfit, mixesTimes(l, left, right))
		for _, r := range both.members {
			s.joins[r] = both
		}
	}
	return nil
}

func (s *session) leadOf(j *joined) []feature.Named {
	first := j.members[0]
	lead := j.versions[first].KeyColumns()
	if j.versions[first].ID == first.rows.ID {
		lead = first.leadColumns()
	}
	for i, column := range lead {
		lead[i].Column = j.of(first, column)
		if sharing := s.equivalents(first, column.Name, anyLink); len(sharing) > 1 {
			lead[i].Column = j.merged(sharing, column.Name)
		}
	}
	return lead
}

// mixesTimes says why the first member's time does not hold for all that a link adds, if it does not.
func mixesTimes(l *link, left, right *joined) string {
	switch {
	case l.stacks() && (l.left.Time != l.right.Time || l.left.TTL != l.right.TTL):
		return "stacks sources that declare different times or ttls; look into each by itself"
	case !l.stacks() && l.Type != asOfLink && slices.ContainsFunc(left.members, (*relation).timed) && slices.ContainsFunc(right.members, (*relation).timed):
		return "links two sources that have times by their keys alone; use an asof link, or look into each by itself"
	}
	return ""
}

// of returns a member's column on the joined rows.
func (j *joined) of(r *relation, column feature.Named) *feature.Column {
	lifted := lift(j.versions[r], column)
	if lifted == nil {
		return feature.Failed(feature.Errorf(feature.Invalid, "a link needs %q, but the features of %s do not keep it; add it to partition_by", column.Name, j.versions[r]))
	}
	if lifted.Err != nil {
		return lifted
	}
	return j.carry[r](j.versions[r].Repeat(lifted))
}

// merged returns the column that several members share: on each row, the first of them that is there.
func (j *joined) merged(sharing []*relation, name string) (merged *feature.Column) {
	for _, r := range j.members {
		if !slices.Contains(sharing, r) {
			continue
		}
		column := r.named(name)
		if column.Column == nil {
			column = feature.Named{Name: name, Column: feature.Constant(r.label(), feature.Text)}
		}
		if merged == nil {
			merged = j.of(r, column)
		} else if j.gaps {
			next := j.of(r, column)
			if err := cmp.Or(merged.Err, next.Err); err != nil {
				return feature.Failed(err)
			}
			if merged = feature.Coalesce(feature.ExactlyAlike(merged, next)); merged.Err != nil {
				return feature.Failed(feature.Errorf(feature.Invalid, "column %q is %s in %q, which does not go with its type in the sources before; give it one type with the sources' types",
					name, feature.TypeName(column.Column.Type), r.label()))
			}
		}
	}
	return merged
}

// through returns the same members on rows that follow from these.
func (j *joined) through(rows *feature.Rows, next carrier) *joined {
	moved := &joined{rows: rows, members: j.members, versions: j.versions, carry: map[*relation]carrier{}, gaps: j.gaps}
	for r, first := range j.carry {
		moved.carry[r] = func(c *feature.Column) *feature.Column { return next(first(c)) }
	}
	return moved
}

func (j *joined) filtered(rows *feature.Rows) *joined { return j.through(rows, rows.Adopt) }

func together(left, right *joined, gaps bool) *joined {
	both := &joined{
		rows: left.rows, members: slices.Concat(left.members, right.members), gaps: gaps || left.gaps || right.gaps,
		versions: maps.Clone(left.versions), carry: maps.Clone(left.carry),
	}
	maps.Copy(both.versions, right.versions)
	maps.Copy(both.carry, right.carry)
	return both
}

// side returns a link's keys and time on the rows that one of its relations has been joined into so far.
func (s *session) side(j *joined, r *relation, keys []string, time string) (side feature.Side, err error) {
	named := func(name string) feature.Named {
		column := j.merged(s.equivalents(r, name, (*link).leavesGaps), name)
		err = cmp.Or(err, column.Err)
		return feature.Named{Name: name, Column: column}
	}
	side.Rows = j.rows
	for _, name := range keys {
		side.Keys = append(side.Keys, named(name))
	}
	if time != "" {
		side.Time = inZone(named(time), r.Timezone)
	}
	return side, err
}

func (s *session) apply(l *link, left, right *joined) (*joined, error) {
	if l.stacks() {
		return s.stack(l, left, right)
	}
	sides := [2]feature.Side{}
	for i, j := range []**joined{&left, &right} {
		r, keys, time := l.left, l.LeftOn, l.LeftTimeColumn
		if i == 1 {
			r, keys, time = l.right, l.RightOn, l.RightTimeColumn
		}
		var err error
		if sides[i], err = s.side(*j, r, keys, time); err != nil {
			return nil, err
		}
		if l.Validate != "" && strings.Split(l.Validate, "_to_")[i] == "one" {
			*j = (*j).filtered((*j).rows.Unique(sides[i].Keys, "that breaks validate: "+l.Validate))
			sides[i], _ = s.side(*j, r, keys, time)
		}
	}
	if l.Type == asOfLink {
		return asOf(l, left, right, sides[0], sides[1])
	}
	rows, err := feature.JoinRows(feature.JoinType(l.Type), sides[0], sides[1])
	if err != nil {
		return nil, err
	}
	return together(left.through(rows, rows.FromLeft), right.through(rows, rows.FromRight), rows.Join.KeepsRight()), nil
}

func asOf(l *link, left, right *joined, from, into feature.Side) (*joined, error) {
	if l.CoerceTimeColumns {
		zoned := feature.Zoned(from.Time.Column.Type) || feature.Zoned(into.Time.Column.Type)
		from.Time.Column, into.Time.Column = parsedTime(from.Time.Column, zoned), parsedTime(into.Time.Column, zoned)
	}
	timeline := feature.NewTimeline(asOfLink, from, into, feature.Versions{}, l.AllowExactMatches != nil && !*l.AllowExactMatches)
	closest := func(c *feature.Column) *feature.Column {
		matched := timeline.AsOf(c, l.Direction, l.tolerance)
		stamp(matched, c.Origin)
		return matched
	}
	return together(left, right.through(left.rows, closest), false), closest(into.Time.Column).Err
}

// parsedTime reads ISO 8601 text as a timestamp, in UTC if it has no zone.
func parsedTime(c *feature.Column, zoned bool) *feature.Column {
	switch {
	case c.Type.ID() != arrow.STRING:
		return c
	case zoned:
		return feature.Expression(feature.SQL{Text: "CAST(c0 AS TIMESTAMPTZ)"}, arrow.FixedWidthTypes.Timestamp_us, nil, c)
	}
	return feature.Expression(feature.SQL{Text: "CAST(CAST(c0 AS TIMESTAMPTZ) AS TIMESTAMP)"}, &arrow.TimestampType{Unit: arrow.Microsecond}, nil, c)
}

// stack appends two sides. A union then keeps the first of the rows that agree in all the sources' columns.
func (s *session) stack(l *link, left, right *joined) (*joined, error) {
	rows, err := feature.JoinRows(feature.Append, feature.Side{Rows: left.rows}, feature.Side{Rows: right.rows})
	if err != nil {
		return nil, err
	}
	rows.Join.Label = l.Type
	both := together(left.through(rows, rows.FromLeft), right.through(rows, rows.FromRight), true)
	if l.Type != unionLink {
		return both, nil
	}
	var layout feature.Layout
	seen := map[string]bool{}
	for _, r := range both.members {
		for _, name := range r.names {
			if !seen[name] {
				seen[name], layout.Partition = true, append(layout.Partition, feature.NaNToNull(both.merged(s.equivalents(r, name, anyLink), name)))
			}
		}
	}
	first := feature.Equal(feature.Over(feature.Statistic{Kind: feature.RowNumber}, layout.Partition[0], layout, feature.Frame{}), feature.Int(1))
	if first.Err != nil {
		return nil, feature.Errorf(feature.Invalid, "%s compares all their columns: %v", l, first.Err)
	}
	return both.filtered(rows.Filter(first)), nil
}

// buildJoined returns a node's columns on the joined rows, if its relation is linked.
func (s *session) buildJoined(n *node) ([]feature.Named, error) {
	columns, err := s.build(n)
	j := s.joins[n.relation]
	if err != nil || j == nil || s.spans(n) {
		return columns, err
	}
	for i, column := range columns {
		if columns[i].Column = j.of(n.relation, column); columns[i].Column.Err != nil {
			return nil, feature.Blame(n.name, columns[i].Column.Err)
		}
	}
	return columns, nil
}
