package cli

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"fletching"
	"fletching/compute"
	"fletching/feature"
	"fletching/resolver"
)

func commas(items []string) string { return strings.Join(items, ", ") }

func showReport(out *page, report resolver.Report) {
	rows := [][]string{{"FEATURE", "GROUP", "TYPE", "FROM"}}
	for _, record := range report.Records {
		name := record.Feature
		if !record.Requested {
			name = "(" + name + ")"
		}
		rows = append(rows, []string{name, record.Group, record.Type, cmp.Or(commas(record.Inputs), record.Source, record.Connection)})
	}
	if len(report.Records) > 0 {
		out.table(0, rows)
	}
	out.section()
	if report.Complete {
		out.paragraph(0, "The request resolves.")
		return
	}
	showFailure(out, report.Message)
}

// showFailure wraps each line of a message, whose near misses are indented.
func showFailure(out *page, message string) {
	for line := range strings.SplitSeq(message, "\n") {
		text := strings.TrimLeft(line, " ")
		out.paragraph(len(line)-len(text), text)
	}
}

func showAnswer(out *page, answer resolver.Answer) {
	if answer.Record == nil {
		showFailure(out, cmp.Or(answer.Error, "It resolves."))
		return
	}
	record := answer.Record
	out.paragraph(0, answer.Name)
	out.facts(2, "group", record.Group, "type", record.Type, "source", record.Source, "connection", record.Connection,
		"inputs", commas(record.Inputs), "options", commas(settings(record.Options)))
}

// settings spells options as --option takes them.
func settings(options feature.Options) []string {
	var pairs []string
	for _, key := range slices.Sorted(maps.Keys(options)) {
		pairs = append(pairs, key+"="+spell(options[key]))
	}
	return pairs
}

func spell(value any) string {
	if text, ok := value.(string); ok && !json.Valid([]byte(text)) {
		return text
	}
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value)
	return strings.TrimSpace(text.String())
}

func showGroups(out *page, groups []fletching.GroupInfo, detailed bool) {
	for _, group := range groups {
		out.section()
		out.paragraph(0, group.Name)
		out.paragraph(2, group.Description)
		facts := []string{"names", commas(slices.Concat(group.Patterns, group.Features))}
		for i, example := range group.Examples {
			if i == 0 || detailed {
				facts = append(facts, "example", arguments(example))
			}
		}
		if detailed {
			facts = append(facts, "engines", commas(group.Engines), "version", group.Version)
		}
		out.facts(2, facts...)
		if detailed && len(group.Options) > 0 {
			out.paragraph(2, "options")
			showOptions(out, group.Options)
		}
	}
	if !detailed {
		out.section()
		out.paragraph(0, "'fletching groups NAME' shows a group's options.")
	}
}

func showOptions(out *page, options []feature.Option) {
	var rows [][]string
	for _, option := range options {
		notes := []string{strings.TrimSuffix(option.Description, ".")}
		if len(option.Values) > 0 {
			notes = append(notes, "One of "+commas(option.Values))
		}
		if option.Default != nil {
			notes = append(notes, "Default "+spell(option.Default))
		}
		if option.Required {
			notes = append(notes, "Required")
		}
		rows = append(rows, []string{option.Name, strings.Join(notes, ". ") + "."})
	}
	out.table(4, rows)
}

// arguments spells an example as it would follow "fletching run".
func arguments(example feature.Example) string {
	words := []string{example.Name}
	if example.Expr != "" {
		words[0] = spell(feature.Spec{Name: example.Name, Expr: example.Expr})
	}
	options := maps.Clone(example.Options)
	for _, key := range []string{"partition_by", "order_by"} {
		if list, ok := options[key].([]any); ok && len(list) == 1 {
			options[key] = list[0]
		}
		if column, ok := options[key].(string); ok {
			words = append(words, "--"+strings.ReplaceAll(key, "_", "-"), column)
			delete(options, key)
		}
	}
	for _, setting := range settings(options) {
		words = append(words, "--option", setting)
	}
	special := regexp.MustCompile(`[^\w=.,/:-]`)
	for i, word := range words {
		if special.MatchString(word) {
			words[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
	}
	return strings.Join(words, " ")
}

func showEngines(out *page, engines []compute.EngineInfo) {
	rows := [][]string{{"ENGINE", "VERSION", "AVAILABLE", "DESCRIPTION"}}
	for _, engine := range engines {
		rows = append(rows, []string{engine.Name, engine.Version, map[bool]string{true: "yes", false: "no"}[engine.Available], engine.Description})
	}
	out.table(0, rows)
}

func showExtenders(out *page, extenders []fletching.ExtenderInfo) {
	rows := [][]string{{"EXTENDER", "PRIORITY", "WRAPS", "DESCRIPTION"}}
	for _, extender := range extenders {
		rows = append(rows, []string{extender.Name, strconv.Itoa(extender.Priority), commas(extender.Wraps), extender.Description})
	}
	out.table(0, rows)
}

func showSources(out *page, sources []fletching.SourceInfo) {
	for _, source := range sources {
		kind := cmp.Or(source.Format, "unreadable")
		if source.Handle != "" && source.Handle != source.Name {
			kind += ", in " + source.Handle
		}
		out.section()
		out.paragraph(0, fmt.Sprintf("%s (%s)", source.Name, kind))
		out.facts(2, "columns", commas(source.Columns), "keys", commas(source.Keys), "time", source.Time, "error", source.Error)
	}
}
