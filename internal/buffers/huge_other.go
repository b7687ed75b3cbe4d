//go:build !linux

package buffers

func onHugePages(size int) []byte { return make([]byte, size) }
