package duck

/*
void fletchingBindTap(void *info);
void fletchingStartTap(void *info);
void fletchingReadTap(void *info, void *output);
void fletchingFreeFunction(void *handle);
*/
import "C"

import (
	"context"
	"errors"
	"runtime/cgo"
	"strconv"
	"unsafe"

	"github.com/apache/arrow-go/v18/arrow"
	duckdb "github.com/duckdb/duckdb-go-bindings"

	"fletching/internal/batches"
)

// Tap is a connection with a table function that yields one batch after another, in place. Nothing is
// copied into a table, and a [Statement] is planned only once. It may name the function only once.
type Tap struct {
	*Conn
	// Function names the table function. Its columns are c0, c1 and so on.
	Function string
	chunks   []duckdb.DataChunk
	next     int
}

// Tap opens a further connection, which the caller closes before the database.
func (db *Database) Tap(ctx context.Context) (*Tap, error) {
	conn, err := db.Connect(ctx)
	if err != nil {
		return nil, err
	}
	tap, function := &Tap{Conn: conn, Function: "tap" + strconv.FormatInt(db.taps.Add(1), 10)}, duckdb.CreateTableFunction()
	defer duckdb.DestroyTableFunction(&function)
	duckdb.TableFunctionSetName(function, tap.Function)
	duckdb.TableFunctionSetExtraInfo(function, newHandle(tap), C.fletchingFreeFunction)
	duckdb.TableFunctionSetBind(function, C.fletchingBindTap)
	duckdb.TableFunctionSetInit(function, C.fletchingStartTap)
	duckdb.TableFunctionSetFunction(function, C.fletchingReadTap)
	if duckdb.RegisterTableFunction(conn.handle, function) == duckdb.StateError {
		conn.Close()
		return nil, errors.New("define a table function in DuckDB")
	}
	return tap, nil
}

// With calls use while the function yields a batch, which has rows, columns, and the types of all before it.
// Only then can a statement that names the function be prepared or run.
func (t *Tap) With(ctx context.Context, batch arrow.RecordBatch, use func() error) error {
	defer func() {
		for i := range t.chunks {
			duckdb.DestroyDataChunk(&t.chunks[i])
		}
		t.chunks = t.chunks[:0]
	}()
	err := batches.Slices(batch, int64(duckdb.VectorSize()))(ctx, func(part arrow.RecordBatch) error {
		chunk, err := t.chunkFromArrow(ctx, part)
		if err == nil {
			t.chunks = append(t.chunks, chunk)
		}
		return err
	})
	if err != nil {
		return err
	}
	return use()
}

func tapAt(handle unsafe.Pointer) *Tap { return (*cgo.Handle)(handle).Value().(*Tap) }

//export fletchingBindTap
func fletchingBindTap(info unsafe.Pointer) {
	call := duckdb.BindInfo{Ptr: info}
	tap := tapAt(duckdb.BindGetExtraInfo(call))
	if len(tap.chunks) == 0 {
		duckdb.BindSetError(call, tap.Function+" has no batch")
		return
	}
	for i := range duckdb.DataChunkGetColumnCount(tap.chunks[0]) {
		logical := duckdb.VectorGetColumnType(duckdb.DataChunkGetVector(tap.chunks[0], i))
		duckdb.BindAddResultColumn(call, "c"+strconv.Itoa(int(i)), logical)
		duckdb.DestroyLogicalType(&logical)
	}
}

//export fletchingStartTap
func fletchingStartTap(info unsafe.Pointer) {
	tapAt(duckdb.InitGetExtraInfo(duckdb.InitInfo{Ptr: info})).next = 0
}

//export fletchingReadTap
func fletchingReadTap(info, output unsafe.Pointer) {
	tap, to := tapAt(duckdb.FunctionGetExtraInfo(duckdb.FunctionInfo{Ptr: info})), duckdb.DataChunk{Ptr: output}
	if tap.next >= len(tap.chunks) {
		return
	}
	from := tap.chunks[tap.next]
	tap.next++
	for i := range duckdb.DataChunkGetColumnCount(from) {
		duckdb.VectorReferenceVector(duckdb.DataChunkGetVector(to, i), duckdb.DataChunkGetVector(from, i))
	}
	duckdb.DataChunkSetSize(to, duckdb.DataChunkGetSize(from))
}
