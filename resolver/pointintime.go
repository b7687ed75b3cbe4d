package resolver

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"fletching/feature"
)

// The options that say how a feature is looked up at a point in time.
const (
	partitionBy = "partition_by"
	orderBy     = "order_by"
	whereOption = "where"
	tolerance   = "tolerance"
)

// lookupOptions are taken by every feature that is looked up, whatever its group declares.
var lookupOptions = &group{Group: &feature.Group{Name: SourceGroup, Options: []feature.Option{
	{Name: partitionBy, Kind: feature.FeatureList, FromSource: true, Description: "With at: the keys that a row is matched on"},
	{Name: orderBy, Kind: feature.FeatureName, FromSource: true, Aliases: []string{"reference_time"}, Description: "With at: the time, if the source declares none"},
	{Name: tolerance, Kind: feature.AnyValue, Description: "With at: the age beyond which a value is null",
		Refine: func(value any) (any, error) { return feature.ParseTolerance(value) }},
	{Name: whereOption, Kind: feature.SQLCondition, Description: "With at: only rows that pass can be the latest"},
}}}

// lookup is how a node's history is matched with the rows of the at table.
type lookup struct {
	keys      []*node
	time      *node
	where     *node
	tolerance feature.Tolerance
}

func (l *lookup) nodes() []*node {
	if l == nil {
		return nil
	}
	return slices.DeleteFunc(append([]*node{l.time, l.where}, l.keys...), func(n *node) bool { return n == nil })
}

// openAt finds the table that the request looks from. Its relation is one of its own, so
// that the same source can also serve as history.
func (s *session) openAt(sc scope) error {
	at := s.request.At
	switch {
	case len(s.request.Links) > 0:
		return feature.Errorf(feature.Invalid, `give either at or links; to look into linked sources, put the link in a request under "with"`)
	case at.Source == "" && s.snapshot.Batch == nil:
		return feature.Errorf(feature.Invalid, "at needs a source, the table of keys and times; only a live call can leave it out")
	case at.Source == "" || at.Source == feature.RequestSource && s.snapshot.Batch != nil:
		s.at = &relation{Source: *s.snapshot.Batch}
	default:
		sc.history = true
		named, err := s.source(at.Source, sc)
		if err != nil {
			return err
		}
		named.onlyAtTable, named.fallbackTime = named.Time == "", cmp.Or(named.fallbackTime, at.TimeColumn)
		s.at = new(*named)
		s.at.columns = maps.Clone(named.columns)
	}
	s.at.Name, s.at.Handle, s.at.Format = feature.RequestSource, "", feature.RequestSource
	s.at.Keys, s.at.Time = at.On, cmp.Or(at.TimeColumn, s.at.Time)
	if _, known := feature.ZoneNamed(at.Timezone); !known {
		return feature.Errorf(feature.Invalid, "at has the unknown timezone %q; use a name such as UTC or Europe/Berlin", at.Timezone)
	}
	s.at.Created, s.at.RowID = "", nil
	if err := s.at.open(s.ctx); err != nil {
		return err
	}
	for _, name := range s.at.lead() {
		if !s.at.index[name] {
			return s.errAtLacks(name)
		}
	}
	return nil
}

func (s *session) errAtLacks(name string) error {
	table := "the at table"
	if s.request.At.Source == "" {
		table = "the batch"
	}
	fault := feature.Errorf(feature.Invalid, "%s lacks the column %q; it has %s", table, name, feature.List(s.at.names))
	fault.Suggestions = feature.Similar(name, s.at.names)
	return fault
}

// atColumns returns the columns of the at table, with which the result starts.
func (s *session) atColumns() []*node {
	if s.at == nil {
		return nil
	}
	nodes := make([]*node, len(s.at.names))
	for i, name := range s.at.names {
		nodes[i] = &node{name: name, as: name, relation: s.at, column: name}
	}
	return nodes
}

// inAtTable reports whether an unqualified name means a column of the at table: its keys
// and time do, and so does a column that no source has.
func (s *session) inAtTable(name string, sc scope) bool {
	if s.at == nil || sc.history || sc.chosen && sc.onlyHome || !s.at.has(s.ctx, name) {
		return false
	}
	return slices.Contains(s.at.lead(), name) || len(s.among(scope{}, func(r *relation) bool { return r.has(s.ctx, name) })) == 0
}

