package json

import (
	"context"
	"errors"
	"regexp"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"fletching/connectors/internal/arrays"
	"fletching/connectors/internal/text"
	"fletching/internal/duck"
)

// maxStructure, in bytes, is passed by objects whose keys are data, such as ids.
const maxStructure = 64 << 10

// signed asks for int64 wherever DuckDB saw integers.
var signed = strings.NewReplacer(`:"UBIGINT"`, `:"BIGINT"`, `["UBIGINT"`, `["BIGINT"`, `:"HUGEINT"`, `:"BIGINT"`, `["HUGEINT"`, `["BIGINT"`)

// mixed finds a place in a structure whose values are of several kinds.
var mixed = regexp.MustCompile(`(^|[:\[])"JSON"`)

// nested gives lists and objects the structure that all of them share. It gives no type
// where there is none, or where that would change a long integer.
func nested(ctx context.Context, s text.Session, values string) (arrow.DataType, func(string) string, error) {
	found, err := s.Texts(ctx, "SELECT json_group_structure(v::JSON)::VARCHAR FROM "+values)
	if err != nil || len(found[0][0]) > maxStructure || mixed.MatchString(found[0][0]) {
		return nil, nil, unlessUnfit(err)
	}
	convert := func(v string) string {
		return "json_transform(" + v + ", " + duck.Quote(signed.Replace(found[0][0])) + ")"
	}
	schema, err := s.Schema(ctx, "SELECT "+convert("v")+" FROM "+values)
	if err != nil {
		return nil, nil, unlessUnfit(err)
	}
	const longDigits = `'\d{16,}'`
	changed, err := s.Texts(ctx, "SELECT 1 FROM "+values+" WHERE CASE WHEN regexp_matches(v, "+longDigits+") THEN NOT list_has_all("+
		"regexp_extract_all(to_json("+convert("v")+"), "+longDigits+"), regexp_extract_all(v, "+longDigits+")) END LIMIT 1")
	if err != nil || len(changed) > 0 {
		return nil, nil, err
	}
	return arrays.Normal(schema.Field(0).Type), convert, nil
}

// unlessUnfit drops DuckDB's refusal of a structure, such as one with keys that differ only in case.
func unlessUnfit(err error) error {
	if fault, ok := errors.AsType[*duck.Error](err); ok && (fault.Kind == "Invalid Input" || fault.Kind == "Binder") {
		return nil
	}
	return err
}
