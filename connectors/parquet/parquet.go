// Package parquet reads Parquet files.
package parquet

import (
	"context"
	"runtime"
	"sync"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/metadata"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"
	"github.com/apache/arrow-go/v18/parquet/schema"

	"fletching/connectors"
	"fletching/feature"
	"fletching/internal/batches"
	"fletching/internal/parallel"
)

// Format reads Parquet.
func Format() connectors.Format {
	return connectors.Format{
		Name: "parquet", Aliases: []string{"ParquetReader"},
		Suffixes: []string{".parquet", ".pqt", ".parq", ".pq"}, Open: connectors.Typed(open),
	}
}

type part struct {
	file     connectors.File
	footer   *metadata.FileMetaData
	manifest *pqarrow.SchemaManifest
	schema   *arrow.Schema
	// sizes maps a leaf column to its estimated bytes in memory.
	sizes sync.Map
}

func open(ctx context.Context, source connectors.File) (connectors.Part, error) {
	opened, err := source.OpenRanged(ctx)
	if err != nil {
		return nil, err
	}
	defer opened.Close()
	reader, err := file.NewParquetReader(opened)
	if err != nil {
		return nil, err
	}
	p := &part{file: source, footer: reader.MetaData()}
	if p.manifest, err = pqarrow.NewSchemaManifest(p.footer.Schema, p.footer.KeyValueMetadata(), &pqarrow.ArrowReadProperties{}); err != nil {
		return nil, err
	}
	fields := make([]arrow.Field, len(p.manifest.Fields))
	for i, field := range p.manifest.Fields {
		fields[i] = arrow.Field{Name: field.Field.Name, Type: p.typeOf(i)}
	}
	p.schema = arrow.NewSchema(fields, nil)
	// The footer works this out on first use, which must not happen on two goroutines.
	p.footer.WriterVersion()
	return p, nil
}

// typeOf corrects the library where it differs from pyarrow.
func (p *part) typeOf(position int) arrow.DataType {
	field := p.manifest.Fields[position]
	if !field.IsLeaf() {
		return field.Field.Type
	}
	leaf := p.footer.Schema.Column(field.ColIndex)
	switch leaf.LogicalType().(type) {
	case schema.JSONLogicalType, schema.EnumLogicalType:
		return feature.Text
	}
	stamp, isStamp := field.Field.Type.(*arrow.TimestampType)
	if leaf.PhysicalType() == parquet.Types.Int96 {
		return &arrow.TimestampType{Unit: arrow.Nanosecond}
	}
	// The library drops the writer's zone where the unit had to change, as seconds do.
	if origin := p.manifest.OriginSchema; isStamp && stamp.TimeZone != "" && origin != nil && position < origin.NumFields() {
		if written, ok := origin.Field(position).Type.(*arrow.TimestampType); ok && written.TimeZone != "" {
			return &arrow.TimestampType{Unit: stamp.Unit, TimeZone: written.TimeZone}
		}
	}
	return field.Field.Type
}

func (p *part) Schema() *arrow.Schema { return p.schema }

// read opens the file for the length of work, which reads some ranges whole, without parsing its footer again.
func (p *part) read(ctx context.Context, mem memory.Allocator, ranges []connectors.Range, work func(*file.Reader) error) error {
	opened, err := p.file.OpenRanged(ctx)
	if err != nil {
		return err
	}
	defer opened.Close()
	if err := opened.Expect(ranges); err != nil {
		return err
	}
	properties := parquet.NewReaderProperties(mem)
	properties.BufferedStreamEnabled, properties.BufferSize = true, 32<<10
	// Some writers put a whole column chunk in one page.
	properties.MaxCompressedPageSize, properties.MaxUncompressedPageSize = maxPage, maxPage
	reader, err := file.NewParquetReader(opened, file.WithReadProps(properties), file.WithMetadata(p.footer))
	if err != nil {
		return err
	}
	return work(reader)
}

const maxPage = 1 << 30

