package cli

import (
	"os"
	"runtime/debug"
)

const (
	ballastBytes = 64 << 20
	// This, and a quarter of the budget, is room for what it does not count: plans, batches under way and gRPC.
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
	debug.SetMemoryLimit(budget + budget/4 + int64(len(ballast)) + overheadBytes)
}
