package sqlexpr

import (
	"context"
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
	// passingOn give one of their arguments, perhaps shifted.
	passingOn = strings.Fields("+ if nullif greatest least timezone")
)

func countsNanoseconds(c *feature.Column) bool {
	stamp, ok := c.Type.(*arrow.TimestampType)
	return ok && stamp.Unit == arrow.Nanosecond
}

// adapter gives each use of a nanosecond timestamp the precision that its place needs.
type adapter struct {
	conn   *duck.Conn
	inputs []*feature.Column
	names  []string
	// finest is nanoseconds, unless DuckDB could not bind them: they do not mix with now(), for one.
	finest precision
}

func (a adapter) adapt(ctx context.Context, n *node, needed precision) error {
	if position, ok := n.input(); ok {
		if needed == nanoseconds || !countsNanoseconds(a.inputs[position]) {
			return nil
		}
		replacement, err := parse(ctx, a.conn, a.microseconds(position, needed))
		if err == nil {
			rename(replacement.tree, inputName(position))
			*n = *replacement.tree
		}
		return err
	}
	needed = a.beneath(n, needed)
	for _, operand := range n.operands() {
		if err := a.adapt(ctx, operand, needed); err != nil {
			return err
		}
	}
	return nil
}

// beneath returns the precision that a node's operands need.
func (a adapter) beneath(n *node, needed precision) precision {
	switch {
	case n.Class == "CAST":
		if target := strings.ToUpper(n.Target.TypeName); strings.HasSuffix(target, "_NS") || !timeType(target) {
			return nanoseconds
		}
		return floored
	case n.Class == "COMPARISON" || n.Class == "BETWEEN" || n.Type == "COMPARE_IN":
		return a.finest
	case n.Class != "FUNCTION" || slices.Contains(passingOn, n.Function) || n.Function == "-" && isInterval(n.Arguments[len(n.Arguments)-1].Expression):
		return needed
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

// isInterval knows INTERVAL '1 day', and INTERVAL 1 DAY, which is parsed as to_days(1).
func isInterval(n *node) bool {
	return n.Class == "CAST" && strings.EqualFold(n.Target.TypeName, "INTERVAL") ||
		strings.HasPrefix(n.Function, "to_") && strings.HasSuffix(n.Function, "s")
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

func rename(n *node, name string) {
	if n.Names != nil {
		n.Names = []string{name}
	}
	for _, operand := range n.operands() {
		rename(operand, name)
	}
}
