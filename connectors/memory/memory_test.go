package memory_test

import (
	"context"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	arrowmemory "github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"fletching/connectors/memory"
	"fletching/feature"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var plain = arrowmemory.DefaultAllocator

func values(t *testing.T, mem arrowmemory.Allocator, dataType arrow.DataType, text string) arrow.Array {
	if encoded, ok := dataType.(*arrow.DictionaryType); ok {
		entries, indices := values(t, mem, encoded.ValueType, text), values(t, mem, encoded.IndexType, "[0, null, 2, 0]")
		defer entries.Release()
		defer indices.Release()
		return array.NewDictionaryArray(encoded, indices, entries)
	}
	parsed, _, err := array.FromJSON(mem, dataType, strings.NewReader(text))
	require.NoError(t, err)
	return parsed
}

func column(values arrow.Array) arrow.RecordBatch {
	defer values.Release()
	return array.NewRecordBatch(arrow.NewSchema([]arrow.Field{{Name: "x", Type: values.DataType()}}, nil), []arrow.Array{values}, int64(values.Len()))
}

// scan returns a column's values, and the length of each batch.
func scan(t *testing.T, table feature.Table, want arrow.DataType) (texts []string, lengths []int) {
	require.NoError(t, table.Scan(plain, []string{"x"})(t.Context(), func(batch arrow.RecordBatch) error {
		require.True(t, arrow.TypeEqual(want, batch.Column(0).DataType()), batch.Column(0).DataType())
		for row := range batch.Column(0).Len() {
			texts = append(texts, strings.Clone(batch.Column(0).ValueStr(row)))
		}
		lengths = append(lengths, batch.Column(0).Len())
		return nil
	}))
	return texts, lengths
}

func dictionaryOf(entries arrow.DataType) arrow.DataType {
	return &arrow.DictionaryType{IndexType: arrow.PrimitiveTypes.Int8, ValueType: entries}
}

func TestTypesBecomeThoseOfFiles(t *testing.T) {
	const words, lists = `["a", null, "longer than an inline view", "a"]`, `[["a"], null, [], ["b", "c"]]`
	for _, c := range []struct {
		given, want arrow.DataType
		text        string
	}{
		{arrow.BinaryTypes.LargeString, feature.Text, words},
		{arrow.BinaryTypes.StringView, feature.Text, words},
		{dictionaryOf(feature.Text), feature.Text, words},
		{dictionaryOf(arrow.BinaryTypes.LargeString), feature.Text, words},
		{dictionaryOf(arrow.BinaryTypes.StringView), feature.Text, words},
		{arrow.RunEndEncodedOf(arrow.PrimitiveTypes.Int32, feature.Text), feature.Text, words},
		{arrow.LargeListOf(arrow.BinaryTypes.StringView), arrow.ListOf(feature.Text), lists},
		{arrow.ListOf(arrow.Null), arrow.ListOf(arrow.Null), `[[], null, [null], []]`},
		{arrow.Null, arrow.Null, `[null, null, null, null]`},
		{feature.Int64, feature.Int64, `[1, null, 3, 4]`},
	} {
		t.Run(c.given.String(), func(t *testing.T) {
			var want []string
			for expected, row := values(t, plain, c.want, c.text), 1; row < expected.Len(); row++ {
				want = append(want, expected.ValueStr(row))
			}
			mem := arrowmemory.NewCheckedAllocator(plain)
			whole := column(values(t, mem, c.given, c.text))
			batch := whole.NewSlice(1, 4)
			whole.Release()

			argument, err := memory.NewParameter(batch.Schema(), 1<<20).Bind(mem, batch)
			require.NoError(t, err)
			got, _ := scan(t, argument, c.want)
			require.Equal(t, want, got)
			argument.Release()

			table, err := memory.New(batch)
			require.NoError(t, err)
			batch.Release()
			mem.AssertSize(t, 0)
			got, _ = scan(t, table, c.want)
			require.Equal(t, want, got)
		})
	}
}

func TestNamesBecomeDistinct(t *testing.T) {
	one := values(t, plain, feature.Int64, "[1]")
	schema := arrow.NewSchema([]arrow.Field{{Name: "a", Type: feature.Int64}, {Name: "a", Type: feature.Int64}, {Type: feature.Int64}}, nil)
	table, err := memory.New(array.NewRecordBatch(schema, []arrow.Array{one, one, one}, 1))
	require.NoError(t, err)
	require.Equal(t, []string{"a", "a_2", "column_3"}, table.Columns())
}

func TestBatchesAreCutAndJoinedToTheUsualSize(t *testing.T) {
	large, small := column(array.MakeArrayOfNull(plain, feature.Int64, feature.BatchRows+1)), column(values(t, plain, feature.Int64, "[7]"))
	table, err := memory.New(small, large, small)
	require.NoError(t, err)
	got, lengths := scan(t, table, feature.Int64)
	require.Equal(t, []int{feature.BatchRows, 3}, lengths)
	require.Equal(t, []string{"7", "7"}, []string{got[0], got[len(got)-1]})
}

func TestIdentityFollowsTheContents(t *testing.T) {
	identity := func(dataType arrow.DataType, text string) string {
		table, err := memory.New(column(values(t, plain, dataType, text)))
		require.NoError(t, err)
		return table.Identity()
	}
	require.Equal(t, identity(feature.Int64, "[1, 2]"), identity(feature.Int64, "[1, 2]"))
	require.NotEqual(t, identity(feature.Int64, "[1, 2]"), identity(feature.Int64, "[1, 3]"))
	require.NotEqual(t, identity(feature.Int64, "[0]"), identity(feature.Int64, "[null]"))
	require.NotEqual(t, identity(feature.Int64, "[]"), identity(feature.Float64, "[]"))
}

func raw(dataType arrow.DataType, rows, nulls int, children []arrow.ArrayData, buffers ...[]byte) *array.Data {
	wrapped := make([]*arrowmemory.Buffer, len(buffers))
	for i, buffer := range buffers {
		if buffer != nil {
			wrapped[i] = arrowmemory.NewBufferBytes(buffer)
		}
	}
	return array.NewData(dataType, rows, wrapped, children, nulls, 0)
}

func offsets(values ...int32) []byte { return arrow.GetBytes(values) }

func TestDamagedArraysAreRefused(t *testing.T) {
	item, nothing := values(t, plain, feature.Int64, "[1]").Data(), array.NewNull(1).Data()
	strayIndex := raw(dictionaryOf(feature.Int64), 1, 0, nil, nil, []byte{5})
	strayIndex.SetDictionary(item)
	withNull := arrow.StructOf(arrow.Field{Name: "a", Type: arrow.Null}, arrow.Field{Name: "b", Type: feature.Text})
	notUTF8 := raw(feature.Text, 1, 0, nil, nil, offsets(0, 1), []byte{0xff})
	for name, data := range map[string]*array.Data{
		"text that is not UTF-8":  notUTF8,
		"offsets that step back":  raw(feature.Text, 2, 0, nil, nil, offsets(0, 9, 2), []byte("ab")),
		"a short bitmap":          raw(feature.Int64, 9, 1, nil, []byte{0xfe}, make([]byte, 72)),
		"a wrong count of nulls":  raw(feature.Int64, 2, 1, nil, []byte{3}, make([]byte, 16)),
		"short booleans":          raw(arrow.FixedWidthTypes.Boolean, 100, 0, nil, nil, []byte{1}),
		"an index out of bounds":  strayIndex,
		"a list past its items":   raw(arrow.ListOf(feature.Int64), 1, 0, []arrow.ArrayData{item}, nil, offsets(0, 4)),
		"a list past its nulls":   raw(arrow.ListOf(arrow.Null), 1, 0, []arrow.ArrayData{nothing}, nil, offsets(0, 4)),
		"damage beside null type": raw(withNull, 1, 0, []arrow.ArrayData{nothing, notUTF8}, nil),
	} {
		t.Run(name, func(t *testing.T) {
			batch := column(array.MakeFromData(data))
			_, err := memory.New(batch)
			require.ErrorContains(t, err, `column "x" is not valid Arrow data`)
			_, err = memory.NewParameter(batch.Schema(), 1<<20).Bind(plain, batch)
			require.Equal(t, feature.Invalid, feature.CodeOf(err))
		})
	}
}

func TestTheLimitCountsADictionarySpelledOut(t *testing.T) {
	entries := values(t, plain, feature.Text, `["`+strings.Repeat("x", 1000)+`"]`)
	batch := column(array.NewDictionaryArray(dictionaryOf(feature.Text), array.MakeFromData(raw(arrow.PrimitiveTypes.Int8, 2000, 0, nil, nil, make([]byte, 2000))), entries))
	rows := func(_ context.Context, emit func(arrow.RecordBatch) error) error { return emit(batch) }
	_, err := memory.Read(t.Context(), batch.Schema(), 1<<20, rows, func(int64) error { return nil })
	require.ErrorContains(t, err, "larger than the limit of 1 MiB")
	_, err = memory.NewParameter(batch.Schema(), 1<<20).Bind(plain, batch)
	require.Equal(t, feature.Exhausted, feature.CodeOf(err))
}
