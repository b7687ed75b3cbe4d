package batches

import (
	"fmt"
	"slices"
	"strconv"
	"sync/atomic"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
)

// plain is a batch that has no schema until it is asked for one. Steps rarely ask, and on a
// few rows making a schema costs more than computing them.
type plain struct {
	references atomic.Int64
	columns    []arrow.Array
	rows       int64
}

// New returns a batch that retains the arrays. Inside a plan columns go by position, so they are named c0, c1 and so on.
func New(arrays []arrow.Array, rows int) arrow.RecordBatch {
	for i, values := range arrays {
		if values.Len() != rows {
			panic(fmt.Sprintf("column %d of a batch has %d values for %d rows", i, values.Len(), rows))
		}
	}
	for _, values := range arrays {
		values.Retain()
	}
	b := &plain{columns: slices.Clone(arrays), rows: int64(rows)}
	b.Retain()
	return b
}

func (b *plain) Retain() { b.references.Add(1) }

func (b *plain) Release() {
	if b.references.Add(-1) == 0 {
		Release(b.columns)
		b.columns = nil
	}
}

func (b *plain) NumRows() int64           { return b.rows }
func (b *plain) NumCols() int64           { return int64(len(b.columns)) }
func (b *plain) Columns() []arrow.Array   { return b.columns }
func (b *plain) Column(i int) arrow.Array { return b.columns[i] }
func (*plain) ColumnName(i int) string    { return "c" + strconv.Itoa(i) }

func (b *plain) Schema() *arrow.Schema {
	fields := make([]arrow.Field, len(b.columns))
	for i, values := range b.columns {
		fields[i] = arrow.Field{Name: b.ColumnName(i), Type: values.DataType(), Nullable: true}
	}
	return arrow.NewSchema(fields, nil)
}

func (b *plain) NewSlice(from, to int64) arrow.RecordBatch {
	columns := make([]arrow.Array, len(b.columns))
	defer Release(columns)
	for i, values := range b.columns {
		columns[i] = array.NewSlice(values, from, to)
	}
	return New(columns, int(to-from))
}

func (b *plain) SetColumn(i int, values arrow.Array) (arrow.RecordBatch, error) {
	whole := array.NewRecordBatch(b.Schema(), b.columns, b.rows)
	defer whole.Release()
	return whole.SetColumn(i, values)
}

func (b *plain) MarshalJSON() ([]byte, error) {
	whole := array.NewRecordBatch(b.Schema(), b.columns, b.rows)
	defer whole.Release()
	return whole.MarshalJSON()
}
