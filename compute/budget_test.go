package compute_test

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"fletching/compute"
)

func TestLargeWaiterHoldsUpNoSmallOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		budget := compute.NewBudget(1600)
		releaseFirst, err := budget.Reserve(t.Context(), 5000)
		require.NoError(t, err)
		granted := false
		go func() {
			_, err := budget.Reserve(t.Context(), 1000)
			granted = err == nil
		}()
		synctest.Wait()
		require.False(t, granted)

		releaseSmall, err := budget.Reserve(t.Context(), 100)
		require.NoError(t, err)
		releaseSmall()
		synctest.Wait()
		require.False(t, granted)

		releaseFirst()
		synctest.Wait()
		require.True(t, granted)

		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, err = budget.Reserve(ctx, 1000)
		require.ErrorIs(t, err, context.DeadlineExceeded)
	})
}

type counted struct{ references atomic.Int64 }

func (c *counted) Retain()  { c.references.Add(1) }
func (c *counted) Release() { c.references.Add(-1) }

func TestShelfGivesWayToRunsAndToTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		budget := compute.NewBudget(1600)
		shelf, work := budget.Shelf(), &counted{}
		shelf.Put("layout", work, 1000)
		require.Same(t, work, shelf.Get("layout"))
		work.Release()

		release, err := budget.Reserve(t.Context(), 1000)
		require.NoError(t, err)
		require.Zero(t, work.references.Load())
		shelf.Put("layout", work, 1000)
		require.Nil(t, shelf.Get("layout"))

		release()
		shelf.Put("layout", work, 1000)
		require.EqualValues(t, 1, work.references.Load())
		time.Sleep(time.Minute)
		require.Nil(t, shelf.Get("layout"))
		require.Zero(t, work.references.Load())
	})
}

func TestNobodyWaitsForMemoryThatLasts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		budget, start := compute.NewBudget(800), time.Now()
		free, err := budget.Occupy(t.Context(), 400, "an upload")
		require.NoError(t, err)
		_, err = budget.Occupy(t.Context(), 400, "another upload")
		require.ErrorContains(t, err, "another upload needs")
		require.Zero(t, time.Since(start))
		free()
		_, err = budget.Occupy(t.Context(), 700, "another upload")
		require.NoError(t, err)
	})
}
