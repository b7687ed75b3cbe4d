package duck

/*
#include <stdlib.h>

void fletchingCallFunction(void *info, void *input, void *output);
void fletchingFreeFunction(void *handle);
*/
import "C"

import (
	"fmt"
	"runtime/cgo"
	"unsafe"

	duckdb "github.com/duckdb/duckdb-go-bindings"

	"fletching/internal/parallel"
)

// Define gives the database a function from BIGINT to BIGINT, under which a null stays null.
// Several threads may call it at once.
func (db *Database) Define(name string, compute func(int64) int64) error {
	function, bigint := duckdb.CreateScalarFunction(), duckdb.CreateLogicalType(duckdb.TypeBigInt)
	defer duckdb.DestroyScalarFunction(&function)
	defer duckdb.DestroyLogicalType(&bigint)
	duckdb.ScalarFunctionSetName(function, name)
	duckdb.ScalarFunctionAddParameter(function, bigint)
	duckdb.ScalarFunctionSetReturnType(function, bigint)
	duckdb.ScalarFunctionSetExtraInfo(function, newHandle(compute), C.fletchingFreeFunction)
	duckdb.ScalarFunctionSetFunction(function, C.fletchingCallFunction)
	if duckdb.RegisterScalarFunction(db.Conn.handle, function) == duckdb.StateError {
		return fmt.Errorf("define the function %s in DuckDB", name)
	}
	return nil
}

// newHandle returns a pointer under which DuckDB can keep a value, until it calls fletchingFreeFunction.
func newHandle(value any) unsafe.Pointer {
	handle := allocate[cgo.Handle]()
	*handle = cgo.NewHandle(value)
	return unsafe.Pointer(handle)
}

//export fletchingCallFunction
func fletchingCallFunction(info, input, output unsafe.Pointer) {
	call, chunk, to := duckdb.FunctionInfo{Ptr: info}, duckdb.DataChunk{Ptr: input}, duckdb.Vector{Ptr: output}
	err := parallel.Safely(func() error {
		compute := (*cgo.Handle)(duckdb.ScalarFunctionGetExtraInfo(call)).Value().(func(int64) int64)
		from, rows := duckdb.DataChunkGetVector(chunk, 0), int(duckdb.DataChunkGetSize(chunk))
		results := unsafe.Slice((*int64)(duckdb.VectorGetData(to)), rows)
		for i, value := range unsafe.Slice((*int64)(duckdb.VectorGetData(from)), rows) {
			results[i] = compute(value)
		}
		if validity, words := duckdb.VectorGetValidity(from), (rows+63)/64; validity != nil {
			duckdb.VectorEnsureValidityWritable(to)
			copy(unsafe.Slice((*uint64)(duckdb.VectorGetValidity(to)), words), unsafe.Slice((*uint64)(validity), words))
		}
		return nil
	})
	if err != nil {
		duckdb.ScalarFunctionSetError(call, err.Error())
	}
}

//export fletchingFreeFunction
func fletchingFreeFunction(handle unsafe.Pointer) {
	(*cgo.Handle)(handle).Delete()
	C.free(handle)
}
