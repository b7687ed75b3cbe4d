// Package ipc reads Arrow IPC files and streams, and so Feather.
package ipc

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"fletching/connectors"
	"fletching/connectors/internal/arrays"
	"fletching/connectors/internal/memo"
	"fletching/feature"
	"fletching/internal/batches"
	"fletching/internal/ipcmeta"
)

// One goroutine reads about pieceBytes of a file at a time, or piecePerDictionaries times its dictionaries, which it reads too.
const pieceBytes, piecePerDictionaries = 1 << 20, 16

// Format reads Arrow IPC.
func Format() connectors.Format {
	return connectors.Format{
		Name: "arrow", Aliases: []string{"feather", "FeatherReader"},
		Suffixes: []string{".arrow", ".arrows", ".feather", ".ipc"}, Open: connectors.Typed(open),
	}
}

type part struct {
	file connectors.File
	layout
	schema *arrow.Schema
	// index has the messages, once Describe has read them.
	index    memo.Memo[bool]
	messages []message
	sizes    memo.Memo[int64]
}

func open(ctx context.Context, file connectors.File) (connectors.Part, error) {
	opened, err := file.OpenRanged(ctx)
	if err != nil {
		return nil, err
	}
	defer opened.Close()
	if opened.Holds(0, "FEA1") {
		return nil, feature.Errorf(feature.BadData, "%s is Feather version 1; write it again as version 2", connectors.Short(file.Path))
	}
	p := &part{file: file}
	if p.layout, err = readLayout(opened); err != nil {
		return nil, err
	}
	reader, err := p.newReader(opened, memory.DefaultAllocator, nil, nil)
	if err != nil {
		return nil, err
	}
	defer reader.Release()
	p.schema = reader.Schema()
	return p, reader.Err()
}

// newReader reads the columns at some positions, in order, from some messages.
func (p *part) newReader(from *connectors.Opened, mem memory.Allocator, positions []int, messages []message) (*ipc.Reader, error) {
	source := &narrowed{part: p, from: from, mem: mem, positions: positions, left: append([]message{{metadata: p.schemaOf(positions)}}, messages...)}
	return ipc.NewReaderFromMessageReader(source, ipc.WithAllocator(capped{mem, max(from.Size(), 4<<30)}))
}

// capped refuses the absurd length that a damaged file can state: running out of memory could not be recovered from.
type capped struct {
	memory.Allocator
	limit int64
}

func (c capped) Allocate(size int) []byte {
	if int64(size) > c.limit {
		panic(fmt.Sprintf("a buffer claims %d bytes", size))
	}
	return c.Allocator.Allocate(size)
}

func (p *part) Schema() *arrow.Schema { return p.schema }

// Describe reads the metadata of each message, and none of the values.
func (p *part) Describe(ctx context.Context, columns []int) (description feature.Description, err error) {
	withFile := func(work func(*connectors.Opened) error) error {
		opened, err := p.file.Open(ctx)
		if err != nil {
			return err
		}
		defer opened.Close()
		return work(opened)
	}
	_, err = p.index.Get(ctx, "", "", func() (bool, error) {
		return true, withFile(func(opened *connectors.Opened) (err error) {
			p.messages, err = p.readMessages(opened)
			return err
		})
	})
	if err != nil {
		return description, err
	}
	description.Columnar = true
	for _, m := range p.messages {
		if m.kind() == ipcmeta.BatchKind {
			description.Rows += m.header().Number(ipcmeta.BatchRows)
		}
	}
	for _, position := range columns {
		size, err := p.sizes.Get(ctx, fmt.Sprint(position), "", func() (size int64, err error) {
			err = withFile(func(opened *connectors.Opened) (err error) {
				size, err = p.measure(opened, position, description.Rows)
				return err
			})
			return size, err
		})
		if err != nil {
			return description, err
		}
		description.Bytes = append(description.Bytes, size)
	}
	return description, nil
}

// measure estimates a column's size in memory, where each value of a dictionary is spelled out.
func (p *part) measure(opened *connectors.Opened, position int, rows int64) (int64, error) {
	var stored, entries, entryBytes int64
	used := p.dictionaries([]int{position})
	for _, m := range p.messages {
		batch, size, err := m.header(), int64(0), error(nil)
		if m.kind() == ipcmeta.BatchKind {
			size, err = m.bytesOf(opened, batch, p.shares(batch)[position].buffers)
			stored += size
		} else if m.kind() == ipcmeta.DictionaryKind && used[batch.Number(ipcmeta.DictionaryID)] {
			batch = batch.Child(ipcmeta.DictionaryBatch)
			size, err = m.bytesOf(opened, batch, batch.Items(ipcmeta.BatchBuffers, ipcmeta.PairBytes))
			entries, entryBytes = entries+batch.Number(ipcmeta.BatchRows), entryBytes+size
		}
		if err != nil {
			return 0, err
		}
	}
	return max(stored, rows*(entryBytes/max(entries, 1))), nil
}

func (p *part) dictionaries(positions []int) map[int64]bool {
	ids := map[int64]bool{}
	for _, field := range connectors.Pick(p.layout.schema.Children(ipcmeta.SchemaFields), positions) {
		dictionariesOf(field, ids)
	}
	return ids
}

// Pieces cuts only between batches that no dictionary follows, since each piece reads the dictionaries for itself.
func (p *part) Pieces(mem memory.Allocator, columns []int) (pieces []feature.Stream) {
	positions := slices.Sorted(slices.Values(columns))
	used := p.dictionaries(positions)
	messages := slices.DeleteFunc(slices.Clone(p.messages), func(m message) bool {
		return m.kind() == ipcmeta.DictionaryKind && !used[m.header().Number(ipcmeta.DictionaryID)]
	})
	isBatch := func(m message) bool { return m.kind() == ipcmeta.BatchKind }
	first := max(0, slices.IndexFunc(messages, isBatch))
	leading, rest := messages[:first], messages[first:]
	divisible := !slices.ContainsFunc(rest, func(m message) bool { return !isBatch(m) })
	least := int64(pieceBytes)
	for _, m := range leading {
		least += piecePerDictionaries * m.size
	}
	for len(rest) > 0 {
		taken := 0
		for size := int64(0); taken < len(rest) && (size < least || !divisible); taken++ {
			size += rest[taken].size
		}
		pieces, rest = append(pieces, p.piece(mem, columns, positions, slices.Concat(leading, rest[:taken]))), rest[taken:]
	}
	return pieces
}

func (p *part) piece(mem memory.Allocator, columns, positions []int, messages []message) feature.Stream {
	return func(ctx context.Context, emit func(arrow.RecordBatch) error) error {
		opened, err := p.file.Open(ctx)
		if err != nil {
			return err
		}
		defer opened.Close()
		reader, err := p.newReader(opened, mem, positions, messages)
		if err != nil {
			return err
		}
		defer reader.Release()
		for reader.Next() {
			batch, chosen := reader.RecordBatch(), make([]arrow.Array, len(columns))
			for i, position := range columns {
				chosen[i] = batch.Column(slices.Index(positions, position))
				if err := validate(chosen[i]); err != nil {
					return err
				}
			}
			if err := cmp.Or(batches.Emit(batches.New(chosen, int(batch.NumRows())), emit), ctx.Err()); err != nil {
				return err
			}
		}
		return reader.Err()
	}
}

// validate checks offsets and lengths, which the reader takes on trust. The check itself refuses the null type.
func validate(values arrow.Array) error {
	if arrays.HoldsNullType(values.DataType()) {
		return nil
	}
	return array.ValidateFull(values)
}