// looksBack reports whether a node is where history meets the at table's rows.
func (s *session) looksBack(n *node, sc scope) bool {
	if s.at == nil || sc.history || n.lookup != nil {
		return false
	}
	return n.column != "" && n.relation != s.at || n.candidate != nil && n.group.Timing != feature.OnResult
}

// matchLookup settles the keys and the time on which a node is looked up.
func (s *session) matchLookup(n *node, sc scope) (err error) {
	if n.relation == nil || n.relation == s.at {
		return feature.Errorf(feature.Invalid, "it needs a source's history, and never runs across the rows of the at table; qualify its input, as in source.column")
	}
	c := &candidate{group: lookupOptions}
	if n.column == "" {
		// An operation has taken its keys, and its condition, for itself.
		sc.settings, c.spelled = maps.Clone(sc.settings), feature.Options{partitionBy: []any{}}
		delete(sc.settings, partitionBy)
		delete(sc.settings, whereOption)
	}
	if err := cmp.Or(s.fill(c, sc.settings), s.complete(c, n.relation)); err != nil {
		return err
	}
	if n.column == "" {
		delete(c.options, whereOption)
		c.used = slices.DeleteFunc(c.used, func(used *setting) bool { return used != nil && used.name == whereOption })
	}
	if err := checkTime(n, c, sc); err != nil {
		return err
	}
	n.used, sc.history = append(n.used, c.used...), true
	references, err := s.matchReferences(c, n, sc)
	if err != nil {
		return err
	}
	first := func(option string) *node { return append(references[option], nil)[0] }
	n.lookup = &lookup{keys: references[partitionBy], time: first(orderBy), where: first(whereOption), tolerance: c.options[tolerance]}
	if n.column == "" {
		n.lookup.keys = n.references[n.group.partition()]
	}
	for _, key := range n.lookup.keys {
		if !s.at.index[key.plainName()] {
			return s.errAtLacks(key.plainName())
		}
	}
	return nil
}

// checkTime refuses a lookup that has no time to go by, or two.
func checkTime(n *node, c *candidate, sc scope) error {
	switch from, time := n.relation, c.options.Text(orderBy); {
	case from.Time != "" && time != from.Time && !strings.HasSuffix(time, "."+from.Time):
		return feature.Errorf(feature.Invalid, "at a point in time it could leak the future: order_by is %q, but the time of source %q is %q", time, from.label(), from.Time)
	case time != "":
		return nil
	case from.overTime:
		return feature.Errorf(feature.Invalid, "at a point in time it would leak the future: view %q does not keep its source's keys and time as they are; add them to its features", from.Name)
	case n.column == "" || from.TTL != nil || sc.settings[tolerance] != nil:
		return feature.Errorf(feature.Invalid, "at a point in time it needs to know when each row of %q happened; give order_by, or declare the source's time", from.label())
	}
	return nil
}

// atDefault returns what a source gives for partition_by or order_by at a point in time.
// Its time outranks the request's default, which may be meant for another source.
func (s *session) atDefault(c *candidate, option *feature.Option, from *relation) (value any, applies bool, err error) {
	switch shared := slices.Contains(c.shared, option.Name); {
	case option.Name == orderBy && from.Time != "" && (shared || !c.options.Has(orderBy)):
		return from.Time, true, nil
	case option.Name == orderBy && from.fallbackTime != "" && (!c.options.Has(orderBy) || shared && !from.has(s.ctx, c.options.Text(orderBy))):
		return from.fallbackTime, true, nil
	case option.Name == orderBy && shared && !option.Required && !from.has(s.ctx, c.options.Text(orderBy)):
		return nil, len(s.among(scope{}, func(r *relation) bool { return r.has(s.ctx, c.options.Text(orderBy)) })) > 0, nil
	case option.Name != c.group.partition() || c.options.Has(option.Name):
		return nil, false, nil
	case from.Keys != nil:
		return plain(from.Keys), true, nil
	}
	keys := slices.DeleteFunc(append([]string{}, s.at.Keys...), func(key string) bool { return !from.has(s.ctx, key) })
	if len(keys) == 0 && len(s.at.Keys) > 0 {
		return nil, false, feature.Errorf(feature.Invalid, `source %q has none of the keys %s; rename them in the at table, give partition_by, or declare its keys; those may be [] if all its rows count for every key`,
			from.label(), feature.List(s.at.Keys))
	}
	return plain(keys), true, nil
}
