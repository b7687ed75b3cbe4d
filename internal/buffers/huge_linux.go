package buffers

import "golang.org/x/sys/unix"

func onHugePages(size int) []byte {
	buffer := make([]byte, size)
	// Only advice: where the kernel refuses, ordinary pages serve.
	_ = unix.Madvise(buffer, unix.MADV_HUGEPAGE)
	return buffer
}
