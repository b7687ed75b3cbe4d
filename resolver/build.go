package resolver

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"fletching/feature"
	"fletching/internal/parallel"
)

// built is what a group made of one call: its parts, or one column with no name.
type built struct {
	parts    []feature.Named
	surfaced []string
}

// bindRelations reads the types of all the columns that the nodes use, once for each relation, and joins the linked ones.
func (s *session) bindRelations(nodes []*node) error {
	walk(nodes, func(n *node) {
		for _, r := range append(slices.Clip(n.shared), n.relation) {
			if n.column != "" {
				r.needed = append(r.needed, r.parts(n.column)...)
			}
		}
	})
	relations := relationsOf(nodes)
	links := s.linksFor(relations)
	for _, l := range links {
		for side, names := range l.columns() {
			// What is stacked with a side stands in for it.
			for _, r := range s.reach(side, (*link).stacks) {
				if r.needed = append(r.needed, names...); l.Type == unionLink {
					r.needed = r.names
				}
				if !slices.Contains(relations, r) {
					relations = append(relations, r)
				}
			}
		}
	}
	for _, r := range relations {
		if err := r.bind(s.ctx); err != nil {
			return err
		}
	}
	if len(links) == 0 {
		return nil
	}
	return s.joinRelations(nodes, links)
}

// plainName is a node's name without its source.
func (n *node) plainName() string {
	if n.column != "" && strings.HasSuffix(n.name, "."+n.column) {
		return n.column
	}
	return n.name
}

// build returns a node's columns under its plain name, and records the feature.
func (s *session) build(n *node) (columns []feature.Named, err error) {
	defer func() { err = feature.Blame(n.name, err) }()
	var parts []feature.Named
	switch {
	case n.shared != nil:
		merged := s.joins[n.relation].merged(n.shared, n.column)
		stamp(merged, feature.Origin{Feature: n.name, Group: SourceGroup})
		parts, err = []feature.Named{{Column: merged}}, merged.Err
	case n.column != "":
		for _, name := range n.relation.parts(n.column) {
			parts = append(parts, feature.Named{Name: strings.TrimPrefix(name[len(n.column):], "~"), Column: n.relation.columns[name]})
		}
	case n.expression != nil:
		parts, err = s.buildExpression(n)
	default:
		parts, err = s.buildOperation(n)
	}
	if err == nil && n.lookup != nil {
		parts, err = s.lookBack(n, parts)
	}
	if err != nil {
		return nil, err
	}
	for _, part := range parts {
		switch {
		case n.part == "" && part.Name != "":
			columns = append(columns, feature.Named{Name: n.plainName() + "~" + part.Name, Column: part.Column})
		case n.part == part.Name:
			columns = append(columns, feature.Named{Name: n.plainName(), Column: part.Column})
		}
	}
	if len(columns) == 0 {
		if parts[0].Name == "" {
			return nil, feature.Errorf(feature.NotFound, "it has one column, and no part %q; leave out the ~", n.part)
		}
		return nil, feature.Errorf(feature.NotFound, "it has no part %q; its parts are %s", n.part, feature.List(feature.NamesOf(parts)))
	}
	for _, declared := range n.types {
		for _, column := range columns {
			if err := declared.check(column.Column.Type); err != nil {
				return nil, err
			}
		}
	}
	s.record(n, columns)
	return s.validated(n, feature.HookValidateOutput, n.checks, columns)
}

// bare returns what a node's name means as an input: its column without a ~part if it has one, else all its parts.
func (n *node) bare(columns []feature.Named) []feature.Named {
	if i := slices.Index(feature.NamesOf(columns), n.plainName()); i >= 0 {
		return columns[i : i+1]
	}
	return columns
}

