package enginetest_test

import (
	"cmp"
	"math"
	"slices"
	"strings"
)

// summary is an aggregate as the catalogue defines it.
func summary(kind string, values []any) any {
	values = slices.DeleteFunc(slices.Clone(values), func(value any) bool { return value == nil })
	counts := map[any]int{}
	for _, value := range values {
		counts[value]++
	}
	switch {
	case kind == "count":
		return float64(len(values))
	case kind == "nunique":
		return float64(len(counts))
	case len(values) == 0:
		return nil
	case kind == "first":
		return values[0]
	case kind == "last":
		return values[len(values)-1]
	}
	slices.SortFunc(values, func(a, b any) int {
		if text, ok := a.(string); ok {
			return cmp.Compare(text, b.(string))
		}
		return cmp.Compare(a.(float64), b.(float64))
	})
	switch kind {
	case "min":
		return values[0]
	case "max":
		return values[len(values)-1]
	case "mode":
		return slices.MaxFunc(values, func(a, b any) int { return counts[a] - counts[b] })
	}
	return numberSummary(kind, values)
}

func numberSummary(kind string, sorted []any) any {
	var sum, squares float64
	n := float64(len(sorted))
	for _, value := range sorted {
		sum += value.(float64)
	}
	for _, value := range sorted {
		squares += (value.(float64) - sum/n) * (value.(float64) - sum/n)
	}
	switch kind {
	case "sum":
		return sum
	case "avg":
		return sum / n
	case "median", "p37":
		at := (n - 1) * map[string]float64{"median": 0.5, "p37": 0.37}[kind]
		low, high := sorted[int(at)].(float64), sorted[int(math.Ceil(at))].(float64)
		return low + (high-low)*(at-math.Floor(at))
	}
	if strings.HasSuffix(kind, "_samp") {
		n--
	}
	switch {
	case n == 0:
		return nil
	case strings.HasPrefix(kind, "std"):
		return math.Sqrt(squares / n)
	}
	return squares / n
}

// lagged returns the value n before the last.
func lagged(values []any, n int) any {
	if n >= len(values) {
		return nil
	}
	return values[len(values)-1-n]
}

func difference(a, b any) any {
	if a == nil || b == nil {
		return nil
	}
	return a.(float64) - b.(float64)
}

func exponentialMean(values []any, span int) (mean any) {
	if lagged(values, 0) == nil {
		return nil
	}
	alpha := 2 / float64(span+1)
	for _, value := range values {
		if mean == nil {
			mean = value
		} else if value != nil {
			mean = alpha*value.(float64) + (1-alpha)*mean.(float64)
		}
	}
	return mean
}
