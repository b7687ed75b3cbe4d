package duckdb

import (
	"context"
	"errors"
	"regexp"

	"github.com/apache/arrow-go/v18/arrow"

	"fletching/feature"
	"fletching/internal/duck"
)

var errMisaligned = errors.New("DuckDB's result does not line up with its input")

var (
	overflow = regexp.MustCompile(`^Overflow (in|on) |out of range for the destination type INT64`)
	// generatedNames are the parts of a message that would show the query's names rather than the user's.
	generatedNames = regexp.MustCompile(` when casting from source column .*| in expression \(.*`)
)

// exhausted gives DuckDB's lack of memory or disk its code, and leaves other errors alone.
func exhausted(err error) error {
	if failure, ok := errors.AsType[*duck.Error](err); ok && failure.Kind == "Out of Memory" {
		return feature.Errorf(feature.Exhausted, "DuckDB ran out of memory or spill space (%s); "+
			"raise the memory budget, or ask for fewer rows or features", failure.Summary())
	}
	return err
}

// explain turns a failure of the query into the error that every engine gives for it.
func (r *run) explain(ctx context.Context, conn *duck.Conn, err error) error {
	failure, ok := errors.AsType[*duck.Error](exhausted(err))
	if !ok {
		return exhausted(err)
	}
	if fault := r.query.Fault(failure.Message); fault != nil {
		return fault
	}
	culprit := r.query.Culprit(func(sql string) bool {
		again, failed := errors.AsType[*duck.Error](conn.Chunks(sql)(ctx, func(arrow.RecordBatch) error { return nil }))
		if failed {
			failure = again
		}
		return failed
	})
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case culprit == nil:
		return err
	}
	fault := r.query.Fault(failure.Message)
	switch {
	case fault != nil:
	case overflow.MatchString(failure.Message):
		fault = feature.ErrOverflow()
	default:
		fault = feature.Errorf(feature.BadData, "%s", generatedNames.ReplaceAllString(failure.Summary(), ""))
	}
	return feature.Blame(culprit.Origin.Feature, fault)
}
