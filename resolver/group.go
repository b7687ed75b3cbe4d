package resolver

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"fletching/feature"
)

// group is a feature group with its forms compiled.
type group struct {
	*feature.Group
	forms []form
	// spelled are the options that a name can give. They say which operation it is.
	spelled []string
}

type form struct {
	feature.Form
	pattern *regexp.Regexp
	// literals are the texts around its placeholders.
	literals []string
}

// bare forms have no text of their own, so failing to fit one is no near miss.
func (f form) bare() bool { return strings.Join(f.literals, "") == "" }

var placeholder = regexp.MustCompile(`\{(\w+)\}`)

func compileGroup(declared *feature.Group) (*group, error) {
	g := &group{Group: declared}
	switch {
	case g.Name == "":
		return nil, errors.New("needs a name")
	case (g.Build == nil) == (g.BuildParts == nil):
		return nil, errors.New("must set one of Build and BuildParts")
	case len(g.Forms) > 0 && len(g.Names)+len(g.Inputs) > 0:
		return nil, errors.New("has Forms, so it takes its inputs from the name and cannot set Names or Inputs")
	}
	if i := slices.IndexFunc(g.Options, func(option feature.Option) bool { return option.Kind == "" }); i >= 0 {
		return nil, fmt.Errorf("needs a Kind for its option %q, such as feature.TextValue or feature.PositiveValue", g.Options[i].Name)
	}
	for _, declaredForm := range g.Forms {
		if strings.Contains(declaredForm.Pattern, "__") {
			return nil, fmt.Errorf(`has the pattern %q, which must be only what follows the last "__" of a name`, declaredForm.Pattern)
		}
		var expression strings.Builder
		names := slices.Collect(maps.Keys(declaredForm.Sets))
		literals := placeholder.Split(declaredForm.Pattern, -1)
		for i, found := range placeholder.FindAllStringSubmatch(declaredForm.Pattern, -1) {
			names = append(names, found[1])
			fmt.Fprintf(&expression, "%s(?P<%s>%s)", regexp.QuoteMeta(literals[i]), found[1], capture(g.option(found[1])))
		}
		if i := slices.IndexFunc(names, func(name string) bool { return g.option(name) == nil }); i >= 0 {
			return nil, fmt.Errorf("spells the option %q, which it does not declare", names[i])
		}
		pattern, err := regexp.Compile("^" + expression.String() + regexp.QuoteMeta(literals[len(literals)-1]) + "$")
		if err != nil {
			return nil, err
		}
		g.forms = append(g.forms, form{declaredForm, pattern, literals})
		g.spelled = append(g.spelled, names...)
	}
	return g, nil
}

func capture(option *feature.Option) string {
	switch {
	case option != nil && option.Kind == feature.NumberValue:
		return `\d+`
	case option != nil && option.Kind == feature.PositiveValue:
		return `[^_]+`
	}
	return `.+`
}

func (g *group) option(name string) *feature.Option {
	if i := slices.IndexFunc(g.Options, func(option feature.Option) bool { return option.Name == name }); i >= 0 {
		return &g.Options[i]
	}
	return nil
}

// partition names the option that holds the keys at a point in time.
func (g *group) partition() string {
	if i := slices.IndexFunc(g.Options, func(option feature.Option) bool { return option.Partitions }); i >= 0 {
		return g.Options[i].Name
	}
	return partitionBy
}

func (g *group) domain() string { return cmp.Or(g.Domain, feature.DefaultDomain) }

// answersTo reports whether a group without forms makes the named feature. Its prefix claims no chain.
func (g *group) answersTo(name string) bool {
	prefixed := strings.HasPrefix(name, g.Name+"_") && !strings.Contains(name[len(g.Name):], "__")
	return len(g.forms) == 0 && (slices.Contains(g.Names, name) || !g.Exact && (name == g.Name || prefixed))
}

// spelling is a group that an operation fits, with the options that it spells or why they are wrong.
type spelling struct {
	group   *group
	options feature.Options
	err     error
}

// spellings returns the groups whose forms the operation fits.
func (r *resolving) spellings(operation string) []spelling {
	found, known := r.spelled[operation]
	if known {
		return found
	}
	for _, g := range r.groups {
		var best *spelling
		for _, f := range g.forms {
			if spelled, fits := f.read(g, operation); fits && (spelled.err == nil || best == nil && !f.bare()) {
				best = &spelled
			}
		}
		if best != nil {
			found = append(found, *best)
		}
	}
	r.spelled[operation] = found
	return found
}

func (f form) read(g *group, operation string) (spelled spelling, fits bool) {
	// Most forms fail this, which is far quicker than their pattern.
	if slices.ContainsFunc(f.literals, func(literal string) bool { return !strings.Contains(operation, literal) }) {
		return spelled, false
	}
	captured := f.pattern.FindStringSubmatch(operation)
	if captured == nil {
		return spelled, false
	}
	spelled = spelling{group: g, options: feature.Options{}}
	for name, value := range f.Sets {
		spelled.options[name] = plain(value)
	}
	for i, name := range f.pattern.SubexpNames()[1:] {
		spelled.options[name] = g.option(name).Spelled(captured[i+1])
	}
	for _, name := range slices.Sorted(maps.Keys(spelled.options)) {
		if _, err := g.option(name).Parse(spelled.options[name]); err != nil && spelled.err == nil {
			spelled.err = err
		}
	}
	return spelled, true
}

// isOperation reports whether some group can read the text as an operation.
func (r *resolving) isOperation(text string) bool {
	return slices.ContainsFunc(r.spellings(text), func(spelled spelling) bool { return spelled.err == nil })
}

// operations lists every way to spell the group's operations, with count wherever a number goes.
func (g *group) operations(count string) []string {
	var all []string
	for _, f := range g.forms {
		partial := []string{f.Pattern}
		for _, name := range f.pattern.SubexpNames()[1:] {
			values := g.option(name).Values
			if values == nil {
				values = []string{"N"}
			}
			var filled []string
			for _, text := range partial {
				for _, value := range values {
					filled = append(filled, strings.Replace(text, "{"+name+"}", strings.Replace(value, "N", count, 1), 1))
				}
			}
			partial = filled
		}
		all = append(all, partial...)
	}
	return all
}
