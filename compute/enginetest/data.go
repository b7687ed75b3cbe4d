package enginetest

import (
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
)

// null is how builders spell a null in text.
const null = array.NullValueStr

// generated is a column of test data. Values are made as text, which every builder reads.
type generated struct {
	name  string
	t     arrow.DataType
	value func(*rand.Rand) string
}

func oneOf(values ...string) func(*rand.Rand) string {
	return func(r *rand.Rand) string { return values[r.IntN(len(values))] }
}

func between(low, high int64) func(*rand.Rand) string {
	return func(r *rand.Rand) string { return strconv.FormatInt(low+r.Int64N(high-low+1), 10) }
}

// mostly gives one value in n from rare.
func mostly(usual func(*rand.Rand) string, n int, rare func(*rand.Rand) string) func(*rand.Rand) string {
	return func(r *rand.Rand) string {
		if r.IntN(n) == 0 {
			return rare(r)
		}
		return usual(r)
	}
}

func orNull(value func(*rand.Rand) string) func(*rand.Rand) string {
	return mostly(value, 6, oneOf(null))
}

// quarters have exact sums, so that engines agree on them in any order of adding.
func quarters(r *rand.Rand) string { return strconv.FormatFloat(float64(r.IntN(81)-40)/4, 'g', -1, 64) }

// awkwardTimes are month ends, leap days and clock changes, with the times a month and a year after them.
var awkwardTimes = []string{
	"1969-12-31T23:00:00Z", "1969-03-30T12:00:00Z", "1918-03-31T07:00:00Z", "2024-02-28T22:00:00Z", "2024-03-10T07:00:00Z",
	"2024-03-30T01:00:00Z", "2024-04-10T06:30:00Z", "2024-04-30T02:00:00Z", "2024-10-05T15:30:00Z", "2024-10-27T01:00:00Z",
	"2024-11-03T06:00:00Z", "2024-11-27T01:30:00Z", "2024-12-03T06:30:00Z", "2025-02-28T12:00:00Z", "2040-12-31T00:00:00Z",
}

func instants(unit arrow.TimeUnit) func(*rand.Rand) string {
	return func(r *rand.Rand) string {
		at, _ := time.Parse(time.RFC3339, oneOf(awkwardTimes...)(r))
		step := []time.Duration{15 * time.Minute, 6 * time.Hour, 31 * time.Second}[r.IntN(3)]
		at = at.Add(time.Duration(r.IntN(17)-8) * step)
		ticks := at.UnixNano() / int64(unit.Multiplier())
		return strconv.FormatInt(ticks+[]int64{0, 0, 1, -1}[r.IntN(4)], 10)
	}
}

func stamp(name string, unit arrow.TimeUnit, zone string) generated {
	return generated{name, &arrow.TimestampType{Unit: unit, TimeZone: zone}, instants(unit)}
}

var (
	numbers  = arrow.PrimitiveTypes
	specials = oneOf("NaN", "+Inf", "-Inf", "-0", "0")
	words    = oneOf("", "a", "A", "b", " a\t", "it's", "Straße", "ẞǆİı", "e\u0301a", "\u00a0x\u2003\u0085", "\u200bx\x1c", "😀🇩🇪\r\n",
		"nul\x00", "a rather long text, past any inlining")
)

