package sqlexpr

import (
	"fmt"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"fletching/feature"
	"fletching/internal/duck"
)

// precision is what becomes of a nanosecond timestamp at one place in an expression. Left to
// itself, DuckDB rounds it to microseconds for most functions, at worst into the next day.
type precision int

const (
	// nanoseconds are kept.
	nanoseconds precision = iota
	// floored drops the digits that could not change the result.
	floored
	// wholeMicroseconds fails on a value whose further digits are not zero.
	wholeMicroseconds
)

var (
	readingNanoseconds = strings.Fields("epoch_ns nanosecond strftime typeof")
	readingCalendar    = strings.Fields(`year isoyear quarter month monthname week weekofyear yearweek day dayname dayofmonth
		dayofweek dayofyear weekday isodow last_day days_in_month hour minute second millisecond microsecond decade century
		millennium era date_trunc datetrunc date_part datepart date_diff datediff time_bucket epoch epoch_ms epoch_us`)
	choosing = strings.Fields("if nullif greatest least")
)

func countsNanoseconds(c *feature.Column) bool {
	stamp, ok := c.Type.(*arrow.TimestampType)
	return ok && stamp.Unit == arrow.Nanosecond
}

// beneath returns the precision that a node's operands need.
func (a adapter) beneath(n *node, needed precision) precision {
	switch {
	case n.Class == "CAST":
		if target := strings.ToUpper(n.Target.TypeName); strings.HasSuffix(target, "_NS") || !timeType(target) {
			return nanoseconds
		}
		return floored
	case n.Type == "OPERATOR_IS_NULL" || n.Type == "OPERATOR_IS_NOT_NULL":
		return nanoseconds
	case n.Class == "COMPARISON" || n.Class == "BETWEEN" || n.Type == "COMPARE_IN":
		return a.finest
	case n.Class != "FUNCTION" || slices.Contains(choosing, n.Function):
		return needed
	case needed == floored && (n.Function == "+" || n.Function == "timezone"):
		return floored
	case slices.Contains(readingNanoseconds, n.Function):
		return nanoseconds
	case slices.Contains(readingCalendar, n.Function):
		return floored
	}
	return wholeMicroseconds
}

func timeType(name string) bool {
	return strings.HasPrefix(name, "DATE") || strings.HasPrefix(name, "TIME")
}

// microseconds converts the nanosecond timestamp t.
func (a adapter) microseconds(position int, needed precision) string {
	sqlType, build := "TIMESTAMP", "make_timestamp"
	if a.inputs[position].Type.(*arrow.TimestampType).TimeZone != "" {
		sqlType, build = "TIMESTAMPTZ", "make_timestamptz"
	}
	if needed == floored {
		return build + "(epoch_ns(t) // 1000 - CAST(epoch_ns(t) % 1000 < 0 AS BIGINT))"
	}
	message := fmt.Sprintf("%q holds nanoseconds, which this expression would lose; cast it to %s to drop them, or use epoch_ns",
		a.names[position], sqlType)
	return fmt.Sprintf("CASE WHEN epoch_ns(t) %% 1000 <> 0 THEN error(%s) ELSE %s(epoch_ns(t) // 1000) END", duck.Quote(message), build)
}
