package jsonscan

import (
	"encoding/json"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAgreesWithTheStandardLibrary(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pieces := []string{
		"{", "}", "[", "]", ",", ":", " ", `"`, `"a"`, `"key":`, `"long enough for a word \n\u00e9\ud83d\ude00\ud800"`, `\`, `\u12`, "\n",
		"0", "1", "-", ".", "e", "+", "12.5e-3", "true", "nul", "null",
	}
	valid := 0
	for range 100_000 {
		var text []byte
		for range 1 + random.IntN(6) {
			text = append(text, pieces[random.IntN(len(pieces))]...)
		}
		start := Space(text, 0)
		end, ok := Value(text, start)
		if ok = ok && Space(text, end) == len(text); ok != json.Valid(text) {
			t.Fatalf("%q is taken to be valid: %t", text, ok)
		}
		if want := ""; ok && text[start] == '"' {
			require.NoError(t, json.Unmarshal(text, &want))
			require.Equal(t, want, string(Unquote(text[start:end])))
			valid++
		}
	}
	require.Greater(t, valid, 1000)
}
