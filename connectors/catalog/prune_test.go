package catalog_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"
	"github.com/stretchr/testify/require"

	"fletching/feature"
)

// within returns a column's values as ends of bounds, with nil for nulls and NaN.
func within(t *testing.T, table feature.Table, name string, bounds ...feature.Bound) (values []any) {
	t.Helper()
	mem := memory.NewCheckedAllocator(memory.DefaultAllocator)
	defer mem.AssertSize(t, 0)
	require.NoError(t, table.(feature.Pruner).ScanWithin(mem, []string{name}, bounds)(t.Context(), func(batch arrow.RecordBatch) error {
		for i := range int(batch.NumRows()) {
			values = append(values, asEnd(batch.Column(0), i))
		}
		return nil
	}))
	return values
}

func asEnd(values arrow.Array, i int) any {
	if values.IsNull(i) || values.ValueStr(i) == "NaN" {
		return nil
	}
	switch values := values.(type) {
	case *array.Timestamp:
		return int64(values.Value(i))
	case *array.Date32:
		return int64(values.Value(i))
	case *array.Float32:
		return float64(values.Value(i))
	case *array.Float64:
		return values.Value(i)
	case *array.String:
		return strings.Clone(values.Value(i))
	}
	whole, _ := strconv.ParseInt(values.ValueStr(i), 10, 64)
	return whole
}

// checkPruning tries bounds between a column's own values, and returns how many rows they skipped.
func checkPruning(t *testing.T, table feature.Table, name string) (skipped int) {
	t.Helper()
	random, all := rand.New(rand.NewPCG(1, 2)), within(t, table, name)
	for range 8 {
		b := feature.Bound{Column: name, Min: pick(random, all...), Max: pick(random, nil, pick(random, all...))}
		passing := func(values []any) []any {
			return append([]any{}, slices.DeleteFunc(slices.Clone(values), func(v any) bool {
				return v == nil || feature.CompareEnds(v, b.Min) < 0 || feature.CompareEnds(v, b.Max) > 0
			})...)
		}
		some := within(t, table, name, b)
		require.Equal(t, passing(all), passing(some), "%+v", b)
		skipped += len(all) - len(some)
	}
	return skipped
}

func writeGroups(t *testing.T, path string, batch arrow.RecordBatch, options ...parquet.WriterProperty) {
	var out strings.Builder
	table := array.NewTableFromRecords(batch.Schema(), []arrow.RecordBatch{batch})
	require.NoError(t, pqarrow.WriteTable(table, &out, 2, parquet.NewWriterProperties(options...), pqarrow.NewArrowWriterProperties(pqarrow.WithStoreSchema())))
	write(t, path, out.String())
}

func TestParquetPruningKeepsEveryPassingRow(t *testing.T) {
	types, stamp := arrow.PrimitiveTypes, func(unit arrow.TimeUnit) arrow.DataType { return &arrow.TimestampType{Unit: unit} }
	const small = `[-100, -3, null, null, 2, null, -1, 5, 90, 127]`
	for name, test := range map[string]struct {
		parts   []arrow.RecordBatch
		options string
		blind   bool
	}{
		"narrow":   {parts: []arrow.RecordBatch{column(t, types.Int8, small)}},
		"unsigned": {parts: []arrow.RecordBatch{column(t, types.Uint32, `[1, 4000000000, 3000000000, 3000000001, 5, 6]`), column(t, types.Int16, small)}},
		"floats":   {parts: []arrow.RecordBatch{column(t, types.Float32, `["NaN", 0.1, "NaN", "NaN", -0.0, 0, "-Inf", -2, 7, "NaN"]`), column(t, types.Int32, small)}},
		"rounded":  {parts: []arrow.RecordBatch{column(t, types.Float64, `[0.1, 0.2, 0.3, 0.7, 1.1, 1.3]`)}, options: `"types": {"a": "float"}`},
		"units":    {parts: []arrow.RecordBatch{column(t, stamp(arrow.Second), small), column(t, stamp(arrow.Millisecond), small), column(t, stamp(arrow.Nanosecond), small)}},
		"dates":    {parts: []arrow.RecordBatch{column(t, arrow.FixedWidthTypes.Date32, small)}},
		"text":     {parts: []arrow.RecordBatch{column(t, feature.Text, `["", "A", "a", "é", "z", "😀", null, "b", "`+strings.Repeat("k", 9000)+`", "c"]`)}},
		"as text":  {parts: []arrow.RecordBatch{column(t, types.Int64, `[9, 10, 2, 100, 3, 4]`)}, options: `"types": {"a": "string"}`, blind: true},
	} {
		t.Run(name, func(t *testing.T) {
			for _, statistics := range []bool{true, false} {
				folder := t.TempDir()
				for i, part := range test.parts {
					writeGroups(t, filepath.Join(folder, fmt.Sprint(i, ".parquet")), part, parquet.WithStats(statistics))
				}
				table, err := declare(t, folder, test.options)
				require.NoError(t, err)
				require.Equal(t, statistics && !test.blind, checkPruning(t, table, "a") > 0)
			}
		})
	}
}

