package parquet

import (
	"cmp"
	"encoding/binary"
	"errors"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/metadata"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"

	"fletching/connectors/internal/arrays"
	"fletching/internal/vector"
)

// flatColumn reads numbers and text in the usual encodings from the library's pages
// straight into Arrow buffers. For nulls and text that is several times faster than its general reader.
type flatColumn struct {
	mem      memory.Allocator
	pages    file.PageReader
	dataType arrow.DataType
	optional bool
	values   decoder

	// left rows remain in the current page.
	left    int
	levels  hybrid
	indexed bool
	indices hybrid
	plain   []byte
}

// decoder gathers the values of one batch, without gaps for nulls.
type decoder interface {
	setDictionary(page []byte, count int)
	start(rows int)
	// appendPlain returns the rest of the page.
	appendPlain(page []byte, count int) []byte
	appendIndexed(indices *hybrid, count int)
	// finish moves the values to their rows, and lends out their buffers until the next start.
	finish(validity []byte, rows int) []*memory.Buffer
	Release()
}

// decoderFor returns nil unless the values are stored as Arrow holds them.
func decoderFor(mem memory.Allocator, stored parquet.Type, to arrow.DataType) decoder {
	width := 0
	if fixed, ok := to.(arrow.FixedWidthDataType); ok {
		width = fixed.BitWidth()
	}
	switch {
	case stored == parquet.Types.ByteArray && arrow.IsBinaryLike(to.ID()):
		return &textDecoder{mem: mem}
	case width == 32 && (stored == parquet.Types.Int32 || stored == parquet.Types.Float):
		return &fixedDecoder[uint32]{mem: mem}
	case width == 64 && (stored == parquet.Types.Int64 || stored == parquet.Types.Double):
		return &fixedDecoder[uint64]{mem: mem}
	}
	return nil
}

// openFlat returns nil for a column that needs the general reader.
func openFlat(mem memory.Allocator, reader *file.Reader, group int, field pqarrow.SchemaField, to arrow.DataType) (column, error) {
	if !field.IsLeaf() {
		return nil, nil
	}
	footer := reader.MetaData()
	leaf := footer.Schema.Column(field.ColIndex)
	c := &flatColumn{mem: mem, dataType: arrays.Normal(to), optional: leaf.MaxDefinitionLevel() == 1}
	c.values = decoderFor(mem, leaf.PhysicalType(), c.dataType)
	if c.values == nil || leaf.MaxRepetitionLevel() > 0 || !usualEncodings(footer, group, field.ColIndex) {
		return nil, nil
	}
	var err error
	if c.pages, err = reader.RowGroup(group).GetColumnPageReader(field.ColIndex); err != nil {
		return nil, err
	}
	return c, nil
}

func usualEncodings(footer *metadata.FileMetaData, group, leaf int) bool {
	encodings := footer.RowGroups[group].Columns[leaf].MetaData.Encodings
	runs, packed := false, false
	for _, encoding := range encodings {
		switch parquet.Encoding(encoding) {
		case parquet.Encodings.Plain, parquet.Encodings.PlainDict, parquet.Encodings.RLEDict:
		case parquet.Encodings.RLE:
			runs = true
		case parquet.Encodings.BitPacked:
			packed = true
		default:
			return false
		}
	}
	// Beside RLE, Spark lists BIT_PACKED for the repetition levels that a flat column does not have.
	return len(encodings) > 0 && (runs || !packed)
}

func (c *flatColumn) Release() {
	c.values.Release()
	_ = c.pages.Close()
}

func (c *flatColumn) turnPage() error {
	if !c.pages.Next() {
		return cmp.Or(c.pages.Err(), errShort)
	}
	page := c.pages.Page()
	data, levels := slices.Clip(page.Data()), 0
	switch page := page.(type) {
	case *file.DictionaryPage:
		c.values.setDictionary(data, int(page.NumValues()))
		return nil
	case *file.DataPageV1:
		if c.optional {
			if page.DefinitionLevelEncoding() != parquet.Encodings.RLE {
				return errEncoding
			}
			data, levels = data[4:], int(binary.LittleEndian.Uint32(data))
		}
	case *file.DataPageV2:
		data, levels = data[page.RepetitionLevelByteLen():], int(page.DefinitionLevelByteLen())
	}
	c.left, c.levels, c.plain = int(page.NumValues()), hybrid{data: data[:levels], width: 1}, data[levels:]
	switch parquet.Encoding(page.Encoding()) {
	case parquet.Encodings.Plain:
		c.indexed = false
	case parquet.Encodings.PlainDict, parquet.Encodings.RLEDict:
		if c.indexed, c.indices = true, (hybrid{}); len(c.plain) > 0 {
			c.indices = hybrid{data: c.plain[1:], width: uint(c.plain[0])}
		}
	default:
		return errEncoding
	}
	return nil
}

var errEncoding = errors.New("a page has an encoding that the footer does not list")

func (c *flatColumn) next(rows int) (arrow.Array, error) {
	validity := vector.NewBuffer(c.mem, rows/8+9)
	defer validity.Release()
	c.values.start(rows)
	nulls := 0
	for done := 0; done < rows; {
		if c.left == 0 {
			if err := c.turnPage(); err != nil {
				return nil, err
			}
			continue
		}
		n := min(c.left, rows-done)
		present := n
		if c.optional {
			present = c.levels.bitmap(validity.Bytes(), done, done+n)
		}
		if c.indexed {
			c.values.appendIndexed(&c.indices, present)
		} else {
			c.plain = c.values.appendPlain(c.plain, present)
		}
		c.left, done, nulls = c.left-n, done+n, nulls+n-present
	}
	buffers := append([]*memory.Buffer{nil}, c.values.finish(validity.Bytes(), rows)...)
	if nulls > 0 {
		buffers[0] = validity
	}
	data := array.NewData(c.dataType, rows, buffers, nil, nulls, 0)
	defer data.Release()
	return array.MakeFromData(data), nil
}
