package text

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"fletching/connectors"
	"fletching/connectors/internal/arrays"
	"fletching/connectors/internal/lines"
	"fletching/connectors/internal/memo"
	"fletching/feature"
	"fletching/internal/batches"
	"fletching/internal/duck"
)

// Layout says how DuckDB splits one file into cells.
type Layout struct {
	Header []string
	// Cells gives a FROM clause with file_index, which has [Paths] for its list of
	// files, and SQL for the columns at some positions in the header.
	Cells func(positions []int) (from string, cells []Cell)
	// Empty is SQL that holds for a row that may be only a gap in the file, and Doubtful
	// for a row that makes such rows likely to be records. They can be left out.
	Empty, Doubtful string
	// DropEmpty leaves the empty rows out; KeepEmpty keeps them without question.
	DropEmpty, KeepEmpty bool
	// Lines is set for a file that may be regular enough to be read without DuckDB.
	Lines *lines.File
}

// Paths stands for the files in a FROM clause. No quoted text holds it.
const Paths = "\x00"

// Cell is SQL for a column's text, and for the [Evidence] that may be drawn from it.
type Cell struct {
	Text, Allowed string
	// Verbatim is slower SQL for the text as it was written, if Text may respell a number.
	Verbatim string
}

// Reader is a connectors.Reader for files whose layouts are known.
type Reader struct {
	Files
	Spec    connectors.Spec
	Layouts []Layout
	// Tokens makes NA and its like null in columns that are not text.
	Tokens bool
	// European files may mean a thousand by 1.000.
	European bool
	// Nested finds the type of the lists and objects in column v of a query, and SQL that
	// converts them. With a nil type they stay text.
	Nested func(ctx context.Context, s Session, query string) (arrow.DataType, func(string) string, error)

	lock     memo.Lock
	fileRows []int64
	columns  map[string]column
	// irregular files cannot be read directly. surveyed ones have been read by DuckDB.
	irregular, surveyed bool
}

// column is what one pass over a column has shown.
type column struct {
	dataType arrow.DataType
	// value is SQL that converts its text.
	value func(v string) string
	// direct columns can also be converted without DuckDB.
	direct bool
	bytes  int64
	err    error
}

// Start makes the reader ready for use.
func (r *Reader) Start() connectors.Reader {
	r.lock, r.columns = memo.NewLock(), map[string]column{}
	return r
}

// Headers implements connectors.Reader.
func (r *Reader) Headers() [][]string {
	headers := make([][]string, len(r.Layouts))
	for i, layout := range r.Layouts {
		headers[i] = layout.Header
	}
	return headers
}

// cells is a query for the rows of all files in order: their file's number, and for the
// i-th column vI and allowedI. Neighbours with one layout are read by one call.
// The verbatim columns keep the spelling of their numbers.
func (r *Reader) cells(s Session, columns []string, verbatim ...string) string {
	var queries []string
	selects, froms := make([]string, len(r.Layouts)), make([]string, len(r.Layouts))
	for i, layout := range r.Layouts {
		selects[i], froms[i] = layout.selection(r.Spec, columns, verbatim)
	}
	for start, end := 0, 0; start < len(selects); start = end {
		for end < len(selects) && selects[end] == selects[start] && froms[end] == froms[start] {
			end++
		}
		from := strings.Replace(froms[start], Paths, duck.QuoteList(s.Paths[start:end]), 1)
		queries = append(queries, fmt.Sprintf("SELECT file_index + %d AS file, %s FROM %s", start, selects[start], from))
	}
	return "(" + strings.Join(queries, " UNION ALL ") + ")"
}

func (l Layout) selection(spec connectors.Spec, columns, verbatim []string) (list, from string) {
	list = "false AS empty, false AS doubtful"
	if l.Empty != "" && !l.DropEmpty && !l.KeepEmpty {
		list = l.Empty + " AS empty, " + l.Doubtful + " AS doubtful"
	}
	var positions []int
	for _, name := range columns {
		if position := slices.Index(l.Header, name); position >= 0 {
			positions = append(positions, position)
		}
	}
	from, cells := l.Cells(positions)
	if l.DropEmpty {
		from += " WHERE NOT (" + l.Empty + ")"
	}
	for i, name := range columns {
		cell := Cell{Text: "NULL::VARCHAR", Allowed: "0"}
		if slices.Contains(l.Header, name) {
			cell, cells = cells[0], cells[1:]
		}
		switch _, isDecimal := spec.TypeOf(name).(arrow.DecimalType); {
		case cell.Verbatim == "":
		case isDecimal:
			// Text has been through a double, which loses digits but spells out an exponent.
			cell.Text = "CASE WHEN " + cell.Verbatim + " ILIKE '%e%' THEN " + cell.Text + " ELSE " + cell.Verbatim + " END"
		case slices.Contains(verbatim, name):
			cell.Text = cell.Verbatim
		}
		list += fmt.Sprintf(", %s AS v%d, %s AS allowed%d", cell.Text, i, cell.Allowed, i)
	}
	return list, from
}

