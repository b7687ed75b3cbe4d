package kernels

import (
	"cmp"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/bitutil"
	"github.com/apache/arrow-go/v18/arrow/decimal128"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"fletching/feature"
	"fletching/internal/vector"
)

func comparison(fn feature.Func) rowwise {
	// passes is indexed by the sign of the difference, plus one.
	passes := [3]bool{fn != feature.FuncEqual, fn != feature.FuncLess, false}
	return func(w *workspace, args []arrow.Array, rows int) (arrow.Array, error) {
		result := newTruths(w, rows).nullWhere(args...)
		switch left := args[0].(type) {
		case *array.Int64:
			compareNumbers(result.values, left.Values(), vector.View[int64](args[1]), passes)
		case *array.Float64:
			compareNumbers(result.values, floatKeys(w, left.Values()), floatKeys(w, vector.View[float64](args[1])), passes)
		case *array.Boolean:
			compareNumbers(result.values, boolNumbers[int64](w, left).values, boolNumbers[int64](w, args[1]).values, passes)
		case *array.String:
			right := args[1].(*array.String)
			for i := range rows {
				vector.Put(result.values, i, passes[cmp.Compare(left.Value(i), right.Value(i))+1])
			}
		default:
			right := vector.View[decimal128.Num](args[1])
			for i, value := range vector.View[decimal128.Num](left) {
				vector.Put(result.values, i, passes[value.Cmp(right[i])+1])
			}
		}
		return result.as(feature.Bool), nil
	}
}

func compareNumbers(out []byte, a, b []int64, passes [3]bool) {
	for i, x := range a {
		vector.Put(out, i, passes[one(x >= b[i])+one(x > b[i])])
	}
}

// one is 1 for true, without a branch.
func one(condition bool) int {
	if condition {
		return 1
	}
	return 0
}

// known returns bitmaps of the rows where a boolean array is true, and where it is false.
func known(w *workspace, values arrow.Array) (isTrue, isFalse []byte) {
	rows, truths := values.Len(), vector.Truths(values)
	isTrue, isFalse = scratch[byte](w, (rows+7)/8), scratch[byte](w, (rows+7)/8)
	bitutil.CopyBitmap(truths.Bytes, truths.Offset, rows, isTrue, 0)
	bitutil.InvertBitmap(truths.Bytes, truths.Offset, rows, isFalse, 0)
	if validity := vector.Validity(values); validity.Bytes != nil {
		for _, bits := range [][]byte{isTrue, isFalse} {
			bitutil.BitmapAnd(bits, validity.Bytes, 0, int64(validity.Offset), bits, 0, int64(rows))
		}
	}
	return isTrue, isFalse
}

func connective(or bool) rowwise {
	return func(w *workspace, args []arrow.Array, rows int) (arrow.Array, error) {
		result := newTruths(w, rows).allNull()
		trueA, falseA := known(w, args[0])
		trueB, falseB := known(w, args[1])
		for i := range result.values {
			isTrue, isFalse := trueA[i]&trueB[i], falseA[i]|falseB[i]
			if or {
				isTrue, isFalse = trueA[i]|trueB[i], falseA[i]&falseB[i]
			}
			result.values[i], result.valid.Bytes[i] = isTrue, isTrue|isFalse
		}
		return result.as(feature.Bool), nil
	}
}

func not(w *workspace, args []arrow.Array, rows int) (arrow.Array, error) {
	result, truths := newTruths(w, rows).nullWhere(args...), vector.Truths(args[0])
	bitutil.InvertBitmap(truths.Bytes, truths.Offset, rows, result.values, 0)
	return result.as(feature.Bool), nil
}

func isNull(w *workspace, args []arrow.Array, rows int) (arrow.Array, error) {
	result := newTruths(w, rows)
	if validity := vector.Validity(args[0]); validity.Bytes != nil {
		bitutil.InvertBitmap(validity.Bytes, validity.Offset, rows, result.values, 0)
	}
	return result.as(feature.Bool), nil
}

func require(message string) rowwise {
	return func(w *workspace, args []arrow.Array, rows int) (arrow.Array, error) {
		if _, isFalse := known(w, args[0]); bitutil.CountSetBits(isFalse, 0, rows) > 0 {
			return nil, feature.ErrRequired(message)
		}
		result := newTruths(w, rows)
		memory.Set(result.values, 0xff)
		return result.as(feature.Bool), nil
	}
}

func choose(w *workspace, args []arrow.Array, rows int) (arrow.Array, error) {
	isTrue, _ := known(w, args[0])
	condition, then, otherwise := vector.Bits{Bytes: isTrue}, args[1], args[2]
	if vector.Width(then.DataType()) == 8 {
		return chooseWords(w, condition, then, otherwise), nil
	}
	indices, other := scratch[int32](w, rows), int32(vector.None)
	if otherwise.NullN() < rows {
		both, err := array.Concatenate(args[1:], w.mem)
		if err != nil {
			return nil, err
		}
		then, other = own(w, both), int32(rows)
	}
	for i := range indices {
		switch {
		case condition.Get(i):
			indices[i] = int32(i)
		case other == vector.None:
			indices[i] = vector.None
		default:
			indices[i] = other + int32(i)
		}
	}
	return w.take(then, indices)
}

func chooseWords(w *workspace, condition vector.Bits, then, otherwise arrow.Array) arrow.Array {
	result := newOutput[uint64](w, then.Len()).allNull()
	a, b := vector.View[uint64](then), vector.View[uint64](otherwise)
	for i := range result.values {
		pick := -uint64(condition.Bytes[i>>3] >> (i & 7) & 1)
		result.values[i] = a[i]&pick | b[i]&^pick
	}
	validA, validB := validBits(w, then), validBits(w, otherwise)
	for i, pick := range condition.Bytes {
		result.valid.Bytes[i] = validA[i]&pick | validB[i]&^pick
	}
	return result.as(then.DataType())
}

// validBits returns an array's validity as a bitmap that starts at bit 0.
func validBits(w *workspace, values arrow.Array) []byte {
	if buffer := vector.AllValid(w.mem, values); buffer != nil {
		return own(w, buffer).Bytes()
	}
	all := scratch[byte](w, (values.Len()+7)/8)
	memory.Set(all, 0xff)
	return all
}
