package kernels

import (
	"math"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"fletching/compute"
	"fletching/feature"
	"fletching/internal/vector"
)

// sweep finds each probe's latest row while a history goes by in time order, as logs mostly do.
// Nothing then has to be sorted but the probes.
type sweep struct {
	*sieve
	w *workspace
	// These are by probe, in time order: its row, the first time that it does not see, and its answer.
	probes   []int32
	cutoffs  []int64
	latest   []int32
	answered int
	// last has each partition's latest row so far, plus one.
	last      []int32
	rows      int32
	now       int64
	unordered bool
}

// newSweep returns nil unless each probe wants just the last row that it sees.
func newSweep(w *workspace, s *sieve) *sweep {
	wantsMore := func(c *feature.Column) bool {
		statistic := c.Op.(feature.Probe).Statistic
		return statistic.Kind != feature.Shift || statistic.N > 0
	}
	if s.spec.Time == nil || s.spec.Time.Type.ID() != arrow.INT64 || s.spec.Known != nil || s.spec.Forward || slices.ContainsFunc(s.step.Computes, wantsMore) {
		return nil
	}
	return &sweep{sieve: s, w: w, now: math.MinInt64}
}

// add takes the next rows. From the first that is out of order, it does nothing.
func (s *sweep) add(values compute.Values) error {
	if s == nil || values[partitionColumn.ID].Len() == 0 {
		return nil
	}
	partitions, times := vector.View[int32](values[partitionColumn.ID]), vector.View[int64](values[s.spec.Time.ID])
	if s.unordered = s.unordered || times[0] < s.now || !isSorted(times) || times[len(times)-1] == math.MaxInt64; s.unordered {
		return nil
	}
	if s.last == nil {
		if err := s.start(); err != nil {
			return err
		}
	}
	last, first := s.last, s.rows+1
	for row := 0; row < len(times); {
		for next := s.answerUpTo(times[row]); row < len(times) && times[row] < next; row++ {
			last[partitions[row]] = first + int32(row)
		}
	}
	s.rows, s.now = s.rows+int32(len(times)), times[len(times)-1]
	return nil
}

func (s *sweep) start() error {
	n := len(s.ids)
	s.probes, s.cutoffs = sequence(s.w, n), unzeroed[int64](s.w, n)
	for row, until := range s.until {
		s.cutoffs[row] = until + int64(one(!s.spec.Strict && until < math.MaxInt64))
	}
	if err := sortRuns(s.w, s.cutoffs, s.probes, []int32{0, int32(n)}); err != nil {
		return err
	}
	// Until it is answered, a probe's place has its partition.
	s.last, s.latest = scratch[int32](s.w, s.index.count+1), inOrder(s.w, s.ids, s.probes)
	return nil
}

// answerUpTo answers the probes that do not see a time, and returns the next one's cutoff.
func (s *sweep) answerUpTo(time int64) int64 {
	for ; s.answered < len(s.cutoffs); s.answered++ {
		if cutoff := s.cutoffs[s.answered]; cutoff > time {
			return cutoff
		}
		if partition := s.latest[s.answered]; partition != vector.None {
			s.latest[s.answered] = s.last[partition] - 1
		}
	}
	return math.MaxInt64
}

// finish returns the history's row for each probing row, or nil if the history was not in order.
func (s *sweep) finish() ([]int32, error) {
	if s == nil || s.unordered || s.last == nil {
		return nil, nil
	}
	s.answerUpTo(math.MaxInt64)
	rows := unzeroed[int32](s.w, len(s.latest))
	return rows, scatter(s.w, rows, s.latest, s.probes)
}
