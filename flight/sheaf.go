package flight

import (
	"context"
	"runtime"

	"github.com/apache/arrow-go/v18/arrow"

	"fletching/compute"
	"fletching/internal/batches"
	"fletching/internal/handover"
	"fletching/internal/parallel"
)

// leastShare is the bytes of a batch that are worth another thread.
const leastShare = 512 << 10

// sheaf is files in shared memory that hold the same rows, each the next few columns.
// Getting fresh pages is most of the cost, and the kernel gives a file those on one core at a time.
type sheaf []*handover.File

// newSheaf returns one for batches like this, which the caller closes.
func newSheaf(batch arrow.RecordBatch) sheaf {
	return make(sheaf, max(1, min(int64(runtime.GOMAXPROCS(0)), batch.NumCols(), compute.Bytes(batch)/leastShare)))
}

func (s sheaf) write(batch arrow.RecordBatch) error {
	columns := batch.Columns()
	return parallel.For(context.Background(), len(s), len(s), func(i int) (err error) {
		share := batches.New(columns[len(columns)*i/len(s):len(columns)*(i+1)/len(s)], int(batch.NumRows()))
		defer share.Release()
		if s[i] == nil {
			if s[i], err = handover.Create(share.Schema()); err != nil {
				return err
			}
		}
		return s[i].Write(share)
	})
}

func (s sheaf) size() (bytes int64) {
	for _, file := range s {
		bytes += file.Size()
	}
	return bytes
}

func (s sheaf) finish() (paths []string, err error) {
	paths = make([]string, len(s))
	for i := 0; i < len(s) && err == nil; i++ {
		paths[i], err = s[i].Finish()
	}
	return paths, err
}

func (s sheaf) close() {
	for _, file := range s {
		if file != nil {
			file.Close()
		}
	}
}
