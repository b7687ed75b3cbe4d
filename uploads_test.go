package fletching_test

import (
	"context"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	arrowmemory "github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/stretchr/testify/require"

	"fletching"
	"fletching/config"
	"fletching/connectors/memory"
	"fletching/feature"
)

// rowsOf makes a batch from JSON. Columns named ts are timestamps, color and name text, and the rest integers.
func rowsOf(t *testing.T, columns, rows string) arrow.RecordBatch {
	var fields []arrow.Field
	for name := range strings.FieldsSeq(columns) {
		field := arrow.Field{Name: name, Type: feature.Int64, Nullable: true}
		switch name {
		case "ts":
			field.Type = &arrow.TimestampType{Unit: arrow.Second}
		case "color", "name":
			field.Type = feature.Text
		}
		fields = append(fields, field)
	}
	batch, _, err := array.RecordFromJSON(arrowmemory.DefaultAllocator, arrow.NewSchema(fields, nil), strings.NewReader(rows))
	require.NoError(t, err)
	return batch
}

func tryUpload(t *testing.T, service *fletching.Service, batch arrow.RecordBatch) (string, error) {
	return service.Upload(t.Context(), batch.Schema(), func(_ context.Context, emit func(arrow.RecordBatch) error) error { return emit(batch) })
}

func upload(t *testing.T, service *fletching.Service, batch arrow.RecordBatch) string {
	handle, err := tryUpload(t, service, batch)
	require.NoError(t, err)
	return handle
}

func zeroes(rows int) arrow.RecordBatch {
	return array.NewRecordBatch(arrow.NewSchema([]arrow.Field{{Name: "x", Type: feature.Int64}}, nil),
		[]arrow.Array{array.MakeArrayOfNull(arrowmemory.DefaultAllocator, feature.Int64, rows)}, int64(rows))
}

func TestAnUploadTakesOverADeclaredSourceForOneRequest(t *testing.T) {
	service := start(t, withHistory(shop(t)))
	handle := upload(t, service, rowsOf(t, "user_id ts amount", `[{"user_id": 1, "ts": "2024-01-02", "amount": 1},
		{"user_id": 2, "ts": "2024-01-01", "amount": 5}, {"user_id": 1, "ts": "2024-01-01", "amount": 2}]`))
	require.Equal(t, []string{"amount__cumsum: 3 5 2"}, run(t, service, `{"features": ["amount__cumsum"], "data": {"tx": "`+handle+`"}}`))
	require.Equal(t, []string{"amount: 10 20 30 (null)"}, run(t, service, `["amount"]`))

	_, err := service.Run(t.Context(), parse(t, `{"features": ["v.amount"], "with": {"v": {"features": ["amount"], "data": {"tx": "`+handle+`"}}}}`))
	require.ErrorContains(t, err, "at the top of the request")
}

func TestUploadsAreLimitedEachAndTogether(t *testing.T) {
	service := start(t, fletching.Options{Config: config.Config{Memory: 64 << 20}})
	_, err := tryUpload(t, service, zeroes(1<<20+1))
	require.ErrorContains(t, err, "larger than the limit of 8 MiB")
	first := upload(t, service, zeroes(1e6))
	upload(t, service, zeroes(1e6))
	_, err = tryUpload(t, service, zeroes(1e6))
	require.ErrorContains(t, err, "uploads fill their 16 MiB")
	require.Equal(t, feature.Exhausted, feature.CodeOf(err))
	require.NoError(t, service.Drop(first))
	upload(t, service, zeroes(1e6))
	require.Equal(t, feature.NotFound, feature.CodeOf(service.Drop(first)))
}

func TestAnUploadExpiresOnlyWhenIdle(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		service := start(t, fletching.Options{})
		request := parse(t, `{"features": ["x"], "data": {"t": "`+upload(t, service, rowsOf(t, "x", `[{"x": 4}]`))+`"}}`)
		time.Sleep(59 * time.Minute)
		prepared, err := service.Prepare(t.Context(), request)
		require.NoError(t, err)
		output, err := prepared.Table()
		require.NoError(t, err)
		require.NoError(t, output.Read(t.Context(), func(arrow.RecordBatch) error {
			time.Sleep(3 * time.Hour)
			return nil
		}))
		time.Sleep(59 * time.Minute)
		_, err = service.Prepare(t.Context(), request)
		require.NoError(t, err)

		time.Sleep(61 * time.Minute)
		_, err = service.Prepare(t.Context(), request)
		require.ErrorContains(t, err, `the handle given for "t" is unknown or has expired; uploads expire after 1h0m0s without use`)
		table, err := prepared.Run(t.Context())
		require.NoError(t, err)
		require.Equal(t, []string{"x: 4"}, cells(table))
	})
}

func TestAGroupCanGenerateItsRows(t *testing.T) {
	planets := &feature.Group{Name: "planets", Version: "1", Names: []string{"name", "moons"}, Build: func(call *feature.Call) *feature.Column {
		table, err := memory.New(rowsOf(t, "name moons", `[{"name": "Earth", "moons": 1}, {"name": "Mars", "moons": 2}]`))
		if err != nil {
			return feature.Failed(err)
		}
		return call.Generate(table, call.Name)
	}}
	service := start(t, fletching.Options{Groups: []*feature.Group{planets}})
	require.Equal(t, []string{"name: Earth Mars", "moons: 1 2", "twice: 2 4"}, run(t, service, `["name", "moons", {"name": "twice", "expr": "moons * 2"}]`))
}

func TestALargeRunDoesNotWaitForUploadsToExpire(t *testing.T) {
	service := start(t, fletching.Options{Config: config.Config{Memory: 64 << 20}})
	upload(t, service, zeroes(1e6))
	upload(t, service, zeroes(67e4))
	request := parse(t, `{"features": ["x__cummax", "x__cummin", "x__cumsum", "x__max_rolling_3"], "options": {"order_by": "x"},
		"engines": ["arrow"], "data": {"t": "`+upload(t, service, zeroes(33e4))+`"}}`)
	prepared, err := service.Prepare(t.Context(), request)
	require.NoError(t, err)
	var planned int64
	for _, step := range prepared.Explain().Steps {
		planned += step.Memory
	}
	require.Greater(t, planned, int64(56<<20-16e6), "the plan must want more than the uploads leave")
	table, err := prepared.Run(t.Context())
	require.NoError(t, err)
	defer table.Release()
	require.EqualValues(t, 33e4, table.NumRows())
}
