"""Converts users' tables to Arrow and back. pandas and Polars are imported only if the user asks for them."""

import sys
from collections.abc import Callable, Mapping, Sequence
from datetime import date, datetime
from typing import Any, Literal, TypeAlias

import pyarrow as pa

from fletching.errors import RequestError

Output: TypeAlias = Literal["arrow", "pandas", "polars"]

_KINDS = "a pandas, Polars or PyArrow table, a dict of columns, or a list of dicts"
_SAFE = {int, str, bool, type(None)}


def to_table(rows: Any, schema: pa.Schema | None = None) -> pa.Table:
    if isinstance(rows, pa.Table) and schema is None:
        return rows
    if _is_series(rows):
        raise TypeError("a Series may be a row or a column; give its to_dict() for a row, or its to_frame()")
    try:
        if schema is not None and isinstance(rows, list | tuple) and not rows:
            return schema.empty_table()
        if isinstance(rows, Mapping | list | tuple):
            return _from_columns(_exact_columns(rows, schema), schema)
        table = _from_frame(rows)
        return table if schema is None else table.select(schema.names).cast(schema)
    except (pa.ArrowException, KeyError, OverflowError) as error:
        raise RequestError(f"the rows do not make a table: {'; '.join(map(str, error.args))}") from None


def to_batch(rows: Any, schema: pa.Schema | None) -> pa.RecordBatch:
    """Is quick for what live calls bring most."""
    if type(rows) is pa.RecordBatch and (schema is None or rows.schema == schema):
        return rows
    if type(rows) is dict:
        try:
            return pa.RecordBatch.from_pydict(_exact_columns(rows, schema), schema)
        except (pa.ArrowException, KeyError, OverflowError, TypeError):
            pass  # Chunked columns, or a fault that to_table names.
    table = to_table(rows, schema)
    return pa.RecordBatch.from_arrays([column.combine_chunks() for column in table.columns], schema=table.schema)


def _from_columns(columns: Mapping[str, Any], schema: pa.Schema | None) -> pa.Table:
    try:
        return pa.Table.from_pydict(columns, schema)
    except pa.ArrowException:
        # Values that came out of pandas spell a null as NaN, NaT or NA, whatever their type.
        nulled = {name: pa.array(it, from_pandas=True) for name, it in columns.items() if isinstance(it, list)}
        return pa.Table.from_pydict({**columns, **{name: it.to_pylist() for name, it in nulled.items()}}, schema)


def _exact_columns(rows: Any, schema: pa.Schema | None) -> Mapping[str, Any]:
    return {name: exactly(values, name, schema) for name, values in _columns(rows).items()}


def exactly(values: Any, name: str, schema: pa.Schema | None = None) -> Any:
    """Prepares a list for pyarrow, which would silently cut 1.5 to an integer, and a time to the date before it."""
    if not isinstance(values, list | tuple) or (kinds := set(map(type, values))) <= _SAFE:
        return values
    if any(issubclass(kind, date) for kind in kinds):
        # pandas' NaT is a datetime, and differs from itself.
        values = [None if isinstance(it, date) and it != it else it for it in values]
        if len(forms := {_form_of(it) for it in values if isinstance(it, date)}) > 1:
            raise pa.ArrowInvalid(f"{name} mixes {' and '.join(sorted(forms))}; give one kind")
    elif (
        schema is not None and (at := schema.get_field_index(name)) >= 0 and pa.types.is_integer(schema.field(at).type)
    ):
        # An array is cast with a check.
        return pa.array(values, from_pandas=True)
    return values


def _form_of(value: date) -> str:
    if not isinstance(value, datetime):
        return "dates"
    return "times without a zone" if value.tzinfo is None else "times with a zone"


