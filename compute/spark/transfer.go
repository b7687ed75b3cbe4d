package spark

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"strconv"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/ipc"

	"fletching/compute"
	"fletching/compute/sqlgen"
	"fletching/feature"
	"fletching/internal/batches"
	"fletching/internal/sparkconnect"
	"fletching/internal/vector"
	"fletching/planner"
)

func columnName(i int) string { return "c" + strconv.Itoa(i) }

// send takes a stream along with the query, and returns the SQL of its rows.
func (j *job) send(ctx context.Context, types []arrow.DataType, rows feature.Stream) (string, error) {
	names, collectors := []string{"ord"}, make([]*vector.Collector, len(types))
	defer batches.Release(collectors)
	for i, t := range types {
		names, collectors[i] = append(names, columnName(i)), vector.NewCollector(j.mem, t, 0)
	}
	var count, size int64
	err := rows(ctx, func(batch arrow.RecordBatch) error {
		for i, values := range batch.Columns() {
			collectors[i].Append(values)
		}
		if count, size = count+batch.NumRows(), size+compute.Bytes(batch); j.sent+size+8*count > planner.SendLimit {
			return errTooMuchToSend
		}
		return nil
	})
	ordinals, buffer := vector.Allocate[int64](j.mem, int(count))
	defer buffer.Release()
	for row := range ordinals {
		ordinals[row] = int64(row)
	}
	columns := make([]arrow.Array, len(names))
	defer batches.Release(columns)
	columns[0] = vector.Wrap(feature.Int64, int(count), nil, buffer)
	for i := 0; i < len(collectors) && err == nil; i++ {
		columns[i+1], err = collectors[i].Finish()
	}
	if err != nil {
		return "", err
	}
	relation, err := j.encode(names, columns)
	return "SELECT * FROM " + j.input(relation), err
}

var errTooMuchToSend = feature.Errorf(feature.Exhausted, "more than %d MiB of rows would be sent to Spark; store the source as Parquet "+
	`where Spark can read it, or declare it with a spark:// url; to write a result there, compute it with "engines": ["spark"]`, planner.SendLimit>>20)

func (j *job) sendConstants(table sqlgen.Table) (err error) {
	names, columns := make([]string, len(table.Columns)), make([]arrow.Array, len(table.Columns))
	defer batches.Release(columns)
	for i, column := range table.Columns {
		names[i], columns[i] = column.Name, vector.Literals(j.mem, column.Type, column.Values)
	}
	j.inputs[table.Name], err = j.encode(names, columns)
	return err
}

// encode writes one batch, since some releases of Spark read no more of a stream.
func (j *job) encode(names []string, columns []arrow.Array) (_ *sparkconnect.Relation, err error) {
	fields, carried := make([]arrow.Field, len(names)), make([]arrow.Array, len(names))
	defer batches.Release(carried)
	for i, values := range columns {
		fields[i] = arrow.Field{Name: names[i], Type: sqlgen.SparkCarrier(values.DataType()), Nullable: true}
		if carried[i], err = recast(j.mem, values, fields[i].Type); err != nil {
			return nil, err
		}
	}
	batch := array.NewRecordBatch(arrow.NewSchema(fields, nil), carried, int64(columns[0].Len()))
	defer batch.Release()
	var stream bytes.Buffer
	writer := ipc.NewWriter(&stream, ipc.WithSchema(batch.Schema()), ipc.WithAllocator(j.mem))
	if err := cmp.Or(writer.Write(batch), writer.Close()); err != nil {
		return nil, err
	}
	if j.sent += int64(stream.Len()); j.sent > planner.SendLimit {
		return nil, errTooMuchToSend
	}
	return sparkconnect.Sent(stream.Bytes()), nil
}

// receive streams the columns of a query in their planned types. Selecting gives the query for some expressions.
func (j *job) receive(ctx context.Context, selecting func([]string) string, types []arrow.DataType, emit func(arrow.RecordBatch) error) error {
	names := make([]string, len(types))
	for i := range names {
		names[i] = columnName(i)
	}
	return j.client.Rows(j.mem, sparkconnect.Query(selecting(names), j.inputs))(ctx, func(batch arrow.RecordBatch) (err error) {
		if int(batch.NumCols()) < len(types) {
			return fmt.Errorf("the cluster gave %d columns for %d", batch.NumCols(), len(types))
		}
		columns := make([]arrow.Array, len(types))
		defer batches.Release(columns)
		for i, t := range types {
			if columns[i], err = recast(j.mem, batch.Column(i), t); err != nil {
				return err
			}
		}
		planned := batches.New(columns, int(batch.NumRows()))
		defer planned.Release()
		return batches.Slices(planned, feature.BatchRows)(ctx, emit)
	})
}
