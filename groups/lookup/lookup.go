// Package lookup holds the feature that maps values through a table.
package lookup

import (
	"errors"
	"maps"
	"slices"
	"strconv"

	"github.com/apache/arrow-go/v18/arrow"

	"fletching/feature"
)

// Groups returns the family's groups.
func Groups() []*feature.Group {
	return []*feature.Group{{
		Name: "lookup", Version: "1", Families: []string{"LookupFeatureGroup"},
		Description: "Each text or integer value replaced by its entry in a table; a null stays null",
		Examples: []feature.Example{{
			Name: "merchant__lookup", Options: feature.Options{"lookup_mapping": map[string]any{"grocer": "food"}, "on_unmatched": "keep"},
		}},
		Forms: []feature.Form{{Pattern: "lookup"}},
		Options: []feature.Option{
			{
				Name: "lookup_mapping", Kind: feature.AnyValue, Required: true, Refine: parseMapping,
				Description: "An object whose values are all text, all numbers or all booleans",
			},
			{
				Name: "on_unmatched", Kind: feature.TextValue, Values: []string{"raise", "null", "keep"}, Default: "raise",
				Description: "What becomes of a value that the table lacks",
			},
		},
		Claims: func(given func(string) bool) bool { return given("lookup_mapping") },
		Build:  build,
	}}
}

type mapping struct {
	keys   []string
	values []any
	result arrow.DataType
}

func parseMapping(value any) (any, error) {
	entries, _ := value.(map[string]any)
	if len(entries) == 0 {
		return nil, errors.New("must be an object with at least one entry")
	}
	table := mapping{keys: slices.Sorted(maps.Keys(entries))}
	types := map[arrow.DataType]bool{}
	for _, key := range table.keys {
		entry := entries[key]
		if number := feature.Number(entry); number != nil {
			entry = number
		}
		table.result, table.values = typeOf(entry), append(table.values, entry)
		types[table.result] = true
	}
	if types[feature.Int64] && types[feature.Float64] {
		delete(types, feature.Int64)
		table.result = feature.Float64
		for i, entry := range table.values {
			if whole, ok := entry.(int64); ok {
				table.values[i] = float64(whole)
			}
		}
	}
	if len(types) > 1 || table.result == nil {
		return nil, errors.New("must have values that are all text, all numbers or all booleans")
	}
	return table, nil
}

func typeOf(value any) arrow.DataType {
	switch value.(type) {
	case string:
		return feature.Text
	case bool:
		return feature.Bool
	case int64:
		return feature.Int64
	case float64:
		return feature.Float64
	}
	return nil
}

func build(call *feature.Call) *feature.Column {
	x, table := call.Input(), call.Options["lookup_mapping"].(mapping)
	op := feature.Lookup{Values: table.values, Strict: call.Text("on_unmatched") == "raise"}
	keyType := feature.Text
	for _, key := range table.keys {
		if !arrow.IsInteger(x.Type.ID()) {
			op.Keys = append(op.Keys, key)
			continue
		}
		// JSON has only text keys, so the input decides what they are.
		whole, err := strconv.ParseInt(key, 10, 64)
		if err != nil || strconv.FormatInt(whole, 10) != key {
			return feature.Failed(feature.Errorf(feature.Invalid, "its input holds integers, but lookup_mapping has the key %q", key))
		}
		op.Keys, keyType = append(op.Keys, whole), feature.Int64
	}
	found := feature.Map(x, op, table.result)
	switch {
	case call.Text("on_unmatched") != "keep" || found.Err != nil:
		return found
	case table.result != keyType:
		return feature.Failed(feature.Errorf(feature.Invalid, "on_unmatched=keep needs lookup_mapping's values to be %s, like its keys", feature.TypeName(keyType)))
	}
	return feature.Coalesce(found, x)
}
