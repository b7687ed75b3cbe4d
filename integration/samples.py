"""Test data: a shop small enough to work out by eye, and seeded events full of awkward values."""

from datetime import UTC, datetime, timedelta

import numpy as np
import pandas as pd
import pyarrow as pa


def day(number):
    return datetime(2024, 1, number, tzinfo=UTC)


def hours(*numbers, unit="us", zone="UTC"):
    """A column of times, each so many hours into 2024 in UTC."""
    times = [None if number is None else day(1) + timedelta(hours=number) for number in numbers]
    return pa.array(times, pa.timestamp(unit, "UTC")).cast(pa.timestamp(unit, zone))


SHOP = {
    "tx.parquet": {
        "user_id": [1, 2, 1, 2, 1, 3],
        "ts": [day(1), day(2), day(3), day(4), day(9), day(10)],
        "amount": [10.0, 20.0, 30.0, 40.0, 50.0, 60.0],
        "fee": [1.0, None, 3.0, 4.0, None, 6.0],
        "qty": [1, 2, 3, 4, 5, 6],
        "status": ["paid", "declined", "declined", "paid", "paid", None],
    },
    "users.parquet": {"user_id": [1, 2, 3], "age": [31, 42, 53], "tier": ["gold", "free", "free"]},
    "visits.parquet": {
        "visitor": ["a", "b", "a", "a"],
        "seen": [day(3), day(2), day(1), day(2)],
        "pages": [1, 2, 4, 8],
    },
}

SHOP_CONFIG = {
    "sources": {
        "tx": {"path": "tx.parquet"},
        "users": {"path": "users.parquet"},
        "visits": {"path": "visits.parquet", "keys": ["visitor"], "time": "seen"},
    },
    "features": {
        "net": {"expr": "amount - coalesce(fee, 0)", "description": "Amount after fees"},
        "net_each": {"expr": "net / qty"},
    },
    "views": {
        "spend": {
            "features": ["user_id", "ts", {"name": "net__sum_7_day_window", "as": "week"}],
            "options": {"partition_by": ["user_id"], "order_by": "ts"},
        }
    },
}

PER_USER = {"partition_by": ["user_id"], "order_by": "ts"}

# Changes of the clocks in Berlin, and the ends of short and long months.
_BUSY_TIMES = [
    "2024-01-31T00:00Z",
    "2024-02-29T00:00Z",
    "2024-03-31T01:00Z",
    "2024-04-30T22:00Z",
    "2024-10-27T01:00Z",
    "2024-12-31T23:00Z",
    "2025-02-28T00:00Z",
]
_WORDS = ["pear", "Apple", "  padded\t", "\u00a0wide\u2003", "Éclair", "жук", "a😀b", "", "it's", "line\nbreak"]


def events(rows=600, seed=7):
    """Rows in random order, with nulls, NaN, zeros and ties in values, times and keys."""
    rng = np.random.default_rng(seed)

    def holes(values, share=0.1):
        return pa.array(values, mask=rng.random(rows) < share)

    busy = pd.to_datetime(_BUSY_TIMES).as_unit("s").asi8
    # Whole half hours make ties and hit the edges of windows; the rest are spread over minutes or weeks.
    seconds = rng.choice(busy, rows) + rng.integers(-4, 5, rows) * rng.choice([1800, 1800, 86_400, 604_800], rows)
    seconds += rng.choice([0, 0, 1], rows) * rng.integers(-200, 200, rows)
    micros = seconds * 10**6 + rng.choice([0, 0, 0, 1], rows) * rng.integers(0, 1000, rows) * 1000
    user = rng.choice([-3, 0, 1, 1, 1, 2, 7, 2**40], rows)
    user[0] = 99  # A partition of one row.
    x = np.where(rng.random(rows) < 0.5, rng.integers(-2, 4, rows), rng.normal(0, 50, rows).round(2))
    x[(rng.random(rows) < 0.08) | (user == 7)] = np.nan  # User 7 has no value at all.
    return pa.table(
        {
            "user": holes(user, 0.05),
            "shop": holes(rng.choice(["north", "North", "süd", ""], rows)),
            "ts": pa.array(micros, pa.timestamp("us", "Europe/Berlin")),
            "naive": pa.array(micros // 1000, pa.timestamp("ms")),
            "nanos": pa.array(micros * 1000 + rng.integers(0, 3, rows), pa.timestamp("ns", "UTC")),
            "india": holes(micros // 1000).cast(pa.timestamp("ms", "Asia/Kolkata")),
            "old": pa.array(micros - 60 * 365 * 86_400 * 10**6, pa.timestamp("us")),
            "step": holes(rng.integers(0, 40, rows)),
            "x": holes(x),
            "y": holes(rng.integers(-2, 3, rows) / 2),
            "n": holes(rng.integers(-5, 20, rows)),
            "small": holes(rng.integers(-100, 100, rows).astype("int8")),
            "single": holes(rng.integers(-40, 40, rows).astype("float32") / 4),
            "word": holes(rng.choice(_WORDS, rows)),
        }
    )


def history(rows, seed, time="ts", value="x"):
    """Rows in random order over four days, on whole hours, so that times tie and fall on the edges of windows."""
    rng = np.random.default_rng(seed)
    return pa.table(
        {
            "user": rng.integers(0, 12, rows),
            "shop": rng.choice(["north", "North", "süd"], rows),
            time: hours(*rng.integers(0, 96, rows).tolist()),
            value: pa.array(rng.integers(-40, 40, rows) / 4, mask=rng.random(rows) < 0.15),
        }
    )
