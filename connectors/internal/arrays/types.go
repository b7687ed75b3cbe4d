// Package arrays brings the types and values that sources hold to those that engines compute on.
package arrays

import (
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"fletching/feature"
)

const maxDigits = 38

// Normal returns the plainest type that holds the same values as t.
func Normal(t arrow.DataType) arrow.DataType {
	switch t := t.(type) {
	case arrow.ExtensionType:
		return Normal(t.StorageType())
	case *arrow.DictionaryType:
		return Normal(t.ValueType)
	case *arrow.RunEndEncodedType:
		return Normal(t.Encoded())
	case *arrow.LargeStringType, *arrow.StringViewType:
		return feature.Text
	case *arrow.LargeBinaryType, *arrow.BinaryViewType:
		return arrow.BinaryTypes.Binary
	case *arrow.Float16Type:
		return arrow.PrimitiveTypes.Float32
	case *arrow.Date64Type:
		return arrow.FixedWidthTypes.Date32
	case arrow.DecimalType:
		if t.GetPrecision() <= maxDigits {
			return &arrow.Decimal128Type{Precision: t.GetPrecision(), Scale: t.GetScale()}
		}
	case *arrow.MapType:
		return arrow.MapOf(Normal(t.KeyType()), Normal(t.ItemType()))
	case *arrow.FixedSizeListType:
		return arrow.FixedSizeListOf(t.Len(), Normal(t.Elem()))
	case arrow.ListLikeType:
		return arrow.ListOf(Normal(t.Elem()))
	case *arrow.StructType:
		fields := make([]arrow.Field, t.NumFields())
		for i, field := range t.Fields() {
			fields[i] = arrow.Field{Name: field.Name, Type: Normal(field.Type), Nullable: true}
		}
		return arrow.StructOf(fields...)
	}
	return t
}

// Widen returns a type for the values of two normal types, or nil if they are of different kinds.
func Widen(a, b arrow.DataType) arrow.DataType {
	switch {
	case a.ID() == arrow.NULL:
		return b
	case b.ID() == arrow.NULL || arrow.TypeEqual(a, b):
		return a
	case feature.IsNumber(a) && feature.IsNumber(b):
		return widenNumbers(a, b)
	case a.ID() != b.ID():
		return nil
	}
	switch a := a.(type) {
	case *arrow.TimestampType:
		return widenTimestamps(a, b.(*arrow.TimestampType))
	case *arrow.DurationType:
		return &arrow.DurationType{Unit: max(a.Unit, b.(*arrow.DurationType).Unit)}
	case *arrow.ListType:
		if element := Widen(a.Elem(), b.(*arrow.ListType).Elem()); element != nil {
			return arrow.ListOf(element)
		}
	case *arrow.StructType:
		return widenStructs(a, b.(*arrow.StructType))
	}
	return nil
}

func widenNumbers(a, b arrow.DataType) arrow.DataType {
	if arrow.IsFloating(a.ID()) || arrow.IsFloating(b.ID()) {
		if a.ID() == arrow.DECIMAL128 || b.ID() == arrow.DECIMAL128 {
			return nil
		}
		return feature.Float64
	}
	wholeA, scaleA := digits(a)
	wholeB, scaleB := digits(b)
	if arrow.IsInteger(a.ID()) && arrow.IsInteger(b.ID()) {
		switch sameSign := arrow.IsUnsignedInteger(a.ID()) == arrow.IsUnsignedInteger(b.ID()); {
		case sameSign && wholeA > wholeB:
			return a
		case sameSign:
			return b
		case a.ID() != arrow.UINT64 && b.ID() != arrow.UINT64:
			return feature.Int64
		}
	}
	scale := max(scaleA, scaleB)
	return &arrow.Decimal128Type{Precision: min(max(wholeA, wholeB)+scale, maxDigits), Scale: scale}
}

// digits gives the most that an integer or decimal has before and after its point.
func digits(t arrow.DataType) (whole, scale int32) {
	if decimal, ok := t.(*arrow.Decimal128Type); ok {
		return decimal.Precision - decimal.Scale, decimal.Scale
	}
	return map[int]int32{8: 3, 16: 5, 32: 10, 64: 20}[t.(arrow.FixedWidthDataType).BitWidth()], 0
}

func widenTimestamps(a, b *arrow.TimestampType) arrow.DataType {
	wider := &arrow.TimestampType{Unit: max(a.Unit, b.Unit), TimeZone: a.TimeZone}
	if (a.TimeZone == "") != (b.TimeZone == "") {
		return nil
	}
	if a.TimeZone != b.TimeZone {
		wider.TimeZone = "UTC"
	}
	return wider
}

func widenStructs(a, b *arrow.StructType) arrow.DataType {
	fields := slices.Clone(a.Fields())
	for _, field := range b.Fields() {
		if i, shared := a.FieldIdx(field.Name); !shared {
			fields = append(fields, field)
		} else if fields[i].Type = Widen(fields[i].Type, field.Type); fields[i].Type == nil {
			return nil
		}
	}
	return arrow.StructOf(fields...)
}

// LeastBytes is the size of a column without the contents of its text and lists.
func LeastBytes(t arrow.DataType, rows int64) int64 {
	if fixed, ok := t.(arrow.FixedWidthDataType); ok {
		return (rows*int64(fixed.BitWidth()) + 7) / 8
	}
	return rows * int64(arrow.Int32SizeBytes)
}

// HoldsNullType reports whether a type is, or contains, the null type.
func HoldsNullType(t arrow.DataType) bool {
	nested, ok := t.(arrow.NestedType)
	return t.ID() == arrow.NULL || ok && slices.ContainsFunc(nested.Fields(), func(field arrow.Field) bool { return HoldsNullType(field.Type) })
}
