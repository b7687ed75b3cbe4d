package feature

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"math/big"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/decimal128"
)

// Condition tests a feature against a value from JSON. Masks and filters are made of these.
type Condition struct {
	Column string
	Test   Test
	Value  any
}

// Test is the operator of a [Condition].
type Test string

// The tests. IsEqual with no value asks for nulls, and so does a null in the list of IsIn.
const (
	IsEqual        Test = "equal"
	IsGreater      Test = "greater_than"
	IsGreaterEqual Test = "greater_equal"
	IsLess         Test = "less_than"
	IsLessEqual    Test = "less_equal"
	IsIn           Test = "is_in"
	IsMatch        Test = "regex"
)

var maskTests = []string{"equal", "greater_than", "greater_equal", "less_than", "less_equal", "is_in"}

func parseConditions(value any) ([]Condition, error) {
	shape := errors.New("must be [column, operator, value] or a list of those")
	items, _ := value.([]any)
	if len(items) == 0 {
		return nil, shape
	}
	if _, single := items[0].(string); single {
		items = []any{items}
	}
	conditions := make([]Condition, len(items))
	for i, item := range items {
		fields, _ := item.([]any)
		if len(fields) != 2 && len(fields) != 3 {
			return nil, shape
		}
		column, named := fields[0].(string)
		test, _ := fields[1].(string)
		if !named {
			return nil, shape
		}
		if !slices.Contains(maskTests, test) {
			return nil, fmt.Errorf("has the operator %s; use one of %s", Show(fields[1]), strings.Join(maskTests, ", "))
		}
		conditions[i] = Condition{Column: column, Test: Test(test)}
		if len(fields) == 3 {
			conditions[i].Value = fields[2]
		}
		if members, _ := conditions[i].Value.([]any); Test(test) == IsIn && len(members) == 0 {
			return nil, errors.New("needs a list with at least one value after is_in")
		}
	}
	return conditions, nil
}

// On returns where the condition holds for c, the column that it names.
func (cond Condition) On(c *Column) *Column {
	if c.Err != nil {
		return c
	}
	switch members, _ := cond.Value.([]any); {
	case cond.Test == IsIn:
		return cond.among(c, members)
	case cond.Test == IsEqual && cond.Value == nil:
		return IsNull(c)
	case c.Type.ID() == arrow.NULL:
		return expect(c, Bool)
	case cond.Test == IsMatch:
		if pattern, ok := cond.Value.(string); ok {
			return Matches(c, pattern)
		}
		return invalid("a regex must be text, not %s", Show(cond.Value))
	}
	c, below, above, err := cond.neighbours(c)
	if err != nil {
		return Failed(err)
	}
	switch cond.Test {
	case IsGreater:
		return Less(below, c)
	case IsGreaterEqual:
		return LessEqual(above, c)
	case IsLess:
		return Less(c, above)
	case IsLessEqual:
		return LessEqual(c, below)
	default:
		if below.ID == above.ID {
			return Equal(c, below)
		}
		return And(LessEqual(above, c), LessEqual(c, below))
	}
}

// maxCompared bounds an is_in list of values that cannot be looked up in a table.
const maxCompared = 256

func (cond Condition) among(c *Column, members []any) *Column {
	var table Lookup
	var keyed *Column
	found, seen, compared := And(IsNull(c), Constant(false, Bool)), map[any]bool{}, 0
	for _, member := range members {
		equal := Condition{cond.Column, IsEqual, member}
		if member != nil && (arrow.IsInteger(c.Type.ID()) || hasTicks(c.Type) || c.Type.ID() == arrow.STRING) {
			column, below, above, err := equal.neighbours(c)
			if err != nil {
				return Failed(err)
			}
			if key := below.Op.(Literal).Value; below.ID == above.ID && !seen[key] {
				keyed, seen[key] = column, true
				table.Keys, table.Values = append(table.Keys, key), append(table.Values, true)
			}
		} else if compared++; compared > maxCompared {
			return Failed(Errorf(Exhausted, "a list of %s values may hold at most %d", TypeName(c.Type), maxCompared))
		} else {
			found = Or(found, equal.On(c))
		}
	}
	if keyed != nil {
		found = Or(found, Map(keyed, table, Bool))
	}
	return found
}

