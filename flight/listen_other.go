//go:build !linux

package flight

import "syscall"

func withoutPacing(_, _ string, _ syscall.RawConn) error { return nil }
