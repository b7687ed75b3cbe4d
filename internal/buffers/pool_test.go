package buffers

import (
	"bytes"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestBuffersAreZeroedAndNeverOverlap(t *testing.T) {
	var pool Pool
	random := rand.New(rand.NewPCG(1, 2))
	live := make([][]byte, 8)
	for range 400 {
		slot, size := random.IntN(len(live)), random.IntN(1<<(8+random.IntN(15)))
		mark := []byte{byte(slot + 1)}
		require.Equal(t, len(live[slot]), bytes.Count(live[slot], mark))
		kept := 0
		if random.IntN(2) == 0 {
			kept = min(size, len(live[slot]))
			live[slot] = pool.Reallocate(size, live[slot])
		} else {
			pool.Free(live[slot])
			live[slot] = pool.Allocate(size)
		}
		require.Len(t, live[slot], size)
		require.Equal(t, size, cap(live[slot]))
		require.Equal(t, kept, bytes.Count(live[slot][:kept], mark))
		require.Equal(t, size-kept, bytes.Count(live[slot][kept:], []byte{0}))
		copy(live[slot], bytes.Repeat(mark, size))
	}
}
