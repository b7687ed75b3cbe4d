package resolver

import (
	"encoding/json"
	"errors"
	"slices"
	"strings"

	"fletching/feature"
	"fletching/internal/parallel"
)

// inputsOf returns a feature's in_features, or nil.
func inputsOf(spec feature.Spec, sc scope) (feature.Specs, error) {
	given := sc.settings[inFeatures]
	if given == nil {
		return spec.InFeatures, nil
	}
	if spec.InFeatures != nil {
		return nil, feature.Errorf(feature.Invalid, "in_features is given both as a field and as an option; keep one")
	}
	text, err := json.Marshal(given.value)
	if err != nil {
		return nil, err
	}
	specs := feature.Specs{}
	return specs, feature.DecodeJSON(text, &specs)
}

// matchOptionForm finds the group from op, from a name that spells an operation, or from the options given.
func (s *session) matchOptionForm(name string, spec feature.Spec, inputs []feature.Spec, sc scope) (*node, error) {
	if len(inputs) == 0 {
		return nil, feature.Errorf(feature.Invalid, "in_features is empty")
	}
	operation, err := s.operationOf(withoutPart(name), inputs, sc)
	if err != nil {
		return nil, err
	}
	var candidates []*candidate
	for _, spelled := range s.spellings(operation) {
		candidates = append(candidates, &candidate{group: spelled.group, spelled: spelled.options, misspelt: spelled.err, inputs: inputs})
	}
	for _, g := range s.groups {
		if operation == "" && (g.within(spec.FeatureGroup) || g.answersTo(withoutPart(name)) || spec.FeatureGroup == "" && s.claims(g, sc)) {
			candidates = append(candidates, &candidate{group: g, inputs: inputs})
		}
	}
	taken := []*setting{sc.settings[inFeatures], sc.settings[opOption]}
	n, err := s.matchGroup(candidates, spec, sc.defines(spec.Name))
	if fault, ok := errors.AsType[*feature.Error](err); ok && fault.Feature == "" && fault.Code == feature.NotFound {
		return nil, s.unknownOptionForm(fault, operation, spec, sc)
	} else if err != nil {
		return nil, err
	}
	n.used, n.part = append(n.used, taken...), strings.TrimPrefix(name[len(withoutPart(name)):], "~")
	return n, nil
}

func (s *session) operationOf(name string, inputs []feature.Spec, sc scope) (operation string, err error) {
	if given := sc.settings[opOption]; given != nil {
		if operation, _ = given.value.(string); operation == "" {
			return "", feature.Errorf(feature.Invalid, `option op must be an operation such as "ema_10", not %s`, feature.Show(given.value))
		}
	}
	at := strings.LastIndex(name, "__")
	if at < 0 || !s.isOperation(name[at+2:]) {
		return operation, nil
	}
	names := make([]string, len(inputs))
	for i, input := range inputs {
		names[i] = input.Name
	}
	switch left, spelled := name[:at], name[at+2:]; {
	case operation != "" && operation != spelled:
		return "", feature.Errorf(feature.Invalid, "option op is %q, but the name says %q", operation, spelled)
	case left != strings.Join(names, "&") && left != strings.Join(names, ","):
		return "", feature.Errorf(feature.Invalid, "in_features is %s, but the name says %q; make them agree, or use a name that spells no operation", feature.List(names), left)
	default:
		return spelled, nil
	}
}

// claims reports whether the options given make a feature one of the group's.
func (s *session) claims(g *group, sc scope) (claimed bool) {
	given := func(option string) bool { return sc.settings[option] != nil || s.defaults[option] != nil }
	if g.Claims == nil {
		return slices.ContainsFunc(g.spelled, given)
	}
	return parallel.Safely(func() error { claimed = g.Claims(given); return nil }) == nil && claimed
}
