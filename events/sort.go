package events

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"maps"
	"math"
	"runtime"
	"slices"
	"sync"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"fletching/connectors"
	"fletching/feature"
	"fletching/internal/parallel"
)

// A log is sorted in two passes. The first writes each block's events to a spool, session by session, with their
// objects apart from the rest. The second gathers whole sessions into chunks, and stores all but the objects as
// columns. Objects are most of a log, so they stay where they are until they are asked for.

// A chunk ends with the session that takes it past either of these.
const (
	chunkRows  = 16 << 10
	chunkBytes = 4 << 20
)

// The columns that only features and detectors see. Players and sessions are numbered in order.
const (
	rowColumn     = "#row"
	sessionColumn = "#session"
	playerColumn  = "#player"
	// startColumn is the time of the session's first event.
	startColumn = "#start"
)

// recordFields are in a record, after its time, its index and the sizes of its objects, and before its members.
var recordFields = [...]field{eventSource, appID, eventName, appVersion, appBranch, logVersion, timeOffset}

type sessionKey struct{ player, session string }

// compare puts the events that have no player last.
func (k sessionKey) compare(other sessionKey) int {
	if (k.player == "") != (other.player == "") {
		return cmp.Compare(other.player, k.player)
	}
	return cmp.Or(cmp.Compare(k.player, other.player), cmp.Compare(k.session, other.session))
}

// piece is the events that a block has of one session.
type piece struct {
	records, objects span
	rows             int
}

// spooled is what the first pass makes of a block.
type spooled struct {
	keys   []sessionKey
	pieces []piece
	survey survey
}

// recorder spools blocks, one at a time.
type recorder struct {
	records, objects, grouped []byte
	rows, spare               []recorded
}

// recorded is where an event lies in a recorder's records and objects.
type recorded struct {
	session    int
	start, end [2]int
}

var recorders = sync.Pool{New: func() any { return &recorder{} }}

func spoolBlock(to *spool, reader *rowReader) (done spooled, err error) {
	r := recorders.Get().(*recorder)
	defer recorders.Put(r)
	r.records, r.objects, r.rows = r.records[:0], r.objects[:0], r.rows[:0]
	numbers, key := map[string]int{}, []byte{}
	err = reader.each(func(e *event) {
		key = append(append(append(key[:0], e.text[userID]...), 0xff), e.text[sessionID]...)
		number, known := numbers[string(key)]
		if !known {
			number, numbers[string(key)] = len(done.keys), len(done.keys)
			done.keys = append(done.keys, sessionKey{string(e.text[userID]), string(e.text[sessionID])})
		}
		r.record(e, number)
		done.survey.Generated = done.survey.Generated || string(e.text[eventSource]) == generated
	})
	done.survey.Rows, done.survey.Kinds, done.survey.Skipped, done.survey.Vocabulary = int64(len(r.rows)), reader.kinds, reader.skipped, reader.vocabulary
	if err != nil {
		return done, err
	}
	interleaved := r.group(len(done.keys))
	done.pieces = make([]piece, len(done.keys))
	for part, text := range [][]byte{r.records, r.objects} {
		if interleaved {
			r.grouped = r.grouped[:0]
			for _, row := range r.rows {
				r.grouped = append(r.grouped, text[row.start[part]:row.end[part]]...)
			}
			text = r.grouped
		}
		written, err := to.write(text)
		if err != nil {
			return done, err
		}
		for _, row := range r.rows {
			p, size := &done.pieces[row.session], int64(row.end[part]-row.start[part])
			place := []*span{&p.records, &p.objects}[part]
			*place, written.at, p.rows = span{written.at - place.size, place.size + size}, written.at+size, p.rows+part
		}
	}
	return done, nil
}

// group orders the rows by session with a counting sort, and reports whether any had to move.
func (r *recorder) group(sessions int) bool {
	if slices.IsSortedFunc(r.rows, func(a, b recorded) int { return a.session - b.session }) {
		return false
	}
	next := make([]int, sessions+1)
	for _, row := range r.rows {
		next[row.session+1]++
	}
	for i := range sessions {
		next[i+1] += next[i]
	}
	r.spare = append(r.spare[:0], r.rows...)
	for _, row := range r.spare {
		r.rows[next[row.session]] = row
		next[row.session]++
	}
	return true
}

