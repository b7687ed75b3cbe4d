package vector_test

import (
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/stretchr/testify/require"

	"fletching/feature"
	"fletching/internal/buffers"
	"fletching/internal/vector"
)

// The pool reuses memory and rounds its sizes, which a plain allocator would not show.
func TestTakeAndCollectOnThePool(t *testing.T) {
	random, pool := rand.New(rand.NewPCG(7, 8)), &buffers.Pool{}
	text := func() string {
		return strings.Repeat("x", []int{0, 1, 2, 3, 40, 1500}[random.IntN(5+random.IntN(50)/49)])
	}
	appenders := map[arrow.DataType]func(array.Builder){
		feature.Text:  func(b array.Builder) { b.(*array.StringBuilder).Append(text()) },
		feature.Int64: func(b array.Builder) { b.(*array.Int64Builder).Append(random.Int64()) },
		feature.Bool:  func(b array.Builder) { b.(*array.BooleanBuilder).Append(random.IntN(2) == 0) },
		arrow.ListOf(feature.Text): func(b array.Builder) {
			b.(*array.ListBuilder).Append(true)
			b.(*array.ListBuilder).ValueBuilder().(*array.StringBuilder).Append(text())
		},
	}
	for dataType, add := range appenders {
		for range 12 {
			builder := array.NewBuilder(pool, dataType)
			for range 20 + random.IntN(3000) {
				if random.IntN(9) == 0 {
					builder.AppendNull()
				} else {
					add(builder)
				}
			}
			whole := builder.NewArray()
			values := array.NewSlice(whole, random.Int64N(10), int64(whole.Len()))
			indices := make([]int32, random.IntN(5000))
			for i := range indices {
				indices[i] = random.Int32N(int32(values.Len())+1) - 1
			}
			taken, err := vector.Take(t.Context(), pool, 2, values, indices)
			require.NoError(t, err)
			for i, index := range indices {
				if index == vector.None && taken.IsValid(i) || index != vector.None && taken.ValueStr(i) != values.ValueStr(int(index)) {
					t.Fatalf("%s: row %d differs from row %d of its source", dataType, i, index)
				}
			}

			collector := vector.NewCollector(pool, dataType, random.IntN(2*values.Len()))
			for from, to := 0, 0; from < values.Len(); from = to {
				to = min(from+1+random.IntN(700), values.Len())
				collector.Append(array.NewSlice(values, int64(from), int64(to)))
			}
			collected, err := collector.Finish()
			require.NoError(t, err)
			require.True(t, array.Equal(values, collected), dataType)
			taken.Release()
			collected.Release()
		}
	}
}

// countingPool knows how many of its bytes have not come back.
type countingPool struct {
	*memory.CheckedAllocator
}

func (p countingPool) Reserve(size int) ([]byte, func(int)) { return p.Allocate(size), func(int) {} }

func TestACollectorGivesBackAllThatItReserved(t *testing.T) {
	pool := countingPool{memory.NewCheckedAllocator(&buffers.Pool{})}
	for _, dataType := range []arrow.DataType{feature.Int64, feature.Text} {
		few := array.MakeArrayOfNull(memory.DefaultAllocator, dataType, 100)
		collector := vector.NewCollector(pool, dataType, 100_000)
		collector.Append(few)
		collector.Append(few)
		collected, err := collector.Finish()
		require.NoError(t, err)
		require.Greater(t, pool.CurrentAlloc(), 400_000)
		collected.Release()
		require.Zero(t, pool.CurrentAlloc(), dataType)
	}
}
