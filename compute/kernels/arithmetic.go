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

// floorDivide multiplies by the divisor's reciprocal, which is several times faster than dividing.
func floorDivide(x int64, divisor, reciprocal uint64) int64 {
	// For negative x, floor(x/n) is the complement of the complement's quotient.
	magnitude := uint64(x ^ x>>63)
	estimate, _ := bits.Mul64(magnitude, reciprocal)
	return (int64(estimate) + 1 + int64(magnitude-estimate*divisor-divisor)>>63) ^ x>>63
}

func floorDivideAll(out, in []int64, divisor uint64, remainder bool) {
	out, reciprocal := out[:len(in)], math.MaxUint64/divisor
	if remainder {
		for i, x := range in {
			out[i] = x - floorDivide(x, divisor, reciprocal)*int64(divisor)
		}
		return
	}
	for i, x := range in {
		out[i] = floorDivide(x, divisor, reciprocal)
	}
}

func floorDivision(divisor int64, remainder bool) rowwise {
	return func(w *workspace, args []arrow.Array, rows int) (arrow.Array, error) {
		result := newOutput[int64](w, rows).nullWhere(args...)
		floorDivideAll(result.values, vector.View[int64](args[0]), uint64(divisor), remainder)
		return result.as(feature.Int64), nil
	}
}

func bin(n int64) rowwise {
	return func(w *workspace, args []arrow.Array, rows int) (arrow.Array, error) {
		result := newOutput[int64](w, rows).nullWhere(args...)
		if !binAll(result.values, vector.View[float64](args[0]), vector.View[float64](args[1]), vector.View[float64](args[2]), n, result.valid) {
			return nil, feature.ErrInfiniteRange()
		}
		return result.as(feature.Int64), nil
	}
}

func binAll(out []int64, values, low, high []float64, n int64, valid vector.Bits) (finite bool) {
	values, low, high = values[:len(out)], low[:len(out)], high[:len(out)]
	for i := range out {
		switch width := (high[i] - low[i]) / float64(n); {
		case width > 0 && width <= math.MaxFloat64:
			out[i] = min(int64((values[i]-low[i])/width), n-1)
		case width != 0 && valid.Valid(i):
			return false
		}
	}
	return true
}
