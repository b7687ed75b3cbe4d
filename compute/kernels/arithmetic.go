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
		result := newFullOutput[float64](w, rows).nullWhere(args...)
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
	result := newFullOutput[float64](w, rows).nullWhere(args...)
	for i, value := range vector.View[float64](args[0]) {
		result.values[i] = math.Sqrt(value)
	}
	return result.as(feature.Float64), nil
}

func integerArithmetic(fn feature.Func) rowwise {
	return func(w *workspace, args []arrow.Array, rows int) (arrow.Array, error) {
		result := newFullOutput[int64](w, rows).nullWhere(args...)
		out, a, b := result.values, vector.View[int64](args[0]), vector.View[int64](args[1])
		if combine(fn, out, a, b) {
			// An overflow under a null does not count.
			for i := range out {
				if result.valid.Valid(i) && combine(fn, out[i:i+1], a[i:], b[i:]) {
					return nil, feature.ErrOverflow()
				}
			}
		}
		return result.as(feature.Int64), nil
	}
}

func combine(fn feature.Func, out, a, b []int64) (overflowed bool) {
	a, b = a[:len(out)], b[:len(out)]
	var faults int64
	switch fn {
	case feature.FuncAdd:
		for i, x := range a {
			sum := x + b[i]
			out[i], faults = sum, faults|(x^sum)&(b[i]^sum)
		}
		return faults < 0
	case feature.FuncSubtract:
		for i, x := range a {
			difference := x - b[i]
			out[i], faults = difference, faults|(x^b[i])&(x^difference)
		}
		return faults < 0
	}
	for i, x := range a {
		y := b[i]
		high, low := bits.Mul64(uint64(x), uint64(y))
		// The signed product fits if its top half only repeats its sign.
		out[i], faults = int64(low), faults|((int64(high)-x>>63&y-y>>63&x)^int64(low)>>63)
	}
	return faults != 0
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

// floorDivideAll multiplies by the divisor's reciprocal, which is several times faster than
// dividing. Rounded up to 64 bits, the reciprocal is exact for all 63-bit numbers.
func floorDivideAll(out, in []int64, divisor int64, remainder bool) {
	shift := uint(bits.Len64(uint64(divisor-1))-1) & 63
	reciprocal, _ := bits.Div64(1<<shift, 0, uint64(divisor))
	reciprocal++
	divide := func(x int64) int64 {
		// For negative x, floor(x/n) is the complement of the complement's quotient.
		high, _ := bits.Mul64(uint64(x^x>>63), reciprocal)
		return int64(high>>shift) ^ x>>63
	}
	if out = out[:len(in)]; remainder {
		for i, x := range in {
			out[i] = x - divide(x)*divisor
		}
		return
	}
	for i, x := range in {
		out[i] = divide(x)
	}
}

func floorDivision(divisor int64, remainder bool) rowwise {
	return func(w *workspace, args []arrow.Array, rows int) (arrow.Array, error) {
		result := newFullOutput[int64](w, rows).nullWhere(args...)
		floorDivideAll(result.values, vector.View[int64](args[0]), divisor, remainder)
		return result.as(feature.Int64), nil
	}
}

func bin(n int64) rowwise {
	return func(w *workspace, args []arrow.Array, rows int) (arrow.Array, error) {
		result := newFullOutput[int64](w, rows).nullWhere(args...)
		if !binAll(result.values, vector.View[float64](args[0]), vector.View[float64](args[1]), vector.View[float64](args[2]), n, result.valid) {
			return nil, feature.ErrInfiniteRange()
		}
		return result.as(feature.Int64), nil
	}
}

func binAll(out []int64, values, low, high []float64, n int64, valid vector.Bits) (finite bool) {
	values, low, high = values[:len(out)], low[:len(out)], high[:len(out)]
	for i, count := 0, float64(n); i < len(out); {
		from, to := low[i], high[i]
		width := (to - from) / count
		if !(width > 0 && width <= math.MaxFloat64) {
			if width != 0 && valid.Valid(i) {
				return false
			}
			out[i], i = 0, i+1
			continue
		}
		// The range is mostly the same for all rows. Values lie outside it where it was fitted on others.
		for ; i < len(out) && low[i] == from && high[i] == to; i++ {
			switch bin := (values[i] - from) / width; {
			case bin <= 0:
				out[i] = 0
			case bin < count:
				out[i] = int64(bin)
			default:
				out[i] = n - 1
			}
		}
	}
	return true
}
