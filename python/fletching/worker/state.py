"""Fitted state as JSON. What JSON would change, such as NaN or a key that is a number, is tagged with a $."""

import math
from collections.abc import Callable, Mapping
from datetime import date, datetime, timedelta
from decimal import Decimal
from typing import Any

from fletching.worker.arguments import name_of
from fletching.worker.faults import Fault


def encode(value: Any) -> Any:
    if name_of(type(value)).startswith("numpy.") and value.dtype.kind not in "mM":
        return encode(value.tolist())
    match value:
        case float() if not math.isfinite(value):
            return {"$float": str(value)}
        case None | bool() | int() | float() | str():
            return value
        case list():
            return [encode(item) for item in value]
        case tuple():
            return {"$tuple": encode(list(value))}
        case set() | frozenset():
            return {"$set": sorted(encode(list(value)), key=repr)}
        case Mapping() if all(isinstance(key, str) and not key.startswith("$") for key in value):
            return {key: encode(item) for key, item in value.items()}
        case Mapping():
            return {"$dict": [[encode(key), encode(item)] for key, item in value.items()]}
        case datetime() if value != value:  # pandas' NaT
            return None
        case datetime():
            return {"$datetime": value.isoformat()}
        case date():
            return {"$date": value.isoformat()}
        case timedelta():
            return {"$microseconds": value // timedelta(microseconds=1)}
        case Decimal():
            return {"$decimal": str(value)}
    raise Fault(
        f"its fit returned a {name_of(type(value))}, but state is plain data: numbers, text, dates, lists and dicts"
    )


TAGS: dict[str, Callable[[Any], Any]] = {
    "$float": float,
    "$tuple": tuple,
    "$set": set,
    "$dict": dict,
    "$datetime": datetime.fromisoformat,
    "$date": date.fromisoformat,
    "$microseconds": lambda count: timedelta(microseconds=count),
    "$decimal": Decimal,
}


def decode(value: Any) -> Any:
    if isinstance(value, list):
        return [decode(item) for item in value]
    if not isinstance(value, dict):
        return value
    entries = {key: decode(item) for key, item in value.items()}
    tag = next(iter(entries), None)
    return TAGS[tag](entries[tag]) if tag in TAGS else entries
