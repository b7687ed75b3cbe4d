package resolver

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"fletching/feature"
)

// ViewFormat is the format of a view in listings.
const ViewFormat = "view"

func checkNesting(name string, within []string) error {
	if slices.Contains(within, name) {
		return feature.Errorf(feature.Invalid, "view %q stands on itself: %s", name, strings.Join(append(within, name), " → "))
	}
	if len(within) >= MaxDepth {
		return feature.Errorf(feature.Exhausted, "views stand more than %d deep", MaxDepth)
	}
	return nil
}

// expandView returns the saved request, with what the caller gave beside it laid on top.
func expandView(request feature.Request, views map[string]feature.Request, within []string) (feature.Request, error) {
	saved, found := views[request.View]
	switch {
	case !found:
		return saved, feature.Unknown(feature.NotFound, "view", request.View, slices.Sorted(maps.Keys(views)))
	case len(request.Features) > 0:
		return saved, feature.Errorf(feature.Invalid, `give either view or features; to compute features from a view, name it as "source"`)
	}
	options := feature.Options{}
	maps.Copy(options, saved.Options)
	maps.Copy(options, request.Options)
	saved.Options, saved.Filters = options, slices.Concat(saved.Filters, request.Filters)
	saved.Source, saved.DataAccessHandle = cmp.Or(request.Source, saved.Source), cmp.Or(request.DataAccessHandle, saved.DataAccessHandle)
	saved.EventTime, saved.ValidTime = cmp.Or(request.EventTime, saved.EventTime), cmp.Or(request.ValidTime, saved.ValidTime)
	saved.Parallelism, saved.Cache = cmp.Or(request.Parallelism, saved.Parallelism), cmp.Or(request.Cache, saved.Cache)
	saved.At, saved.Links = cmp.Or(request.At, saved.At), slices.Concat(saved.Links, request.Links)
	saved.ColumnOrdering = cmp.Or(request.ColumnOrdering, saved.ColumnOrdering)
	if len(request.Engines) > 0 {
		saved.Engines = request.Engines
	}
	return saved, checkNesting(request.View, within)
}

// view resolves a saved or inline request as a relation. Its columns are the request's own,
// so a view costs nothing and only the columns that are used get computed.
func (s *session) view(name string) (*relation, error) {
	if r := s.openViews[name]; r != nil {
		return r, r.err
	}
	r := &relation{Source: feature.Source{Name: name, Format: ViewFormat}, columns: map[string]*feature.Column{}}
	s.openViews[name] = r
	columns, from, err := s.resolveView(name)
	if err != nil {
		r.err, r.index = err, map[string]bool{}
		return r, err
	}
	r.rows, r.names = columns[0].Column.Rows, feature.NamesOf(columns)
	for _, column := range columns {
		r.columns[column.Name] = column.Column
	}
	r.inherit(from)
	return r, r.open(s.ctx)
}

// inherit gives a view its source's keys and time if it keeps those columns, and always what says when rows were known.
func (r *relation) inherit(sources []*relation) {
	for _, from := range sources {
		r.overTime = r.overTime || from.overTime || from.Time != ""
		r.versionsLost = r.versionsLost || from.versionsLost || from.late() && len(sources) > 1
	}
	if len(sources) == 0 {
		return
	}
	from := sources[0]
	if !slices.ContainsFunc(from.lead(), func(lead string) bool {
		return r.columns[lead] == nil || !derivesFrom(r.columns[lead], from.columns[lead])
	}) {
		r.Keys, r.Time, r.TTL = from.Keys, from.Time, from.TTL
	}
	// No name in a request can reach a column that is not among the view's names.
	hide := func(name string) string {
		hidden := name + " of " + from.label()
		if r.columns[hidden] = r.rows.Adopt(from.columns[name]); r.columns[hidden] == nil {
			delete(r.columns, hidden)
			r.versionsLost = true
		}
		return hidden
	}
	if from.Created != "" {
		r.Created = hide(from.Created)
	}
	for _, name := range from.RowID {
		r.RowID = append(r.RowID, hide(name))
	}
}

func (s *session) resolveView(name string) ([]feature.Named, []*relation, error) {
	if err := checkNesting(name, s.within); err != nil {
		return nil, nil, err
	}
	if s.viewsResolved++; s.viewsResolved > maxViews {
		return nil, nil, feature.Errorf(feature.Exhausted, "the request reads views more than %d times; flatten them", maxViews)
	}
	request := s.views[name]
	if request.DataAccessHandle == "" && !request.Options.Has(handleOption) {
		request.DataAccessHandle = s.handle()
	}
	resolution, err := s.resolve(request, s.views, s.engines, append(slices.Clip(s.within), name), false)
	if err != nil {
		return nil, nil, err
	}
	whole, err := resolution.Table()
	return whole.Columns, resolution.relations, err
}

// viewsNaming returns the views that give a result column the name, judged without resolving them.
func (s *session) viewsNaming(column string) (names []string) {
	for name, view := range s.views {
		if !slices.Contains(s.within, name) && slices.ContainsFunc(view.Features, func(spec feature.Spec) bool {
			return cmp.Or(spec.As, spec.Name) == column
		}) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// matchElsewhere is the last resort for a name: the one view that has it. Views repeat their
// sources' columns, so looking there sooner would make every name ambiguous.
func (s *session) matchElsewhere(name string, spec feature.Spec, sc scope) (*node, error) {
	if sc.trial != nil {
		return nil, errTrialFailed
	}
	var found []*relation
	for _, view := range s.viewsNaming(name) {
		if sc.onlyHome || spec.Domain != "" || spec.FeatureGroup != "" {
			break
		}
		// A view that does not resolve has no columns to offer.
		if r, err := s.view(view); err == nil {
			found = append(found, r)
		}
	}
	switch len(found) {
	case 0:
		return nil, s.unknownName(name, spec, sc)
	case 1:
		return &node{relation: found[0], column: name}, nil
	}
	return nil, s.ambiguous(found)
}
