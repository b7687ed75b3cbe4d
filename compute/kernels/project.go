package kernels

import (
	"context"
	"fmt"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/decimal128"
	"github.com/apache/arrow-go/v18/arrow/scalar"

	"fletching/compute"
	"fletching/feature"
	"fletching/internal/parallel"
	"fletching/planner"
)

// rowwise computes a column of so many rows from its arguments. The workspace owns the result.
type rowwise func(w *workspace, args []arrow.Array, rows int) (arrow.Array, error)

// projection is a step's compiled functions.
type projection struct {
	*workspace
	functions []rowwise
}

func compileStep(ctx context.Context, step *planner.Step, env compute.Env) (*projection, error) {
	p := &projection{newWorkspace(ctx, env), make([]rowwise, len(step.Computes))}
	for i, c := range step.Computes {
		var err error
		if p.functions[i], err = compile(p.workspace, c, int(min(step.Rows.Count, feature.BatchRows))); err != nil {
			p.Release()
			return nil, feature.Blame(c.Origin.Feature, err)
		}
	}
	return p, nil
}

func project(step *planner.Step, input feature.Stream, env compute.Env) feature.Stream {
	return func(ctx context.Context, emit func(arrow.RecordBatch) error) error {
		p, done, err := compute.Keep(env, func() (*projection, error) { return compileStep(ctx, step, env) })
		if err != nil {
			return err
		}
		defer done()
		return parallel.Map(input, env.Workers, func(ctx context.Context, batch arrow.RecordBatch) (arrow.RecordBatch, error) {
			w := &workspace{ctx: ctx, mem: env.Allocator, workers: 1}
			defer w.Release()
			values, rows := compute.ValuesOf(step.Input.Output, batch), int(batch.NumRows())
			for i, c := range step.Computes {
				var err error
				if values[c.ID], err = p.functions[i](w, values.Of(c.Args), rows); err != nil {
					return nil, feature.Blame(c.Origin.Feature, err)
				}
			}
			return values.Batch(step.Output, rows), nil
		})(ctx, emit)
	}
}

// compile returns the function of a row-wise column, for batches that usually have up to so many rows.
func compile(lasting *workspace, c *feature.Column, rows int) (rowwise, error) {
	switch op := c.Op.(type) {
	case feature.Literal:
		return literal(lasting, op.Value, c.Type, rows)
	case feature.Lookup:
		return lookup(lasting, op, c.Type), nil
	case feature.Apply:
		return function(op, c.Type)
	}
	return nil, fmt.Errorf("the arrow engine cannot compute a %T row by row", c.Op)
}

func function(op feature.Apply, result arrow.DataType) (rowwise, error) {
	switch op.Func {
	case feature.FuncAdd, feature.FuncSubtract, feature.FuncMultiply, feature.FuncDivide:
		if result.ID() == arrow.INT64 {
			return integerArithmetic(op.Func), nil
		}
		return floatArithmetic(op.Func), nil
	case feature.FuncSqrt:
		return squareRoot, nil
	case feature.FuncQuotient:
		return quotient, nil
	case feature.FuncFloorDivide, feature.FuncModulo:
		return floorDivision(op.N, op.Func == feature.FuncModulo), nil
	case feature.FuncBin:
		return bin(op.N), nil
	case feature.FuncEqual, feature.FuncLess, feature.FuncLessEqual:
		return comparison(op.Func), nil
	case feature.FuncAnd, feature.FuncOr:
		return connective(op.Func == feature.FuncOr), nil
	case feature.FuncNot:
		return not, nil
	case feature.FuncIsNull:
		return isNull, nil
	case feature.FuncRequire:
		return require(op.Text), nil
	case feature.FuncIf:
		return choose, nil
	case feature.FuncCast:
		return castTo(result), nil
	case feature.FuncNaNToNull:
		return nanToNull, nil
	case feature.FuncUTCOffset, feature.FuncSinceChange:
		return inZone(op.Text, op.Func == feature.FuncSinceChange)
	case feature.FuncMonthOfDay:
		return onIntegers(monthOfDay), nil
	case feature.FuncFirstDayOfMonth:
		return onIntegers(firstDayOfMonth), nil
	case feature.FuncUpper, feature.FuncLower, feature.FuncTrim, feature.FuncReverse:
		return onText(textFunctions[op.Func]), nil
	case feature.FuncLength:
		return textLength, nil
	case feature.FuncMatches:
		return matches(op.Text)
	}
	return nil, fmt.Errorf("the arrow engine has no function %q", op.Func)
}

// literal fills one batch with the value, and slices it for each batch after.
func literal(lasting *workspace, value any, t arrow.DataType, usual int) (rowwise, error) {
	repeat := func(w *workspace, rows int) (arrow.Array, error) {
		if value == nil {
			return own(w, array.MakeArrayOfNull(w.mem, t, rows)), nil
		}
		one := scalarOf(value, t)
		if counted, ok := one.(scalar.Releasable); ok {
			defer counted.Release()
		}
		repeated, err := scalar.MakeArrayFromScalar(one, rows, w.mem)
		if err != nil {
			return nil, err
		}
		return own(w, repeated), nil
	}
	repeated, err := repeat(lasting, usual)
	return func(w *workspace, _ []arrow.Array, rows int) (arrow.Array, error) {
		if rows > usual {
			return repeat(w, rows)
		}
		return own(w, array.NewSlice(repeated, 0, int64(rows))), nil
	}, err
}

func scalarOf(value any, t arrow.DataType) scalar.Scalar {
	if number, ok := value.(decimal128.Num); ok {
		return scalar.NewDecimal128Scalar(number, t)
	}
	if ticks, ok := value.(int64); ok && t.ID() == arrow.TIMESTAMP {
		return scalar.NewTimestampScalar(arrow.Timestamp(ticks), t)
	}
	if whole, ok := value.(int64); ok && t.ID() == arrow.INT32 {
		return scalar.NewInt32Scalar(int32(whole))
	}
	return scalar.MakeScalar(value)
}
