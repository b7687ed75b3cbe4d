package resolver

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"

	"fletching/feature"
	"fletching/internal/parallel"
)

// match finds the one thing that a feature names.
func (s *session) match(spec feature.Spec, sc scope) (n *node, err error) {
	name := spec.Name
	if spec.ColumnIndex != nil {
		name += "~" + strconv.Itoa(*spec.ColumnIndex)
	}
	defer func() { err = feature.Blame(name, err) }()
	if err := s.admit(spec, sc); err != nil {
		return nil, err
	}
	settings, own, err := settingsOf(spec, sc.settings)
	if err != nil {
		return nil, err
	}
	sc.settings, sc.domain, sc.engine = settings, cmp.Or(spec.Domain, sc.domain), cmp.Or(spec.Engine, sc.engine)
	sc.path = append(slices.Clip(sc.path), name)
	n, err = s.whereItSays(spec, sc, func(sc scope) (*node, error) { return s.matchKind(name, spec, sc) })
	if err == nil && s.looksBack(n, sc) {
		if sc.engine != "" {
			n.engines = []string{sc.engine}
		}
		err = s.matchLookup(n, sc)
	}
	if err != nil {
		return nil, err
	}
	n.name, n.matchedAs, n.given = name, cmp.Or(n.matchedAs, name), append(n.given, own...)
	n.checks, n.onResult = append(n.checks, spec.Checks...), s.at != nil && !sc.history && n.lookup == nil
	if spec.Type != "" {
		strict := cmp.Or(settings[strictOption], s.defaults[strictOption], &setting{value: false})
		declared, err := declare(spec.Type, strict.value)
		n.types = append(n.types, declared)
		return n, err
	}
	return n, nil
}

func (s *session) admit(spec feature.Spec, sc scope) error {
	switch s.nodes++; {
	case spec.Name == "":
		return feature.Errorf(feature.Invalid, "a feature needs a name")
	case len(spec.Name) > MaxNameLength:
		return &feature.Error{
			Code: feature.Exhausted, Feature: strings.ToValidUTF8(spec.Name[:40], "") + "...",
			Message: "its name is longer than the limit of " + strconv.Itoa(MaxNameLength) + " bytes",
		}
	case len(sc.path) > MaxDepth:
		return feature.Errorf(feature.Exhausted, "it stands more than %d features deep; shorten the chain", MaxDepth)
	case s.nodes > maxNodes:
		return feature.Errorf(feature.Exhausted, "the request needs more than %d features in all; split it", maxNodes)
	case spec.Engine != "" && !slices.Contains(s.engines, spec.Engine):
		if slices.Contains(s.catalog.Engines, spec.Engine) {
			return feature.Errorf(feature.Invalid, "it is pinned to %q, but the request allows only %s", spec.Engine, feature.List(s.engines))
		}
		return feature.Unknown(feature.Invalid, "engine", spec.Engine, s.engines)
	}
	return cmp.Or(s.checkScope(spec.FeatureGroup), s.ctx.Err())
}

// matchKind tries each meaning of a name in turn.
func (s *session) matchKind(name string, spec feature.Spec, sc scope) (*node, error) {
	given, err := inputsOf(spec, sc)
	switch {
	case err != nil:
		return nil, err
	case spec.Expr != "" && given != nil:
		return nil, feature.Errorf(feature.Invalid, "give either expr or in_features")
	case spec.Expr != "":
		return s.matchExpression(spec.Expr, sc.defines(spec.Name))
	case given != nil:
		return s.matchOptionForm(name, spec, given, sc)
	}
	return s.matchName(name, spec, sc)
}

func (sc scope) defines(name string) scope {
	sc.defining = append(slices.Clip(sc.defining), name)
	return sc
}

func (s *session) matchName(name string, spec feature.Spec, sc scope) (*node, error) {
	if definition, named := s.catalog.Features[name]; named && !slices.Contains(sc.defining, name) {
		return s.matchDefinition(name, definition, spec, sc)
	}
	var declared []*candidate
	for _, g := range s.groups {
		if g.answersTo(withoutPart(name)) {
			declared = append(declared, &candidate{group: g, inputs: g.Inputs})
		}
	}
	n, err := s.matchColumn(name, spec, sc, declared)
	if n != nil || err != nil {
		return n, err
	}
	if definition, local := s.defined[name]; local && !slices.Contains(sc.defining, name) && len(sc.path) > 1 {
		return s.matchDefinition(name, definition, spec, sc)
	}
	whole := withoutPart(name)
	_, named := s.catalog.Features[whole]
	if _, local := s.defined[whole]; whole != name && (named || local || len(declared) > 0 || strings.Contains(whole, "__")) {
		if n, err = s.matchName(whole, spec, sc); err == nil {
			n.part = name[len(whole)+1:]
		}
		return n, err
	}
	if at := strings.LastIndex(name, "__"); at >= 0 {
		return s.matchChain(name[:at], name[at+2:], spec, sc, declared)
	}
	if len(declared) > 0 {
		return s.matchGroup(declared, spec, sc)
	}
	return s.matchElsewhere(name, spec, sc)
}

// withoutPart strips a ~part that follows the last operation.
func withoutPart(name string) string {
	if at := strings.LastIndexByte(name, '~'); at > 0 && at > strings.LastIndex(name, "__") {
		return name[:at]
	}
	return name
}

