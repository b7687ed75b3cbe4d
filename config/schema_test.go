package config

import (
	"encoding/json"
	"maps"
	"os"
	"path"
	"reflect"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

type schema struct {
	Ref                  string `json:"$ref"`
	Description          string
	Type                 any
	Enum                 []string
	Items                *schema
	AnyOf                []*schema
	AdditionalProperties json.RawMessage
	Properties           map[string]*schema
	Definitions          map[string]*schema
}

func TestSchemaDescribesEveryField(t *testing.T) {
	text, err := os.ReadFile("fletching.schema.json")
	require.NoError(t, err)
	var root schema
	require.NoError(t, json.Unmarshal(text, &root))

	jsonTypes := map[reflect.Kind]string{
		reflect.Struct: "object", reflect.Map: "object", reflect.Slice: "array",
		reflect.String: "string", reflect.Bool: "boolean", reflect.Int: "integer", reflect.Int64: "integer",
	}
	seen := map[reflect.Type]bool{}
	var check func(where string, s *schema, goType reflect.Type)
	check = func(where string, s *schema, goType reflect.Type) {
		if goType.Kind() == reflect.Pointer {
			goType = goType.Elem()
		}
		if goType.Kind() == reflect.Interface || s.Enum != nil {
			return
		}
		if s.AnyOf != nil {
			s = s.AnyOf[0]
		}
		if s.Ref != "" {
			s = root.Definitions[path.Base(s.Ref)]
		}
		require.Contains(t, s.Type, jsonTypes[goType.Kind()], where)
		switch {
		case goType.Kind() == reflect.Slice:
			check(where, s.Items, goType.Elem())
		case goType.Kind() == reflect.Map && s.AdditionalProperties != nil:
			var values schema
			require.NoError(t, json.Unmarshal(s.AdditionalProperties, &values))
			check(where, &values, goType.Elem())
		case goType.Kind() == reflect.Struct && !seen[goType]:
			seen[goType] = true
			fields := fieldsByKey(goType)
			require.Equal(t, slices.Sorted(maps.Keys(fields)), slices.Sorted(maps.Keys(s.Properties)), where)
			require.JSONEq(t, "false", string(s.AdditionalProperties), where)
			for key, field := range fields {
				require.NotEmpty(t, s.Properties[key].Description, where+"."+key)
				check(where+"."+key, s.Properties[key], field.Type)
			}
		}
	}
	check("config", &root, reflect.TypeFor[Config]())
}
