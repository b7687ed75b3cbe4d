package handover

import (
	"os"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// Writing over a file's pages is several times faster than getting fresh ones. So
// files stay a moment for the next result of a loop, or the next rows of a stream.
const (
	spareLife      = 2 * time.Second
	mostSpares     = 32
	mostSpareBytes = 256 << 20
)

type spare struct {
	file   *os.File
	size   int64
	expiry *time.Timer
}

// spares are files that were handed over, the oldest first. Their receivers may still have them.
var spares struct {
	sync.Mutex
	all   []*spare
	bytes int64
}

// retire closes a file, and keeps its memory as a spare.
func retire(file *os.File, path string, size int64) {
	defer file.Close()
	if size < Worthwhile || size > mostSpareBytes {
		return
	}
	// Opening it anew ends the old path, and makes a descriptor that can take a lease.
	kept, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return
	}
	spares.Lock()
	defer spares.Unlock()
	s := &spare{file: kept, size: size}
	s.expiry = time.AfterFunc(spareLife, func() {
		spares.Lock()
		defer spares.Unlock()
		if unlist(s) {
			_ = kept.Close()
		}
	})
	spares.all, spares.bytes = append(spares.all, s), spares.bytes+size
	for len(spares.all) > mostSpares || spares.bytes > mostSpareBytes {
		oldest := spares.all[0]
		unlist(oldest)
		_ = oldest.file.Close()
	}
}

func unlist(s *spare) (listed bool) {
	i := slices.Index(spares.all, s)
	if i >= 0 {
		s.expiry.Stop()
		spares.all, spares.bytes = slices.Delete(spares.all, i, i+1), spares.bytes-s.size
	}
	return i >= 0
}

// takeSpare returns a file that no receiver has any more, and its size, or nil.
func takeSpare() (*os.File, int64) {
	spares.Lock()
	defer spares.Unlock()
	for _, s := range spares.all {
		if isUnshared(s.file) {
			unlist(s)
			return s.file, s.size
		}
	}
	return nil, 0
}

// isUnshared asks for a write lease, which the kernel refuses while any other opening of the file, or a mapping of one, lasts.
func isUnshared(file *os.File) bool {
	if _, err := unix.FcntlInt(file.Fd(), unix.F_SETLEASE, unix.F_WRLCK); err != nil {
		return false
	}
	_, err := unix.FcntlInt(file.Fd(), unix.F_SETLEASE, unix.F_UNLCK)
	return err == nil
}
