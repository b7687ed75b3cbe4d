package catalog_test

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"fletching/connectors"
	"fletching/connectors/catalog"
	"fletching/connectors/connectortest"
	"fletching/feature"
	"fletching/internal/duck"
)

// The backends that need DuckDB are all tested here, so that it is linked once.
var pool = &duck.Pool{}

func TestMain(m *testing.M) {
	if path := os.Getenv(holdVariable); path != "" {
		holdDatabase(path)
		return
	}
	code := m.Run()
	pool.Close()
	if err := goleak.Find(); err != nil {
		fmt.Println(err)
		code = 1
	}
	os.Exit(code)
}

func newCatalog(t *testing.T, options catalog.Options) *catalog.Catalog {
	t.Helper()
	options.Duck = pool
	c, err := catalog.New(options)
	require.NoError(t, err)
	return c
}

func openSource(ctx context.Context, c *catalog.Catalog, name string) (feature.Table, error) {
	snapshot, err := c.Snapshot(ctx)
	if err != nil {
		return nil, err
	}
	for _, source := range snapshot.Sources {
		if source.Name == name {
			return source.Open(ctx)
		}
	}
	return nil, fmt.Errorf("no source %q", name)
}

// declare opens a path with options in JSON.
func declare(t *testing.T, path, options string) (feature.Table, error) {
	t.Helper()
	var spec connectors.Spec
	require.NoError(t, json.Unmarshal([]byte("{"+options+"}"), &spec))
	spec.Path = path
	return openSource(t.Context(), newCatalog(t, catalog.Options{Sources: map[string]connectors.Spec{"s": spec}}), "s")
}

// show spells out a table as "name type: a|b; ...", or its error.
func show(t *testing.T, table feature.Table, err error, columns ...string) string {
	t.Helper()
	var contents connectortest.Contents
	if err == nil {
		if columns == nil {
			columns = table.Columns()
		}
		contents, err = connectortest.Read(t, table, columns)
	}
	if err != nil {
		return fmt.Sprintf("%s: %v", feature.CodeOf(err), err)
	}
	parts := make([]string, len(columns))
	for i, name := range columns {
		parts[i] = fmt.Sprintf("%s %s: %s", name, contents.Types[i], strings.Join(contents.Values[i], "|"))
	}
	return strings.Join(parts, "; ")
}

// expect compares what show gave. A wanted error is its code and parts of its message, joined by "…".
func expect(t *testing.T, want, got string) {
	t.Helper()
	if !strings.Contains(want, "…") {
		require.Equal(t, want, got)
	}
	for part := range strings.SplitSeq(want, "…") {
		require.Contains(t, got, part)
	}
}

func write(t *testing.T, path, text string) string {
	t.Helper()
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o755))
	require.NoError(t, os.WriteFile(path, []byte(text), 0o644))
	return path
}

// column makes a batch of one column, a, from JSON.
func column(t *testing.T, dataType arrow.DataType, values string) arrow.RecordBatch {
	t.Helper()
	built, _, err := array.FromJSON(memory.DefaultAllocator, dataType, strings.NewReader(values))
	require.NoError(t, err)
	return array.NewRecordBatch(arrow.NewSchema([]arrow.Field{{Name: "a", Type: dataType, Nullable: true}}, nil), []arrow.Array{built}, int64(built.Len()))
}

func writeParquet(t *testing.T, path string, batch arrow.RecordBatch) {
	t.Helper()
	var out strings.Builder
	table := array.NewTableFromRecords(batch.Schema(), []arrow.RecordBatch{batch})
	require.NoError(t, pqarrow.WriteTable(table, &out, 40_000, parquet.NewWriterProperties(), pqarrow.NewArrowWriterProperties(pqarrow.WithStoreSchema())))
	write(t, path, out.String())
}

func shared(t *testing.T, path string) string {
	t.Helper()
	path = filepath.Join("..", "..", "..", "shared", "data", path)
	if _, err := os.Stat(path); err != nil {
		t.Skip("the public test data is not in ../shared/data")
	}
	return path
}
