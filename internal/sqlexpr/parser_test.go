package sqlexpr_test

import (
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"fletching/compute/enginetest"
	"fletching/feature"
	"fletching/internal/sqlexpr"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func newParser(t *testing.T) (*sqlexpr.Parser, *enginetest.Harness) {
	h := enginetest.New(t)
	parser := sqlexpr.NewParser(h.Pool)
	t.Cleanup(parser.Close)
	return parser, h
}

func TestInputs(t *testing.T) {
	parser, _ := newParser(t)
	for text, inputs := range map[string][]string{
		`b + a * b`:                                  {"b", "a"},
		`Amount - amount`:                            {"Amount", "amount"},
		`tx.amount__cumsum / "tx.fee"`:               {"tx.amount__cumsum", "tx.fee"},
		`"größe ""x"" y" || 'not_me' -- nor_me`:      {`größe "x" y`},
		`needle IN haystack`:                         {"needle", "haystack"},
		`list_transform(l, lambda x: X + y) || [x]`:  {"l", "y", "x"},
		`list_filter(l, v -> v.n > c0)`:              {"l", "c0"},
		`[x * k FOR x IN l IF x > 0]`:                {"k", "l"},
		`doc -> path`:                                {"doc", "path"},
		`name.upper() || tx.name.lower()`:            {"name", "tx.name"},
		`current_date - "current_date" + user + ñ`:   {"current_date", "user", "ñ"},
		`'é' || localtimestamp || Current_Timestamp`: nil,
		`1;`: nil,
	} {
		expression, err := parser.Parse(t.Context(), text)
		if assert.NoError(t, err, text) {
			assert.Equal(t, inputs, expression.Inputs(), text)
		}
	}
}

func TestRefusals(t *testing.T) {
	parser, _ := newParser(t)
	for text, cause := range map[string]string{
		" ":                                    "empty",
		"a +":                                  "syntax error",
		"a\x00":                                "NUL",
		"1; SELECT 2":                          "several statements",
		"1; DROP TABLE t":                      "several statements",
		"a, b":                                 "2 expressions",
		"unit price":                           `"price" follows the expression`,
		"a FROM t":                             "cannot have FROM",
		"a WHERE b":                            "cannot have WHERE",
		"a GROUP BY ALL":                       "cannot have GROUP BY",
		"DISTINCT a":                           "DISTINCT",
		"a LIMIT 1":                            "LIMIT",
		"1 UNION SELECT 2":                     "UNION",
		"(SELECT 1)":                           "subquery",
		"[1 + (FROM read_text('a.txt'))]":      "subquery",
		"a IN (SELECT 1)":                      "subquery",
		"read_csv('a.csv')":                    "table function",
		"a / sum(a)":                           "x__sum_aggr",
		"count(*)":                             "count is an aggregate",
		"lag(a) OVER ()":                       "is a window",
		"abs(a) FILTER (WHERE b)":              "FILTER",
		"abs(a ORDER BY (SELECT 1))":           "ORDER BY",
		"*":                                    "* or COLUMNS",
		"abs(COLUMNS('a'))":                    "* or COLUMNS",
		"$1":                                   "parameters",
		"#1":                                   "by position",
		"unnest([1, 2])":                       "number of rows",
		"DEFAULT":                              "cannot use DEFAULT",
		"grouping(a)":                          "cannot use GROUPING",
		"current_setting('temp_directory')":    "not allowed",
		"'threads'.current_setting()":          "not allowed",
		"pg_catalog.PG_SLEEP(1)":               "not allowed",
		"list_apply([1], lambda x: version())": "not allowed",
		"regexp_split_to_table(a, ',')":        "not allowed",
		"get_block_size('memory')":             "not allowed",
		"range(a)":                             "table function",
		"setseed(0)":                           "not allowed",
		"getenv('HOME')":                       "function \"getenv\"",
		"uper(a)":                              `did you mean "upper"`,
		strings.Repeat("a + ", 300) + "a":      "nest at most 250",
		strings.Repeat("a + ", 9000) + "a":     "nest at most 250",
		strings.Repeat("abs(", 9000) + "a" + strings.Repeat(")", 9000):   "nest at most 250",
		strings.Repeat("nullif(", 40) + "a" + strings.Repeat(", 0)", 40): "terms",
		"'" + strings.Repeat("a", 300_000) + "'":                         "at most 256 KiB",
	} {
		_, err := parser.Parse(t.Context(), text)
		assert.ErrorContains(t, err, cause, "%.50s", text)
		assert.Equal(t, feature.Invalid, feature.CodeOf(err), "%.50s", text)
	}
}

var oslo = &arrow.TimestampType{Unit: arrow.Millisecond, TimeZone: "Europe/Oslo"}

// row has one row, whose values the expected results are worked out from.
func row(t *testing.T) (*feature.Rows, map[string]*feature.Column) {
	nanos := &arrow.TimestampType{Unit: arrow.Nanosecond}
	var fields []arrow.Field
	var arrays []arrow.Array
	for _, column := range []struct {
		name  string
		t     arrow.DataType
		value string
	}{
		{"qty", feature.Int64, "3"}, {"Qty", feature.Int64, "10"}, {"c0", feature.Float64, "0.5"}, {"small", arrow.PrimitiveTypes.Int32, "2"},
		{"big", arrow.PrimitiveTypes.Uint64, "7"}, {"price", &arrow.Decimal128Type{Precision: 9, Scale: 2}, `"19.99"`},
		{"name", feature.Text, `"Åsa"`}, {"nothing", arrow.Null, "null"}, {"list", arrow.ListOf(feature.Int64), "[1, 2]"},
		{"zoned", oslo, `"2024-06-01T23:30:00.123Z"`}, {"day", arrow.FixedWidthTypes.Date32, `"1969-12-31"`},
		{"fine", nanos, `"2024-06-01T23:59:59.999999999"`}, {"round", nanos, `"2024-06-01T12:00:00"`},
		{"fine_zoned", arrow.FixedWidthTypes.Timestamp_ns, `"1969-12-31T23:59:59.999999999Z"`},
		{"wait", arrow.FixedWidthTypes.Duration_s, "90"}, {"blink", arrow.FixedWidthTypes.Duration_ns, "1500"},
		{"clock", arrow.FixedWidthTypes.Time32s, `"12:30:01"`}, {"half", arrow.FixedWidthTypes.Float16, "1.5"},
	} {
		values, _, err := array.FromJSON(memory.DefaultAllocator, column.t, strings.NewReader("["+column.value+"]"))
		require.NoError(t, err)
		fields, arrays = append(fields, arrow.Field{Name: column.name, Type: column.t, Nullable: true}), append(arrays, values)
	}
	return enginetest.Table{Batch: array.NewRecordBatch(arrow.NewSchema(fields, nil), arrays, 1)}.Read()
}

func bind(t *testing.T, parser *sqlexpr.Parser, text string, rows *feature.Rows, columns map[string]*feature.Column) (*feature.Column, error) {
	expression, err := parser.Parse(t.Context(), text)
	if err != nil {
		return nil, err
	}
	var inputs []*feature.Column
	for _, name := range expression.Inputs() {
		inputs = append(inputs, columns[name])
	}
	return expression.Bind(t.Context(), rows, inputs)
}

func TestResults(t *testing.T) {
	parser, h := newParser(t)
	rows, columns := row(t)
	for text, want := range map[string]string{
		"Qty - qty * c0":                         "float64 8.5",
		"qty * 1.5":                              "float64 4.5",
		"round(qty * 1.55, 1)":                   "float64 4.7",
		"price * 1.5":                            "decimal(11, 3) 29.985",
		"0.1234567890123456789::DECIMAL(20,19)":  "decimal(20, 19) 0.1234567890123456789",
		"big + qty":                              "int64 10",
		"small + 1":                              "int32 3",
		"1 + 1":                                  "int32 2",
		"'it''s'":                                "utf8 it's",
		"NULL":                                   "null (null)",
		"coalesce(nothing, qty)":                 "int64 3",
		"nothing + 1.5":                          "float64 (null)",
		"half":                                   "float16 1.5",
		"name.upper() || '$1 c0'":                "utf8 ÅSA$1 c0",
		"'b'::ENUM('a', 'b')":                    "utf8 b",
		"length(uuid()::VARCHAR)":                "int64 36",
		"list_transform(list, c0 -> c0 + qty)":   "list<l: int64, nullable> [4,5]",
		"[i1 + qty FOR i1 IN list][2]":           "int64 5",
		"struct_pack(qty).qty":                   "int64 3",
		"zoned":                                  "timestamp[ms, tz=Europe/Oslo] 2024-06-02T01:30:00.123+02:00",
		"hour(zoned)":                            "int64 23",
		"hour(zoned AT TIME ZONE 'Europe/Oslo')": "int64 1",
		"zoned + wait":                           "timestamp[us, tz=UTC] 2024-06-01T23:31:30.123Z",
		"zoned::TIMESTAMP::TIMESTAMP_S":          "timestamp[s] 2024-06-01T23:30:00",
		"day - 1":                                "date32 1969-12-30",
		"clock + INTERVAL 1 HOUR":                "time64[us] 13:30:01.000000",
		"round + INTERVAL 1 DAY":                 "timestamp[us] 2024-06-02T12:00:00",
		"fine + INTERVAL 1 DAY":                  `bad_data: "fine" holds nanoseconds`,
		"(fine + INTERVAL 1 DAY)::DATE":          "date32 2024-06-02",
		"fine < TIMESTAMP '2024-06-02'":          "bool true",
		"fine < DATE '2024-06-02'":               "bool true",
		"fine_zoned < '1970-01-01'":              "bool true",
		"fine_zoned < TIMESTAMPTZ '1970-01-01'":  `bad_data: "fine_zoned" holds nanoseconds`,
		"fine_zoned < DATE '1970-01-01'":         "bool true",
		"fine_zoned < TIMESTAMP '1970-01-01'":    "bool true",
		"repeat('*', qty) || lpad(name, 4, '.')": "utf8 ***.Åsa",
		"repeat('*', qty * 4000)":                "bad_data: the size given to repeat may be at most 10000",
		"greatest(fine, TIMESTAMP '2020-01-01')": "timestamp[ns] 2024-06-01T23:59:59.999999999",
		"strftime(fine, '%d %n')":                "utf8 01 999999999",
		"strftime(fine_zoned, '%d %n')":          "utf8 31 999999999",
		"fine_zoned::VARCHAR":                    "utf8 1969-12-31 23:59:59.999999999+00",
		"epoch_ns(fine_zoned)":                   "int64 -1",
		"nanosecond(fine_zoned)":                 "int64 59999999999",
		"fine::TIME_NS":                          "time64[ns] 23:59:59.999999999",
		"fine < '2024-06-02'":                    "bool true",
		"fine::DATE":                             "date32 2024-06-01",
		"year(fine_zoned)":                       "int64 1969",
		"date_trunc('day', fine)":                "timestamp[us] 2024-06-01T00:00:00",
		"epoch_ns(fine) % 1000":                  "int64 999",
		"round < now()":                          "bool true",
		"epoch(fine::TIMESTAMP - round)":         "float64 43199.999999",
		"fine - round":                           `bad_data: "fine" holds nanoseconds`,
		"round + blink":                          "bad_data: a duration holds nanoseconds",
		"name::INTEGER":                          "bad_data: Could not convert string 'Åsa' to INT32\n",
		"qty // (qty - 3)":                       "bad_data: Division by zero\n",
		"abs(qty) * 9223372036854775807":         "overflow: overflow",
		"big::HUGEINT * 9223372036854775807":     "overflow: overflow",
		"name + qty":                             "invalid: the expression \"name + qty\" is not valid for its inputs: No function matches",
		"qty::nosuch":                            "invalid: ",
		"half * 2":                               `invalid: an expression cannot use "half"`,
		"union_value(a := 1)":                    "invalid: the expression gives UNION",
	} {
		column, err := bind(t, parser, text, rows, columns)
		var values []arrow.Array
		if err == nil {
			require.Equal(t, rows.ID, column.Rows.ID, text)
			values, err = h.Run(t.Context(), feature.DuckDB, column)
		}
		if err != nil {
			got := fmt.Sprintf("%s: %v\n", feature.CodeOf(err), err)
			assert.True(t, strings.HasPrefix(got, want), "%s: %s", text, got)
			assert.NotRegexp(t, `\b[civ]\d\b`, got)
		} else {
			assert.Equal(t, want, fmt.Sprint(column.Type, " ", values[0].ValueStr(0)), text)
		}
	}
}

func TestClockAndRandomAreVolatile(t *testing.T) {
	parser, _ := newParser(t)
	rows, columns := row(t)
	for text, volatile := range map[string]bool{
		"random() < 0.5": true, "current_date": true, "now()": true, "age(zoned)": true, "ago('1 day')": true,
		"age(zoned, zoned)": false, "hour(zoned)": false,
	} {
		column, err := bind(t, parser, text, rows, columns)
		require.NoError(t, err)
		assert.Equal(t, volatile, column.Volatile, text)
	}
}

func TestLongExpressionsRun(t *testing.T) {
	parser, h := newParser(t)
	rows, columns := row(t)
	var numbers []string
	for i := range 10_000 {
		numbers = append(numbers, fmt.Sprint(i))
	}
	for text, want := range map[string]string{
		strings.Repeat("qty + ", 249) + "qty":                 "750",
		strings.Repeat("abs(qty) + ", 245) + "qty":            "738",
		"qty IN (" + strings.Join(numbers, ", ") + ")":        "true",
		"qty = " + strings.Join(numbers[:1000], " OR qty = "): "true",
	} {
		column, err := bind(t, parser, text, rows, columns)
		require.NoError(t, err)
		values, err := h.Run(t.Context(), feature.DuckDB, column)
		require.NoError(t, err)
		assert.Equal(t, want, values[0].ValueStr(0))
	}
}

func TestConcurrentUse(t *testing.T) {
	parser, _ := newParser(t)
	rows, columns := row(t)
	var group sync.WaitGroup
	for i := range 16 {
		group.Go(func() {
			column, err := bind(t, parser, fmt.Sprintf("ln(qty) * %d.5", i%4), rows, columns)
			if assert.NoError(t, err) {
				assert.Contains(t, column.Op.(feature.SQL).Text, fmt.Sprintf("%d.5", i%4))
			}
		})
	}
	group.Wait()
}
