"""Turns what a function returns into Arrow data of the planned types, or says why it cannot be."""

import base64
import typing
from collections.abc import Iterator, Mapping
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from functools import lru_cache
from typing import Any

import pyarrow as pa

from fletching._tables import as_labels, columns_of, exactly, is_labelled
from fletching.worker.arguments import name_of, unwrap
from fletching.worker.faults import Fault, text_of
from fletching.worker.order import in_row_order

# The name of a result's column, where it has no parts.
WHOLE = ""
MAX_DIGITS = 38
PLAIN_TYPES = {
    bool: pa.bool_(),
    int: pa.int64(),
    float: pa.float64(),
    str: pa.string(),
    bytes: pa.binary(),
    date: pa.date32(),
    time: pa.time64("us"),
    timedelta: pa.duration("us"),
}
TYPE_NAMES = {
    "text": "string",
    "date": "date32",
    "timestamp": "timestamp[us]",
    "timestamp_micros": "timestamp[us]",
    "timestamp_millis": "timestamp[ms]",
}


def schema_text(schema: pa.Schema | None) -> str | None:
    return None if schema is None else base64.b64encode(schema.serialize()).decode()


@lru_cache
def read_schema(text: str) -> pa.Schema:
    return pa.ipc.read_schema(pa.py_buffer(base64.b64decode(text)))


def declared_type(given: Any) -> pa.DataType:
    """The type that a name, a class such as float, or a pyarrow type stands for."""
    if isinstance(given, pa.DataType):
        return plain(given)
    try:
        if isinstance(given, str):
            return plain(pa.type_for_alias(TYPE_NAMES.get(given.lower(), given)))
        return PLAIN_TYPES[given] if given in PLAIN_TYPES else pa.from_numpy_dtype(given)
    except (ValueError, TypeError, NotImplementedError):
        raise Fault(f'its type {given!r} is unknown; use a name such as "double", or a pyarrow type') from None


def declared_schema(given: Any, annotation: Any, by_value: bool) -> pa.Schema | None:
    """The result's columns, if `type` or an annotation such as list[float] or NDArray[np.int32] gives them."""
    if isinstance(given, pa.Schema):
        given = dict(zip(given.names, given.types, strict=True))
    if given is not None:
        parts = given if isinstance(given, Mapping) else {WHOLE: given}
        return pa.schema({str(name): declared_type(part) for name, part in parts.items()})
    item, members = unwrap(annotation)[0], typing.get_args(unwrap(annotation)[0])
    if name_of(item) == "numpy.ndarray" and members and not by_value:
        item = next(iter(typing.get_args(members[-1])), None)
        exact = name_of(item).startswith("numpy.") and name_of(item)[-1].isdigit() and "time" not in name_of(item)
        return pa.schema({WHOLE: declared_type(item)}) if exact else None
    if not by_value:
        item = unwrap(members[0])[0] if name_of(item) == "builtins.list" and members else None
    return pa.schema({WHOLE: PLAIN_TYPES[item]}) if isinstance(item, type) and item in PLAIN_TYPES else None


def plain(kind: pa.DataType) -> pa.DataType:
    """The type, among those that the server computes on, that holds the same values."""
    is_ = pa.types
    if isinstance(kind, pa.BaseExtensionType):
        return plain(kind.storage_type)
    if is_.is_dictionary(kind):
        return plain(kind.value_type)
    if is_.is_large_string(kind) or is_.is_string_view(kind):
        return pa.string()
    if is_.is_large_binary(kind) or is_.is_binary_view(kind):
        return pa.binary()
    if is_.is_decimal(kind) and kind.precision <= MAX_DIGITS:
        return pa.decimal128(kind.precision, kind.scale)
    if is_.is_list(kind) or is_.is_large_list(kind) or is_.is_fixed_size_list(kind):
        return pa.list_(plain(kind.value_type))
    if is_.is_struct(kind):
        return pa.struct([(field.name, plain(field.type)) for field in kind])
    return {pa.float16(): pa.float32(), pa.date64(): pa.date32()}.get(kind, kind)


def inferred_schema(table: pa.Table) -> pa.Schema:
    """The types that a sample suggests, with room for longer decimals."""
    kinds = map(plain, table.schema.types)
    roomy = [pa.decimal128(MAX_DIGITS, kind.scale) if pa.types.is_decimal128(kind) else kind for kind in kinds]
    return pa.schema(zip(table.column_names, roomy, strict=True))


