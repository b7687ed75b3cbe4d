package kernels

import (
	"context"
	"math"
	"unsafe"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"fletching/compute"
	"fletching/feature"
	"fletching/internal/batches"
	"fletching/internal/parallel"
	"fletching/internal/vector"
	"fletching/planner"
)

// summary is what a mergeable statistic keeps of one batch.
type summary struct {
	count   int64
	sum     float64
	total   wide
	moments moments
}

var summaryType = &arrow.FixedSizeBinaryType{ByteWidth: int(unsafe.Sizeof(summary{}))}

// totals reduces all rows to one without holding them. Each batch is summarised on its own:
// by the statistic itself where that picks a value, otherwise by a summary.
func totals(step *planner.Step, input feature.Stream, env compute.Env) feature.Stream {
	summarised := parallel.Map(input, env.Workers, func(ctx context.Context, batch arrow.RecordBatch) (arrow.RecordBatch, error) {
		w := newWorkspace(ctx, env).child(1)
		defer w.Release()
		values, parts := compute.ValuesOf(step.Input.Output, batch), make([]arrow.Array, len(step.Computes))
		for i, c := range step.Computes {
			var err error
			if parts[i], err = summarise(w, c, values, batch.NumRows()); err != nil {
				return nil, err
			}
		}
		return batches.New(parts, 1), nil
	})
	return func(ctx context.Context, emit func(arrow.RecordBatch) error) error {
		columns := make([]*feature.Column, len(step.Computes))
		for i, c := range step.Computes {
			if columns[i] = c; !picksValue(c.Op.(feature.Aggregate).Statistic.Kind) {
				columns[i] = &feature.Column{ID: c.ID, Type: summaryType}
			}
		}
		held, err := compute.Gather(ctx, columns, 0, summarised, env)
		if err != nil {
			return err
		}
		w := newWorkspace(ctx, env)
		defer w.Release()
		if own(w, held).Rows == 0 {
			return nil
		}
		for _, c := range step.Computes {
			if held.Values[c.ID], err = mergeSummaries(w, c, held.Values[c.ID]); err != nil {
				return feature.Blame(c.Origin.Feature, err)
			}
		}
		return batches.Emit(held.Values.Batch(step.Output, 1), emit)
	}
}

func picksValue(kind feature.Kind) bool {
	return kind == feature.Min || kind == feature.Max || kind == feature.First || kind == feature.Last
}

func pickFromAll(w *workspace, c *feature.Column, values arrow.Array) (arrow.Array, error) {
	statistic := c.Op.(feature.Aggregate).Statistic
	return aggregate(w, statistic, newSeries(w, values), wholeRuns([]int32{0, int32(values.Len())}), c.Type)
}

// extremeFloat is a short cut for the usual case, on which a stream's first batch waits. It gives up at a NaN.
func extremeFloat(values []float64, greatest bool) int32 {
	sign, least, position := float64(1-2*one(greatest)), math.Inf(1), vector.None
	for i := 0; ; i++ {
		for i < len(values) && values[i]*sign > least {
			i++
		}
		if i == len(values) {
			return int32(position)
		} else if math.IsNaN(values[i]) {
			return vector.None
		}
		least, position = values[i]*sign, i
	}
}

// sumOf keeps four sums, so that no addition waits for the one before.
func sumOf[T float32 | float64](values []T) T {
	var a, b, c, d T
	for ; len(values) >= 4; values = values[4:] {
		a, b, c, d = a+values[0], b+values[1], c+values[2], d+values[3]
	}
	for _, value := range values {
		a += value
	}
	return a + b + (c + d)
}

func summarise(w *workspace, c *feature.Column, values compute.Values, rows int64) (arrow.Array, error) {
	kind := c.Op.(feature.Aggregate).Statistic.Kind
	if picksValue(kind) {
		return pickFromAll(w, c, values[c.Args[0].ID])
	}
	result := newOutput[summary](w, 1)
	part := &result.values[0]
	if part.count = rows; kind != feature.Size {
		// No frame is counted here, so the series needs no running count.
		s := &series{Array: values[c.Args[0].ID], validity: vector.Validity(values[c.Args[0].ID]), memory: w}
		part.count -= int64(s.NullN())
		switch {
		case kind == feature.Count:
		case c.Type.ID() != arrow.FLOAT64:
			words := exact{s.zeroed(), c.Type.ID() == arrow.DECIMAL128}
			for position := range int32(rows) {
				part.total.add(words.at(position))
			}
		case kind == feature.Sum || kind == feature.Mean:
			part.sum = sumOf(vector.Reinterpret[float64](s.zeroed()))
		default:
			for position, value := range vector.View[float64](s) {
				if s.validity.Valid(position) {
					part.moments.add(value)
				}
			}
		}
	}
	return result.as(summaryType), nil
}

func mergeSummaries(w *workspace, c *feature.Column, parts arrow.Array) (arrow.Array, error) {
	kind := c.Op.(feature.Aggregate).Statistic.Kind
	if picksValue(kind) {
		return pickFromAll(w, c, parts)
	}
	var all summary
	for _, part := range vector.View[summary](parts) {
		all.count, all.sum = all.count+part.count, all.sum+part.sum
		all.total.add(part.total)
		all.moments.merge(part.moments)
	}
	result := newOutput[[2]uint64](w, 1)
	words := vector.Reinterpret[uint64](result.values)
	ddof, root := spreadOf(kind)
	switch variance := all.moments.variance(float64(ddof)); {
	case kind == feature.Count || kind == feature.Size:
		words[0] = uint64(all.count)
	case all.count <= int64(ddof):
		return own(w, array.MakeArrayOfNull(w.mem, c.Type, 1)), nil
	case c.Type.ID() != arrow.FLOAT64:
		if !(exact{words, c.Type.ID() == arrow.DECIMAL128}).set(0, all.total) {
			return nil, feature.ErrOverflow()
		}
	case kind == feature.Sum:
		words[0] = math.Float64bits(all.sum)
	case kind == feature.Mean:
		words[0] = math.Float64bits(all.sum / float64(all.count))
	case root:
		words[0] = math.Float64bits(math.Sqrt(variance))
	default:
		words[0] = math.Float64bits(variance)
	}
	return result.as(c.Type), nil
}