// neighbours returns c in a form that can be compared, and the nearest values of that
// form at or below and at or above the condition's. So 2.5 against integers is exact.
func (cond Condition) neighbours(c *Column) (column, below, above *Column, err error) {
	number, isNumber := cond.Value.(json.Number)
	text, isText := cond.Value.(string)
	_, isBool := cond.Value.(bool)
	exact, parsed := new(big.Rat).SetString(string(number))
	switch t := c.Type; {
	case t.ID() == arrow.STRING && isText, t.ID() == arrow.BOOL && isBool:
		value := Constant(cond.Value, t)
		return c, value, value, nil
	case (t.ID() == arrow.FLOAT32 || t.ID() == arrow.FLOAT64) && isNumber:
		rounded, _ := strconv.ParseFloat(string(number), t.(arrow.FixedWidthDataType).BitWidth())
		return c, Float(rounded), Float(rounded), nil
	case t.ID() == arrow.DECIMAL128:
		if isText {
			exact, parsed = new(big.Rat).SetString(text)
		}
	case (t.ID() == arrow.TIMESTAMP || t.ID() == arrow.DATE32) && isText:
		if exact, err = cond.ticks(t, text); err != nil {
			return nil, nil, nil, err
		}
		parsed = true
	case !isWhole(t):
		parsed = false
	}
	if !parsed {
		return nil, nil, nil, Errorf(Invalid, "cannot compare %q, which is %s, with %s", cond.Column, TypeName(c.Type), Show(cond.Value))
	}
	return cond.roundBothWays(c, exact)
}

func (cond Condition) roundBothWays(c *Column, exact *big.Rat) (column, below, above *Column, err error) {
	fits, constant := (*big.Int).IsInt64, func(n *big.Int) *Column { return Int(n.Int64()) }
	if decimal, ok := c.Type.(*arrow.Decimal128Type); ok {
		exact.Mul(exact, new(big.Rat).SetInt(decimal128.GetScaleMultiplier(int(decimal.Scale)).BigInt()))
		fits = func(n *big.Int) bool { return n.CmpAbs(decimal128.GetMaxValue(decimal.Precision).BigInt()) <= 0 }
		constant = func(n *big.Int) *Column { return Constant(decimal128.FromBigInt(n), decimal) }
	} else if c.Type.ID() == arrow.UINT64 {
		c = apply(FuncCentre, Int64, c)
		exact.Add(exact, new(big.Rat).SetInt64(math.MinInt64))
	} else {
		c = ToInt(c)
	}
	floor := new(big.Int).Div(exact.Num(), exact.Denom())
	ceiling := new(big.Int).Set(floor)
	if !exact.IsInt() {
		ceiling.Add(floor, big.NewInt(1))
	}
	if !fits(floor) || !fits(ceiling) {
		return nil, nil, nil, Errorf(Invalid, "%s is outside the range of %q", Show(cond.Value), cond.Column)
	}
	return c, constant(floor), constant(ceiling), nil
}

// ticks reads ISO 8601 text as a count of the units of a timestamp or date type.
func (cond Condition) ticks(t arrow.DataType, text string) (*big.Rat, error) {
	unit, zoned := 24*time.Hour, false
	if stamp, ok := t.(*arrow.TimestampType); ok {
		unit, zoned = stamp.Unit.Multiplier(), stamp.TimeZone != ""
	}
	moment, hasOffset, ok := ParseTime(text, time.UTC)
	switch {
	case !ok:
		return nil, Errorf(Invalid, "cannot compare %q with %q; write the time as in 2024-01-31T09:30:00", cond.Column, text)
	case zoned && !hasOffset:
		return nil, Errorf(Invalid, "%q has a time zone and %q has none; add one, as in 2024-01-31T00:00:00Z", cond.Column, text)
	case !zoned && hasOffset:
		return nil, Errorf(Invalid, "%q has no time zone and %q has one; leave it out", cond.Column, text)
	}
	nanos := new(big.Int).Mul(big.NewInt(moment.Unix()), big.NewInt(1e9))
	return new(big.Rat).SetFrac(nanos.Add(nanos, big.NewInt(int64(moment.Nanosecond()))), big.NewInt(int64(unit))), nil
}