def to_column(values: Any) -> pa.ChunkedArray:
    """NaN is how pandas, NumPy and lists spell a null."""
    library = name_of(type(values))
    if library == "polars.Series":
        values = values.to_arrow()
    elif is_labelled(getattr(values, "dtype", None)):
        values = as_labels(values)
    elif library == "numpy.MaskedArray" and values.dtype.kind == "f":
        values = values.filled(float("nan"))
    elif isinstance(values, Iterator | range):
        values = list(values)
    if not isinstance(values, pa.Array | pa.ChunkedArray):
        if isinstance(values, str | bytes | set | Mapping) or not getattr(values, "ndim", hasattr(values, "__len__")):
            raise Fault(f"it returned {'None' if values is None else f'one {type(values).__name__}'}, not a column")
        try:
            values = pa.array(exactly(values, "a column"), from_pandas=may_hold_nan(values))
        except (pa.ArrowException, OverflowError) as error:
            raise Fault(f"it returned values that have no one Arrow type: {text_of(error)}") from None
    return pa.chunked_array([values]) if isinstance(values, pa.Array) else values


def may_hold_nan(values: Any) -> bool:
    """Arrow's own search for NaN takes ten times as long as NumPy's minimum, which passes one on."""
    if not name_of(type(getattr(values, "dtype", None))).startswith("numpy.Float") or not len(values):
        return True
    least = values.__array__().min()
    return bool(least != least)


def parts_of(result: Any) -> dict[Any, Any] | None:
    """The columns of a table in any of its forms, or None for anything else."""
    library = name_of(type(result))
    if library == "polars.LazyFrame":
        return parts_of(result.collect())
    if library == "polars.DataFrame":
        result = result.to_arrow()
    if isinstance(result, pa.RecordBatchReader):
        result = result.read_all()
    if library == "pandas.DataFrame":
        return distinct(list(result.items()))
    if isinstance(result, pa.Table | pa.RecordBatch):
        return distinct(list(zip(result.column_names, result.columns, strict=True)))
    if library == "numpy.ndarray" and result.ndim == 2:
        return dict(enumerate(result.T))
    if isinstance(result, tuple):
        return dict(zip(getattr(result, "_fields", range(len(result))), result, strict=True))
    first = next((row for row in result if row is not None), None) if isinstance(result, list) else None
    if hasattr(first, "_asdict"):
        return parts_of([row and row._asdict() for row in result])
    if isinstance(first, Mapping):
        return columns_of([row or {} for row in result])
    return dict(result) if isinstance(result, Mapping) else None


def distinct(columns: list[tuple[Any, Any]]) -> dict[Any, Any]:
    if len(parts := dict(columns)) < len(columns):
        raise Fault("it returned two columns of one name")
    return parts


def to_table(result: Any, planned: pa.Schema | None = None) -> pa.Table:
    """What a reader, a generator or a step returned. A pandas index that has a name is a column."""
    if name_of(type(result)) == "pandas.DataFrame" and any(result.index.names):
        result = result.reset_index()
    result = list(result) if isinstance(result, Iterator) else result
    if not (parts := parts_of(result)):
        # An empty list of rows names no columns, nor does a frame that is made of one.
        if planned is not None and hasattr(result, "__len__") and len(result) == 0:
            return planned.empty_table()
        raise Fault(f"it returned {type(result).__name__}, not a table with at least one column")
    columns = {str(name): to_column(values) for name, values in parts.items()}
    if len(lengths := {len(column) for column in columns.values()}) > 1:
        raise Fault(f"it returned columns of different lengths, from {min(lengths)} to {max(lengths)}")
    return pa.table(columns)


def to_result(result: Any, inputs: pa.Table, planned: pa.Schema | None) -> pa.Table:
    """What a feature's function returned for some inputs."""
    rows = inputs.num_rows
    single = planned is not None and planned.names == [WHOLE] and isinstance(result, list)
    parts = None if single else parts_of(result)
    if planned is not None and parts is not None and isinstance(result, list):
        # A key that all of these rows lack is null, as it would be beside rows that have it.
        parts = {name: [None] * rows for name in planned.names} | {str(name): it for name, it in parts.items()}
    if parts is not None and (not parts or WHOLE in parts):
        raise Fault("it returned a table without columns, or with one that has no name")
    columns = {}
    for name, values in (parts or {WHOLE: result}).items():
        column = to_column(in_row_order(values, inputs) if name_of(type(values)) == "pandas.Series" else values)
        if len(column) != rows:
            raise Fault(f"it returned {len(column)} values for {rows} rows; a feature's length is that of its inputs")
        columns[str(name)] = column
    return pa.table(columns)


