package text

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"sync"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/bitutil"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"fletching/connectors/internal/arrays"
	"fletching/connectors/internal/lines"
	"fletching/feature"
	"fletching/internal/batches"
	"fletching/internal/parallel"
	"fletching/internal/vector"
)

// Regular files with the usual spellings are read directly, without DuckDB, which takes
// longer to plan their rules than this takes to apply them, and streams on only one core.

// block is some lines of the file at a position.
type block struct {
	lines.Block
	file int
}

func (r *Reader) cut() (blocks []block, err error) {
	for file, layout := range r.Layouts {
		if layout.Lines == nil {
			return nil, lines.ErrIrregular
		}
		own, err := layout.Lines.Blocks()
		if err != nil {
			return nil, err
		}
		for _, b := range own {
			blocks = append(blocks, block{b, file})
		}
	}
	return blocks, nil
}

// split lends use a block's text and the cells of some columns, which are nil where its file lacks one.
func (r *Reader) split(b block, names []string, use func(text []byte, rows int, columns [][]lines.Span) error) error {
	positions := make([]int, len(names))
	for i, name := range names {
		positions[i] = slices.Index(r.Layouts[b.file].Header, name)
	}
	return b.Split(slices.DeleteFunc(slices.Clone(positions), func(p int) bool { return p < 0 }), func(cells *lines.Cells) error {
		columns := make([][]lines.Span, len(names))
		for i, position := range positions {
			if position >= 0 {
				columns[i] = cells.Columns[position]
			}
		}
		return use(cells.Text, cells.Rows, columns)
	})
}

// surveyDirectly counts the rows of regular files, settles the columns that it can, and returns the others.
func (r *Reader) surveyDirectly(ctx context.Context, names []string) (others []string, err error) {
	if r.irregular {
		return names, nil
	}
	fileRows, found, err := r.gatherDirectly(ctx, names)
	if r.irregular = errors.Is(err, lines.ErrIrregular); r.irregular {
		return names, nil
	} else if err != nil {
		return nil, err
	}
	r.fileRows = fileRows
	for i, name := range names {
		e, declared := found[i].evidence, r.Spec.TypeOf(name)
		settled := declared == nil && r.Spec.DateFormat == "" && (e.has(bare) || e&Scalars == 0) && r.rules().infer(e).doubt == "" &&
			(r.Spec.Decimal != "," || !e.has(plain) || e.has(noPoint))
		if !settled && (declared == nil || declared.ID() != arrow.STRING) {
			others = append(others, name)
			continue
		}
		// A settled column needs no query.
		c, err := r.choose(ctx, Session{}, name, e)
		if err != nil {
			return nil, err
		}
		c.direct = true
		r.keep(name, c, found[i])
	}
	return others, nil
}

func (r *Reader) gatherDirectly(ctx context.Context, names []string) (fileRows []int64, found []findings, err error) {
	blocks, err := r.cut()
	if err != nil {
		return nil, nil, err
	}
	fileRows, found = make([]int64, len(r.All)), slices.Repeat([]findings{{evidence: anything}}, len(names))
	var mu sync.Mutex
	return fileRows, found, parallel.For(ctx, runtime.GOMAXPROCS(0), len(blocks), func(b int) error {
		return r.split(blocks[b], names, func(text []byte, rows int, columns [][]lines.Span) error {
			own := make([]findings, len(names))
			for i, cells := range columns {
				own[i] = examine(text, cells)
			}
			mu.Lock()
			defer mu.Unlock()
			fileRows[blocks[b].file] += int64(rows)
			for i := range own {
				found[i] = findings{found[i].evidence & own[i].evidence, found[i].bytes + own[i].bytes}
			}
			return nil
		})
	})
}

// patience is how many cells of a block are still examined after a rare spelling, for one that proves the column text.
const patience = 100

func examine(text []byte, cells []lines.Span) findings {
	found, left := findings{evidence: anything}, patience
	for _, cell := range cells {
		if found.bytes += int64(cell.End - cell.Start); found.evidence&^bare != 0 && left > 0 {
			if found.evidence &= usualEvidence(text[cell.Start:cell.End]); !found.evidence.has(bare) {
				left--
			}
		}
	}
	return found
}