// buildAll returns the columns of each node, all on the same rows where they can be, with their NaNs null.
func (s *session) buildAll(nodes []*node, rows *feature.Rows, joined bool) (lists [][]feature.Named, _ *feature.Rows, err error) {
	build := s.build
	if joined {
		build = s.buildJoined
	}
	lists = make([][]feature.Named, len(nodes))
	for i, n := range nodes {
		if lists[i], err = build(n); err != nil {
			return nil, nil, err
		}
		lists[i] = n.bare(lists[i])
	}
	if rows == nil && len(lists) > 0 {
		all := slices.Concat(lists...)
		rows = cmp.Or(commonRows(all), all[0].Column.Rows)
	}
	for _, columns := range lists {
		for i, column := range columns {
			lifted := lift(rows, column)
			if lifted == nil {
				return nil, nil, feature.Errorf(feature.Invalid, "it needs %q, which lies on %s, beside features on %s, and nothing links those rows; add a link",
					column.Name, column.Column.Rows, rows)
			}
			columns[i].Column = feature.NaNToNull(lifted)
		}
	}
	return lists, rows, nil
}

func (s *session) buildExpression(n *node) ([]feature.Named, error) {
	lists, rows, err := s.buildAll(n.inputs, nil, s.spans(n))
	if err != nil {
		return nil, err
	}
	if rows == nil {
		rows = n.relation.rows
	}
	for i, columns := range lists {
		if len(columns) != 1 {
			return nil, feature.Errorf(feature.Invalid, "its input %q has %d columns; pick one with ~, in double quotes", n.inputs[i].name, len(columns))
		}
	}
	inputs, err := s.validated(n, feature.HookValidateInput, nil, slices.Concat(lists...))
	if err != nil {
		return nil, err
	}
	column, err := n.expression.Bind(s.ctx, rows, feature.Columns(inputs))
	if err != nil {
		return nil, err
	}
	if op, ok := column.Op.(feature.SQL); ok && op.Volatile {
		op.Draw = n.matchedAs
		column = feature.Expression(op, column.Type, rows, column.Args...)
	}
	stamp(column, n.origin())
	return []feature.Named{{Column: column}}, column.Err
}

func (s *session) buildOperation(n *node) ([]feature.Named, error) {
	if n.group.NeedsLabel && s.needsLabel() {
		return nil, errNeedsLabel
	}
	if n.group.Extends && s.at != nil {
		return nil, feature.Errorf(feature.Invalid, "it adds rows that are fitted on all of its history, which a point in time cannot do; ask for it in a request without at")
	}
	lists, rows, err := s.buildAll(n.inputs, nil, s.spans(n))
	if err != nil {
		return nil, err
	}
	inputs, err := s.validated(n, feature.HookValidateInput, nil, slices.Concat(lists...))
	if err != nil {
		return nil, err
	}
	call := &feature.Call{
		Context: s.ctx, Name: withoutPart(n.matchedAs), Options: n.options, Inputs: inputs,
		References: map[string][]feature.Named{}, Connection: n.connection, Python: s.catalog.Python, Files: s.snapshot.Files,
		Resources: map[string]any{},
	}
	for _, option := range n.group.Options {
		if option.Kind == feature.ResourceName && n.options.Has(option.Name) {
			call.Resources[option.Name] = s.catalog.Resources[n.options.Text(option.Name)]
		}
	}
	for _, option := range slices.Sorted(maps.Keys(n.references)) {
		if call.References[option], err = s.buildReference(n, option, rows); err != nil {
			return nil, err
		}
	}
	call.Identity = feature.Fingerprint(n.group.Name, n.group.Version, n.group.Source, call.Name, n.raw, n.handle())
	key := feature.Fingerprint(call.Identity, n.engines, feature.IDs(columnsOf(call)))
	made := s.built[key]
	if made == nil {
		fit, err := s.newFitting(n, call)
		if err == nil {
			made, err = invoke(n, call)
		}
		if err == nil {
			err = fit.finish(feature.Columns(made.parts))
		}
		if err != nil {
			return nil, err
		}
		s.built[key] = made
	}
	n.surfaced, n.reduces = made.surfaced, rows != nil && made.parts[0].Column.Rows.ID != rows.ID
	return made.parts, nil
}

