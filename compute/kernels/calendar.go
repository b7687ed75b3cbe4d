package kernels

import (
	"math"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"fletching/feature"
	"fletching/internal/vector"
)

const secondsPerDay = 86400

// onIntegers applies a costly function of few distinct values, such as days, through a small cache.
func onIntegers(fn func(int64) int64) rowwise {
	return func(w *workspace, args []arrow.Array, rows int) (arrow.Array, error) {
		result := newOutput[int64](w, rows).nullWhere(args...)
		var cache [1024]struct {
			in, out int64
			filled  bool
		}
		for i, x := range vector.View[int64](args[0]) {
			entry := &cache[uint64(x)%uint64(len(cache))]
			if entry.in != x || !entry.filled {
				entry.in, entry.out, entry.filled = x, fn(x), true
			}
			result.values[i] = entry.out
		}
		return result.as(feature.Int64), nil
	}
}

func monthOfDay(days int64) int64 {
	year, month, _ := time.Unix(days*secondsPerDay, 0).UTC().Date()
	return int64(year-1970)*12 + int64(month-time.January)
}

func firstDayOfMonth(months int64) int64 {
	return time.Date(1970, time.January+time.Month(months), 1, 0, 0, 0, 0, time.UTC).Unix() / secondsPerDay
}

// period is a stretch of Unix seconds through which a zone keeps one offset.
type period struct{ start, end, offset int64 }

func periodAt(second int64, zone *time.Location) period {
	moment := time.Unix(second, 0).In(zone)
	_, offset := moment.Zone()
	found := period{math.MinInt64, math.MaxInt64, int64(offset)}
	start, end := moment.ZoneBounds()
	if !start.IsZero() {
		found.start = start.Unix()
	}
	if !end.IsZero() {
		found.end = end.Unix()
	}
	return found
}

func inZone(name string, sinceChange bool) (rowwise, error) {
	zone, err := time.LoadLocation(name)
	return func(w *workspace, args []arrow.Array, rows int) (arrow.Array, error) {
		result := newOutput[int64](w, rows).nullWhere(args...)
		// A slot covers about six days, so it nearly always lies within one period.
		var cache [1024]period
		for i, second := range vector.View[int64](args[0]) {
			cached := &cache[uint64(second>>19)%uint64(len(cache))]
			if second < cached.start || second >= cached.end {
				*cached = periodAt(second, zone)
			}
			if result.values[i] = cached.offset; sinceChange {
				result.values[i] = second - max(cached.start, second-secondsPerDay)
			}
		}
		return result.as(feature.Int64), nil
	}, err
}