var generators = []generated{
	// Half of the rows have one key.
	{"key", numbers.Int64, mostly(between(-2, 5), 2, oneOf("0"))},
	{"user", numbers.Int32, mostly(between(1, 3000), 2, oneOf("7"))},
	{"city", arrow.BinaryTypes.String, orNull(oneOf("Oslo", "oslo", "", "Århus"))},
	{"i8", numbers.Int8, orNull(mostly(between(-3, 3), 9, oneOf("-128", "127")))},
	{"i16", numbers.Int16, orNull(between(-300, 300))},
	{"i32", numbers.Int32, orNull(mostly(between(-9, 9), 9, oneOf("-2147483648", "2147483647")))},
	{"i64", numbers.Int64, orNull(between(-20, 20))},
	{"u8", numbers.Uint8, orNull(between(250, 255))},
	{"u32", numbers.Uint32, orNull(between(math.MaxUint32-4, math.MaxUint32))},
	{"u64", numbers.Uint64, orNull(mostly(between(0, 9), 40, oneOf("18446744073709551615", "18446744073709551614")))},
	{"huge", numbers.Int64, orNull(mostly(between(0, 9), 20, oneOf("9223372036854775807", "9007199254740993")))},
	{"f64", numbers.Float64, orNull(quarters)},
	{"real", numbers.Float64, func(r *rand.Rand) string { return strconv.FormatFloat(r.NormFloat64()*100, 'g', -1, 64) }},
	{"wild", numbers.Float64, orNull(mostly(quarters, 8, specials))},
	{"f32", numbers.Float32, orNull(mostly(quarters, 12, specials))},
	{"sparse", numbers.Float64, mostly(oneOf(null), 15, quarters)},
	{"price", &arrow.Decimal128Type{Precision: 9, Scale: 2}, orNull(oneOf("0.10", "0.30", "-19.99", "0", "1234567.89"))},
	{"fine", &arrow.Decimal128Type{Precision: 30, Scale: 18}, orNull(oneOf("0.3", "-1.5", "0.123456789012345678", "3.1"))},
	{"text", arrow.BinaryTypes.String, orNull(words)},
	{"bytes", arrow.BinaryTypes.Binary, orNull(oneOf("", "AA==", "/w==", "AAE="))},
	{"code", &arrow.FixedSizeBinaryType{ByteWidth: 2}, orNull(oneOf("AAE=", "/wA=", "YWI="))},
	{"flag", arrow.FixedWidthTypes.Boolean, orNull(oneOf("true", "false"))},
	{"nothing", arrow.Null, oneOf(null)},
	{"day", arrow.FixedWidthTypes.Date32, oneOf("1969-12-31", "2024-01-31", "2024-02-29", "2024-03-01", "2024-03-29", "2024-03-31")},
	{"clock", arrow.FixedWidthTypes.Time32ms, orNull(oneOf("00:00:00.001", "12:30:00", "23:59:59.999"))},
	{"wait", arrow.FixedWidthTypes.Duration_ns, orNull(oneOf("1ns", "-5000ns", "0ns"))},
	{"tags", arrow.ListOf(arrow.BinaryTypes.String), orNull(oneOf(`[]`, `["a", null]`, `["b"]`))},
	{"visit", arrow.StructOf(
		arrow.Field{Name: `it's "at"`, Type: &arrow.TimestampType{Unit: arrow.Millisecond, TimeZone: "Europe/Oslo"}, Nullable: true},
		arrow.Field{Name: "n", Type: numbers.Int16, Nullable: true},
	), orNull(oneOf(`{"it's \"at\"": 1700000000123, "n": 1}`, `{"n": 2}`))},
	stamp("ts", arrow.Microsecond, ""),
	stamp("ts_s", arrow.Second, "America/New_York"),
	stamp("ts_ms", arrow.Millisecond, "Australia/Lord_Howe"),
	stamp("ts_ns", arrow.Nanosecond, "Europe/Berlin"),
	stamp("ts_fixed", arrow.Microsecond, "+05:45"),
	{"ts_gaps", &arrow.TimestampType{Unit: arrow.Nanosecond}, orNull(instants(arrow.Nanosecond))},
}

// Generate returns seeded rows of every kind of column, with nulls, ties and shuffled times.
// If names are given, it has only those columns. It need not be released.
func Generate(seed uint64, rows int, names ...string) arrow.RecordBatch {
	var fields []arrow.Field
	var columns []arrow.Array
	for i, column := range generators {
		if len(names) > 0 && !slices.Contains(names, column.name) {
			continue
		}
		r := rand.New(rand.NewPCG(seed, uint64(i)))
		builder := array.NewBuilder(memory.DefaultAllocator, column.t)
		for range rows {
			if err := appendText(builder, column.value(r)); err != nil {
				panic(column.name + ": " + err.Error())
			}
		}
		fields, columns = append(fields, arrow.Field{Name: column.name, Type: column.t, Nullable: true}), append(columns, builder.NewArray())
	}
	return array.NewRecordBatch(arrow.NewSchema(fields, nil), columns, int64(rows))
}

func appendText(builder array.Builder, text string) error {
	if stamps, ok := builder.(*array.TimestampBuilder); ok && text != null {
		ticks, err := strconv.ParseInt(text, 10, 64)
		stamps.Append(arrow.Timestamp(ticks))
		return err
	}
	return builder.AppendValueFromString(text)
}
