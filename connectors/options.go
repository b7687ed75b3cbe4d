package connectors

import (
	"cmp"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow"

	"fletching/feature"
)

// Validate reports what is wrong with a declaration, whatever its files hold.
func (s Spec) Validate() error {
	switch {
	case len(slices.DeleteFunc([]string{s.Path, s.URL, s.Connection}, func(place string) bool { return place == "" })) != 1:
		return feature.Errorf(feature.Invalid, "it needs a path, a url or a connection, and only one of them")
	case s.Skip != nil && *s.Skip < 0:
		return feature.Errorf(feature.Invalid, "skip is a number of lines, so it cannot be %d", *s.Skip)
	case s.Footer != nil && *s.Footer < 0 || s.Subheaders != nil && *s.Subheaders < 0:
		return feature.Errorf(feature.Invalid, "footer and subheaders are numbers of rows, so they cannot be negative")
	case s.Totals != "" && s.Totals != "keep" && s.Totals != "drop":
		return feature.Errorf(feature.Invalid, `totals must be "keep" or "drop", not %q`, s.Totals)
	case s.Decimal != "" && s.Decimal != "." && s.Decimal != ",":
		return feature.Errorf(feature.Invalid, `decimal must be "." or ",", not %q`, s.Decimal)
	case s.EmptyRows != "" && s.EmptyRows != "keep" && s.EmptyRows != "drop":
		return feature.Errorf(feature.Invalid, `empty_rows must be "keep" or "drop", not %q`, s.EmptyRows)
	case s.Spaces != "" && s.Spaces != "keep" && s.Spaces != "drop":
		return feature.Errorf(feature.Invalid, `spaces must be "keep" or "drop", not %q`, s.Spaces)
	case utf8.RuneCountInString(s.Delimiter) > 1 && s.Delimiter != `\t` || strings.ContainsAny(s.Delimiter, "\"\r\n\x00"):
		return feature.Errorf(feature.Invalid, "delimiter must be one character, and no quote or line break, not %q", s.Delimiter)
	case s.DateFormat != "" && !strings.Contains(s.DateFormat, "%"):
		return feature.Errorf(feature.Invalid, "date_format must be a pattern such as %q, not %q", "%d/%m/%Y", s.DateFormat)
	}
	for _, column := range slices.Sorted(maps.Keys(s.Types)) {
		if s.TypeOf(column) == nil {
			known := append(slices.Sorted(maps.Keys(namedTypes)), "decimal(12,2)", "timestamp[us, tz=UTC]")
			return feature.Unknown(feature.Invalid, "type", s.Types[column], known)
		}
	}
	_, err := s.Source()
	return err
}

// Suits refuses an option that the format would ignore.
func (s Spec) Suits(format Format) error {
	given := map[string]bool{
		"delimiter": s.Delimiter != "", "skip": s.Skip != nil, "header": s.Header != nil, "empty_rows": s.EmptyRows != "",
		"decimal": s.Decimal != "", "date_format": s.DateFormat != "", "encoding": s.Encoding != "", "spaces": s.Spaces != "",
		"subheaders": s.Subheaders != nil, "footer": s.Footer != nil, "totals": s.Totals != "", "nulls": s.Nulls != nil, "sheet": s.Sheet != "", "records": s.Records != "",
		"query, version, password or ssh": !reflect.ValueOf(s.DatabaseSpec).IsZero(),
	}
	for _, option := range slices.Sorted(maps.Keys(given)) {
		if given[option] && !slices.Contains(format.Options, option) {
			return feature.Errorf(feature.Invalid, "%s is read as %s, which takes no %s; remove that option", Short(cmp.Or(s.Path, s.Connection)), format.Name, option)
		}
	}
	return nil
}

// CheckTypes refuses a declared type whose column a table lacks. What names the table in the message.
func (s Spec) CheckTypes(what string, columns []string) error {
	for _, name := range slices.Sorted(maps.Keys(s.Types)) {
		if !slices.Contains(columns, name) {
			fault := feature.Unknown(feature.BadData, "column", name, columns)
			fault.Message = "the types of " + Short(what) + " name an " + fault.Message
			return fault
		}
	}
	return nil
}

var namedTypes = map[string]arrow.DataType{
	"string": feature.Text, "text": feature.Text, "binary": arrow.BinaryTypes.Binary,
	"boolean": feature.Bool, "bool": feature.Bool,
	"int8": arrow.PrimitiveTypes.Int8, "int16": arrow.PrimitiveTypes.Int16, "int32": arrow.PrimitiveTypes.Int32, "int64": feature.Int64,
	"uint8": arrow.PrimitiveTypes.Uint8, "uint16": arrow.PrimitiveTypes.Uint16, "uint32": arrow.PrimitiveTypes.Uint32, "uint64": arrow.PrimitiveTypes.Uint64,
	"float": arrow.PrimitiveTypes.Float32, "float32": arrow.PrimitiveTypes.Float32, "double": feature.Float64, "float64": feature.Float64,
	"decimal": &arrow.Decimal128Type{Precision: 38, Scale: 18},
	"date":    arrow.FixedWidthTypes.Date32, "date32": arrow.FixedWidthTypes.Date32, "time": arrow.FixedWidthTypes.Time64us,
	"timestamp":        &arrow.TimestampType{Unit: arrow.Microsecond},
	"timestamp_millis": &arrow.TimestampType{Unit: arrow.Millisecond},
	"timestamp_micros": &arrow.TimestampType{Unit: arrow.Microsecond},
}

var (
	decimalType   = regexp.MustCompile(`(?i)^decimal(?:128)?\((\d+), *(\d+)\)$`)
	timestampType = regexp.MustCompile(`(?i)^timestamp\[(s|ms|us|ns)(?:, *(?:tz=)?(.+))?\]$`)
	timeUnits     = map[string]arrow.TimeUnit{"s": arrow.Second, "ms": arrow.Millisecond, "us": arrow.Microsecond, "ns": arrow.Nanosecond}
)

// TypeOf returns the type that is declared for a column, or nil. A timestamp without
// a zone gets the source's, so that the values that have an offset stay the same moments.
func (s Spec) TypeOf(column string) arrow.DataType {
	declared := parseType(s.Types[column])
	if stamp, ok := declared.(*arrow.TimestampType); ok && stamp.TimeZone == "" {
		return &arrow.TimestampType{Unit: stamp.Unit, TimeZone: s.Timezone}
	}
	return declared
}

func parseType(name string) arrow.DataType {
	if match := decimalType.FindStringSubmatch(name); match != nil {
		precision, _ := strconv.Atoi(match[1])
		scale, _ := strconv.Atoi(match[2])
		if precision >= max(scale, 1) && precision <= 38 {
			return &arrow.Decimal128Type{Precision: int32(precision), Scale: int32(scale)}
		}
	}
	if match := timestampType.FindStringSubmatch(name); match != nil {
		if _, known := feature.ZoneNamed(match[2]); known {
			return &arrow.TimestampType{Unit: timeUnits[strings.ToLower(match[1])], TimeZone: match[2]}
		}
	}
	return namedTypes[strings.ToLower(name)]
}
