package kernels

import (
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"fletching/feature"
	"fletching/internal/vector"
)

func lookup(lasting *workspace, table feature.Lookup, t arrow.DataType) rowwise {
	builder := array.NewBuilder(lasting.mem, t)
	defer builder.Release()
	for _, value := range table.Values {
		switch typed := builder.(type) {
		case *array.StringBuilder:
			typed.Append(value.(string))
		case *array.Int64Builder:
			typed.Append(value.(int64))
		case *array.Float64Builder:
			typed.Append(value.(float64))
		case *array.BooleanBuilder:
			typed.Append(value.(bool))
		}
	}
	values := own(lasting, builder.NewArray())
	if _, text := table.Keys[0].(string); text {
		return lookupBy[string](table, values)
	}
	return lookupBy[int64](table, values)
}

func lookupBy[K comparable](table feature.Lookup, values arrow.Array) rowwise {
	positions := make(map[K]int32, len(table.Keys))
	for i, key := range table.Keys {
		positions[key.(K)] = int32(i)
	}
	return func(w *workspace, args []arrow.Array, rows int) (arrow.Array, error) {
		keys, validity, indices := args[0].(interface{ Value(int) K }), vector.Validity(args[0]), scratch[int32](w, rows)
		for i := range indices {
			position, found := positions[keys.Value(i)]
			switch {
			case found && validity.Valid(i):
				indices[i] = position
			case table.Strict && validity.Valid(i):
				return nil, feature.ErrUnmatched(keys.Value(i))
			default:
				indices[i] = vector.None
			}
		}
		return w.take(values, indices)
	}
}