func (p *part) Pieces(mem memory.Allocator, columns []int) []feature.Stream {
	pieces := make([]feature.Stream, len(p.footer.RowGroups))
	for group := range pieces {
		pieces[group] = func(ctx context.Context, emit func(arrow.RecordBatch) error) error {
			return p.read(ctx, mem, p.chunks(group, columns), func(reader *file.Reader) error {
				return p.scanGroup(ctx, mem, reader, group, columns, emit)
			})
		}
	}
	return pieces
}

// chunks returns where some columns of a row group lie.
func (p *part) chunks(group int, columns []int) (ranges []connectors.Range) {
	for _, position := range columns {
		for _, leaf := range leaves(p.manifest.Fields[position]) {
			chunk := p.footer.RowGroups[group].Columns[leaf].MetaData
			start := chunk.DataPageOffset
			if dictionary := chunk.GetDictionaryPageOffset(); dictionary > 0 {
				start = min(start, dictionary)
			}
			ranges = append(ranges, connectors.Range{Start: start, End: start + chunk.TotalCompressedSize})
		}
	}
	return ranges
}

// column reads one column of one row group.
type column interface {
	// next returns the following rows, which the caller releases.
	next(rows int) (arrow.Array, error)
	Release()
}

func (p *part) scanGroup(ctx context.Context, mem memory.Allocator, reader *file.Reader, group int, columns []int, emit func(arrow.RecordBatch) error) (err error) {
	left := p.footer.RowGroups[group].NumRows
	if left == 0 {
		return nil
	}
	readers := make([]column, len(columns))
	defer batches.Release(readers)
	for i, position := range columns {
		if readers[i], err = p.openColumn(ctx, mem, reader, group, position); err != nil {
			return err
		}
	}
	// Row groups are read at once; where those left are too few for the cores, so are columns.
	workers := 1
	if left > feature.BatchRows {
		cores := runtime.GOMAXPROCS(0)
		if last := len(p.footer.RowGroups) % cores; group >= len(p.footer.RowGroups)-last {
			workers = cores / last
		}
	}
	for ; left > 0 && err == nil; left -= feature.BatchRows {
		rows, values := int(min(left, feature.BatchRows)), make([]arrow.Array, len(columns))
		err = parallel.For(ctx, workers, len(columns), func(i int) (err error) {
			if values[i], err = readers[i].next(rows); err == nil && values[i].Len() != rows {
				return errShort
			}
			return err
		})
		if err == nil {
			err = batches.Emit(batches.New(values, rows), emit)
		}
		batches.Release(values)
	}
	return err
}

func (p *part) openColumn(ctx context.Context, mem memory.Allocator, reader *file.Reader, group, position int) (column, error) {
	field := p.manifest.Fields[position]
	if flat, err := openFlat(mem, reader, group, field, p.schema.Field(position).Type); flat != nil || err != nil {
		return flat, err
	}
	general, err := pqarrow.NewFileReader(reader, pqarrow.ArrowReadProperties{BatchSize: feature.BatchRows}, mem)
	if err != nil {
		return nil, err
	}
	included := map[int]bool{}
	for _, leaf := range leaves(field) {
		included[leaf] = true
	}
	values, err := general.GetFieldReader(ctx, position, included, []int{group})
	if err != nil {
		return nil, err
	}
	return anyColumn{values, mem}, nil
}

func leaves(field pqarrow.SchemaField) []int {
	if field.IsLeaf() {
		return []int{field.ColIndex}
	}
	var all []int
	for _, child := range field.Children {
		all = append(all, leaves(child)...)
	}
	return all
}

// anyColumn reads every type and encoding.
type anyColumn struct {
	*pqarrow.ColumnReader
	mem memory.Allocator
}

func (c anyColumn) next(rows int) (arrow.Array, error) {
	chunked, err := c.NextBatch(int64(rows))
	if err != nil {
		return nil, err
	}
	defer chunked.Release()
	if chunks := chunked.Chunks(); len(chunks) == 1 {
		chunks[0].Retain()
		return chunks[0], nil
	}
	return array.Concatenate(chunked.Chunks(), c.mem)
}
