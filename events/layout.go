package events

import (
	"cmp"
	_ "embed"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"fletching/connectors/eventfile"
	"fletching/feature"
)

// field is one of an event's, by its position in [Columns].
type field int

const (
	sessionID field = iota
	appID
	timestamp
	eventName
	eventData
	eventSource
	appVersion
	appBranch
	logVersion
	timeOffset
	userID
	userData
	gameState
	eventIndex
	fieldCount
)

// Columns are those of an event, in the order of OpenGameData's files.
var Columns = [fieldCount]string{
	"session_id", "app_id", "timestamp", "event_name", "event_data", "event_source", "app_version",
	"app_branch", "log_version", "offset", "user_id", "user_data", "game_state", "index",
}

func (f field) String() string { return Columns[f] }

var (
	objectFields = [...]field{eventData, userData, gameState}
	// longNames are what OpenGameData's column maps and databases call two of the fields.
	longNames = map[field]string{timeOffset: "time_offset", eventIndex: "event_sequence_index"}
)

//go:embed layouts.json
var builtinLayouts []byte

// mapping says where one field comes from. With no columns, the field has its fallback.
type mapping struct {
	Columns []string
	// Keys, for an object, has the key of each column.
	Keys []string
	// Implied columns are the field's own names, of which the source may have one.
	Implied bool
}

type layout [fieldCount]mapping

// newLayout returns a built-in layout with some of its entries replaced.
func newLayout(name string, replaced map[string]any) (l layout, err error) {
	var builtin map[string]map[string]any
	if err := json.Unmarshal(builtinLayouts, &builtin); err != nil {
		return l, err
	}
	entries, known := builtin[strings.ToLower(cmp.Or(name, "ogd_event_file"))]
	if !known {
		return l, feature.Unknown(feature.Invalid, "layout", name, slices.Sorted(maps.Keys(builtin)))
	}
	fields := map[string]field{}
	for f := range fieldCount {
		l[f], fields[f.String()] = mapping{Columns: []string{f.String()}, Implied: true}, f
		if long := longNames[f]; long != "" {
			l[f].Columns, fields[long] = []string{long, f.String()}, f
		}
	}
	for _, entries := range []map[string]any{entries, replaced} {
		for _, name := range slices.Sorted(maps.Keys(entries)) {
			f, known := fields[name]
			if !known {
				return l, feature.Unknown(feature.Invalid, "field of an event", name, slices.Sorted(maps.Keys(fields)))
			}
			if l[f], err = newMapping(f, entries[name]); err != nil {
				return l, err
			}
		}
	}
	return l, nil
}

func newMapping(f field, given any) (m mapping, err error) {
	var columns []any
	switch given := given.(type) {
	case nil:
	case []any:
		columns = given
	case map[string]any:
		m.Keys = slices.Sorted(maps.Keys(given))
		for _, key := range m.Keys {
			columns = append(columns, given[key])
		}
	default:
		columns = []any{given}
	}
	for _, column := range columns {
		name, _ := column.(string)
		m.Columns = append(m.Columns, name)
	}
	switch object := slices.Contains(objectFields[:], f); {
	case slices.Contains(m.Columns, ""):
		return m, feature.Errorf(feature.Invalid, "column_map.%s must be a column's name, a list or an object of those, or null", f)
	case m.Keys != nil && !object, m.Keys == nil && object && len(columns) > 1:
		return m, feature.Errorf(feature.Invalid, "column_map.%s has the wrong form: only event_data, user_data and game_state take an object, and they take no list", f)
	case f == timestamp && len(columns) > 2:
		return m, feature.Errorf(feature.Invalid, "column_map.timestamp is a column, or that and one of milliseconds")
	case len(columns) == 0 && f.required():
		return m, feature.Errorf(feature.Invalid, "column_map.%s needs a column", f)
	}
	return m, nil
}

func (f field) required() bool { return f == sessionID || f == timestamp || f == eventName }

// input is a column of a source, or a value within a column of JSON.
type input struct {
	column int
	path   [][]byte
	// name is as the layout has it, and key is where an object takes the value.
	name, key string
}

// inputs are a layout's columns, as one file or table has them.
type inputs [fieldCount][]input

// bind finds the columns. Of names the file or table.
func (l layout) bind(of string, header []string) (bound inputs, err error) {
	for f, m := range l {
		for i, name := range m.Columns {
			in, found := findInput(header, name)
			if m.Keys != nil {
				in.key = m.Keys[i]
			}
			switch {
			case found && (!m.Implied || bound[f] == nil):
				bound[f] = append(bound[f], in)
			case !found && (!m.Implied || field(f).required()):
				fault := feature.Unknown(feature.BadData, "column", name, header)
				fault.Message = of + " has nothing for " + Columns[f] + ": " + fault.Message + "; check the event log's layout and column_map"
				return bound, fault
			}
		}
	}
	return bound, nil
}

func findInput(header []string, name string) (input, bool) {
	position := func(name string) int {
		if exact := slices.Index(header, name); exact >= 0 {
			return exact
		}
		return slices.IndexFunc(header, func(column string) bool { return eventfile.SameName(column, name) })
	}
	in := input{column: position(name)}
	if column, keys, dotted := strings.Cut(name, "."); in.column < 0 && dotted {
		in = input{column: position(column), path: pathOf(keys), name: name}
	}
	return in, in.column >= 0
}

// textColumns returns those of some columns that hold a field, except the time.
func (l layout) textColumns(header []string) (names []string) {
	l[timestamp] = mapping{}
	for _, m := range l {
		for _, name := range m.Columns {
			if in, found := findInput(header, name); found {
				names = append(names, header[in.column])
			}
		}
	}
	return names
}

// withoutObjects returns the layout for a reading that needs no event's data.
func (l layout) withoutObjects() layout {
	for _, f := range objectFields {
		l[f] = mapping{}
	}
	return l
}
