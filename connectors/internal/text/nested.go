package text

import (
	"slices"
	"strconv"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"fletching/feature"
	"fletching/internal/jsonscan"
)

// An object with more keys has data for keys, such as ids, and stays text. So does what lies deeper.
const (
	maxFields = 1000
	maxDepth  = 32
)

// shape is what the JSON values in one place have in common. Nil is that of nulls alone.
type shape struct {
	// Kind is the first character of such a value: one of [ { " t, or 0 for a number. Mixed values have none.
	Kind   byte
	Mixed  bool     `json:",omitempty"`
	Number evidence `json:",omitempty"`
	// Parts has a list's item, or an object's fields.
	Keys  []string `json:",omitempty"`
	Parts []*shape `json:",omitempty"`
}

func kindOf(value []byte) byte {
	switch value[0] {
	case '[', '{', '"', 't', 'n':
		return value[0]
	case 'f':
		return 't'
	}
	return '0'
}

// observe widens a shape, in place, for a value that is known to be well formed.
func (s *shape) observe(value []byte) *shape { return s.observeAt(value, 0) }

func (s *shape) observeAt(value []byte, depth int) *shape {
	kind := kindOf(value)
	if kind == 'n' {
		return s
	}
	if s == nil {
		s = &shape{Kind: kind, Number: when(kind == '0', anything)}
		if kind == '[' {
			s.Parts = []*shape{nil}
		}
	}
	if s.Mixed = s.Mixed || s.Kind != kind || depth > maxDepth; s.Mixed {
		return s
	}
	switch kind {
	case '0':
		e := usualEvidence(value)
		if e == 0 {
			e = numberEvidence(value)
		}
		s.Number &= e
	case '[':
		for _, item := range jsonscan.Entries(value) {
			s.Parts[0] = s.Parts[0].observeAt(item, depth+1)
		}
	case '{':
		var seen [maxFields/64 + 1]uint64
		next := 0
		for key, field := range jsonscan.Entries(value) {
			at := s.field(key, next)
			if s.Mixed = at == maxFields || seen[at/64]&(1<<(at%64)) != 0; s.Mixed {
				break
			}
			seen[at/64] |= 1 << (at % 64)
			s.Parts[at], next = s.Parts[at].observeAt(field, depth+1), at+1
		}
	}
	return s
}

// field returns the place of a key, which is most likely the one expected, and adds it if it is new.
func (s *shape) field(key []byte, expected int) int {
	if expected < len(s.Keys) && s.Keys[expected] == string(key) {
		return expected
	}
	if at := slices.Index(s.Keys, string(key)); at >= 0 {
		return at
	}
	s.Keys, s.Parts = append(s.Keys, string(key)), append(s.Parts, nil)
	return len(s.Keys) - 1
}

// with returns what two shapes have in common, and changes neither.
func (s *shape) with(other *shape) *shape {
	switch {
	case s == nil:
		return other
	case other == nil:
		return s
	case s.Mixed || other.Mixed || s.Kind != other.Kind:
		return &shape{Mixed: true}
	}
	both := &shape{Kind: s.Kind, Number: s.Number & other.Number, Keys: slices.Clone(s.Keys), Parts: slices.Clone(s.Parts)}
	for i, part := range other.Parts {
		at := 0
		if s.Kind == '{' {
			at = both.field([]byte(other.Keys[i]), i)
		}
		both.Parts[at] = both.Parts[at].with(part)
	}
	both.Mixed = len(both.Keys) > maxFields
	return both
}

// columnType is text, to hold the JSON itself, where no type holds all the values unchanged.
func (s *shape) columnType() arrow.DataType {
	if typed := s.dataType(); typed != nil {
		return typed
	}
	return feature.Text
}

func (s *shape) dataType() arrow.DataType {
	switch {
	case s == nil:
		return arrow.Null
	case s.Mixed:
		return nil
	case s.Kind == '"':
		return feature.Text
	case s.Kind == 't':
		return feature.Bool
	case s.Number.has(amount | noPoint):
		return feature.Int64
	case s.Number.has(amount | exact):
		return feature.Float64
	}
	fields, folded := make([]arrow.Field, len(s.Parts)), map[string]bool{}
	for i, part := range s.Parts {
		if fields[i].Type, fields[i].Nullable = part.dataType(), true; fields[i].Type == nil {
			return nil
		}
		if s.Kind == '[' {
			return arrow.ListOf(fields[i].Type)
		}
		fields[i].Name, folded[strings.ToLower(s.Keys[i])] = s.Keys[i], true
	}
	// SQL has no struct without fields, or with nameless ones, or with names that differ only in case.
	if len(fields) == 0 || len(folded) < len(fields) || folded[""] {
		return nil
	}
	return arrow.StructOf(fields...)
}

func (v *conversion) nested() arrow.Array {
	builder := array.NewBuilder(v.mem, v.dataType)
	defer builder.Release()
	for row, span := range v.from.Spans {
		if v.from.kind(row) == Nested {
			build(builder, v.dataType, v.cells.Of(span))
		} else {
			builder.AppendNull()
		}
	}
	return builder.NewArray()
}

// build appends a value that is known to fit a type.
func build(to array.Builder, dataType arrow.DataType, value []byte) {
	if value[0] == 'n' || string(value) == "NaN" {
		to.AppendNull()
		return
	}
	switch to := to.(type) {
	case *array.StringBuilder:
		to.BinaryBuilder.Append(jsonscan.Unquote(value))
	case *array.BooleanBuilder:
		to.Append(value[0] == 't')
	case *array.Int64Builder:
		number, _ := strconv.ParseInt(string(value), 10, 64)
		to.Append(number)
	case *array.Float64Builder:
		number, _ := parseFloat(value, '.', 64)
		to.Append(number)
	case *array.ListBuilder:
		to.Append(true)
		for _, item := range jsonscan.Entries(value) {
			build(to.ValueBuilder(), dataType.(*arrow.ListType).Elem(), item)
		}
	case *array.StructBuilder:
		to.Append(true)
		fields := dataType.(*arrow.StructType)
		for key, field := range jsonscan.Entries(value) {
			at, _ := fields.FieldIdx(string(key))
			build(to.FieldBuilder(at), fields.Field(at).Type, field)
		}
		for at := range to.NumField() {
			if field := to.FieldBuilder(at); field.Len() < to.Len() {
				field.AppendNull()
			}
		}
	}
}