func (r *recorder) record(e *event, session int) {
	start := [2]int{len(r.records), len(r.objects)}
	out := binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint64(r.records, uint64(e.time)), uint64(e.index))
	for _, f := range objectFields {
		out, r.objects = binary.LittleEndian.AppendUint32(out, uint32(len(e.text[f]))), append(r.objects, e.text[f]...)
	}
	size := len(out)
	out = append(out, 0, 0, 0, 0)
	for _, f := range recordFields {
		out = append(binary.AppendUvarint(out, uint64(len(e.text[f]))), e.text[f]...)
	}
	for _, value := range e.members {
		out = append(binary.AppendUvarint(out, uint64(len(value))), value...)
	}
	binary.LittleEndian.PutUint32(out[size:], uint32(len(out)-size-4))
	r.records, r.rows = out, append(r.rows, recorded{session, start, [2]int{len(out), len(r.objects)}})
}

// record is an event in the second pass.
type record struct {
	time, index int64
	// objects has where each of its objects starts among the chunk's, and where the last ends.
	objects [len(objectFields) + 1]int32
	// text is its recordFields and members, each after its size.
	text []byte
}

// decodeRecord returns the first record, given where its objects start, and the rest.
func decodeRecord(all []byte, objects int32) (r record, rest []byte) {
	r.time, r.index, r.objects[0] = int64(binary.LittleEndian.Uint64(all)), int64(binary.LittleEndian.Uint64(all[8:])), objects
	all = all[16:]
	for i := range objectFields {
		r.objects[i+1], all = r.objects[i]+int32(binary.LittleEndian.Uint32(all)), all[4:]
	}
	end := 4 + binary.LittleEndian.Uint32(all)
	r.text = all[4:end]
	return r, all[end:]
}

// compare follows the index. A generated event shares its trigger's, and comes after it.
func (r *record) compare(other *record) int {
	if r.index != other.index {
		return cmp.Compare(r.index, other.index)
	}
	source := func(r *record) []byte { return r.text[1 : 1+r.text[0]] }
	if r.index == noIndex {
		return cmp.Or(cmp.Compare(r.time, other.time), bytes.Compare(source(r), source(other)))
	}
	return cmp.Or(bytes.Compare(source(r), source(other)), cmp.Compare(r.time, other.time))
}

type session struct {
	sessionKey
	number, playerNumber int64
	pieces               []piece
}

// chunk is some whole sessions, in order.
type chunk struct {
	// first is the number of its first row.
	first   int64
	rows    int
	columns map[string]stored
	// objects hold the rows' objects, and places says where, as a record does.
	objects []span
	places  span
}

// sorted is the chosen events of a log, by player, session and index.
type sorted struct {
	*spool
	members []member
	chunks  []chunk
	survey  survey
}

func sortEvents(ctx context.Context, to *spool, members []member, blocks []spooled) (*sorted, error) {
	s := &sorted{spool: to, members: members, survey: survey{Kinds: make([]kinds, len(members)), Vocabulary: newVocabulary()}}
	pieces := map[sessionKey][]piece{}
	for b, block := range blocks {
		for i, key := range block.keys {
			pieces[key] = append(pieces[key], block.pieces[i])
		}
		s.survey.add(block.survey)
		blocks[b] = spooled{}
	}
	var groups [][]session
	var last session
	var size int64
	for number, key := range slices.SortedFunc(maps.Keys(pieces), sessionKey.compare) {
		if key.player != last.player {
			last.playerNumber++
		}
		last = session{key, int64(number), last.playerNumber, pieces[key]}
		if n := len(s.chunks) - 1; n < 0 {
			s.chunks, groups = append(s.chunks, chunk{}), append(groups, nil)
		} else if c := s.chunks[n]; c.rows >= chunkRows || size >= chunkBytes {
			s.chunks, groups, size = append(s.chunks, chunk{first: c.first + int64(c.rows)}), append(groups, nil), 0
		}
		n := len(s.chunks) - 1
		for _, p := range last.pieces {
			s.chunks[n].rows, size = s.chunks[n].rows+p.rows, size+p.objects.size+p.records.size
			s.survey.ObjectBytes += p.objects.size
		}
		if groups[n] = append(groups[n], last); size > math.MaxInt32/2 {
			return nil, feature.Errorf(feature.Exhausted, "session %s has more than the limit of 1 GiB of events; check the layout's session_id", connectors.Clip(key.session))
		}
	}
	s.survey.Sessions = int64(len(pieces))
	return s, parallel.For(ctx, runtime.GOMAXPROCS(0), len(groups), func(i int) error {
		builder := chunkBuilders.Get().(*chunkBuilder)
		defer chunkBuilders.Put(builder)
		return builder.build(s, &s.chunks[i], groups[i])
	})
}

