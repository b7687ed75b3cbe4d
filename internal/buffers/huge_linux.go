package buffers

import (
	"context"
	"runtime"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"fletching/internal/parallel"
)

const (
	// smallPagesCost is about how long the small pages of the same stretch take.
	smallPagesCost = 800 * time.Microsecond
	// Each stretch may lose this much on trying, and gains count up to mostSaved.
	tryingAllowance = smallPagesCost / 25
	mostSaved       = 10 * time.Millisecond
)

// saved is the time that huge pages have gained of late, or lost.
var saved atomic.Int64

// TryHuge calls get, which obtains one huge page, as long as that has been paying off. A huge page
// usually takes a fifth of the time of its small ones. But it takes several times theirs where
// memory is fragmented, or where a virtual machine hands its free huge pages back to the host.
func TryHuge(get func() error) {
	gain := tryingAllowance
	if saved.Load() >= 0 {
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		start := threadTime()
		if get() == nil {
			gain += smallPagesCost
		}
		gain -= min(threadTime()-start, mostSaved)
	}
	if saved.Add(int64(gain)) > int64(mostSaved) {
		saved.Store(int64(mostSaved))
	}
}

// threadTime leaves out the time that a busy machine gives to others.
func threadTime() time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_THREAD_CPUTIME_ID, &now)
	return time.Duration(now.Nano())
}

// prefault gets the pages of a new, zeroed buffer at once, which takes a third less than a fault for
// each. They are huge ones if that pays, which also make its rows quicker to reach out of order.
func prefault(buffer []byte) {
	if len(buffer) < leastPrefaulted {
		return
	}
	first := min(toHugePage(buffer, 0), len(buffer))
	pages := (len(buffer) - first) / HugePage
	populate(buffer[:first])
	populate(buffer[first+pages*HugePage:])
	_ = parallel.For(context.Background(), runtime.GOMAXPROCS(0), pages, func(i int) error {
		page, huge := buffer[first+i*HugePage:][:HugePage], false
		TryHuge(func() error {
			err := unix.Madvise(page, unix.MADV_HUGEPAGE)
			if huge = err == nil; huge {
				page[0] = 0
			}
			return err
		})
		if !huge {
			populate(page)
		}
		return nil
	})
}

// leastPrefaulted is the size from which Go starts a buffer on a page, and a call to the kernel pays.
const leastPrefaulted = 64 << 10

func populate(stretch []byte) {
	if len(stretch) > 0 {
		_ = unix.Madvise(stretch, unix.MADV_POPULATE_WRITE)
	}
}
