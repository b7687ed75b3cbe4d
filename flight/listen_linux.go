package flight

import (
	"syscall"

	"golang.org/x/sys/unix"
)

// withoutPacing chooses the plainest congestion control. Loopback has no congestion, and
// where the system's default is BBR, its pacing slows a large result and costs CPU.
func withoutPacing(_, _ string, socket syscall.RawConn) error {
	return socket.Control(func(fd uintptr) {
		// Only advice: where the kernel refuses, its default serves.
		_ = unix.SetsockoptString(int(fd), unix.IPPROTO_TCP, unix.TCP_CONGESTION, "reno")
	})
}