// Describe implements connectors.Reader. It reads the files once for the columns that it has not seen before.
func (r *Reader) Describe(ctx context.Context, columns []string) (connectors.Summary, error) {
	summary, _, err := r.describe(ctx, columns)
	return summary, err
}

func (r *Reader) describe(ctx context.Context, names []string) (summary connectors.Summary, found []column, err error) {
	err = r.lock.Do(ctx, func() error {
		unseen := slices.DeleteFunc(connectors.Union([][]string{names}), func(name string) bool {
			_, seen := r.columns[name]
			return seen
		})
		if len(unseen) > 0 || r.fileRows == nil {
			if err := r.learn(ctx, unseen); err != nil {
				return err
			}
		}
		summary.FileRows = r.fileRows
		for _, rows := range r.fileRows {
			summary.Rows += rows
		}
		for _, name := range names {
			c := r.columns[name]
			if c.err != nil {
				return c.err
			}
			found, summary.Types = append(found, c), append(summary.Types, c.dataType)
			summary.Bytes = append(summary.Bytes, arrays.LeastBytes(c.dataType, summary.Rows)+c.bytes)
		}
		return nil
	})
	return summary, found, err
}

func (r *Reader) learn(ctx context.Context, names []string) error {
	names, err := r.surveyDirectly(ctx, names)
	if err != nil || len(names) == 0 && r.fileRows != nil {
		return err
	}
	survey := func(s Session) error { return r.survey(ctx, s, names) }
	err = r.Use(ctx, 0, survey)
	// No scan uses DuckDB before a survey has.
	if errors.Is(err, ErrUntidy) && !r.surveyed {
		for i := range r.All {
			r.All[i].Untidy = true
		}
		err = r.Use(ctx, 0, survey)
	}
	if fault, ok := errors.AsType[*feature.Error](err); ok {
		return fault
	}
	return err
}

// Scan implements connectors.Reader.
func (r *Reader) Scan(mem memory.Allocator, names []string, types []arrow.DataType) feature.Stream {
	return func(ctx context.Context, emit func(arrow.RecordBatch) error) error {
		summary, columns, err := r.describe(ctx, names)
		if err != nil {
			return err
		}
		if len(names) == 0 || summary.Rows == 0 {
			return connectors.Blank(summary.Rows)(ctx, emit)
		}
		if !slices.ContainsFunc(columns, func(c column) bool { return !c.direct }) {
			return r.scanDirectly(mem, names, types)(ctx, emit)
		}
		values, places := make([]string, len(names)), make([]int, len(names))
		var verbatim []string
		for i, c := range columns {
			if arrow.IsBaseBinary(c.dataType.ID()) {
				verbatim = append(verbatim, names[i])
			}
			values[i], places[i] = c.value("v"+strconv.Itoa(i)), i
			if c.dataType.ID() == arrow.NULL {
				places[i] = -1
			}
		}
		// DuckDB streams rows in order on only one core.
		return r.Use(ctx, 1, func(s Session) error {
			rows := s.Query(mem, "SELECT "+strings.Join(values, ", ")+" FROM "+r.cells(s, names, verbatim...))
			return connectors.Conformed(mem, r.Spec.Path, names, types, places, inUTC(rows, types))(ctx, emit)
		})
	}
}

// inUTC marks the timestamps of the zoned columns, which queries give in UTC without saying so.
func inUTC(rows feature.Stream, types []arrow.DataType) feature.Stream {
	return func(ctx context.Context, emit func(arrow.RecordBatch) error) error {
		return rows(ctx, func(batch arrow.RecordBatch) error {
			columns := make([]arrow.Array, len(types))
			defer batches.Release(columns)
			for i, values := range batch.Columns() {
				from, isStamp := values.DataType().(*arrow.TimestampType)
				if to, ok := types[i].(*arrow.TimestampType); ok && isStamp {
					columns[i] = batches.Retype(values, &arrow.TimestampType{Unit: from.Unit, TimeZone: to.TimeZone})
				} else {
					values.Retain()
					columns[i] = values
				}
			}
			return batches.Emit(batches.New(columns, int(batch.NumRows())), emit)
		})
	}
}

// Narrow implements connectors.Narrower. It skips only whole files.
func (r *Reader) Narrow(ctx context.Context, files []int, _ []feature.Bound) (connectors.Reader, error) {
	var narrow Reader
	return &narrow, r.lock.Do(ctx, func() error {
		narrow = *r
		narrow.lock, narrow.columns = memo.NewLock(), maps.Clone(r.columns)
		narrow.All, narrow.Layouts, narrow.fileRows = connectors.Pick(r.All, files), connectors.Pick(r.Layouts, files), connectors.Pick(r.fileRows, files)
		return nil
	})
}
