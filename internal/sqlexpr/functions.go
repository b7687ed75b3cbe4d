package sqlexpr

import (
	"context"
	_ "embed"
	"slices"
	"strings"

	"fletching/feature"
	"fletching/internal/duck"
)

// functions.txt lists the functions whose result depends on their arguments alone. It is a list
// of what is allowed, so a new release of DuckDB adds nothing until someone has looked at it.
//
//go:embed functions.txt
var pureText string

var (
	pure     = slices.Sorted(strings.FieldsSeq(pureText))
	volatile = strings.Fields(`ago now today current_date current_localtime current_localtimestamp get_current_time
		get_current_timestamp transaction_timestamp random uuid uuidv4 uuidv7 gen_random_uuid`)
	// clockKeywords look like columns in the tree.
	clockKeywords = strings.Fields("current_date current_time current_timestamp localtime localtimestamp")
	// repeating are the macros that write an argument out twice, so that nesting them doubles the work.
	repeating = strings.Fields("nullif split_part array_to_string array_to_string_comma_default array_pop_back")
	// growing functions make a value of the size in their second argument, outside DuckDB's memory limit.
	growing = strings.Fields("repeat lpad rpad list_resize array_resize bitstring")
	// takingLambdas lets "x -> x + 1" be told from the JSON operator.
	takingLambdas = strings.Fields(`apply list_apply array_apply list_transform array_transform
		filter list_filter array_filter reduce list_reduce array_reduce`)
)

func isPure(function string) bool {
	_, found := slices.BinarySearch(pure, function)
	return found
}

// forbidden is a call of a function that is not allowed, or does not exist.
type forbidden struct{ function string }

func (f forbidden) Error() string { return "function " + f.function + " is not allowed" }

// explain asks DuckDB what kind of function it is.
func (f forbidden) explain(ctx context.Context, conn *duck.Conn) error {
	rows, err := conn.Texts(ctx, "SELECT DISTINCT function_type FROM duckdb_functions() WHERE lower(function_name) = "+duck.Quote(f.function))
	switch kinds := slices.Concat(rows...); {
	case err != nil:
		return err
	case f.function == "unnest":
		return refuse("unnest changes the number of rows")
	case slices.Contains(kinds, "aggregate") || slices.Contains(kinds, "window"):
		return acrossRows(strings.TrimSuffix(f.function, "_star") + " is an aggregate")
	case slices.Contains(kinds, "table") || slices.Contains(kinds, "table_macro"):
		return refuse("%s is a table function", f.function)
	case len(kinds) > 0:
		return feature.Errorf(feature.Invalid, "function %q is not allowed: an expression cannot read files, settings, "+
			"the catalogue or the environment, see other rows, or have side effects", f.function)
	}
	unknown := feature.Errorf(feature.Invalid, "unknown function %q", f.function)
	unknown.Suggestions = feature.Similar(f.function, slices.Concat(pure, volatile))
	return unknown
}

func refuse(cause string, args ...any) error {
	return feature.Errorf(feature.Invalid, cause+"; write one scalar expression over features, such as amount - coalesce(fee, 0)", args...)
}

func acrossRows(cause string) error {
	return feature.Errorf(feature.Invalid, "%s, but an expression sees one row; "+
		"name a feature such as x__sum_aggr, x__cumsum or x__lag_1_offset in its place", cause)
}
