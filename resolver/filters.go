package resolver

import (
	"cmp"
	"slices"

	"fletching/feature"
)

// selection keeps the result rows on which a computed feature passes some conditions.
type selection struct {
	node       *node
	conditions []feature.Condition
}

func nodesOf(selections []selection) []*node {
	nodes := make([]*node, len(selections))
	for i := range selections {
		nodes[i] = selections[i].node
	}
	return nodes
}

// relationsOf returns the relations that the nodes read.
func relationsOf(nodes []*node) (relations []*relation) {
	walk(nodes, func(n *node) {
		for _, r := range append(slices.Clip(n.shared), n.relation) {
			if r != nil && !slices.Contains(relations, r) {
				relations = append(relations, r)
			}
		}
	})
	return relations
}

// matchFilters narrows the relations by the filters on their columns, and returns the other filters.
func (s *session) matchFilters(roots []*node, sc scope) (selections []selection, err error) {
	used := relationsOf(roots)
	if len(used) == 1 {
		sc.home = used[0]
	}
	for _, l := range s.linksFor(used) {
		for r := range l.columns() {
			if !slices.Contains(used, r) {
				used = append(used, r)
			}
		}
	}
	// A filter narrows the at table only if no history has its column.
	sources := slices.DeleteFunc(slices.Clone(used), func(r *relation) bool { return r == s.at })
	add := func(column string, conditions []feature.Condition, narrows bool) error {
		if _, named := s.catalog.Features[column]; narrows && !named && s.narrow(sources, column, conditions) {
			return nil
		}
		sc.path = []string{"the filter"}
		n, err := s.matchAnywhere(feature.Spec{Name: column}, sc)
		switch {
		case err != nil:
			return err
		case n.column != "" && !slices.Contains(used, n.relation):
			return feature.Errorf(feature.Invalid, "the filter on %q matches no requested feature: the column is in source %q", column, n.relation.label())
		case n.column == "" || n.shared != nil || !narrows || !s.narrow([]*relation{n.relation}, n.column, conditions):
			selections = append(selections, selection{n, conditions})
		}
		return nil
	}
	for _, filter := range s.request.Filters {
		conditions, err := conditionsOf(filter)
		if err == nil {
			err = add(filter.Column, conditions, true)
		}
		if err != nil {
			return nil, err
		}
	}
	if span := s.request.ValidTime; span != nil {
		err = addTimeRange(span, "time_travel", true, add)
	}
	if span := s.request.EventTime; span != nil && err == nil {
		column := cmp.Or(s.request.Options.Text("order_by"), s.request.Options.Text("reference_time"), "reference_time")
		if timed := cmp.Or(s.at, sc.home, append(used, nil)[0]); timed != nil {
			column = cmp.Or(timed.Time, column)
		}
		err = addTimeRange(span, column, false, add)
	}
	return selections, err
}

// narrow adds the conditions to each of the relations that has the column, and reports whether any has.
func (s *session) narrow(relations []*relation, column string, conditions []feature.Condition) (found bool) {
	for _, r := range relations {
		if r.open(s.ctx) == nil && r.index[column] {
			found, r.needed = true, append(r.needed, column)
			for _, condition := range conditions {
				condition.Column = column
				r.conditions = append(r.conditions, condition)
			}
		}
	}
	return found
}

func addTimeRange(span *feature.TimeRange, column string, narrows bool, add func(string, []feature.Condition, bool) error) error {
	column = cmp.Or(span.Column, column)
	var conditions []feature.Condition
	if span.From != "" {
		conditions = append(conditions, feature.Condition{Column: column, Test: feature.IsGreaterEqual, Value: span.From})
	}
	if span.To != "" {
		conditions = append(conditions, feature.Condition{Column: column, Test: feature.IsLess, Value: span.To})
	}
	if conditions == nil {
		return feature.Errorf(feature.Invalid, `a time range needs "from" or "to"`)
	}
	return add(column, conditions, narrows)
}

func conditionsOf(filter feature.Filter) ([]feature.Condition, error) {
	test := func(test feature.Test, value any) feature.Condition {
		return feature.Condition{Column: filter.Column, Test: test, Value: plain(value)}
	}
	upTo := feature.IsLessEqual
	if filter.MaxExclusive {
		upTo = feature.IsLess
	}
	var given []string
	for _, parameter := range []struct {
		name string
		set  bool
	}{{"value", filter.Value != nil}, {"values", filter.Values != nil}, {"min", filter.Min != nil}, {"max", filter.Max != nil}} {
		if parameter.set {
			given = append(given, parameter.name)
		}
	}
	takes, conditions := []string{"value"}, []feature.Condition(nil)
	switch filter.Type {
	case "min":
		conditions = append(conditions, test(feature.IsGreaterEqual, filter.Value))
	case "max":
		if conditions = append(conditions, test(upTo, filter.Value)); filter.Value == nil {
			takes, conditions[0] = []string{"max"}, test(upTo, filter.Max)
		}
	case "range":
		takes, conditions = []string{"min", "max"}, append(conditions, test(feature.IsGreaterEqual, filter.Min), test(upTo, filter.Max))
	case "equal":
		conditions = append(conditions, test(feature.IsEqual, filter.Value))
	case "regex":
		conditions = append(conditions, test(feature.IsMatch, filter.Value))
	case "categorical_inclusion":
		takes, conditions = []string{"values"}, append(conditions, test(feature.IsIn, filter.Values))
	default:
		return nil, feature.Unknown(feature.Invalid, "filter type", filter.Type, []string{"min", "max", "range", "equal", "regex", "categorical_inclusion"})
	}
	switch {
	case filter.Column == "":
		return nil, feature.Errorf(feature.Invalid, "a filter needs a column")
	case !slices.Equal(given, takes):
		return nil, feature.Errorf(feature.Invalid, "the %s filter on %q takes %s, and nothing else", filter.Type, filter.Column, feature.List(takes))
	case filter.MaxExclusive && filter.Type != "max" && filter.Type != "range":
		return nil, feature.Errorf(feature.Invalid, "only max and range filters take max_exclusive")
	}
	return conditions, nil
}

// selectRows applies a selection to the features on whose rows it has a value.
func (s *session) selectRows(features []requested, selected selection) error {
	columns, err := s.buildJoined(selected.node)
	if err != nil {
		return err
	}
	if len(columns) != 1 {
		return feature.Errorf(feature.Invalid, "a filter takes one column, but %q has %d; pick one with ~", selected.node.name, len(columns))
	}
	applied := false
	for i := range features {
		rows := features[i].rows()
		tested := lift(rows, columns[0])
		if tested == nil {
			continue
		}
		var tests []*feature.Column
		for _, condition := range selected.conditions {
			tests = append(tests, condition.On(feature.NaNToNull(tested)))
		}
		where := allOf(tests)
		if where.Err != nil {
			return where.Err
		}
		applied = features[i].moveTo(rows.Filter(where)) || applied
	}
	if !applied {
		return feature.Errorf(feature.Invalid, "the filter on %q matches no requested feature: it lies on other rows, %s", selected.node.name, columns[0].Column.Rows)
	}
	return nil
}
