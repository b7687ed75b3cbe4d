package kernels

import (
	"math"
	"math/bits"

	"github.com/apache/arrow-go/v18/arrow"

	"fletching/feature"
	"fletching/internal/vector"
)

func floatArithmetic(fn feature.Func) rowwise {
	return func(w *workspace, args []arrow.Array, rows int) (arrow.Array, error) {
		result := newOutput[float64](w, rows).nullWhere(args...)
		out := result.values
		a, b := vector.View[float64](args[0])[:len(out)], vector.View[float64](args[1])[:len(out)]
		switch fn {
		case feature.FuncAdd:
			for i := range out {
				out[i] = a[i] + b[i]
			}
		case feature.FuncSubtract:
			for i := range out {
				out[i] = a[i] - b[i]
			}
		case feature.FuncMultiply:
			for i := range out {
				out[i] = a[i] * b[i]
			}
		default:
			for i := range out {
				out[i] = a[i] / b[i]
			}
		}
		return result.as(feature.Float64), nil
	}
}

func squareRoot(w *workspace, args []arrow.Array, rows int) (arrow.Array, error) {
	result := newOutput[float64](w, rows).nullWhere(args...)
	for i, value := range vector.View[float64](args[0]) {
		result.values[i] = math.Sqrt(value)
	}
	return result.as(feature.Float64), nil
}

// integerArithmetic looks at validity only on overflow, which under a null does not count.
func integerArithmetic(fn feature.Func) rowwise {
	return func(w *workspace, args []arrow.Array, rows int) (arrow.Array, error) {
		result := newOutput[int64](w, rows).nullWhere(args...)
		out := result.values
		a, b := vector.View[int64](args[0])[:len(out)], vector.View[int64](args[1])[:len(out)]
		switch fn {
		case feature.FuncAdd:
			for i := range out {
				if out[i] = a[i] + b[i]; (a[i]^out[i])&(b[i]^out[i]) < 0 && result.valid.Valid(i) {
					return nil, feature.ErrOverflow()
				}
			}
		case feature.FuncSubtract:
			for i := range out {
				if out[i] = a[i] - b[i]; (a[i]^b[i])&(a[i]^out[i]) < 0 && result.valid.Valid(i) {
					return nil, feature.ErrOverflow()
				}
			}
		default:
			for i := range out {
				high, low := bits.Mul64(uint64(a[i]), uint64(b[i]))
				signedHigh := int64(high) - a[i]>>63&b[i] - b[i]>>63&a[i]
				if out[i] = int64(low); signedHigh != out[i]>>63 && result.valid.Valid(i) {
					return nil, feature.ErrOverflow()
				}
			}
		}
		return result.as(feature.Int64), nil
	}
}

func quotient(w *workspace, args []arrow.Array, rows int) (arrow.Array, error) {
	result := newOutput[int64](w, rows).allNull()
	a, b := vector.View[int64](args[0]), vector.View[int64](args[1])
	validA, validB := vector.Validity(args[0]), vector.Validity(args[1])
	for i := range result.values {
		if b[i] == 0 || !validA.Valid(i) || !validB.Valid(i) {
			continue
		}
		if a[i] == math.MinInt64 && b[i] == -1 {
			return nil, feature.ErrOverflow()
		}
		result.values[i] = a[i] / b[i]
		vector.Put(result.valid.Bytes, i, true)
	}
	return result.as(feature.Int64), nil
}

// floorDivision multiplies by the divisor's reciprocal, which is several times faster than dividing.
func floorDivision(divisor int64, remainder bool) rowwise {
	n := uint64(divisor)
	reciprocal := math.MaxUint64 / n
	divide := func(x int64) int64 {
		// For negative x, floor(x/n) is the complement of the complement's quotient.
		sign := x >> 63
		magnitude := uint64(x ^ sign)
		estimate, _ := bits.Mul64(magnitude, reciprocal)
		_, exact := bits.Sub64(magnitude-estimate*n, n, 0)
		return int64(estimate+1-exact) ^ sign
	}
	return func(w *workspace, args []arrow.Array, rows int) (arrow.Array, error) {
		result := newOutput[int64](w, rows).nullWhere(args...)
		in := vector.View[int64](args[0])
		out := result.values[:len(in)]
		if remainder {
			for i, x := range in {
				out[i] = x - divide(x)*divisor
			}
		} else {
			for i, x := range in {
				out[i] = divide(x)
			}
		}
		return result.as(feature.Int64), nil
	}
}

func bin(n int64) rowwise {
	return func(w *workspace, args []arrow.Array, rows int) (arrow.Array, error) {
		result := newOutput[int64](w, rows).nullWhere(args...)
		values, low, high := vector.View[float64](args[0]), vector.View[float64](args[1]), vector.View[float64](args[2])
		spread, width := 0.0, 0.0
		for i, x := range values {
			if high[i]-low[i] != spread {
				spread = high[i] - low[i]
				width = spread / float64(n)
			}
			switch {
			case !(spread <= math.MaxFloat64):
				if result.valid.Valid(i) {
					return nil, feature.ErrInfiniteRange()
				}
			case width > 0:
				result.values[i] = min(int64((x-low[i])/width), n-1)
			}
		}
		return result.as(feature.Int64), nil
	}
}
