package feature

// Rounding says which edge of its bucket a time moves to.
type Rounding string

// The roundings. Round sends the midpoint up. Ceil keeps a time that is already on an edge,
// except for weeks, months and years, where it always advances.
const (
	Floor Rounding = "floor"
	Ceil  Rounding = "ceil"
	Round Rounding = "round"
)

// epochWeekday is the day of the week of 1970-01-01, counting from Monday.
const epochWeekday = 3

// Weekday returns each row's day of the week, with Monday as 0.
func (k Clock) Weekday() *Column { return Modulo(Add(k.Days(), Int(epochWeekday)), 7) }

// Bucket moves each time to an edge of its bucket of n units, by the wall clock. Buckets
// are aligned to 1970-01-01, and weeks start on Monday.
func (k Clock) Bucket(rounding Rounding, n int64, unit Unit) *Column {
	wall, perDay := k.Wall(), Int(k.TicksIn(Day))
	var start, end *Column
	if months := unit.Months() * n; months > 0 {
		month := Multiply(FloorDivide(k.Months(), months), Int(months))
		start, end = Multiply(FirstDayOf(month), perDay), Multiply(FirstDayOf(Add(month, Int(months))), perDay)
	} else {
		span, err := k.Ticks(n, unit)
		if err != nil {
			return Failed(err)
		}
		start = Multiply(FloorDivide(wall, span), Int(span))
		if unit == Week {
			start = Multiply(Subtract(k.Days(), k.Weekday()), perDay)
		}
		end = Add(start, Int(span))
	}
	switch {
	case rounding == Floor:
		return k.Instant(start)
	case rounding == Round:
		return k.Instant(If(Less(Subtract(wall, start), Subtract(end, wall)), start, end))
	case unit == Week || unit.Months() > 0:
		return k.Instant(end)
	}
	return k.Instant(If(Equal(wall, start), start, end))
}
