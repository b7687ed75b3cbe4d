package handover

import (
	"os"
	"slices"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/stretchr/testify/require"

	"fletching/internal/batches"
)

// pass hands over so many copies of a number, and returns what the receiver then holds, and the file that it came in.
func pass(t *testing.T, value int64, rows int) (received arrow.RecordBatch, through os.FileInfo) {
	builder := array.NewInt64Builder(memory.DefaultAllocator)
	builder.AppendValues(slices.Repeat([]int64{value}, rows), nil)
	sent := batches.New([]arrow.Array{builder.NewArray()}, rows)
	file, err := Create(sent.Schema())
	require.NoError(t, err)
	defer file.Close()
	require.NoError(t, file.Write(sent))
	path, err := file.Finish()
	require.NoError(t, err)
	through, err = os.Stat(path)
	require.NoError(t, err)
	reader, err := Open(path)
	require.NoError(t, err)
	defer reader.Close()
	require.NoError(t, reader.Read(t.Context(), func(batch arrow.RecordBatch) error {
		batch.Retain()
		received = batch
		return nil
	}))
	require.True(t, array.RecordEqual(sent, received))
	return received, through
}

func awaitNoSpares(t *testing.T) {
	require.Eventually(t, func() bool {
		spares.Lock()
		defer spares.Unlock()
		return len(spares.all) == 0 && spares.bytes == 0
	}, 10*spareLife, 10*time.Millisecond)
}

func TestAFileIsWrittenAgainOnlyOnceNobodyMapsIt(t *testing.T) {
	awaitNoSpares(t)
	kept, keptFile := pass(t, 1, 100_000)
	defer kept.Release()
	dropped, droppedFile := pass(t, 2, 500_000)
	require.False(t, os.SameFile(keptFile, droppedFile))
	for _, rows := range []int{50_000, 900_000} {
		dropped.Release()
		require.Eventually(t, func() bool {
			spares.Lock()
			defer spares.Unlock()
			return slices.ContainsFunc(spares.all, func(s *spare) bool { return isUnshared(s.file) })
		}, spareLife, time.Millisecond)
		var file os.FileInfo
		dropped, file = pass(t, 3, rows)
		require.True(t, os.SameFile(droppedFile, file))
	}
	dropped.Release()
	awaitNoSpares(t)
	require.Equal(t, slices.Repeat([]int64{1}, 100_000), kept.Column(0).(*array.Int64).Values())
}