// matchDefinition lets the options given with the very name win over the definition's. Those of an operation on top do not.
func (s *session) matchDefinition(name string, definition, spec feature.Spec, sc scope) (*node, error) {
	definition.Options = maps.Clone(definition.Options)
	maps.DeleteFunc(definition.Options, func(option string, _ any) bool { return spec.Options.Has(option) })
	definition.Name = cmp.Or(definition.Name, name)
	return s.match(definition, sc.defines(name))
}

func (s *session) matchExpression(text string, sc scope) (*node, error) {
	expression, err := s.catalog.Parser.Parse(s.ctx, text)
	if err != nil {
		return nil, err
	}
	n := &node{expression: expression, text: text, engines: withoutWorker(s.engines)}
	if sc.engine != "" {
		n.engines = []string{sc.engine}
	}
	if err := s.matchInputs(n, feature.Names(expression.Inputs()...), sc); err != nil {
		quoted := func(name string) bool { return strings.Contains(text, `"`+name+`"`) }
		return nil, advise(err, quoted, "double quotes make a name, and text goes in single ones")
	}
	if len(n.inputs) == 0 {
		if n.relation = sc.home; s.at != nil && !sc.history {
			n.relation = s.at
		}
		if n.relation == nil {
			return nil, feature.Errorf(feature.Invalid, "it uses no feature, so nothing says which rows it is on; give it a source")
		}
	}
	return n, nil
}

// matchInputs looks for each later input beside the first.
func (s *session) matchInputs(n *node, specs []feature.Spec, sc scope) error {
	for _, spec := range specs {
		input, err := s.match(spec, sc)
		if err != nil {
			return err
		}
		n.inputs, n.relation = append(n.inputs, input), cmp.Or(n.relation, input.relation)
		if sc.home == nil && n.relation != s.at {
			sc.home = n.relation
		}
	}
	return nil
}

func (s *session) matchChain(left, operation string, spec feature.Spec, sc scope, candidates []*candidate) (*node, error) {
	if left == "" && len(candidates) == 0 {
		return nil, feature.Errorf(feature.Invalid, `it has no input before "__"`)
	}
	for _, spelled := range s.spellings(operation) {
		inputs := feature.Names(s.splitInputs(left, spelled.group.Arity, sc)...)
		candidates = append(candidates, &candidate{group: spelled.group, spelled: spelled.options, misspelt: spelled.err, inputs: inputs})
	}
	n, err := s.matchGroup(candidates, spec, sc)
	if fault, ok := errors.AsType[*feature.Error](err); ok && fault.Feature == "" && !s.isOperation(operation) && fault.Code == feature.NotFound {
		if column, missing := s.matchElsewhere(left+"__"+operation, spec, sc); column != nil || sc.trial != nil {
			return column, missing
		}
		return nil, s.unknownOperation(fault, left, operation, spec, sc)
	}
	return n, err
}

// splitInputs cuts the left side of a name into as many inputs as a group takes. A column
// that has a separator in its own name stays whole.
func (s *session) splitInputs(left string, arity int, sc scope) []string {
	if arity == 0 || arity == 1 {
		return []string{left}
	}
	separator := "&"
	if arity == feature.AnyNumber && !strings.Contains(left, separator) {
		separator = ","
	}
	var inputs []string
	for pieces := strings.Split(left, separator); len(pieces) > 0; {
		taken := min(len(pieces)-max(arity-len(inputs)-1, 0), MaxDepth)
		for taken > 1 && len(s.holders(strings.Join(pieces[:taken], separator), sc)) == 0 {
			taken--
		}
		taken = max(taken, 1)
		inputs, pieces = append(inputs, strings.Join(pieces[:taken], separator)), pieces[taken:]
	}
	return inputs
}

// matchGroup picks one of the candidates, then matches its inputs and the features that its options name.
func (s *session) matchGroup(candidates []*candidate, spec feature.Spec, sc scope) (*node, error) {
	c, fault := s.choose(candidates, spec, sc)
	if fault != nil {
		return nil, fault
	}
	n := &node{candidate: c, engines: c.engines, used: c.used}
	sc.history = sc.history || c.group.Timing != feature.OnResult
	if sc.engine == feature.Worker {
		sc.engine = ""
	}
	// What says which operation this is does not reach the operations beneath it.
	sc.settings = maps.Clone(sc.settings)
	for _, name := range append([]string{inFeatures, opOption}, c.group.spelled...) {
		delete(sc.settings, name)
	}
	if err := s.matchInputs(n, c.inputs, sc); err != nil {
		parameter := func(name string) bool {
			return slices.Contains(c.engines, feature.Worker) && slices.ContainsFunc(c.group.Inputs, func(input feature.Spec) bool { return input.Name == name })
		}
		return nil, advise(err, parameter, "name each parameter of the function after a feature, or list its inputs")
	}
	if err := parallel.Safely(func() error { return s.complete(c, n.relation) }); err != nil {
		miss := feature.NearMiss{Group: c.group.Name, Gate: "criteria", Reason: err.Error()}
		return nil, &feature.Error{Code: feature.Invalid, Message: refusal(miss), NearMisses: []feature.NearMiss{miss}}
	}
	var err error
	n.references, err = s.matchReferences(c, n, sc)
	return n, err
}