def _columns(rows: Any) -> Mapping[str, Any]:
    if isinstance(rows, Mapping):
        if set(map(type, rows.values())) == {list}:
            return rows
        if tables := [name for name, value in rows.items() if hasattr(type(value), "columns")]:
            raise TypeError(f"{tables[0]!r} is a table, not a column; give named tables as data={{...}}")
        indexes = [value.index for value in rows.values() if _is_series(value)]
        if not all(index.equals(indexes[0]) for index in indexes[1:]):
            raise RequestError(
                "its pandas columns have different indexes; line them up in a DataFrame, or give their values"
            )
        length = next((len(value) for value in rows.values() if _is_column(value)), 1)
        return {name: _column(value) if _is_column(value) else [value] * length for name, value in rows.items()}
    if not all(isinstance(row, Mapping) for row in rows):
        raise TypeError(f"a list of bare values is not a table; give {_KINDS}")
    return columns_of(rows)


def columns_of(rows: Sequence[Mapping[str, Any]]) -> dict[str, list[Any]]:
    """pyarrow would take the names from the first row alone."""
    return {name: [row.get(name) for row in rows] for name in dict.fromkeys(name for row in rows for name in row)}


def _is_column(value: Any) -> bool:
    return hasattr(value, "__len__") and not isinstance(value, str | bytes | Mapping)


def _is_series(value: Any) -> bool:
    return isinstance(value, getattr(sys.modules.get("pandas"), "Series", ()))


def _column(values: Any) -> Any:
    if is_labelled(getattr(values, "dtype", None)):
        return as_labels(values)
    # pyarrow would read a Polars series through NumPy, which has no nulls.
    return values.to_arrow() if hasattr(type(values), "to_arrow") else values


def is_labelled(dtype: Any) -> bool:
    """Whether pandas holds intervals or periods, which mean little as the numbers that Arrow would keep."""
    kind = type(getattr(getattr(dtype, "categories", None), "dtype", dtype))
    return kind.__name__ in ("IntervalDtype", "PeriodDtype")


def as_labels(values: Any) -> Any:
    import pandas as pd

    return pd.Categorical(values).rename_categories(str)


def _from_frame(frame: Any) -> pa.Table:
    pandas, polars = sys.modules.get("pandas"), sys.modules.get("polars")
    if pandas and isinstance(frame, pandas.DataFrame):
        # A named index is data, as after set_index. An unnamed one only numbers the rows.
        named = [name for name in frame.index.names if name is not None and name not in frame.columns]
        frame = frame.reset_index(named) if named else frame.copy(deep=False)
        for position, dtype in enumerate(frame.dtypes):
            if is_labelled(dtype):
                frame.isetitem(position, as_labels(frame.iloc[:, position]))
        return pa.Table.from_pandas(frame, preserve_index=False)
    if polars and isinstance(frame, polars.DataFrame | polars.LazyFrame):
        return (frame.collect() if isinstance(frame, polars.LazyFrame) else frame).to_arrow()
    if hasattr(frame, "__arrow_c_stream__") or hasattr(frame, "__arrow_c_array__"):
        return pa.table(frame)
    raise TypeError(f"a {type(frame).__name__} is not a table; give {_KINDS}")


def to_pandas(table: pa.Table) -> Any:
    """Gives nullable types to integers and booleans that have nulls, since floats would round large keys."""
    import pandas as pd

    def nullable(kind: pa.DataType) -> Any:
        name = "boolean" if pa.types.is_boolean(kind) else str(kind).replace("u", "U").replace("int", "Int")
        return pd.api.types.pandas_dtype(name)

    frame = table.to_pandas()
    for position, column in enumerate(table.columns):
        if column.null_count and (pa.types.is_integer(column.type) or pa.types.is_boolean(column.type)):
            frame.isetitem(position, column.to_pandas(types_mapper=nullable).array.copy())
    return frame


def to_polars(table: pa.Table) -> Any:
    import polars as pl

    return pl.from_arrow(table, rechunk=False)


_CONVERTERS: Mapping[str, Callable[[pa.Table], Any]] = {
    "arrow": lambda table: table,
    "pandas": to_pandas,
    "polars": to_polars,
}


def converter(output: Output) -> Callable[[pa.Table], Any]:
    if output not in _CONVERTERS:
        raise RequestError(f"output must be 'arrow', 'pandas' or 'polars', not {output!r}")
    return _CONVERTERS[output]
