"""Invents a shop's transactions, the same ones every time."""

import random
from datetime import UTC, datetime, timedelta

import pyarrow as pa


def transactions(rows: int = 200_000, users: int = 2_000, days: int = 90) -> pa.Table:
    rng = random.Random(1)
    start = datetime(2026, 1, 1, tzinfo=UTC)
    seconds = sorted(rng.randrange(days * 86_400) for _ in range(rows))
    return pa.table(
        {
            "user_id": [rng.randrange(users) for _ in range(rows)],
            "ts": [start + timedelta(seconds=second) for second in seconds],
            "amount": [round(rng.lognormvariate(3, 0.8), 2) for _ in range(rows)],
            "fee": [None if rng.random() < 0.2 else round(rng.uniform(0.1, 1.5), 2) for _ in range(rows)],
        }
    )
