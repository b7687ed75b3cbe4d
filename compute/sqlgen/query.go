// Package sqlgen writes a plan's Project, Window and Aggregate steps as SQL.
//
// A query is a chain of layers, each adding columns to the one before, so that a shared value is
// written once and windows can nest. All names are generated. Times travel as integer ticks, which
// keeps their zone and precision, and a hidden ordinal breaks ties and restores row order.
// What is spelled for DuckDB in particular is in duckdb.go.
package sqlgen

import (
	"fmt"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"fletching/feature"
	"fletching/planner"
)

// InputTable holds the step's input: the ordinal, then Query.Inputs as their [Carrier] types.
const InputTable = "input"

const ordinal = "ord"

// Query is a step as SQL.
type Query struct {
	// Inputs are the positions, in the step's input, of the columns that it computes from.
	Inputs []int
	// CreateInput makes an empty InputTable for one connection, in place of any before.
	CreateInput string
	// Setup makes the macros and the empty Tables, once for a database.
	Setup  []string
	Tables []Table
	// Functions must be defined in the database too.
	Functions []Function
	// Select gives Outputs, in row order, as their [Carrier] types.
	Select string
	// Outputs are those of the step that do not merely pass through.
	Outputs []*feature.Column
	// Volatile queries read the clock or draw random numbers.
	Volatile bool

	layers   []*layer
	grouping string
	faults   []fault
	suspects []suspect
}

// Function is Go code that the query calls on a BIGINT.
type Function struct {
	Name    string
	Compute func(int64) int64
}

// Table holds constants that the query joins in.
type Table struct {
	Name    string
	Columns []Constants
}

// Constants are a column of a [Table]. Each value is as in [feature.Literal].
type Constants struct {
	Name   string
	Type   arrow.DataType
	Values []any
}

// Render writes a step as SQL.
func Render(step *planner.Step) (*Query, error) {
	b := newBuilder(step)
	for _, column := range step.Output {
		if _, passes := b.inputs[column.ID]; !passes {
			b.Outputs = append(b.Outputs, column)
			b.uses[column.ID]++
		}
	}
	results := b.columns(b.Outputs)
	var order string
	switch {
	case step.Operator == planner.Aggregate:
		b.grouping, order = b.groupBy(step.Rows)
	case b.reorders:
		order = "\nORDER BY " + ordinal
	}
	b.CreateInput = fmt.Sprintf(createInput, InputTable, strings.Join(b.inputFields, ", "))
	b.Select = selectFrom(b.layers, results) + b.grouping + order
	return b.Query, b.err
}

// groupBy returns the clauses that end the query of an Aggregate step.
func (b *builder) groupBy(rows *feature.Rows) (grouping, order string) {
	keys := b.names(feature.Columns(rows.Keys))
	if len(keys) == 0 {
		return "\nHAVING count(*) > 0", ""
	}
	return "\nGROUP BY " + list(keys), "\nORDER BY " + strings.Join(ascending(keys), ", ")
}

func selectFrom(layers []*layer, results []term) string {
	var sql strings.Builder
	from := InputTable
	for i, layer := range layers {
		lead, kept := ",\n", inlined
		if i == 0 {
			lead = "WITH "
		}
		if i+1 < len(layers) && layers[i+1].rereads {
			kept = materialized
		}
		name := fmt.Sprintf("layer%d", i+1)
		fmt.Fprintf(&sql, "%s%s AS %s (\n  SELECT %s.*,\n    %s\n  FROM %s",
			lead, name, kept, from, strings.Join(layer.columns, ",\n    "), from)
		for _, join := range layer.joins {
			sql.WriteString("\n  " + join(from))
		}
		sql.WriteString(")")
		from = name
	}
	fmt.Fprintf(&sql, "\nSELECT\n  %s\nFROM %s", strings.Join(texts(results), ",\n  "), from)
	return strings.TrimSpace(sql.String())
}
