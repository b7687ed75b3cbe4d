package compute_test

import (
	"context"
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

type counted struct{ references int }

func (c *counted) Retain()  { c.references++ }
func (c *counted) Release() { c.references-- }

func TestShelfGivesWayToRunsAndToTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		budget := compute.NewBudget(1600)
		shelf, work := budget.Shelf(), &counted{}
		shelf.Put("layout", work, 1000)
		require.Same(t, work, shelf.Get("layout"))
		work.Release()

		release, err := budget.Reserve(t.Context(), 1000)
		require.NoError(t, err)
		require.Zero(t, work.references)
		shelf.Put("layout", work, 1000)
		require.Nil(t, shelf.Get("layout"))

		release()
		shelf.Put("layout", work, 1000)
		require.Equal(t, 1, work.references)
		time.Sleep(time.Minute)
		require.Nil(t, shelf.Get("layout"))
		require.Zero(t, work.references)
	})
}
