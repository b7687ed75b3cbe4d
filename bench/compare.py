"""Checks that peers computed the same thing."""

from collections.abc import Mapping, Sequence

import numpy as np
import numpy.typing as npt
import pyarrow as pa


class MismatchError(Exception):
    """Two peers disagree, so their times say nothing."""


def check_equal(results: Mapping[str, pa.Table], columns: Sequence[str], rows: int) -> None:
    """Compares every value with the first peer's, in row order. Widths of types may differ, and sums by rounding."""
    for peer, table in results.items():
        if table.num_rows != rows:
            raise MismatchError(f"{peer} gave {table.num_rows:,} rows of {rows:,}")
    first, *others = results
    for column in columns:
        expected = _numbers(results[first][column])
        for peer in others:
            got = _numbers(results[peer][column])
            wrong = np.flatnonzero(~np.isclose(got, expected, rtol=1e-9, atol=1e-6, equal_nan=True))
            if len(wrong):
                row = wrong[0]
                raise MismatchError(
                    f"{column} differs on {len(wrong):,} rows; "
                    f"on row {row}, {first} gave {expected[row]} and {peer} gave {got[row]}"
                )


def _numbers(column: pa.ChunkedArray) -> npt.NDArray[np.float64]:
    if pa.types.is_timestamp(column.type):
        column = column.cast(pa.timestamp("s")).cast(pa.int64())
    return np.asarray(column.cast(pa.float64()))
