package kernels

import (
	"cmp"
	"math"
	"math/big"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/stretchr/testify/assert"

	"fletching/feature"
)

// anyInteger favours the edges of every width.
func anyInteger(random *rand.Rand) int64 {
	if random.IntN(3) == 0 {
		return int64(1)<<random.IntN(64) + random.Int64N(5) - 2
	}
	return int64(random.Uint64()) >> random.IntN(64)
}

func TestIntegerArithmeticAgreesWithBigIntegers(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	exact := map[feature.Func]func(z, x, y *big.Int) *big.Int{
		feature.FuncAdd: (*big.Int).Add, feature.FuncSubtract: (*big.Int).Sub, feature.FuncMultiply: (*big.Int).Mul,
	}
	for range 50_000 {
		x, y, out := anyInteger(random), anyInteger(random), make([]int64, 1)
		for fn, operation := range exact {
			expected := operation(new(big.Int), big.NewInt(x), big.NewInt(y))
			if overflowed := combine(fn, out, []int64{x}, []int64{y}); overflowed == expected.IsInt64() || !overflowed && out[0] != expected.Int64() {
				t.Fatalf("%s(%d, %d) gave %d, overflow %v", fn, x, y, out[0], overflowed)
			}
		}
		if y < 2 {
			continue
		}
		for _, x := range []int64{x, x / y * y, x/y*y - 1, math.MaxInt64, math.MinInt64, math.MaxInt64/y*y - 1} {
			quotient, remainder := new(big.Int).DivMod(big.NewInt(x), big.NewInt(y), new(big.Int))
			for wantsRemainder, expected := range map[bool]int64{false: quotient.Int64(), true: remainder.Int64()} {
				if floorDivideAll(out, []int64{x}, y, wantsRemainder); out[0] != expected {
					t.Fatalf("%d by %d gave %d, not %d", x, y, out[0], expected)
				}
			}
		}
	}
}

func TestSortIsStableOnAnySpreadOfKeys(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 6))
	mem := memory.NewCheckedAllocator(memory.DefaultAllocator)
	defer mem.AssertSize(t, 0)
	for name, draw := range map[string]func() int64{
		"edges": func() int64 { return anyInteger(random) },
		"ties":  func() int64 { return random.Int64N(7) },
		"outlier": func() int64 {
			return cmp.Or(random.Int64N(100_000), math.MaxInt64)
		},
	} {
		const n = 300_000
		starts := []int32{0, 0, 1, 30, 5000, n}
		keys := make([]int64, n)
		for i := range keys {
			keys[i] = draw()
		}
		w := &workspace{ctx: t.Context(), mem: mem, workers: 3}
		rows := sequence(w, n)
		expected := slices.Clone(rows)
		for run := range len(starts) - 1 {
			slices.SortStableFunc(expected[starts[run]:starts[run+1]], func(a, b int32) int { return cmp.Compare(keys[a], keys[b]) })
		}
		assert.NoError(t, sortRuns(w, slices.Clone(keys), rows, starts))
		assert.True(t, slices.Equal(expected, rows), name)
		w.Release()
	}
}

func TestShortTextsAreFoundExactly(t *testing.T) {
	random := rand.New(rand.NewPCG(7, 8))
	w := &workspace{ctx: t.Context(), mem: memory.DefaultAllocator, workers: 2}
	defer w.Release()
	// They are runs of zero bytes with few others, so that many differ in one byte, or in length alone.
	draw := func(longest int) *array.String {
		builder := array.NewStringBuilder(w.mem)
		for range 3000 {
			text := make([]byte, random.IntN(longest+1))
			if at := random.IntN(20); at < len(text) {
				text[at] = byte(random.IntN(18))
			}
			builder.Append(string(text))
		}
		return own(w, array.NewSlice(own(w, builder.NewArray()), 5, 3000)).(*array.String)
	}
	known, asked := draw(shortBytes), draw(shortBytes+3)
	ids, index, err := partitionsOf(w, []arrow.Array{known}, purpose{})
	assert.NoError(t, err)
	assert.NotNil(t, index.columns[0].shorts)
	idOf := map[string]int32{}
	for i, id := range ids {
		idOf[known.Value(i)] = id
	}
	assert.Len(t, idOf, index.count-1)
	found, err := index.find(w, []arrow.Array{asked}, asked.Len())
	assert.NoError(t, err)
	for i, id := range found {
		if expected, ok := idOf[asked.Value(i)]; ok != (id >= 0) || ok && id != expected {
			t.Fatalf("%q was found as %d", asked.Value(i), id)
		}
	}
}
