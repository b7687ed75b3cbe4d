"""Hand-written Polars."""

from collections.abc import Iterator
from contextlib import contextmanager

import polars as pl

from bench.data import LABEL_TIME, Dataset
from bench.peers import Job
from bench.workloads import SPANS, Workload

amount, fee, qty, ts = pl.col("amount"), pl.col("fee"), pl.col("qty"), pl.col("ts")
label_time = pl.col(LABEL_TIME)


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


def point_in_time(dataset: Dataset) -> pl.DataFrame:
    history = scan(dataset).select(*dataset.keys, "ts", "amount", "qty")
    if dataset.shape == "shuffled":
        history = history.sort("ts")
    labels = pl.scan_parquet(dataset.labels).with_row_index().sort(label_time)
    latest = labels.join_asof(history, left_on=label_time, right_on=ts, by=dataset.keys, check_sortedness=False)
    return latest.sort("index").drop("index", "ts").collect(engine="streaming")


def label_windows(dataset: Dataset) -> pl.DataFrame:
    windows_at = sliding_windows if dataset.long_histories else joined_windows
    return windows_at(pl.scan_parquet(dataset.labels), dataset)


def joined_windows(labels: pl.LazyFrame, dataset: Dataset) -> pl.DataFrame:
    longest = max(days for _, days in SPANS.values())
    labels = labels.with_row_index()
    pairs = labels.join(scan(dataset).select(*dataset.keys, "ts", "amount"), on=dataset.keys)
    pairs = pairs.filter(ts <= label_time, ts > label_time - pl.duration(days=longest))
    aggregates = {}
    for name, (how, days) in SPANS.items():
        within = amount if days == longest else pl.when(ts > label_time - pl.duration(days=days)).then(amount)
        aggregates[name] = getattr(within, how)()
    found = labels.join(pairs.group_by("index").agg(**aggregates), on="index", how="left", maintain_order="left")
    return empty_windows_as_null(found).collect(engine="streaming")


def sliding_windows(labels: pl.LazyFrame, dataset: Dataset) -> pl.DataFrame:
    # The keys' histories lie end to end on one axis of milliseconds, a year each, which is faster than `over`.
    day = 86_400_000
    labels = labels.with_row_index().with_columns(ts=label_time)
    history = scan(dataset).select(*dataset.keys, "ts", "amount").drop_nulls(dataset.keys)
    key = pl.col("user_id").fill_null(-1)
    if dataset.shape in ("text-keys", "two-keys"):
        key = pl.struct(dataset.keys).rank("dense").cast(pl.Int64)
    rows = pl.concat([history, labels], how="diagonal")
    rows = rows.with_columns(axis=key * (365 * day) + ts.dt.epoch("ms")).sort("axis")
    rolling = {
        "sum": amount.fill_null(0).rolling_sum_by,
        "count": amount.is_not_null().cast(pl.Int32).rolling_sum_by,
        "max": amount.fill_null(float("-inf")).rolling_max_by,
    }
    features = {name: rolling[how]("axis", f"{days * day}i") for name, (how, days) in SPANS.items()}
    found = rows.select("index", *dataset.keys, label_time, **features).drop_nulls("index").sort("index")
    return empty_windows_as_null(found).collect()


def empty_windows_as_null(found: pl.LazyFrame) -> pl.LazyFrame:
    features = {}
    for name, (how, days) in SPANS.items():
        count = pl.col(f"amount__count_{days}_day_window")
        features[name] = count.fill_null(0) if how == "count" else pl.when(count > 0).then(pl.col(name))
    return found.with_columns(**features).drop("index")


@contextmanager
def prepare(workload: Workload, dataset: Dataset) -> Iterator[Job]:
    query = {"windows": windows, "rowwise": rowwise, "point-in-time": point_in_time, "label-windows": label_windows}
    yield Job(lambda: query[workload.name](dataset))
