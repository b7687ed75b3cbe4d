package events

import (
	"bytes"
	"encoding/json"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"fletching/config"
)

func randomValue(random *rand.Rand, depth int) any {
	text := func() string {
		letters := []rune("ab\"'\\/\n\x01é<😀 ")
		word := make([]rune, random.IntN(4))
		for i := range word {
			word[i] = letters[random.IntN(len(letters))]
		}
		return string(word)
	}
	list, object := []any{}, map[string]any{}
	for range random.IntN(4) * min(depth, 1) {
		list, object[text()] = append(list, randomValue(random, depth-1)), randomValue(random, depth-1)
	}
	return []any{nil, true, random.NormFloat64() * 1e20, float64(random.IntN(9) - 4), text(), list, object, object}[random.IntN(8)]
}

func TestRespellingAgreesWithTheStandardLibrary(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 5000 {
		value := randomValue(random, 3)
		text, err := json.MarshalIndent(value, "", " ")
		require.NoError(t, err)
		var once, twice respeller
		require.True(t, once.respell(text), "%s", text)
		var again any
		require.NoError(t, json.Unmarshal(once.out, &again))
		require.Equal(t, value, again)
		require.True(t, twice.respell(once.out))
		require.Equal(t, string(once.out), string(twice.out))

		// Whatever damaged text passes must come out as JSON, and what is still JSON must pass.
		at := random.IntN(len(text))
		damaged := bytes.ToValidUTF8(append(text[:at:at], text[at+1:]...), nil)
		var r respeller
		if ok := r.respell(damaged); ok || json.Valid(damaged) {
			require.True(t, ok && json.Valid(r.out), "%s", damaged)
		}
	}
}

func TestPythonLiteralsBecomeJSON(t *testing.T) {
	var o objects
	require.True(t, o.read([]byte(`{'z': None, 2: (1,), 'a': "it's", 'z': 'caf\xe9 \'\U0001f600', 'b': [True, -1.50]}`)))
	require.Equal(t, `{"2": [1], "a": "it's", "b": [true, -1.50], "z": "café '😀"}`, string(o.out))
	for _, wrong := range []string{`[1]`, `3`, `{"a": 1,}`, `{"a": 01}`, `{} {}`, `{"a": ` + strings.Repeat("[", 300) + strings.Repeat("]", 300) + `}`} {
		require.False(t, o.read([]byte(wrong)), wrong)
	}
}

func TestTimes(t *testing.T) {
	want := time.Date(2023, 2, 1, 16, 16, 44, 589e6, time.UTC).UnixMicro()
	for _, text := range []string{
		"2023-02-01 16:16:44.589000", "2023-02-01T16:16:44.589Z", "2023/2/1 10:46:44,589-05:30", "2023-02-01 16:16:44.589000123 UTC",
		"1 Feb 2023 16:16:44.589", "Wed, February 1, 2023 4:16:44.589 PM", "2023.02.01 16:16:44.589",
		"1675268204589.0", "1675268204.589", "1675268204589", "1675268204589000", "1675268204589000000",
	} {
		got, ok := parseTime([]byte(text), time.UTC)
		require.True(t, ok, text)
		require.Equal(t, want, got, text)
	}
	for _, text := range []string{"", "01/02/2023", "25/02/2023", "1 Feb 23", "1675268204.", "2023-02-29", "2023-13-01", "2023-02-01 24:00", "2023-02-01 14:16 PM", "2023-02-01 16:16+25:00", "44958.5", "167526820458"} {
		_, ok := parseTime([]byte(text), time.UTC)
		require.False(t, ok, text)
	}
	require.Equal(t, "2023-02-01 16:16:44.589000", string(appendTime(nil, timeOf(want))))
}

func TestOffsets(t *testing.T) {
	for given, want := range map[string]string{
		"UTC-05:00": "UTC-05:00", "-06:00:00": "UTC-06:00", "5:30:00": "UTC+05:30", "UTC": "UTC+00:00", "-21600000000us": "UTC-06:00",
		"-1 day, 18:00:00": "UTC-06:00", "-1 day, 23:59:45.600000": "-1 day, 23:59:45.600000", "-300": "-300",
	} {
		got, ok := spellOffset([]byte(given))
		require.True(t, ok, given)
		require.Equal(t, want, got, given)
	}
}

func TestVersions(t *testing.T) {
	rising := []string{"v2", "0.9", "1", "1.0.1", "1.9", "1.10-beta", "2"}
	for i := 1; i < len(rising); i++ {
		require.Negative(t, parseVersion(rising[i-1]).compare(parseVersion(rising[i])), rising[i])
	}
	require.Equal(t, parseVersion("1"), parseVersion("1.0.0"))
	require.Equal(t, parseVersion("1.10"), parseVersion("1,10"))
	require.NotEqual(t, parseVersion("1.0.0-a.1"), parseVersion("1.0.0-b"))
	require.Zero(t, parseVersion("1.0.0-a.1").compare(parseVersion("1.0.0-b")))
}

func TestWrongDeclarations(t *testing.T) {
	for text, message := range map[string]string{
		`"layout": "ogd_events_file"`:                                                            "ogd_event_file",
		`"column_map": {"timestamp": null}`:                                                      "needs a column",
		`"column_map": {"user": "id"}`:                                                           "user_id",
		`"detectors": {"d": {"type": "idle"}}`:                                                   "needs a gap",
		`"detectors": {"d": {"type": "idle", "gap": "soon"}}`:                                    "duration",
		`"features": {"F": {"type": "timespan", "target": "a"}}`:                                 "takes no target",
		`"features": {"F": {"type": "count_event", "target": "a", "count": "3"}}`:                "prefix",
		`"features": {"F": {"type": "count_event", "target": "a", "count": "x", "prefix": "l"}}`: "range",
		`"features": {"SessionID": {"type": "count_event", "target": "a"}}`:                      "already",
		`"features": {"F": {"type": "aggregate", "function": "count", "of": "population"}}`:      "level",
		`"features": {"F": {"type": "derived", "expr": "1", "min_version": "2"}}`:                "reads features",
	} {
		var declared config.EventLog
		require.NoError(t, json.Unmarshal([]byte(`{"source": "s", `+text+`}`), &declared))
		require.ErrorContains(t, Check("log", declared), message, text)
	}
}
