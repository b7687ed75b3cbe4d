package sqlgen

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"fletching/feature"
	"fletching/planner"
)

// Feed is a table that holds a stream: the ordinal of each row, then the columns that the query reads.
type Feed struct {
	Table string
	// Positions are those of the columns in the stream's batches.
	Positions []int

	offered map[string]int
	// The table's columns have these names and types.
	names, types []string
}

func newFeed(table string, from *planner.Step) *Feed {
	return &Feed{Table: table, offered: planner.Positions(from.Output), names: []string{ordinal}, types: []string{"BIGINT"}}
}

// Create returns the statement that makes the empty table.
func (f *Feed) Create() string {
	fields := make([]string, len(f.names))
	for i, name := range f.names {
		fields[i] = name + " " + f.types[i]
	}
	return fmt.Sprintf(createInput, f.Table, strings.Join(fields, ", "))
}

// CreateView returns the statement that lets, for one connection, a table function stand for the table.
func (f *Feed) CreateView(function string) string {
	columns := make([]string, len(f.names))
	for i, name := range f.names {
		columns[i] = fmt.Sprintf("CAST(c%d AS %s) AS %s", i, f.types[i], name)
	}
	return fmt.Sprintf(createView, f.Table, strings.Join(columns, ", "), function)
}

// read returns a column of a feed, under a name that starts with the table's initial.
func (b *builder) read(f *Feed, c *feature.Column) term {
	position, offered := f.offered[c.ID]
	switch {
	case !offered:
		return b.fail(fmt.Errorf("the %s of the step lacks one of its columns", f.Table))
	case c.Type.ID() == arrow.NULL:
		return word("NULL")
	}
	name := f.Table[:1] + strconv.Itoa(position)
	if !slices.Contains(f.Positions, position) {
		f.Positions, f.names, f.types = append(f.Positions, position), append(f.names, name), append(f.types, b.typeOf(c.Type).sql)
	}
	return term{sql: name, named: true}
}
