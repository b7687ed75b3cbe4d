package catalog_test

import (
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func pick[T any](random *rand.Rand, among ...T) T { return among[random.IntN(len(among))] }

func spellings(random *rand.Rand) []func() string {
	moment := func(layouts ...string) func() string {
		return func() string {
			zone := time.FixedZone("", 900*(random.IntN(100)-48))
			return time.Unix(random.Int64N(pick[int64](random, 8e9, 8e9, 8e9, 2e10))-4e9, random.Int64N(1e9)).In(zone).Format(pick(random, layouts...))
		}
	}
	among := func(texts ...string) func() string { return func() string { return pick(random, texts...) } }
	return []func() string{
		func() string { return fmt.Sprint(random.Int64() >> random.IntN(64) * pick[int64](random, 1, -1)) },
		func() string { return fmt.Sprint(random.IntN(2000) - 1000) },
		func() string { return fmt.Sprintf("%.*f", random.IntN(20), random.NormFloat64()*1e3) },
		func() string { return fmt.Sprintf("%.3f", 1+random.Float64()*900) },
		func() string { return fmt.Sprint(random.NormFloat64() * pick(random, 1e-9, 1, 1e30)) },
		moment(time.DateOnly),
		moment(time.DateOnly, time.DateTime, "2006-01-02T15:04"),
		moment("2006-01-02 15:04:05.000", "2006-01-02T15:04:05.999999999"),
		moment(time.RFC3339, time.RFC3339Nano, "2006-01-02 15:04:05-0700", "2006-01-02 15:04:05-07", "2006-01-02 15:04:05 UTC"),
		among("true", "False", "TRUE", "0", "1"),
		among("", "NA", "nan", "null"),
		among("a", `say "hi"`, `"`, "x,y;z", " padded ", "né", "info"),
		among("007", "-0", "1.", ".5", "-", "1e5", "1e+999", "inf", " 1", "1,234", "10:30", "2023-02-29", "2000-02-29", "1900-02-29", "2024-04-31",
			"2024-01-01 24:00:00", "2024-01-01 10:00Z", "2024-01-01 10:00:60", "2024-01-01T10:00:00.", "2024-01-01x", "9007199254740993", "2024-1-01 1"),
	}
}

// Naming an encoding makes DuckDB read a file that would otherwise be read directly.
func TestDirectReadingAgreesWithDuckDB(t *testing.T) {
	for seed := range uint64(8) {
		random := rand.New(rand.NewPCG(seed, 1))
		kinds, delimiter, lineEnd := spellings(random), pick(random, ",", ";", "\t"), pick(random, "\n", "\r\n")
		rows := make([][]string, 7)
		for column := range 16 {
			main, other := pick(random, kinds...), pick(random, kinds[10], pick(random, kinds...))
			rows[0] = append(rows[0], fmt.Sprint("c", column))
			for i := 1; i < len(rows); i++ {
				cell := pick(random, main, main, main, main, other)()
				if strings.ContainsAny(cell, `",;`) || random.IntN(9) == 0 {
					cell = `"` + strings.ReplaceAll(cell, `"`, `""`) + `"`
				}
				rows[i] = append(rows[i], cell)
			}
		}
		text := pick(random, "", "\ufeff", "Sales in May"+lineEnd+lineEnd)
		for _, row := range rows {
			text += strings.Join(row, delimiter) + pick(random, lineEnd, lineEnd, lineEnd+lineEnd)
		}
		path := write(t, filepath.Join(t.TempDir(), "a.csv"), pick(random, text, strings.TrimRight(text, "\r\n")))
		options := `"decimal": "` + pick(random, "", "", ".", ",") + `"`
		direct, err := declare(t, path, options)
		require.NoError(t, err)
		full, err := declare(t, path, options+`, "encoding": "utf-8"`)
		require.NoError(t, err)
		require.Equal(t, show(t, full, nil), show(t, direct, nil), "seed %d", seed)
		for _, name := range rows[0] {
			require.Equal(t, show(t, full, nil, name), show(t, direct, nil, name), "seed %d", seed)
		}
	}
}

func TestLateLinesDecideHowAFileIsRead(t *testing.T) {
	const rows = 300_000
	var top strings.Builder
	numbers := make([]string, rows)
	for i := range numbers {
		numbers[i] = fmt.Sprint(i)
		fmt.Fprintf(&top, "%d,\"x\"\n", i)
	}
	want := strings.Join(numbers, "|")
	for last, want := range map[string]string{
		"0.5,y":        "n float64: " + want + "|0.5",
		"007,y":        "n utf8: " + want + "|007",
		"7,\"y\n8,z\"": "n int64: " + want + "|7",
		"7":            "bad_data: …line 300002 of…ragged",
	} {
		table, err := declare(t, write(t, filepath.Join(t.TempDir(), "a.csv"), "n,t\n"+top.String()+last), "")
		expect(t, want, show(t, table, err, "n"))
	}
}
