package parquet

import (
	"context"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/schema"

	"fletching/connectors"
	"fletching/connectors/internal/arrays"
	"fletching/feature"
)

var _ connectors.Grouped = (*part)(nil)

func (p *part) Groups() int { return len(p.footer.RowGroups) }

func (p *part) Extremes(group, column int) arrow.Array {
	field, own := p.manifest.Fields[column], arrays.Normal(p.schema.Field(column).Type)
	chunks := p.footer.RowGroups[group].Columns
	if !field.IsLeaf() || field.ColIndex >= len(chunks) || chunks[field.ColIndex].MetaData == nil {
		return nil
	}
	leaf, stated := p.footer.Schema.Column(field.ColIndex), chunks[field.ColIndex].MetaData.Statistics
	switch {
	case stated == nil || leaf.MaxRepetitionLevel() > 0:
		return nil
	case stated.NullCount != nil && *stated.NullCount == p.footer.RowGroups[group].NumRows && stated.MinValue == nil && stated.Min == nil:
		return array.NewNull(2)
	}
	// Text that was cut short is still a valid pair of limits.
	low, high := stated.MinValue, stated.MaxValue
	if leaf.ColumnOrder() != parquet.ColumnOrders.TypeDefinedOrder || low == nil {
		// Writers that name no order compared everything as signed, text too.
		if low, high = stated.Min, stated.Max; leaf.SortOrder() != schema.SortSIGNED {
			return nil
		}
	}
	if low == nil || high == nil {
		return nil
	}
	return decodeExtremes(leaf, own, low, high)
}

var timeUnits = map[schema.TimeUnitType]arrow.TimeUnit{
	schema.TimeUnitMillis: arrow.Millisecond, schema.TimeUnitMicros: arrow.Microsecond, schema.TimeUnitNanos: arrow.Nanosecond,
}

func decodeExtremes(leaf *schema.Column, own arrow.DataType, low, high []byte) arrow.Array {
	switch id, physical := own.ID(), leaf.PhysicalType(); {
	case id == arrow.STRING && physical == parquet.Types.ByteArray:
		texts := array.NewStringBuilder(memory.DefaultAllocator)
		defer texts.Release()
		texts.AppendValues([]string{string(low), string(high)}, nil)
		return texts.NewArray()
	case physical == parquet.Types.FixedLenByteArray || len(low) != physical.ByteSize() || len(high) != len(low):
		return nil
	case id == arrow.TIMESTAMP:
		if logical, ok := leaf.LogicalType().(schema.TimestampLogicalType); !ok || timeUnits[logical.TimeUnit()] != own.(*arrow.TimestampType).Unit {
			return nil
		}
	case !arrow.IsInteger(id) && !arrow.IsFloating(id) && id != arrow.DATE32:
		return nil
	}
	// Integers of 8 and 16 bits are stored in 32, lowest byte first.
	width := own.(arrow.FixedWidthDataType).Bytes()
	if max(width, 4) != len(low) {
		return nil
	}
	values := memory.NewBufferBytes(slices.Concat(low[:width], high[:width]))
	return array.MakeFromData(array.NewData(own, 2, []*memory.Buffer{nil, values}, nil, 0, 0))
}

func (p *part) Only(groups []int) connectors.Part { return someGroups{p, groups} }

type someGroups struct {
	*part
	groups []int
}

func (s someGroups) Describe(ctx context.Context, columns []int) (feature.Description, error) {
	description, err := s.part.Describe(ctx, columns)
	var rows int64
	for _, group := range s.groups {
		rows += s.footer.RowGroups[group].NumRows
	}
	for i := range description.Bytes {
		description.Bytes[i] = description.Bytes[i] / max(description.Rows, 1) * rows
	}
	description.Rows = rows
	return description, err
}

func (s someGroups) Pieces(mem memory.Allocator, columns []int) []feature.Stream {
	return connectors.Pick(s.part.Pieces(mem, columns), s.groups)
}
