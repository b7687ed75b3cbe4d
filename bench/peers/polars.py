"""Hand-written Polars."""

from collections.abc import Iterator
from contextlib import contextmanager

import polars as pl

from bench.data import Dataset
from bench.peers import Job
from bench.workloads import Workload

amount, fee, qty, ts = pl.col("amount"), pl.col("fee"), pl.col("qty"), pl.col("ts")


def scan(dataset: Dataset) -> pl.LazyFrame:
    if dataset.shape == "csv":
        return pl.scan_csv(dataset.path, schema_overrides={"ts": pl.Datetime("us")})
    return pl.scan_parquet(dataset.path)


def windows(dataset: Dataset) -> pl.DataFrame:
    week, total = amount.rolling_sum_by("ts", "7d", closed="both"), amount.cum_sum()
    if dataset.shape == "nulls":
        week = pl.when(amount.is_not_null().cast(pl.Int32).rolling_sum_by("ts", "7d", closed="both") > 0).then(week)
        total = total.forward_fill()
    features = {
        "amount__sum_7_day_window": week,
        "amount__avg_rolling_5": amount.rolling_mean(5, min_samples=1),
        "amount__cumsum": total,
        "amount__lag_1_offset": amount.shift(1),
        "amount__avg_window": amount.mean(),
    }
    # Ordering within `over` beats sorting the table and back, and costs nothing when it is in order already.
    per_key = {name: feature.over(dataset.keys, order_by="ts") for name, feature in features.items()}
    return scan(dataset).select(**per_key).collect()


def rowwise(dataset: Dataset) -> pl.DataFrame:
    width = (amount.max() - amount.min()) / 10
    features = {
        "amount__avg_scalar": amount.mean(),
        "amount__max_scalar": amount.max(),
        "fee__sum_scalar": fee.sum(),
        "amount__bin_10": ((amount - amount.min()) / width).cast(pl.Int64).clip(upper_bound=9),
        "amount&fee__subtract_point": amount - fee,
        "amount&qty__multiply_point": amount * qty,
        "amount__multiply_constant": amount * 1.2,
        "ts__hour": ts.dt.hour(),
        "ts__dayofweek": ts.dt.weekday() - 1,
        "ts__floor_1_day": ts.dt.truncate("1d"),
    }
    return scan(dataset).select(**features).collect()


@contextmanager
def prepare(workload: Workload, dataset: Dataset) -> Iterator[Job]:
    query = {"windows": windows, "rowwise": rowwise}[workload.name]
    yield Job(lambda: query(dataset))
