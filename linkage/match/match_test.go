package match

import (
	"context"
	"math"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/stretchr/testify/require"

	"fletching/feature"
	"fletching/linkage/similarity"
)

func texts(values ...string) arrow.Array {
	builder := array.NewStringBuilder(memory.NewGoAllocator())
	builder.AppendValues(values, nil)
	return builder.NewArray()
}

// things returns three columns in which each of n things has two rows. The second is changed at the given rates.
func things(n int, misspelt, replaced float64) []arrow.Array {
	random := rand.New(rand.NewPCG(5, 6))
	word := func() []rune {
		letters := make([]rune, 6)
		for i := range letters {
			letters[i] = []rune("abcdefghijklmnopжя")[random.IntN(18)]
		}
		return letters
	}
	columns := make([]arrow.Array, 3)
	for c := range columns {
		var values []string
		for range n {
			value := word()
			values = append(values, string(value))
			if fate := random.Float64(); fate < replaced {
				value = word()
			} else if fate < replaced+misspelt {
				value[random.IntN(6)] = 'z'
			}
			values = append(values, string(value))
		}
		columns[c] = texts(values...)
	}
	return columns
}

func threeColumns(levels ...Level) Model {
	return Model{Comparisons: []Comparison{{Column: "a", Levels: levels}, {Column: "b", Levels: levels}, {Column: "c", Levels: levels}}}
}

func TestTrainingRecoversTheRatesThatMadeTheData(t *testing.T) {
	m, err := Apply(t.Context(), threeColumns(Level{If: "exact"}, Level{If: "levenshtein <= 1"}), things(3000, 0.2, 0.1))
	require.NoError(t, err)
	require.InEpsilon(t, 3000, m.Model.Prior*m.pairs(), 0.05)
	for _, comparison := range m.Model.Comparisons {
		for i, rate := range []float64{0.7, 0.2, 0.1} {
			require.InDelta(t, rate, comparison.Levels[i].M, 0.03)
		}
	}
}

func TestGivenProbabilitiesGiveTheTextbookScore(t *testing.T) {
	model := threeColumns(Level{"exact", 0.8, 0.01}, Level{"jaro_winkler >= 0.9", 0.15, 0.04}, Level{"else", 0.05, 0.95})
	model.Prior, model.Threshold = 0.1, 0.5
	for i := range model.Comparisons {
		model.Comparisons[i].TermFrequencies = new(false)
	}
	m, err := Apply(t.Context(), model, []arrow.Array{texts("martha", "marhta"), texts("Leeds", "LEEDS"), texts("x", "")})
	require.NoError(t, err)
	edges, err := m.Edges(t.Context())
	require.NoError(t, err)
	odds := 0.1 / 0.9 * (0.15 / 0.04) * (0.8 / 0.01)
	require.Len(t, edges, 1)
	require.InDelta(t, odds/(1+odds), Probability(edges[0].Weight), 1e-12)
}

func TestDifferencesAreOfNumbersOrDays(t *testing.T) {
	levelOf := func(kind arrow.DataType, pair string) string {
		values, _, err := array.FromJSON(memory.NewGoAllocator(), kind, strings.NewReader(pair))
		require.NoError(t, err)
		levels := []Level{{"difference <= 1", 0.9, 0.1}, {"else", 0.1, 0.9}}
		m, err := Apply(t.Context(), Model{Comparisons: []Comparison{{Column: "x", Levels: levels}}, Prior: 0.1, Threshold: 0.5}, []arrow.Array{values})
		require.NoError(t, err)
		return m.Explain(m.Of[0], m.Of[1]).Reasons[0].Level
	}
	const near, far = "difference <= 1", "else"
	moment := arrow.FixedWidthTypes.Timestamp_s
	require.Equal(t, near, levelOf(moment, `["2024-01-31T23:00:00Z", "2024-02-01T09:30:00Z"]`))
	require.Equal(t, near, levelOf(moment, `["2024-01-31T00:00:00Z", "2024-01-31T09:30:00Z"]`))
	require.Equal(t, far, levelOf(moment, `["2024-01-31T09:00:00Z", "2024-02-01T09:30:00Z"]`))
	require.Equal(t, near, levelOf(feature.Int64, `[19850228, 19850301]`))
	require.Equal(t, near, levelOf(feature.Int64, `[20000100, 20000101]`))
	require.Equal(t, far, levelOf(feature.Int64, `[50000131, 50000201]`))
	require.Equal(t, near, levelOf(feature.Text, `["12.5", "12.75"]`))
	require.Equal(t, far, levelOf(feature.Text, `["-3", "3"]`))
	require.Equal(t, near, levelOf(feature.Text, `["2024-01-31", "2024/02/01"]`))
	require.Equal(t, "null", levelOf(arrow.PrimitiveTypes.Float32, `["NaN", "NaN"]`))
}

func TestRareValuesCountForMore(t *testing.T) {
	names, other := []string{"zed", "zed"}, []string{"aa", "bb"}
	for i := range 200 {
		names, other = append(names, []string{"smith", "jones"}[i%2]), append(other, string(rune('一'+i)))
	}
	m, err := Apply(t.Context(), Model{Comparisons: []Comparison{{Column: "name"}, {Column: "other"}}}, []arrow.Array{texts(names...), texts(other...)})
	require.NoError(t, err)
	require.Greater(t, m.Explain(m.Of[0], m.Of[1]).Reasons[0].Weight, m.Explain(m.Of[2], m.Of[4]).Reasons[0].Weight+4)
}

// The bounds that spare most comparisons must never change a level or lose an edge.
func TestShortcutsChangeNothing(t *testing.T) {
	model := threeColumns(Level{If: "exact"}, Level{If: "damerau_levenshtein <= 2"}, Level{If: "jaro_winkler >= 0.7"})
	model.Blocking, model.Threshold = []feature.NameList{{"prefix(a, 1)"}, {"suffix(b, 1)"}, {}}, 0.001
	m, err := Apply(t.Context(), model, things(150, 0.3, 0.2))
	require.NoError(t, err)
	var wanted []Edge
	w := new(bench)
	for b := range int32(m.Len()) {
		for a := range b {
			x, y := []rune(string(m.columns[0].textOf(m.row(a)[0]))), []rune(string(m.columns[0].textOf(m.row(b)[0])))
			level := uint8(3)
			switch distance := similarity.Distance(&w.Scratch, x, y, 2, true); {
			case distance <= 2:
				level = uint8(min(distance, 1))
			case similarity.Winkler(similarity.Jaro(&w.Scratch, x, y), similarity.Prefix(x, y)) >= 0.7:
				level = 2
			}
			require.Equal(t, level, m.level(w, 0, m.row(a), m.row(b)))
			if weight := m.weight(w, a, b, math.Inf(-1)); Probability(weight) >= model.Threshold {
				wanted = append(wanted, Edge{a, b, weight})
			}
		}
	}
	edges, err := m.Edges(t.Context())
	require.NoError(t, err)
	require.NotEmpty(t, edges)
	require.ElementsMatch(t, wanted, edges)
}

func TestCancellingStopsIt(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := Apply(ctx, threeColumns(), things(100, 0, 0))
	require.ErrorIs(t, err, context.Canceled)
}
