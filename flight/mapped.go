package flight

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"fletching"
	"fletching/compute"
	"fletching/internal/batches"
	"fletching/internal/handover"
)

const (
	// A sheaf is sent once it has fileBytes, or when nothing has been sent for fileInterval.
	fileBytes    = 64 << 20
	fileInterval = 100 * time.Millisecond
	// The work waits while the client has yet to open this many.
	filesAhead = 2
)

// mappedSender puts batches in shared memory, which the client maps in place of receiving them.
type mappedSender struct {
	stream  exchangeStream
	inline  *sender
	filling sheaf
	sent    []sheaf
	sentAt  time.Time
	// written has each column's latest array in a file, and repeated the columns that the one being filled lacks.
	written  []arrow.Array
	repeated []int
}

// sendMapped returns once the client has opened every file.
func sendMapped(ctx context.Context, stream exchangeStream, inline *sender, output *fletching.Output, whole bool) error {
	s := &mappedSender{stream: stream, inline: inline, written: make([]arrow.Array, inline.schema.NumFields())}
	defer s.close()
	err := output.ReadOrLend(ctx, s.send, fletching.Borrower{Take: s.sendStored, Patient: whole})
	if err == nil {
		err = s.flush()
	}
	// Even after a failure, the client meets the files before it learns of that, and a closed file's path may be reused.
	return cmp.Or(err, s.awaitClient(0))
}

func (s *mappedSender) sendStored(paths []string) error {
	if err := tell(s.stream, note{Columns: paths}); err != nil {
		return err
	}
	_, err := s.stream.Recv()
	return err
}

func (s *mappedSender) send(batch arrow.RecordBatch) error {
	if s.filling == nil && compute.Bytes(batch) < handover.Worthwhile {
		return s.inline.send(batch)
	}
	fresh, repeated := s.withoutRepeats(batch)
	defer fresh.Release()
	if !slices.Equal(repeated, s.repeated) {
		if err := s.flush(); err != nil {
			return err
		}
	}
	if s.filling == nil {
		s.filling, s.repeated = newSheaf(fresh), repeated
	}
	if err := s.filling.write(fresh); err != nil {
		return err
	}
	if s.filling.size() >= fileBytes || time.Since(s.sentAt) >= fileInterval {
		if err := s.flush(); err != nil {
			return err
		}
	}
	return s.awaitClient(filesAhead - 1)
}

// withoutRepeats leaves out the columns whose very buffers are in a file already, as a total's are
// for every batch but the first. One column always stays, to give the batch its length.
func (s *mappedSender) withoutRepeats(batch arrow.RecordBatch) (fresh arrow.RecordBatch, repeated []int) {
	var kept []arrow.Array
	for i, values := range batch.Columns() {
		if old := s.written[i]; old != nil && len(repeated) < len(s.written)-1 && isStartOf(values.Data(), old.Data()) {
			repeated = append(repeated, i)
			continue
		}
		values.Retain()
		batches.Release(s.written[i : i+1])
		s.written[i], kept = values, append(kept, values)
	}
	return batches.New(kept, int(batch.NumRows())), repeated
}

func isStartOf(part, whole arrow.ArrayData) bool {
	return slices.Equal(part.Buffers(), whole.Buffers()) && slices.Equal(part.Children(), whole.Children()) &&
		part.DataType().ID() != arrow.DICTIONARY && part.Offset() == whole.Offset() && part.Len() <= whole.Len()
}

func (s *mappedSender) flush() error {
	if s.filling == nil {
		return nil
	}
	paths, err := s.filling.finish()
	if err != nil {
		return err
	}
	s.filling, s.sent, s.sentAt = nil, append(s.sent, s.filling), time.Now()
	return tell(s.stream, note{Files: paths, Repeated: s.repeated})
}

// awaitClient closes files as the client opens them, until only so many are left.
func (s *mappedSender) awaitClient(left int) error {
	for len(s.sent) > left {
		if _, err := s.stream.Recv(); err != nil {
			return err
		}
		s.sent[0].close()
		s.sent = s.sent[1:]
	}
	return nil
}

func (s *mappedSender) close() {
	batches.Release(s.written)
	for _, files := range append(s.sent, s.filling) {
		files.close()
	}
}

// putFile is DoPut for a table that the client has put in shared memory.
func (r relay) putFile(stream exchangeStream, path string) error {
	file, err := handover.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	handle, err := serviceOf(stream.Context()).Upload(stream.Context(), file.Schema(), file.Read)
	if err != nil {
		return err
	}
	if err := tell(stream, note{Reply: uploaded{handle}}); err != nil {
		return errors.Join(err, serviceOf(stream.Context()).Drop(handle))
	}
	return nil
}
