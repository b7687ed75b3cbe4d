package resolver

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"fletching/feature"
)

// The options that the resolver reads itself.
const (
	inFeatures       = "in_features"
	opOption         = "op"
	handleOption     = "data_access_handle"
	strictOption     = "strict_type_enforcement"
	columnPinsOption = "column_to_file"
)

// setting is one option as a request gives it.
type setting struct {
	name  string
	value any
	// owner is the feature that gave it, or "" for the request.
	owner string
	// binding settings, mloda's group options, may not be overridden by an input.
	binding bool
	// local settings, mloda's context options, reach only the inputs that ask for them.
	local bool
}

// plain turns a Go value into what JSON would give for it.
func plain(value any) any {
	switch typed := value.(type) {
	case nil, string, bool, json.Number:
		return value
	case float64:
		if typed == math.Trunc(typed) {
			return json.Number(strconv.FormatFloat(typed, 'f', 1, 64))
		}
	case []any:
		items := make([]any, len(typed))
		for i, item := range typed {
			items[i] = plain(item)
		}
		return items
	}
	// JSON would drop the fraction of a 1.0 inside these.
	switch held := reflect.ValueOf(value); {
	case held.Kind() == reflect.Float32:
		wide, _ := strconv.ParseFloat(fmt.Sprint(value), 64)
		return plain(wide)
	case held.Kind() == reflect.Slice && !held.IsNil() && held.Type().Name() == "" && held.Type().Elem().Kind() != reflect.Uint8:
		items := make([]any, held.Len())
		for i := range items {
			items[i] = plain(held.Index(i).Interface())
		}
		return items
	case held.Kind() == reflect.Map && held.Type().Key().Kind() == reflect.String:
		entries := make(map[string]any, held.Len())
		for key, entry := range held.Seq2() {
			entries[key.String()] = plain(entry.Interface())
		}
		return entries
	}
	var wrapped struct {
		Value any `json:"value"`
	}
	if text, err := json.Marshal(map[string]any{"value": value}); err != nil || feature.DecodeJSON(text, &wrapped) != nil {
		return fmt.Sprint(value)
	}
	return wrapped.Value
}

func (s *session) readDefaults() error {
	s.defaults, s.pinned = map[string]*setting{}, maps.Clone(s.catalog.ColumnToFile)
	for name, value := range s.request.Options {
		if value != nil {
			s.defaults[name] = &setting{name: name, value: plain(value)}
		}
	}
	if given := s.defaults[columnPinsOption]; given != nil {
		pins, _ := given.value.(map[string]any)
		if s.pinned == nil {
			s.pinned = map[string]string{}
		}
		for column, source := range pins {
			s.pinned[column], _ = source.(string)
		}
		if pins == nil {
			return feature.Errorf(feature.Invalid, "option column_to_file must map columns to the names of sources")
		}
	}
	return nil
}

// handle returns the request's data_access_handle.
func (s *session) handle() string {
	return cmp.Or(s.request.DataAccessHandle, s.request.Options.Text(handleOption))
}

// settingsOf returns the settings that hold for a feature, and those among them that it gave itself.
func settingsOf(spec feature.Spec, outer map[string]*setting) (all map[string]*setting, own []*setting, err error) {
	if spec.Options != nil && (spec.GroupOptions != nil || spec.ContextOptions != nil) {
		return nil, nil, feature.Errorf(feature.Invalid, "give either options, or group_options and context_options")
	}
	all = map[string]*setting{}
	for name, inherited := range outer {
		if !inherited.local || slices.Contains(spec.InheritContextKeys, name) {
			all[name] = inherited
		}
	}
	for _, name := range spec.PropagateContextKeys {
		if !spec.ContextOptions.Has(name) {
			return nil, nil, feature.Errorf(feature.Invalid, "propagate_context_keys names %q, which is not in context_options", name)
		}
	}
	for kind, options := range []feature.Options{spec.Options, spec.GroupOptions, spec.ContextOptions} {
		for _, name := range slices.Sorted(maps.Keys(options)) {
			given := &setting{name: name, value: plain(options[name]), owner: spec.Name, binding: kind > 0}
			given.local = kind == 2 && !slices.Contains(spec.PropagateContextKeys, name)
			switch inherited := all[name]; {
			case given.value == nil:
				continue
			case kind == 2 && spec.GroupOptions.Has(name):
				return nil, nil, feature.Errorf(feature.Invalid, "option %s is in both group_options and context_options; keep one", name)
			case inherited != nil && inherited.binding && !reflect.DeepEqual(inherited.value, given.value):
				return nil, nil, feature.Errorf(feature.Invalid, "option %s is %s here, but %q forwards %s; make them agree, or use context_options",
					name, feature.Show(given.value), inherited.owner, feature.Show(inherited.value))
			case inherited != nil && inherited.binding:
				continue
			}
			all[name], own = given, append(own, given)
		}
	}
	return all, own, nil
}

// find returns the setting of an option under its name or an alias.
func find(settings map[string]*setting, option *feature.Option) *setting {
	for _, name := range append([]string{option.Name}, option.Aliases...) {
		if given := settings[name]; given != nil {
			return given
		}
	}
	return nil
}

