package catalog_test

import (
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/stretchr/testify/require"

	"fletching/connectors/connectortest"
	"fletching/feature"
	"fletching/internal/batches"
)

type stored struct {
	dataType arrow.DataType
	values   string
}

func TestTypesAreNormalisedAndWidened(t *testing.T) {
	numbers, paris := arrow.PrimitiveTypes, &arrow.TimestampType{Unit: arrow.Second, TimeZone: "Europe/Paris"}
	field := func(name string) arrow.Field { return arrow.Field{Name: name, Type: numbers.Int8, Nullable: true} }
	for _, c := range []struct {
		parts         []stored
		options, want string
	}{
		{parts: []stored{{arrow.BinaryTypes.LargeString, `["é", null]`}, {arrow.BinaryTypes.StringView, `["longer than twelve bytes"]`}}, want: "utf8: é|∅|longer than twelve bytes"},
		{parts: []stored{{&arrow.DictionaryType{IndexType: numbers.Int8, ValueType: feature.Text}, `["x", null, "x"]`}}, want: "utf8: x|∅|x"},
		{parts: []stored{{arrow.RunEndEncodedOf(numbers.Int32, feature.Text), `["x", "x", "y"]`}}, want: "utf8: x|x|y"},
		{parts: []stored{{arrow.FixedWidthTypes.Float16, `[1.5]`}}, want: "float32: 1.5"},
		{parts: []stored{{arrow.FixedWidthTypes.Date64, `["1969-12-31"]`}}, want: "date32: 1969-12-31"},
		{parts: []stored{{&arrow.Decimal64Type{Precision: 18, Scale: 2}, `["-9999999999999999.99"]`}}, want: "decimal(18, 2): -9999999999999999.99"},
		{parts: []stored{{arrow.LargeListOf(arrow.BinaryTypes.LargeString), `[["x"], null, []]`}}, want: `list<item: utf8, nullable>: ["x"]|∅|[]`},
		{parts: []stored{{numbers.Int8, `[1]`}, {arrow.Null, `[null]`}, {numbers.Uint32, `[4294967295]`}}, want: "int64: 1|∅|4294967295"},
		{parts: []stored{{numbers.Int64, `[-1]`}, {numbers.Uint64, `[18446744073709551615]`}}, want: "decimal(20, 0): -1|18446744073709551615"},
		{parts: []stored{{numbers.Int64, `[1]`}, {numbers.Float32, `[0.5]`}}, want: "float64: 1|0.5"},
		{parts: []stored{{numbers.Int64, `[9007199254740993]`}, {numbers.Float64, `[0.5]`}}, want: "bad_data: …0.arrow cannot be read as float64"},
		{parts: []stored{{paris, `[0]`}, {&arrow.TimestampType{Unit: arrow.Millisecond, TimeZone: "Europe/Paris"}, `[1]`}},
			want: "timestamp[ms, tz=Europe/Paris]: 1970-01-01T01:00:00+01:00|1970-01-01T01:00:00.001+01:00"},
		{parts: []stored{{paris, `[0]`}, {&arrow.TimestampType{}, `[0]`}}, want: "bad_data: …1.arrow…types"},
		{parts: []stored{
			{paris, `[0]`},
			{&arrow.TimestampType{Unit: arrow.Millisecond}, `["2024-01-01 23:00:00", null, "2024-03-31 02:30:00", "2024-10-27 01:30:00", "2024-10-27 02:30:00", "2024-10-27 03:00:00"]`},
			{arrow.FixedWidthTypes.Date32, `["2024-07-01"]`},
			{feature.Text, `["2024-07-01 12:00:00", "2024-07-01T12:00:00Z"]`},
		}, options: `"types": {"a": "timestamp[s, tz=Europe/Paris]"}`,
			want: "timestamp[s, tz=Europe/Paris]: 1970-01-01T01:00:00+01:00|2024-01-01T23:00:00+01:00|∅|2024-03-31T03:30:00+02:00|2024-10-27T01:30:00+02:00|" +
				"2024-10-27T02:30:00+02:00|2024-10-27T03:00:00+01:00|2024-07-01T00:00:00+02:00|2024-07-01T12:00:00+02:00|2024-07-01T14:00:00+02:00"},
		{parts: []stored{{paris, `[0]`}, {&arrow.TimestampType{}, `[0]`}}, options: `"types": {"a": "timestamp[s]"}, "timezone": "Asia/Tokyo"`,
			want: "timestamp[s, tz=Asia/Tokyo]: 1970-01-01T09:00:00+09:00|1970-01-01T00:00:00+09:00"},
		{parts: []stored{{arrow.StructOf(field("x")), `[{"x": 1}, null]`}, {arrow.StructOf(field("y")), `[{"y": 2}]`}},
			want: `struct<x: int8 nullable, y: int8 nullable>: {"x":1,"y":null}|∅|{"x":null,"y":2}`},
		{parts: []stored{{numbers.Int64, `[1]`}, {feature.Text, `["x"]`}}, want: "bad_data: …is text in…types"},
		{parts: []stored{{numbers.Int64, `[1]`}, {feature.Text, `["x"]`}}, options: `"types": {"a": "string"}`, want: "utf8: 1|x"},
		{parts: []stored{{numbers.Float64, `[1.5]`}}, options: `"types": {"a": "int64"}`, want: "bad_data: …cannot be read as int64"},
	} {
		t.Run(c.want, func(t *testing.T) {
			folder := t.TempDir()
			for i, part := range c.parts {
				writeIPC(false)(t, filepath.Join(folder, strconv.Itoa(i)+".arrow"), column(t, part.dataType, part.values))
			}
			table, err := declare(t, folder, c.options)
			expect(t, c.want, strings.TrimPrefix(show(t, table, err), "a "))
		})
	}
}