func TestPruningOfOtherWritersFiles(t *testing.T) {
	var checked int
	require.NoError(t, filepath.WalkDir(shared(t, ""), func(path string, entry os.DirEntry, err error) error {
		if info, _ := entry.Info(); filepath.Ext(path) != ".parquet" || info.Size() > 100_000 {
			return err
		}
		table, err := declare(t, path, "")
		for i := 0; err == nil && i < min(len(table.Columns()), 12); i++ {
			name := table.Columns()[i]
			if described, err := table.Describe(t.Context(), []string{name}); err == nil && described.Rows > 0 && described.Bytes[0] < 1<<20 {
				id := described.Types[0].ID()
				if (arrow.IsSignedInteger(id) || arrow.IsFloating(id) || id == arrow.STRING || id == arrow.TIMESTAMP) && !strings.HasPrefix(show(t, table, nil, name), "bad_data") {
					checkPruning(t, table, name)
					checked++
				}
			}
		}
		return nil
	}))
	require.Positive(t, checked)
}

func TestHiveFoldersAreSkipped(t *testing.T) {
	for _, suffix := range []string{"parquet", "csv"} {
		folder := t.TempDir()
		for i, key := range []string{"2023", "2024", "2025", "__HIVE_DEFAULT_PARTITION__"} {
			if path := filepath.Join(folder, "year="+key, "0."+suffix); suffix == "csv" {
				write(t, path, fmt.Sprintf("a,b\n%d0,x\n%[1]d1,x\n%[1]d2,x\n", i+1))
			} else {
				writeGroups(t, path, column(t, feature.Int64, fmt.Sprintf("[%d0, %[1]d1, %[1]d2]", i+1)))
			}
		}
		table, err := declare(t, folder, "")
		require.NoError(t, err)
		recent := feature.Bound{Column: "year", Min: int64(2024)}
		require.Equal(t, "[20 21 22 30 31 32]", fmt.Sprint(within(t, table, "a", recent)))
		require.Empty(t, within(t, table, "a", feature.Bound{Column: "year", Max: int64(0)}))
		require.Positive(t, checkPruning(t, table, "year"))
		if suffix == "parquet" {
			require.Equal(t, "[2024 2025 2025 2025]", fmt.Sprint(within(t, table, "year", recent, feature.Bound{Column: "a", Min: int64(22)})))
		}
	}
}

func TestDatabasePruningKeepsEveryPassingRowInOrder(t *testing.T) {
	path := execute(t, filepath.Join(t.TempDir(), "a.duckdb"), `
		CREATE TYPE mood AS ENUM ('sad', 'glad', 'mad');
		CREATE TABLE s (indexed INTEGER PRIMARY KEY, unsigned UBIGINT, ratio FLOAT, cased VARCHAR COLLATE NOCASE, day DATE,
			coarse TIMESTAMP_S, fine TIMESTAMP_NS, zoned TIMESTAMPTZ, mood mood);
		INSERT INTO s SELECT n * 37 % 101, nullif(n % 7, 3), [0.1, 'nan'::FLOAT, -0.7, 'inf'::FLOAT][n % 4 + 1], ['a', 'B', 'c''', 'Z'][n % 4 + 1],
			DATE '2024-01-01' + n::INT, make_timestamp(n * 1000000), make_timestamp_ns(n), to_timestamp(n / 8), ['sad', 'glad', 'mad'][n % 3 + 1] FROM range(100) AS r(n)`)
	table, err := declare(t, path, "")
	require.NoError(t, err)
	for _, name := range table.Columns() {
		require.Equal(t, name != "mood", checkPruning(t, table, name) > 0, name)
	}
	require.Equal(t, "[0 37 74 10]", fmt.Sprint(within(t, table, "indexed", feature.Bound{Column: "fine", Max: int64(3)})))
}