def is_number(kind: pa.DataType) -> bool:
    return bool(pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind))


def is_alike(actual: pa.DataType, planned: pa.DataType, declared: bool) -> bool:
    """Whether a checked cast keeps the values. Only a declared type may round them."""
    is_ = pa.types
    if is_.is_null(actual) or actual == planned:
        return True
    if is_number(actual) and is_number(planned):
        if is_.is_decimal(actual) != is_.is_decimal(planned) and (is_.is_floating(actual) or is_.is_floating(planned)):
            return declared
        return declared or planned != pa.float32() or is_.is_integer(actual)
    if actual.id != planned.id:
        return False
    if is_.is_list(actual):
        return is_alike(actual.value_type, planned.value_type, declared)
    if is_.is_struct(actual):
        return actual.names == planned.names and all(
            is_alike(a.type, p.type, declared) for a, p in zip(actual, planned, strict=True)
        )
    return not is_.is_timestamp(actual) or (actual.tz is None) == (planned.tz is None)


def conform(table: pa.Table, planned: pa.Schema, declared: bool) -> pa.Table:
    basis = "it declares" if declared else "a trial on other rows gave"
    if planned.names != table.column_names and table.column_names == [WHOLE] and is_blank(table):
        table = pa.table(dict.fromkeys(planned.names, table[WHOLE]))
    if sorted(table.column_names) != sorted(planned.names):
        raise Fault(f"it returned {spell_parts(table.column_names)}, but {basis} {spell_parts(planned.names)}")
    columns = []
    for field in planned:
        column = table[field.name]
        if (converted := convert(column, field.type, declared)) is None:
            actual, part = str(plain(column.type)), f" in its part {field.name}" if field.name else ""
            fix = "" if declared else f"; declare the type in its decorator{example(field.name, actual)}"
            raise Fault(
                f"it returned values of type {actual}{part}, but {basis} {field.type}{fix}",
                declared=str(field.type),
                actual=actual,
            )
        columns.append(converted)
    return pa.table(columns, schema=planned)


def example(part: str, kind: str) -> str:
    if not kind.isalnum():
        return ", as a pyarrow type"
    return f', as in type={{"{part}": "{kind}", ...}}' if part else f', as in type="{kind}"'


def convert(column: pa.ChunkedArray, planned: pa.DataType, declared: bool) -> pa.ChunkedArray | None:
    if column.type == planned:
        return column
    if column.null_count == len(column):
        return pa.chunked_array([pa.nulls(len(column), planned)])
    if not is_alike(plain(column.type), planned, declared):
        return None
    try:
        if pa.types.is_dictionary(column.type):
            return pa.chunked_array([chunk.dictionary.cast(planned).take(chunk.indices) for chunk in column.chunks])
        return column.cast(planned)
    except pa.ArrowException:
        return None


def is_blank(table: pa.Table) -> bool:
    return all(column.null_count == len(column) for column in table.columns)


def spell_parts(names: list[str]) -> str:
    return "one column" if names == [WHOLE] else f"the parts {', '.join(names[:10])}" + ", …" * (len(names) > 10)


def invented_rows(schema: pa.Schema) -> pa.Table:
    """A few plausible rows, for a trial where there are no real ones."""

    def values(kind: pa.DataType) -> pa.Array:
        numbers = pa.array([1, 2, 3])
        if pa.types.is_floating(kind):
            return pa.array([1.5, 2.25, 3.75]).cast(kind)
        if pa.types.is_decimal(kind):
            return pa.array([Decimal(n).scaleb(-kind.scale) for n in (1, 2, 3)], kind)
        if pa.types.is_timestamp(kind) or pa.types.is_date(kind):
            return pa.array([datetime(2024, 1, day) for day in (1, 2, 3)]).cast(kind)
        if pa.types.is_list(kind):
            return pa.array([values(kind.value_type).to_pylist()] * 3, kind)
        try:
            return numbers.cast(kind)
        except pa.ArrowException:
            return pa.nulls(3, kind)

    return pa.table([values(field.type) for field in schema], names=schema.names)
