package kernels

import (
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/stretchr/testify/assert"

	"fletching/feature"
	"fletching/internal/vector"
)

func TestProbesThatOutnumberTheHistoryAreNotHashed(t *testing.T) {
	dense := vector.Literals(memory.DefaultAllocator, feature.Int64, []any{int64(7), int64(5), int64(6)})
	sparse := vector.Literals(memory.DefaultAllocator, feature.Int64, []any{int64(7), int64(5), int64(600)})
	texts := vector.Literals(memory.DefaultAllocator, feature.Text, []any{"a", "b", "c"})
	for _, hashed := range [][]arrow.Array{{sparse}, {texts}, {dense, sparse}} {
		assert.False(t, worthSieving(hashed, 2))
		assert.True(t, worthSieving(hashed, 3))
	}
	assert.True(t, worthSieving([]arrow.Array{dense}, 0))
	assert.True(t, worthSieving(nil, 0))
}
