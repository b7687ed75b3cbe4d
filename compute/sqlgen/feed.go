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
	fields  []string
}

func newFeed(table string, from *planner.Step) *Feed {
	return &Feed{Table: table, offered: planner.Positions(from.Output), fields: []string{ordinal + " BIGINT"}}
}

// Create returns the statement that makes the empty table for one connection, in place of any before.
func (f *Feed) Create() string {
	return fmt.Sprintf(createInput, f.Table, strings.Join(f.fields, ", "))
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
		f.Positions, f.fields = append(f.Positions, position), append(f.fields, name+" "+b.typeOf(c.Type).sql)
	}
	return term{sql: name, named: true}
}
