package duck

import (
	"fmt"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
)

var plainTypes = map[arrow.Type]string{
	arrow.NULL: `"NULL"`, arrow.BOOL: "BOOLEAN", arrow.FLOAT32: "FLOAT", arrow.FLOAT64: "DOUBLE",
	arrow.INT8: "TINYINT", arrow.INT16: "SMALLINT", arrow.INT32: "INTEGER", arrow.INT64: "BIGINT",
	arrow.UINT8: "UTINYINT", arrow.UINT16: "USMALLINT", arrow.UINT32: "UINTEGER", arrow.UINT64: "UBIGINT",
	arrow.STRING: "VARCHAR", arrow.BINARY: "BLOB", arrow.FIXED_SIZE_BINARY: "BLOB",
	arrow.DATE32: "DATE", arrow.TIME32: "TIME", arrow.DURATION: "INTERVAL", arrow.INTERVAL_MONTH_DAY_NANO: "INTERVAL",
}

// TypeName spells the SQL type that holds an Arrow type's values, if there is one.
// An INTERVAL counts microseconds, so it does not hold every duration.
func TypeName(t arrow.DataType) (name string, ok bool) {
	switch t := t.(type) {
	case *arrow.Decimal128Type:
		return fmt.Sprintf("DECIMAL(%d, %d)", t.Precision, t.Scale), 0 <= t.Scale && t.Scale <= t.Precision
	case *arrow.TimestampType:
		if t.TimeZone != "" {
			return inUnit("TIMESTAMPTZ", t.Unit), true
		}
		return inUnit("TIMESTAMP", t.Unit), true
	case *arrow.Time64Type:
		return inUnit("TIME", t.Unit), true
	case *arrow.ListType:
		element, ok := memberName(t.Elem())
		return element + "[]", ok
	case *arrow.FixedSizeListType:
		element, ok := memberName(t.Elem())
		return fmt.Sprintf("%s[%d]", element, t.Len()), ok
	case *arrow.MapType:
		key, keyOK := memberName(t.KeyType())
		item, itemOK := memberName(t.ItemType())
		return fmt.Sprintf("MAP(%s, %s)", key, item), keyOK && itemOK
	case *arrow.StructType:
		fields := make([]string, t.NumFields())
		for i, field := range t.Fields() {
			if name, ok = memberName(field.Type); !ok {
				return "", false
			}
			fields[i] = Identifier(field.Name) + " " + name
		}
		return "STRUCT(" + strings.Join(fields, ", ") + ")", ok
	}
	name, ok = plainTypes[t.ID()]
	return name, ok
}

// memberName leaves out durations: inside a list or struct nothing could check their precision.
func memberName(t arrow.DataType) (string, bool) {
	name, ok := TypeName(t)
	return name, ok && t.ID() != arrow.DURATION
}

func inUnit(name string, unit arrow.TimeUnit) string {
	if unit == arrow.Nanosecond {
		return name + "_NS"
	}
	return name
}