func TestHiveKeyStoredInSomeParts(t *testing.T) {
	folder := t.TempDir()
	writeParquet(t, filepath.Join(folder, "a=1", "p.parquet"), column(t, arrow.PrimitiveTypes.Int32, `[1, null]`))
	other := column(t, feature.Text, `["x"]`)
	other = array.NewRecordBatch(arrow.NewSchema([]arrow.Field{{Name: "b", Type: feature.Text}}, nil), other.Columns(), 1)
	writeParquet(t, filepath.Join(folder, "a=2", "p.parquet"), other)
	table, err := declare(t, folder, "")
	expect(t, "a int32: 1|∅|2; b utf8: ∅|∅|x", show(t, table, err))

	var last string
	within := table.(feature.Pruner).ScanWithin(memory.DefaultAllocator, []string{"a"}, []feature.Bound{{Column: "a", Min: int64(2), Max: int64(2)}})
	require.NoError(t, within(t.Context(), func(batch arrow.RecordBatch) error {
		last = batch.Column(0).String()
		return nil
	}))
	require.Equal(t, "[2]", last)

	writeParquet(t, filepath.Join(folder, "a=two", "p.parquet"), other)
	table, err = declare(t, folder, "")
	expect(t, "bad_data: …a=two…types", show(t, table, err))

	folder = t.TempDir()
	write(t, filepath.Join(folder, "a=1", "p.csv"), "b,c\nx,5\n")
	write(t, filepath.Join(folder, "a=2", "p.csv"), "a,b,c\n2,y,6\n")
	table, err = declare(t, folder, "")
	expect(t, "a int64: 1|2; b utf8: x|y", show(t, table, err, "a", "b"))
}

func TestTextMustBeUTF8(t *testing.T) {
	// Together the two values would be a valid character.
	halves := column(t, arrow.BinaryTypes.Binary, `["ww==", "qQ=="]`).Column(0)
	path := filepath.Join(t.TempDir(), "t.parquet")
	writeParquet(t, path, batches.New([]arrow.Array{batches.Retype(halves, feature.Text)}, 2))
	table, err := declare(t, path, "")
	expect(t, "bad_data: …not UTF-8", show(t, table, err))
}