// fill gives a candidate its options: from the name, the feature, the request or their default, in that order.
func (s *session) fill(c *candidate, settings map[string]*setting) error {
	c.options, c.raw = feature.Options{}, feature.Options{}
	for i := range c.group.Options {
		option := &c.group.Options[i]
		value, own, shared := c.spelled[option.Name], find(settings, option), find(s.defaults, option)
		switch {
		case value != nil:
			if own != nil && !agrees(option, value, own.value) {
				return feature.Errorf(feature.Invalid, "option %s is %s, but the name says %s", own.name, feature.Show(own.value), feature.Show(value))
			}
			if shared != nil && !agrees(option, value, shared.value) {
				shared = nil
			}
		case own != nil:
			value = own.value
		case shared != nil && !option.OwnOnly:
			value, c.shared = shared.value, append(c.shared, option.Name)
		default:
			value = plain(option.Default)
		}
		c.used = append(c.used, own, shared)
		if err := cmp.Or(s.checkResource(option, value), c.set(option, value)); err != nil {
			return err
		}
		// What a source may yet supply is checked once the inputs are known.
		if value == nil && option.Required && !s.goesWithout(option) && !option.FromSource && option.IfPresent == "" {
			return missing(option)
		}
	}
	return nil
}

// checkResource keeps settings and resources apart. It never repeats what was given for a resource, which may be a credential.
func (s *session) checkResource(option *feature.Option, value any) error {
	name, wrapped := feature.NamedResource(value)
	if !wrapped {
		name, _ = value.(string)
	}
	_, defined := s.catalog.Resources[name]
	switch isResource := option.Kind == feature.ResourceName; {
	case !isResource && wrapped && defined:
		return feature.Errorf(feature.Invalid, "option %s is a setting, which is hashed and stored, so it cannot take the resource %q", option.Name, name)
	case isResource && value != nil && !defined:
		return feature.Errorf(feature.Invalid, "option %s is a resource, not a setting: it takes the name of one that the operator has defined under resources (%s)",
			option.Name, cmp.Or(strings.Join(slices.Sorted(maps.Keys(s.catalog.Resources)), ", "), "there are none"))
	}
	return nil
}

func (c *candidate) set(option *feature.Option, value any) (err error) {
	if value != nil {
		c.raw[option.Name] = value
		c.options[option.Name], err = option.Parse(value)
	}
	return err
}

func agrees(option *feature.Option, a, b any) bool {
	parsedA, errA := option.Parse(a)
	parsedB, errB := option.Parse(b)
	return errA == nil && errB == nil && reflect.DeepEqual(parsedA, parsedB)
}

func missing(option *feature.Option) error {
	hint := ""
	if option.FromSource {
		hint = ", or a source that declares keys and time"
	}
	return feature.Errorf(feature.Invalid, "it needs the option %s%s", option.Name, hint)
}

// complete takes the last defaults from the inputs' source, and checks the options as a whole.
func (s *session) complete(c *candidate, from *relation) error {
	for i := range c.group.Options {
		option := &c.group.Options[i]
		if s.at != nil && from != nil && from != s.at {
			value, applies, err := s.atDefault(c, option, from)
			if applies {
				delete(c.options, option.Name)
				err = c.set(option, value)
			}
			if err != nil {
				return err
			}
		}
		if c.options.Has(option.Name) {
			continue
		}
		var value any
		switch declares := from != nil && option.FromSource && len(from.Keys) > 0 && from.Time != ""; {
		case declares && option.Kind == feature.FeatureList:
			value = plain(from.Keys)
		case declares:
			value = from.Time
		case from != nil && option.IfPresent != "" && from.has(s.ctx, option.IfPresent):
			value = option.IfPresent
		case option.Required && !s.goesWithout(option):
			return missing(option)
		}
		if err := c.set(option, value); err != nil {
			return err
		}
	}
	if c.group.Check != nil {
		return c.group.Check(c.options)
	}
	return nil
}

// checkAllUsed refuses an option that no operation takes, since it is most likely misspelt.
func (s *session) checkAllUsed(roots []*node, selections []selection) error {
	var given []*setting
	for _, name := range slices.Sorted(maps.Keys(s.defaults)) {
		given = append(given, s.defaults[name])
	}
	used := map[*setting]bool{}
	known := []string{handleOption, strictOption, columnPinsOption}
	walk(append(slices.Clip(roots), nodesOf(selections)...), func(n *node) {
		given = append(given, n.given...)
		for _, setting := range n.used {
			used[setting] = true
		}
	})
	for _, setting := range given {
		if used[setting] || slices.Contains(known, setting.name) && (setting.owner == "" || setting.name != columnPinsOption) {
			continue
		}
		var takers []string
		for _, g := range s.groups {
			for _, option := range g.Options {
				if known = append(known, option.Name); option.Name == setting.name {
					takers = append(takers, g.Name)
				}
			}
		}
		if setting.name == "artifact_storage_path" {
			return feature.Blame(setting.owner, feature.Errorf(feature.Invalid,
				`artifacts go by name, not by artifact_storage_path; give the request "artifacts": {"save": NAME} or {"load": NAME}`))
		}
		if len(takers) == 0 {
			fault := feature.Errorf(feature.Invalid, "unknown option %q", setting.name)
			fault.Suggestions = feature.Similar(setting.name, append(known, inFeatures, opOption))
			if ours := ourNames[setting.name]; ours != "" {
				fault.Suggestions = []string{ours}
			}
			return feature.Blame(setting.owner, fault)
		}
		return feature.Blame(setting.owner, feature.Errorf(feature.Invalid, "nothing here uses the option %s; remove it (%s)",
			setting.name, cmp.Or(insteadOf[setting.name], "it belongs to "+strings.Join(takers, ", "))))
	}
	return nil
}