func (r *Reader) scanDirectly(mem memory.Allocator, names []string, types []arrow.DataType) feature.Stream {
	return func(ctx context.Context, emit func(arrow.RecordBatch) error) error {
		blocks, err := r.cut()
		if err != nil {
			return err
		}
		pieces := make([]feature.Stream, len(blocks))
		for i, b := range blocks {
			pieces[i] = func(ctx context.Context, emit func(arrow.RecordBatch) error) error {
				values, count := make([]arrow.Array, len(names)), 0
				defer batches.Release(values)
				err := r.split(b, names, func(text []byte, rows int, columns [][]lines.Span) error {
					for i, cells := range columns {
						values[i] = convert(mem, types[i], text, cells, rows)
					}
					count = rows
					return ctx.Err()
				})
				if err != nil {
					return err
				}
				batch := batches.New(values, count)
				defer batch.Release()
				return batches.Slices(batch, feature.BatchRows)(ctx, emit)
			}
		}
		return parallel.Concat(pieces, runtime.GOMAXPROCS(0), 2)(ctx, emit)
	}
}

// convert reads cells that are known to fit a type, so that whatever does not parse is a null token.
func convert(mem memory.Allocator, to arrow.DataType, text []byte, cells []lines.Span, rows int) arrow.Array {
	switch id := to.ID(); {
	case len(cells) == 0 || id == arrow.NULL:
		return arrays.Nulls(mem, to, rows)
	case id == arrow.INT64:
		return fixed(mem, to, text, cells, readInteger)
	case id == arrow.FLOAT64:
		return fixed(mem, to, text, cells, readFloat)
	case id == arrow.DATE32:
		return fixed(mem, to, text, cells, func(cell []byte) (int32, bool) {
			days, _, ok := readDate(cell)
			return int32(days), ok
		})
	case id == arrow.TIMESTAMP:
		perSecond := int64(1e9 / to.(*arrow.TimestampType).Unit.Multiplier())
		return fixed(mem, to, text, cells, func(cell []byte) (int64, bool) {
			seconds, nanos, e := readInstant(cell)
			return seconds*perSecond + nanos, e != 0
		})
	case id == arrow.BOOL:
		return truths(mem, text, cells)
	}
	return texts(mem, text, cells)
}

// assemble releases the buffers.
func assemble(to arrow.DataType, rows, nulls int, buffers ...*memory.Buffer) arrow.Array {
	data := array.NewData(to, rows, buffers, nil, nulls, 0)
	defer data.Release()
	for _, buffer := range buffers {
		if buffer != nil {
			buffer.Release()
		}
	}
	return array.MakeFromData(data)
}

func fixed[T int32 | int64 | float64](mem memory.Allocator, to arrow.DataType, text []byte, cells []lines.Span, read func([]byte) (T, bool)) arrow.Array {
	validity, buffer := vector.NewBuffer(mem, (len(cells)+7)/8), vector.NewBuffer(mem, len(cells)*to.(arrow.FixedWidthDataType).Bytes())
	memory.Set(validity.Bytes(), 0xff)
	values, nulls := arrow.GetData[T](buffer.Bytes()), 0
	for i, cell := range cells {
		value, valid := read(text[cell.Start:cell.End])
		if values[i] = value; !valid {
			bitutil.ClearBit(validity.Bytes(), i)
			values[i], nulls = 0, nulls+1
		}
	}
	return assemble(to, len(cells), nulls, validity, buffer)
}

func truths(mem memory.Allocator, text []byte, cells []lines.Span) arrow.Array {
	builder := array.NewBooleanBuilder(mem)
	defer builder.Release()
	builder.Reserve(len(cells))
	for _, cell := range cells {
		switch string(text[cell.Start:cell.End]) {
		case "true", "True", "TRUE", "1":
			builder.Append(true)
		case "false", "False", "FALSE", "0":
			builder.Append(false)
		default:
			builder.AppendNull()
		}
	}
	return builder.NewArray()
}

func texts(mem memory.Allocator, text []byte, cells []lines.Span) arrow.Array {
	offsets := vector.NewBuffer(mem, arrow.Int32SizeBytes*(len(cells)+1))
	starts := arrow.GetData[int32](offsets.Bytes())
	starts[0] = 0
	for i, cell := range cells {
		starts[i+1] = starts[i] + int32(cell.End-cell.Start)
	}
	contents := vector.NewBuffer(mem, int(starts[len(cells)]))
	to := contents.Bytes()
	for i, cell := range cells {
		copy(to[starts[i]:], text[cell.Start:cell.End])
	}
	return assemble(feature.Text, len(cells), 0, nil, offsets, contents)
}
