package parallel_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/stretchr/testify/require"

	"fletching/internal/batches"
	"fletching/internal/parallel"
)

// counting emits batches of 1, 2, ... 50 rows.
func counting(started *atomic.Int64) func(context.Context, func(arrow.RecordBatch) error) error {
	return func(_ context.Context, emit func(arrow.RecordBatch) error) error {
		for rows := 1; rows <= 50; rows++ {
			started.Add(1)
			if err := batches.Emit(batches.New(nil, rows), emit); err != nil {
				return err
			}
		}
		return nil
	}
}

func TestMapKeepsOrderAndWaitsForItsReader(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var started atomic.Int64
		var seen int64
		mapped := parallel.Map(counting(&started), 4, func(_ context.Context, batch arrow.RecordBatch) (arrow.RecordBatch, error) {
			time.Sleep(time.Duration(batch.NumRows()*7%5) * time.Second)
			return batches.New(nil, 2*int(batch.NumRows())), nil
		})
		require.NoError(t, mapped(t.Context(), func(batch arrow.RecordBatch) error {
			seen++
			require.Equal(t, 2*seen, batch.NumRows())
			time.Sleep(time.Minute)
			require.LessOrEqual(t, started.Load(), seen+4)
			return nil
		}))
		require.EqualValues(t, 50, seen)
	})
}

func TestFaultsEndTheStreamAndItsGoroutines(t *testing.T) {
	for name, fail := range map[string]func() error{"error": func() error { return errors.New("oops") }, "panic": func() error { panic("oops") }} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var started atomic.Int64
				seen := 0
				mapped := parallel.Map(counting(&started), 3, func(_ context.Context, batch arrow.RecordBatch) (arrow.RecordBatch, error) {
					if batch.NumRows() == 10 {
						return nil, fail()
					}
					return batches.New(nil, 1), nil
				})
				require.ErrorContains(t, mapped(t.Context(), func(arrow.RecordBatch) error { seen++; return nil }), "oops")
				require.Equal(t, 9, seen)
				require.Less(t, started.Load(), int64(20))
				require.ErrorContains(t, parallel.For(t.Context(), 3, 10, func(int) error { return fail() }), "oops")
			})
		})
	}
}
