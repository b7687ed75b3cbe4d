// Package text holds the features that change or measure text.
package text

import (
	"fletching/feature"
	"fletching/groups/internal/common"
)

// Groups returns the family's groups.
func Groups() []*feature.Group {
	return []*feature.Group{{
		Name: "string", Version: "1", Families: []string{"StringFeatureGroup"},
		Description: "Text changed or measured, code point by code point",
		Examples:    []feature.Example{{Name: "merchant__upper"}},
		Forms:       []feature.Form{{Pattern: "{string_op}"}},
		Options:     []feature.Option{common.Choice("string_op", "The operation", "upper", "lower", "trim", "length", "reverse")},
		Build: func(call *feature.Call) *feature.Column {
			return feature.OnText(feature.Func(call.Text("string_op")), call.Input())
		},
	}}
}
