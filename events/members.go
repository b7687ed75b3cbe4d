package events

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"fletching/feature"
	"fletching/internal/jsonscan"
)

// member is a value within one of an event's objects, such as event_data.level.
type member struct {
	name string
	// objects are in the order of objectFields. The last that has a value gives it.
	objects []field
	path    [][]byte
}

// levelMember is an event's unit, unless a feature says otherwise.
var levelMember = member{"#level", []field{eventData, gameState}, pathOf("level")}

// memberNamed reports whether a name is a member's.
func memberNamed(name string) (member, bool) {
	object, keys, dotted := strings.Cut(name, ".")
	f := field(slices.Index(Columns[:], object))
	return member{name, []field{f}, pathOf(keys)}, dotted && slices.Contains(objectFields[:], f)
}

// inData reports whether a generated event has its own value. It has its trigger's of the others.
func (m member) inData() bool { return slices.Equal(m.objects, []field{eventData}) }

// pathOf spells keys between dots as the respeller does.
func pathOf(keys string) (path [][]byte) {
	for key := range strings.SplitSeq(keys, ".") {
		quoted := appendQuoted(nil, []byte(key))
		path = append(path, quoted[1:len(quoted)-1])
	}
	return path
}

// kinds is a set of the kinds of value that a member has had.
type kinds byte

const (
	integers kinds = 1 << iota
	// longIntegers are those that a double would round.
	longIntegers
	fractions
	booleans
	texts
)

// exactDigits is how many digits a double always holds.
const exactDigits = 15

// appendValue appends a byte of its kind and then a JSON value as plain text. For null it appends nothing.
func appendValue(to, value []byte) ([]byte, kinds) {
	kind := texts
	switch {
	case len(value) == 0 || value[0] == 'n' || value[0] == 'N':
		return to, 0
	case value[0] == '"':
		to, _ = appendUnquoted(append(to, byte(texts)), value)
		return to, texts
	case value[0] == 't' || value[0] == 'f':
		kind = booleans
	case value[0] == '{' || value[0] == '[':
	case jsonscan.Digits(value, 1) < len(value):
		kind = fractions
	case len(value) <= exactDigits:
		kind = integers
	default:
		if _, err := strconv.ParseInt(string(value), 10, 64); err == nil {
			kind = longIntegers
		}
	}
	return append(append(to, byte(kind)), value...), kind
}

// dataType is the one that holds every value.
func (k kinds) dataType() arrow.DataType {
	switch {
	case k == 0:
		return arrow.Null
	case k&^(integers|longIntegers) == 0:
		return feature.Int64
	case k&^(integers|fractions) == 0:
		return feature.Float64
	case k == booleans:
		return feature.Bool
	}
	return feature.Text
}

// mixed reports whether only text holds all the values, although some are none.
func (k kinds) mixed() bool { return k != texts && k.dataType().ID() == arrow.STRING }

// kindsOf returns those that a member has in the events that pass where. One key often means other things in other events.
func (r *reading) kindsOf(ctx context.Context, v view, name string, where *feature.Column) (kinds, error) {
	if found := v.kinds[name]; !found.mixed() {
		return found, nil
	}
	spelled := []*feature.Column{only(v.column(name), where)}
	if spelled[0].Err != nil {
		return 0, spelled[0].Err
	}
	return feature.Recall(ctx, "kinds", true, spelled, func() (seen kinds, err error) {
		err = r.env.Compute(spelled)(ctx, func(batch arrow.RecordBatch) error {
			values := batch.Column(0).(*array.String)
			for row := range values.Len() {
				if values.IsValid(row) {
					seen |= kinds(values.Value(row)[0])
				}
			}
			return nil
		})
		return seen, err
	})
}

// input returns a field or a member of the events that pass where, and null for the others.
func (r *reading) input(ctx context.Context, v view, name string, where *feature.Column) *feature.Column {
	if _, isMember := v.kinds[name]; !isMember {
		return only(v.column(name), where)
	}
	found, err := r.kindsOf(ctx, v, name, where)
	if err != nil {
		return feature.Failed(err)
	}
	run := func(_ context.Context, mem memory.Allocator, args []arrow.Array) (arrow.Array, error) {
		return memberArray(mem, args[0].(*array.String), args[1].(*array.Boolean), found.dataType()), nil
	}
	where = v.rows.Repeat(cmp.Or(where, feature.Constant(true, feature.Bool)))
	return feature.Computed(feature.Opaque{Name: "values of events", RowWise: true, Run: run}, found.dataType(), v.column(name), where)
}

// memberArray converts the wanted values, which are as appendValue spells them, to a type that holds them all.
func memberArray(mem memory.Allocator, spelled *array.String, wanted *array.Boolean, t arrow.DataType) arrow.Array {
	builder := array.NewBuilder(mem, t)
	defer builder.Release()
	builder.Reserve(spelled.Len())
	for row := range spelled.Len() {
		if !wanted.Value(row) || wanted.IsNull(row) || spelled.IsNull(row) {
			builder.AppendNull()
			continue
		}
		switch text := spelled.Value(row)[1:]; builder := builder.(type) {
		case *array.Int64Builder:
			whole, _ := strconv.ParseInt(text, 10, 64)
			builder.Append(whole)
		case *array.Float64Builder:
			// A number beyond the range gives an infinity.
			number, _ := strconv.ParseFloat(text, 64)
			builder.Append(number)
		case *array.BooleanBuilder:
			builder.Append(text == "true")
		case *array.StringBuilder:
			builder.Append(text)
		}
	}
	return builder.NewArray()
}
