package cli

import (
	"os"
	"runtime/debug"
)

const (
	ballastBytes = 64 << 20
	// overheadBytes is room for what the budget does not count: the runtime, plans and gRPC.
	overheadBytes = 128 << 20
)

// ballast is never touched, so it takes no real memory. It keeps a small heap from being
// collected every few megabytes, and each collection from emptying the pools of buffers.
var ballast []byte

// tuneCollector suits the garbage collector to large buffers under a budget, unless the user has set it.
func tuneCollector(budget int64) {
	if os.Getenv("GOGC") != "" || os.Getenv("GOMEMLIMIT") != "" {
		return
	}
	ballast = make([]byte, ballastBytes)
	debug.SetMemoryLimit(budget + int64(len(ballast)) + overheadBytes)
}
