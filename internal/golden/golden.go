// Package golden runs the text-file tests of the resolver and the planner. A file declares
// sources by their schema alone, then gives requests and what must come of them:
//
//	source name=tx rows=1000 keys=user_id time=ts
//	user_id: int64
//	ts: timestamp
//	----
//
// "define" takes named features and views as JSON, and "reset" forgets everything. Run go
// test with -rewrite to accept new output, and read the diff.
package golden

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/cockroachdb/datadriven"
	"github.com/stretchr/testify/require"

	"fletching/feature"
	"fletching/groups"
	"fletching/internal/duck"
	"fletching/internal/sqlexpr"
	"fletching/resolver"
)

// Outcome is what the resolver made of a request.
type Outcome struct {
	Resolution *resolver.Resolution
	Report     resolver.Report
	Err        error
}

// Run runs the files in testdata. show renders the outcome of every other command, whose input is a request.
func Run(t *testing.T, extra []*feature.Group, show func(*testing.T, *datadriven.TestData, Outcome) string) {
	var pool duck.Pool
	defer pool.Close()
	parser := sqlexpr.NewParser(&pool)
	defer parser.Close()
	datadriven.Walk(t, "testdata", func(t *testing.T, path string) {
		var w world
		datadriven.RunTest(t, path, func(t *testing.T, d *datadriven.TestData) string {
			switch d.Cmd {
			case "reset":
				w = world{}
			case "source":
				w.addSource(t, d)
			case "define":
				require.NoError(t, feature.DecodeJSON([]byte(d.Input), &w))
			default:
				r, err := resolver.New(resolver.Catalog{
					Groups: slices.Concat(groups.Builtin(), extra), Features: w.Features, Views: w.Views,
					Engines: []string{feature.Arrow, feature.DuckDB}, Parser: parser,
				})
				require.NoError(t, err)
				var outcome Outcome
				var request feature.Request
				if request, outcome.Err = feature.ParseRequest([]byte(d.Input)); outcome.Err == nil {
					outcome.Resolution, outcome.Report, outcome.Err = r.Resolve(t.Context(), w.snapshot, request)
				}
				return show(t, d, outcome)
			}
			return ""
		})
	})
}

type world struct {
	Features map[string]feature.Spec    `json:"features"`
	Views    map[string]feature.Request `json:"views"`
	snapshot feature.Snapshot
}

var types = map[string]arrow.DataType{
	"int64": feature.Int64, "int16": arrow.PrimitiveTypes.Int16, "double": feature.Float64, "text": feature.Text, "bool": feature.Bool,
	"timestamp": &arrow.TimestampType{Unit: arrow.Microsecond}, "timestamptz": arrow.FixedWidthTypes.Timestamp_us,
	"list": arrow.ListOf(feature.Int64),
}

func (w *world) addSource(t *testing.T, d *datadriven.TestData) {
	source, shape := feature.Source{Format: "parquet"}, &table{rows: 1000, types: map[string]arrow.DataType{}}
	d.ScanArgs(t, "name", &source.Name)
	d.MaybeScanArgs(t, "format", &source.Format)
	d.MaybeScanArgs(t, "keys", &source.Keys)
	d.MaybeScanArgs(t, "time", &source.Time)
	d.MaybeScanArgs(t, "created", &source.Created)
	d.MaybeScanArgs(t, "rows", &shape.rows)
	if source.Handle = source.Name; d.MaybeScanArgs(t, "connection", &source.Handle) {
		source.Format = feature.DuckDB
		if !slices.Contains(w.snapshot.Connections, feature.Connection(connection(source.Handle))) {
			w.snapshot.Connections = append(w.snapshot.Connections, connection(source.Handle))
		}
	}
	shape.columnar = source.Format == "parquet"
	for line := range strings.Lines(d.Input) {
		name, kind, _ := strings.Cut(strings.TrimSpace(line), ": ")
		shape.names, shape.types[name] = append(shape.names, name), types[kind]
	}
	broken := d.HasArg("broken")
	source.Open = func(context.Context) (feature.Table, error) {
		if broken {
			return nil, feature.Errorf(feature.BadData, "%s is truncated", source.Name)
		}
		return shape, nil
	}
	w.snapshot.Sources = append(w.snapshot.Sources, source)
}

// table has a schema and a size, and no data.
type table struct {
	names    []string
	types    map[string]arrow.DataType
	rows     int64
	columnar bool
}

var errNoData = errors.New("a golden test has no data")

func (t *table) Columns() []string { return t.names }
func (t *table) Identity() string  { return "fixed" }

func (t *table) Describe(_ context.Context, columns []string) (feature.Description, error) {
	description := feature.Description{Rows: t.rows, Columnar: t.columnar}
	for _, name := range columns {
		description.Types, description.Bytes = append(description.Types, t.types[name]), append(description.Bytes, 8*t.rows)
	}
	return description, nil
}

func (t *table) Scan(memory.Allocator, []string) feature.Stream {
	return func(context.Context, func(arrow.RecordBatch) error) error { return errNoData }
}

type connection string

func (c connection) Handle() string                                     { return string(c) }
func (connection) Tables(context.Context) ([]string, error)             { return nil, errNoData }
func (connection) Query(context.Context, string) (feature.Table, error) { return nil, errNoData }