// chunkBuilder has the room to build one chunk after another.
type chunkBuilder struct {
	text    []byte
	records []record
	order   []*record
	places  []int32
	texts   []textColumn
	numbers [6][]int64
}

var chunkBuilders = sync.Pool{New: func() any { return &chunkBuilder{} }}

var numberColumns = [...]string{timestamp.String(), eventIndex.String(), rowColumn, sessionColumn, playerColumn, startColumn}

func (b *chunkBuilder) build(s *sorted, c *chunk, sessions []session) (err error) {
	names := []string{sessionID.String(), userID.String()}
	for _, f := range recordFields {
		names = append(names, f.String())
	}
	for _, m := range s.members {
		names = append(names, m.name)
	}
	b.texts, b.places = append(b.texts, make([]textColumn, max(0, len(names)-len(b.texts)))...), b.places[:0]
	for i := range b.texts {
		b.texts[i].reset()
	}
	for i := range b.numbers {
		b.numbers[i] = b.numbers[i][:0]
	}
	var objects int32
	for _, one := range sessions {
		b.text, b.records, b.order = b.text[:0], b.records[:0], b.order[:0]
		for _, p := range one.pieces {
			start := len(b.text)
			b.text, c.objects = slices.Grow(b.text, int(p.records.size))[:start+int(p.records.size)], extended(c.objects, p.objects)
			if err := s.read(b.text[start:], p.records.at); err != nil {
				return err
			}
		}
		for rest := b.text; len(rest) > 0; {
			var r record
			r, rest = decodeRecord(rest, objects)
			b.records, objects = append(b.records, r), r.objects[len(objectFields)]
		}
		b.addSession(one, c.first)
	}
	c.columns = map[string]stored{}
	for i := 0; i < len(names) && err == nil; i++ {
		c.columns[names[i]], err = b.texts[i].flush(s.spool)
	}
	for i := 0; i < len(numberColumns) && err == nil; i++ {
		c.columns[numberColumns[i]], err = s.putInts(b.numbers[i])
	}
	if err == nil {
		c.places, err = s.write(arrow.GetBytes(b.places))
	}
	return err
}

func (b *chunkBuilder) addSession(one session, firstRow int64) {
	for i := range b.records {
		b.order = append(b.order, &b.records[i])
	}
	slices.SortStableFunc(b.order, (*record).compare)
	id, player, index := []byte(one.session), []byte(one.player), int64(-1)
	for _, r := range b.order {
		if index++; r.index != noIndex {
			index = r.index
		}
		for i, n := range [...]int64{r.time, index, firstRow + int64(len(b.numbers[0])), one.number, one.playerNumber, b.order[0].time} {
			b.numbers[i] = append(b.numbers[i], n)
		}
		b.texts[0].add(id)
		b.texts[1].add(player)
		for i, rest := 2, r.text; len(rest) > 0; i++ {
			size, n := binary.Uvarint(rest)
			b.texts[i].add(rest[n : n+int(size)])
			rest = rest[n+int(size):]
		}
		b.places = append(b.places, r.objects[:]...)
	}
}

// columns returns some of a chunk's, for the caller to release even after an error. Members are as appendValue spells them.
func (s *sorted) columns(mem memory.Allocator, number int, names []string) (all []arrow.Array, err error) {
	c := s.chunks[number]
	var objects, places *memory.Buffer
	all = make([]arrow.Array, len(names))
	for i, name := range names {
		object := slices.IndexFunc(objectFields[:], func(f field) bool { return f.String() == name })
		if object < 0 {
			if all[i], err = s.get(mem, c.columns[name], storedType(name)); err != nil {
				return all, err
			}
			continue
		}
		if objects == nil {
			if objects, err = s.gather(mem, c.objects); err != nil {
				return all, err
			}
			defer objects.Release()
			if places, err = s.gather(mem, []span{c.places}); err != nil {
				return all, err
			}
			defer places.Release()
		}
		ends := arrow.GetData[int32](places.Bytes())[object:]
		all[i] = textArray(mem, c.rows, func(row int) []byte {
			at := row * (len(objectFields) + 1)
			return objects.Bytes()[ends[at]:ends[at+1]]
		})
	}
	return all, nil
}