// columnsOf returns a call's inputs, then the columns of its options.
func columnsOf(call *feature.Call) []*feature.Column {
	columns := feature.Columns(call.Inputs)
	for _, option := range slices.Sorted(maps.Keys(call.References)) {
		columns = append(columns, feature.Columns(call.References[option])...)
	}
	return columns
}

func (n *node) handle() string {
	if n.candidate == nil || n.connection == nil {
		return ""
	}
	return n.connection.Handle()
}

// buildReference returns the columns that an option names, or the one condition that it states.
func (s *session) buildReference(n *node, option string, rows *feature.Rows) ([]feature.Named, error) {
	lists, _, err := s.buildAll(n.references[option], rows, s.spans(n))
	if err != nil {
		return nil, err
	}
	columns := slices.Concat(lists...)
	kind := n.group.option(option).Kind
	if kind != feature.FeatureList && len(columns) != len(lists) {
		return nil, feature.Errorf(feature.Invalid, "option %s names a feature of several columns; pick one with ~", option)
	}
	if kind == feature.SQLCondition {
		return columns, checkCondition(option, columns[0].Column)
	}
	if kind != feature.Conditions {
		return slices.Clip(columns), nil
	}
	tests := make([]*feature.Column, len(columns))
	for i, condition := range n.options[option].([]feature.Condition) {
		tests[i] = condition.On(columns[i].Column)
	}
	return []feature.Named{{Name: option, Column: allOf(tests)}}, nil
}

func checkCondition(option string, condition *feature.Column) error {
	if feature.Not(condition).Err != nil {
		return feature.Errorf(feature.Invalid, "option %s must be true or false on each row, but it is %s", option, feature.TypeName(condition.Type))
	}
	return nil
}

// invoke runs a group's own code, and checks what it returns.
func invoke(n *node, call *feature.Call) (*built, error) {
	made := &built{}
	call.Surface = func(input string) { made.surfaced = append(made.surfaced, input) }
	err := parallel.Safely(func() (err error) {
		if n.group.Build != nil {
			made.parts = []feature.Named{{Column: n.group.Build(call)}}
		} else if made.parts, err = n.group.BuildParts(call); err != nil {
			return err
		}
		if len(made.parts) == 0 || slices.Contains(feature.Columns(made.parts), nil) {
			return feature.Errorf(feature.Internal, "group %q built no column; to fail, it returns feature.Failed(err)", n.group.Name)
		}
		rows := made.parts[0].Column.Rows
		if rows == nil && len(call.Inputs) > 0 {
			rows = call.Inputs[0].Column.Rows
		}
		for i, part := range made.parts {
			switch {
			case part.Column.Err != nil:
				return part.Column.Err
			case rows == nil || rows.Repeat(part.Column).Rows.ID != rows.ID:
				return feature.Errorf(feature.Internal, "group %q must build its columns on one set of rows", n.group.Name)
			}
			made.parts[i].Column = rows.Repeat(part.Column)
			stamp(made.parts[i].Column, n.origin())
		}
		return nil
	})
	return made, call.Hide(err)
}

func (n *node) origin() feature.Origin {
	origin := feature.Origin{Feature: n.name, Group: n.groupName(), Engines: n.engines}
	if n.candidate != nil {
		origin.Version, origin.Unversioned, origin.Options = n.group.Version, n.group.Version == "", n.raw
	}
	return origin
}

// stamp gives its origin to every column beneath c that has none yet.
func stamp(c *feature.Column, origin feature.Origin) {
	if c.Err != nil || c.Origin.Group != "" {
		return
	}
	c.Origin = origin
	for _, input := range c.Inputs() {
		stamp(input, origin)
	}
	if c.Rows != nil {
		for _, key := range c.Rows.Keys {
			stamp(key.Column, origin)
		}
	}
}