func TestRepeatedTextIsNotUnderestimated(t *testing.T) {
	long := `"` + strings.Repeat("x", 200) + `"`
	path := filepath.Join(t.TempDir(), "t.parquet")
	writeParquet(t, path, column(t, feature.Text, "["+strings.Repeat(long+",", 9999)+long+"]"))
	table, err := declare(t, path, "")
	require.NoError(t, err)
	description, err := table.Describe(t.Context(), []string{"a"})
	require.NoError(t, err)
	require.InEpsilon(t, 10_000*204, description.Bytes[0], 0.1)
}

// TestDamageIsBadData overwrites random bytes. No checksum covers the values, so a reading may also succeed.
func TestDamageIsBadData(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	texts := column(t, feature.Text, `["x", null, "yy", "x", "zzz", null, "x"]`).Column(0)
	numbers := column(t, feature.Int64, `[1, 2, null, 2, 1, 7, null]`).Column(0)
	for name, store := range map[string]writer{"t.parquet": writeParquet, "t.arrow": writeIPC(false)} {
		path := filepath.Join(t.TempDir(), name)
		store(t, path, batches.New([]arrow.Array{texts, numbers}, 7))
		whole, err := os.ReadFile(path)
		require.NoError(t, err)
		folder, failures := t.TempDir(), 0
		paths := make([]string, 150)
		for i := range paths {
			damaged := []byte(string(whole))
			damaged[random.IntN(len(damaged))] = byte(random.IntN(256))
			paths[i] = write(t, filepath.Join(folder, strconv.Itoa(i)+name), string(damaged))
		}
		for _, path := range paths {
			table, err := declare(t, path, "")
			if err == nil {
				err = table.Scan(memory.DefaultAllocator, table.Columns())(t.Context(), array.ValidateRecordFull)
			}
			if err != nil {
				failures++
				require.Equal(t, feature.BadData, feature.CodeOf(err), err)
				require.ErrorContains(t, err, filepath.Base(path))
			}
		}
		require.Positive(t, failures)
	}
}

// The expected values are pyarrow's.
func TestParquetFromOtherWriters(t *testing.T) {
	for name, want := range map[string]string{
		"alltypes_plain":        "id int32: 4|5|6|7|2|3|0|1; bool_col bool: true|false|…double_col float64: 0|10.1|0|…timestamp_col timestamp[ns]: 2009-03-01T00:00:00|2009-03-01T00:01:00|",
		"alltypes_plain.snappy": "id int32: 6|7; …bigint_col int64: 0|10; float_col float32: 0|1.1;",
		"alltypes_dictionary":   "id int32: 0|1; …string_col binary: MA==|MQ==;",
		"int32_decimal":         "value decimal(4, 2): 1|2|3|…|24",
		"fixed_length_decimal":  "value decimal(25, 2): 1|2|3|…|24",
		"list_columns":          `[1,2,3]|[null,1]|[4]; …["abc","efg","hij"]|∅|["efg",null,"hij","xyz"]`,
		"nested_maps.snappy":    `[{"key":"a","value":[{"key":1,"value":true},{"key":2,"value":false}]}]|…[{"key":"c","value":null}]|[{"key":"d","value":[]}]`,
		"nulls.snappy":          `b_struct struct<b_c_int: int32 nullable>: {"b_c_int":null}|…`,
	} {
		table, err := declare(t, shared(t, "parquet/"+name+".parquet"), "")
		expect(t, want, show(t, table, err))
	}
	var both [2]connectortest.Contents
	for i, suffix := range []string{".parquet", "_expect.csv"} {
		table, err := declare(t, shared(t, "parquet/delta_encoding_optional_column"+suffix), "")
		require.NoError(t, err)
		both[i], err = connectortest.Read(t, table, table.Columns())
		require.NoError(t, err)
	}
	for i, values := range both[0].Values {
		joined := func(values []string) string {
			return strings.ReplaceAll(strings.Join(values, "|"), connectortest.Null, "")
		}
		require.Equal(t, joined(both[1].Values[i]), joined(values))
	}
}
