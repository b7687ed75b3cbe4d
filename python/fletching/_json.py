"""Writes the values that Python users have at hand as the JSON that the server reads."""

import json
import os
from collections.abc import Iterable, Mapping
from datetime import date, time, timedelta
from decimal import Decimal
from typing import Any

from fletching.errors import RequestError

A_TABLE_NEEDS_A_NAME = "a table cannot stand here; give it a name in a call's data={'tx': table}, and use that name"


class Part:
    """A piece of a request. Its attributes are the JSON fields, and those that are None are left out."""

    def to_dict(self) -> dict[str, Any]:
        """The fields, under their names in JSON."""
        return {_KEYWORDS.get(name, name): value for name, value in vars(self).items() if value is not None}


_KEYWORDS = {"alias": "as", "with_": "with", "start": "from", "end": "to"}


def encode(value: object) -> bytes:
    try:
        text = _encoder.encode(value)
    except ValueError as error:
        raise RequestError(f"a request cannot hold NaN or infinity; write a null as None ({error})") from None
    return text.encode()


def _simpler(value: Any) -> Any:
    match value:
        case Part():
            return value.to_dict()
        case date() | time():
            return value.isoformat()
        case timedelta():
            micros = value // timedelta(microseconds=1)
            return f"{micros}us" if micros % 10**6 else f"{micros // 10**6}s"
        case Decimal() if not value.is_finite():
            return float(value)
        case Decimal() if value == value.to_integral_value():
            return int(value)
        case Decimal() if value == Decimal(repr(float(value))):
            return float(value)
        case os.PathLike():
            return os.fspath(value)
        case Mapping():
            return dict(value)
        case set() | frozenset():
            # A fixed order keeps the request's fingerprint.
            return sorted(value, key=repr)
    if hasattr(value, "dtype") and getattr(value, "ndim", None) == 0:
        return _from_numpy(value)
    if hasattr(value, "as_py"):
        return value.as_py()
    if hasattr(type(value), "columns"):
        raise TypeError(A_TABLE_NEEDS_A_NAME)
    if isinstance(value, Iterable) and not isinstance(value, bytes):
        return list(value)
    if callable(value):
        raise TypeError(
            f"{getattr(value, '__name__', 'a function')} must be in a worker file (in a notebook, use %%writefile); "
            "give that file's path to local(workers=...), and ask for the feature by its name"
        )
    raise TypeError(f"a request cannot hold the {type(value).__name__} {value!r:.60}")


def _from_numpy(scalar: Any) -> Any:
    # item() gives times in nanoseconds as bare numbers.
    if scalar.dtype.kind == "M":
        return str(scalar)
    return (scalar.astype("timedelta64[us]") if scalar.dtype.kind == "m" else scalar).item()


_encoder = json.JSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":"), default=_simpler)
