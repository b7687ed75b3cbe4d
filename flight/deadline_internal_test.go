package flight

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestACallEndsBeforeItsDeadline(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
	defer cancel()
	asked, _ := ctx.Deadline()
	given, _ := endingEarly(ctx).Deadline()
	require.Equal(t, 250*time.Millisecond, asked.Sub(given))

	_, limited := endingEarly(t.Context()).Deadline()
	require.False(t, limited)
}
