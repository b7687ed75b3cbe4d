package handover

import (
	"fmt"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"

	"fletching/internal/buffers"
)

// create returns a file that has no name, and so no place in /dev/shm, which containers keep small.
// Only processes of the same user can follow its path. Unless its size is 0, it holds old rows.
func create() (file *os.File, path string, size int64, err error) {
	if file, size = takeSpare(); file == nil {
		fd, err := unix.MemfdCreate("fletching", unix.MFD_CLOEXEC)
		if err != nil {
			return nil, "", 0, err
		}
		file = os.NewFile(uintptr(fd), "shared memory")
	}
	return file, fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), file.Fd()), size, nil
}

// extend prepares the next stretch of a file, and returns its end. A small file needs no huge page.
func extend(file *os.File, from int64) int64 {
	if from > 0 && from%buffers.HugePage == 0 {
		buffers.TryHuge(func() error { return addHugePage(int(file.Fd()), from) })
	}
	return (from/buffers.HugePage + 1) * buffers.HugePage
}

// addHugePage collapses a stretch that has one small page. That is the only way to a huge page of
// shared memory that needs no setting of the system's, and it takes an aligned mapping.
func addHugePage(fd int, offset int64) error {
	const size = buffers.HugePage
	if _, err := unix.Pwrite(fd, []byte{0}, offset+size-1); err != nil {
		return err
	}
	room, err := unix.MmapPtr(-1, 0, nil, 2*size, unix.PROT_NONE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	if err != nil {
		return err
	}
	defer unix.MunmapPtr(room, 2*size) //nolint:errcheck // It fails only for a range that is not valid.
	page, err := unix.MmapPtr(fd, offset, unsafe.Add(room, -uintptr(room)%size), size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED|unix.MAP_FIXED)
	if err != nil {
		return err
	}
	return unix.Madvise(unsafe.Slice((*byte)(page), size), unix.MADV_COLLAPSE)
}
