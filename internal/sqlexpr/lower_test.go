package sqlexpr

import (
	"math/rand/v2"
	"regexp"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"fletching/compute/enginetest"
	"fletching/feature"
)

// grammar has N for a number, B for a boolean and T for text. A leaf's rules come first.
var grammar = map[string]struct{ leaves, branches []string }{
	"N": {
		[]string{"i64", "i64", "wild", "wild", "real", "huge", "i8", "i32", "u32", "u64", "f32", "price", "0", "2", "(-1)", "0.1", "2.5e0",
			"300", "2147483648", "9007199254740993", "NULL"},
		[]string{"(N + N)", "(N - N)", "(N * N)", "(N / N)", "(-N)", "coalesce(N, N)", "coalesce(N, N, N)", "N::DOUBLE", "N::BIGINT",
			"CASE WHEN B THEN N END", "CASE WHEN B THEN N WHEN B THEN N ELSE N END", "if(B, N, N)", "B::BIGINT", "TRY_CAST(N AS DOUBLE)",
			"abs(N)", "sqrt(N)", "(1 / abs(N))", "least(N, N)", "(1 / greatest(N, N, N))", "nullif(N, N)", "length(T)"},
	},
	"B": {
		[]string{"flag", "true", "(ts_ms < ts_ms)", "(ts_gaps IS NULL)", "(day >= day)"},
		[]string{"(N < N)", "(N <= N)", "(N > N)", "(N >= N)", "(N = N)", "(N <> N)", "(T < T)", "(T = T)", "(B AND B)", "(B OR B OR B)",
			"(NOT B)", "(N IS NULL)", "(T IS NOT NULL)", "(N BETWEEN N AND N)", "(N NOT BETWEEN 0 AND 2.5)", "(N IN (1, 2, 300))",
			"(N NOT IN (0.5, 2, NULL))", "(T IN ('a', 'Oslo'))", "(B = B)", "coalesce(B, B)", "isnan(N)",
			"(N IS DISTINCT FROM N)", "(T IS NOT DISTINCT FROM T)", "least(B, B)"},
	},
	"T": {[]string{"text", "city", "'a'", "''"}, []string{"coalesce(T, T)", "CASE N WHEN 1 THEN T ELSE T END", "lower(T)", "greatest(T, T)", "nullif(T, T)"}},
}

var symbol = regexp.MustCompile(`\b[NBT]\b`)

func generate(r *rand.Rand, name string, depth int) string {
	rules := grammar[name].branches
	if depth <= 0 {
		rules = grammar[name].leaves
	}
	return symbol.ReplaceAllStringFunc(rules[r.IntN(len(rules))], func(name string) string { return generate(r, name, depth-1-r.IntN(2)) })
}

func both(t *testing.T, parser *Parser, text string, rows *feature.Rows, columns map[string]*feature.Column) (bound, general *feature.Column) {
	expression, err := parser.Parse(t.Context(), text)
	require.NoError(t, err, text)
	var inputs []*feature.Column
	for _, name := range expression.Inputs() {
		inputs = append(inputs, columns[name])
	}
	if bound, err = expression.Bind(t.Context(), rows, inputs); err != nil {
		return nil, nil
	}
	general, err = expression.general(t.Context(), inputs)
	require.NoError(t, err, text)
	return bound, rows.Repeat(general)
}

func isLowered(c *feature.Column) bool {
	_, sql := c.Op.(feature.SQL)
	return !sql
}

func TestLoweredEqualsDuckDB(t *testing.T) {
	h := enginetest.New(t)
	parser := NewParser(h.Pool)
	defer parser.Close()
	rows, columns := enginetest.Table{Batch: enginetest.Generate(1, 300)}.Read()
	r := rand.New(rand.NewPCG(1, 1))
	var texts []string
	var lowered, general []*feature.Column
	for range 1000 {
		text := generate(r, []string{"N", "B", "B", "N", "T"}[r.IntN(5)], 1+r.IntN(3))
		bound, sql := both(t, parser, text, rows, columns)
		if bound == nil || !isLowered(bound) {
			continue
		}
		if _, err := h.Run(t.Context(), feature.Arrow, bound); err != nil {
			_, sqlErr := h.Run(t.Context(), feature.DuckDB, sql)
			assert.Equal(t, sqlErr, err, text)
			continue
		}
		texts, lowered, general = append(texts, text), append(lowered, bound), append(general, sql)
	}
	require.Greater(t, len(texts), 300)
	want, err := h.Run(t.Context(), feature.DuckDB, general...)
	require.NoError(t, err)
	got, err := h.Run(t.Context(), feature.Arrow, lowered...)
	require.NoError(t, err)
	for i, text := range texts {
		assert.Empty(t, enginetest.Difference(want[i], got[i], 0), text)
	}
}

func TestWhatIsLowered(t *testing.T) {
	h := enginetest.New(t)
	parser := NewParser(h.Pool)
	defer parser.Close()
	rows, columns := enginetest.Table{Batch: enginetest.Generate(1, 0)}.Read()
	for text, want := range map[string]bool{
		"f64 - coalesce(wild, 0)":                    true,
		"i32 * 1.5 / -i64::DOUBLE":                   true,
		"i64 * i32 + 1":                              true,
		"city IN ('a', 'b') AND i8 BETWEEN 1 AND 2":  true,
		"CASE WHEN f64 > 0 THEN 1 ELSE 0 END":        true,
		"CASE WHEN i64 < 9 THEN i64 * i64 END":       false,
		"i32 + 1":                                    false,
		"f32 = 1":                                    false,
		"price * 1.5":                                false,
		"abs(f64 - wild) / nullif(i32, 0)":           true,
		"greatest(i64 - 1, 0) + length(lower(city))": true,
		"isnan(wild) OR city IS DISTINCT FROM text":  true,
		"abs(i32)":                                   false,
		"upper(city)":                                false,
		"f64::BIGINT":                                false,
	} {
		bound, _ := both(t, parser, text, rows, columns)
		assert.Equal(t, want, isLowered(bound), text)
	}
}

// TestAllowedFunctionsAreHarmless holds the lists against DuckDB's own catalogue.
func TestAllowedFunctionsAreHarmless(t *testing.T) {
	parser := NewParser(enginetest.New(t).Pool)
	defer parser.Close()
	conn, err := parser.connect(t.Context())
	require.NoError(t, err)
	defer conn.Close()
	functions, err := conn.Texts(t.Context(), `SELECT DISTINCT lower(function_name), stability, macro_definition
		FROM duckdb_functions() WHERE function_type IN ('scalar', 'macro')`)
	require.NoError(t, err)
	var existing []string
	for _, function := range functions {
		name, stability, body := function[0], function[1], function[2]
		if existing = append(existing, name); !isPure(name) {
			continue
		}
		assert.True(t, stability != "VOLATILE" || name == "error", name)
		if body != "" {
			tree, err := parse(t.Context(), conn, body)
			assert.NoError(t, err, name)
			assert.False(t, tree.volatile, name)
		}
	}
	assert.Subset(t, existing, slices.Concat(pure, volatile))
}
