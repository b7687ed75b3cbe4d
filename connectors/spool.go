package connectors

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"math"
	"os"
	"sync"

	"golang.org/x/sync/errgroup"

	"fletching/feature"
	"fletching/internal/disk"
	"fletching/internal/parallel"
)

// worthFollowing is the size from which a copy is read while it is still being made.
const worthFollowing = 1 << 20

// Follower works ahead on a copy that is being made. The contents seem endless: ReadAt waits for its bytes,
// and always fails once the copying is over. They may yet prove damaged, so a follower reports no errors.
type Follower func(arriving *Opened)

// spool writes contents to a temporary file that has no name. Follow may be nil.
func spool(ctx context.Context, path string, contents io.Reader, follow Follower) (_ *os.File, size int64, err error) {
	file, err := disk.Unnamed()
	if err != nil {
		return nil, 0, noRoom(path, err)
	}
	to := &arrival{ctx: ctx, file: file, follow: follow, grown: sync.NewCond(new(sync.Mutex))}
	defer to.end()
	size, err = copyBeside(to, contents)
	if failure, ok := errors.AsType[*fs.PathError](err); ok && failure.Path == file.Name() {
		err = noRoom(path, failure.Err)
	}
	if err != nil {
		file.Close()
		return nil, 0, err
	}
	return file, size, nil
}

// copyBeside writes on a goroutine of its own, so that a decoder, which has only one core, never waits for the disk.
func copyBeside(to io.Writer, from io.Reader) (size int64, err error) {
	const pieceBytes, ahead = 128 << 10, 8
	full, empty := make(chan *bytes.Buffer, ahead), make(chan *bytes.Buffer, ahead)
	for range ahead {
		empty <- new(bytes.Buffer)
	}
	var writing errgroup.Group
	writing.Go(func() error {
		defer close(empty)
		for piece := range full {
			if _, err := piece.WriteTo(to); err != nil {
				return err
			}
			empty <- piece
		}
		return nil
	})
	defer func() {
		close(full)
		err = cmp.Or(writing.Wait(), err)
	}()
	for piece := range empty {
		n, err := piece.ReadFrom(io.LimitReader(from, pieceBytes))
		if size += n; n == 0 || err != nil {
			return size, err
		}
		full <- piece
	}
	return size, nil
}

// arrival is a file that one goroutine writes and another may read.
type arrival struct {
	ctx       context.Context
	file      *os.File
	follow    Follower
	following sync.WaitGroup

	// The lock of grown guards the rest.
	grown *sync.Cond
	size  int64
	over  bool
}

func (a *arrival) Write(piece []byte) (int, error) {
	if err := a.ctx.Err(); err != nil {
		return 0, err
	}
	n, err := a.file.Write(piece)
	a.announce(func() { a.size += int64(n) })
	if follow := a.follow; follow != nil && a.size >= worthFollowing {
		a.follow = nil
		a.following.Go(func() {
			_ = parallel.Safely(func() error {
				follow(openedAt(a, math.MaxInt64, func() {}))
				return nil
			})
		})
	}
	return n, err
}

func (a *arrival) announce(change func()) {
	a.grown.L.Lock()
	defer a.grown.L.Unlock()
	change()
	a.grown.Broadcast()
}

func (a *arrival) end() {
	a.announce(func() { a.over = true })
	a.following.Wait()
}

func (a *arrival) ReadAt(into []byte, offset int64) (int, error) {
	a.grown.L.Lock()
	for !a.over && a.size < offset+int64(len(into)) {
		a.grown.Wait()
	}
	over := a.over
	a.grown.L.Unlock()
	if over {
		return 0, fs.ErrClosed
	}
	return a.file.ReadAt(into, offset)
}

func noRoom(path string, err error) error {
	return feature.Errorf(feature.Exhausted, "cannot keep a temporary copy of %s (%s); free some space, or set TMPDIR", Short(path), Clip(err.Error()))
}
