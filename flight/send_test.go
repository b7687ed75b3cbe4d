package flight

import (
	"io"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	arrowflight "github.com/apache/arrow-go/v18/arrow/flight"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/proto"

	"fletching/internal/batches"
)

// wire keeps messages unwritten, as gRPC does for a slow client, until they are received.
type wire struct {
	grpc.ServerStream
	t      *testing.T
	queued []mem.BufferSlice
}

func (w *wire) SendMsg(message any) error {
	w.queued = append(w.queued, message.(mem.BufferSlice))
	return nil
}

func (w *wire) Recv() (*arrowflight.FlightData, error) {
	if len(w.queued) == 0 {
		return nil, io.EOF
	}
	encoded := w.queued[0].Materialize()
	w.queued[0].Free()
	w.queued = w.queued[1:]
	var data arrowflight.FlightData
	err := proto.Unmarshal(encoded, &data)
	require.LessOrEqual(w.t, len(encoded), maxMessageBytes)
	require.Zero(w.t, (len(encoded)-len(data.DataBody))%bodyAlignment)
	return &data, err
}

// scribbler ruins what is freed, as reuse would.
type scribbler struct{ memory.Allocator }

func (scribbler) Free(buffer []byte) {
	for i := range buffer {
		buffer[i] = 0xEE
	}
}

func TestBatchesOutliveTheirRelease(t *testing.T) {
	text := arrow.BinaryTypes.String
	for name, test := range map[string]struct {
		kind          arrow.DataType
		values        string
		times, pieces int
	}{
		"tiny":       {arrow.PrimitiveTypes.Int64, `1, null, 3`, 1, 1},
		"numbers":    {arrow.PrimitiveTypes.Int64, `1, null, 3`, 1000, 1},
		"nested":     {arrow.ListOf(arrow.StructOf(arrow.Field{Name: "a", Type: text, Nullable: true})), `[{"a": "x"}, null], null, []`, 1000, 1},
		"dictionary": {&arrow.DictionaryType{IndexType: arrow.PrimitiveTypes.Int32, ValueType: text}, `"a", null, "` + strings.Repeat("b", 2000) + `"`, 1000, 1},
		"large":      {text, `"` + strings.Repeat("x", 100_000) + `", null, "y"`, 100, 3},
	} {
		t.Run(name, func(t *testing.T) {
			build := func(allocator memory.Allocator) arrow.Array {
				whole, _, err := array.FromJSON(allocator, test.kind, strings.NewReader("["+strings.Repeat(test.values+",", test.times)+"null]"))
				require.NoError(t, err)
				defer whole.Release()
				return array.NewSlice(whole, 1, int64(whole.Len()))
			}
			allocator := memory.NewCheckedAllocator(scribbler{memory.NewGoAllocator()})
			defer allocator.AssertSize(t, 0)
			values := build(allocator)
			batch := batches.New([]arrow.Array{values}, values.Len())
			values.Release()

			stream := &wire{t: t}
			sender, err := newSender(stream, batch.Schema())
			require.NoError(t, err)
			require.NoError(t, batches.Emit(batch, sender.send))
			sender.close()

			reader, err := arrowflight.NewRecordReader(stream)
			require.NoError(t, err)
			want, start, pieces := build(memory.DefaultAllocator), int64(0), 0
			for ; reader.Next(); pieces++ {
				got := reader.RecordBatch()
				require.True(t, array.SliceEqual(want, start, start+got.NumRows(), got.Column(0), 0, got.NumRows()))
				start += got.NumRows()
			}
			require.NoError(t, reader.Err())
			require.Equal(t, []int{want.Len(), test.pieces}, []int{int(start), pieces})
		})
	}
}
