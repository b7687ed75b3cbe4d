"""Hand-written DuckDB SQL."""

from collections.abc import Iterator
from contextlib import contextmanager

import duckdb
import pyarrow as pa

from bench.data import LABEL_TIME, Dataset
from bench.peers import Job
from bench.workloads import SPANS, Workload

LABELS = "SELECT *, row_number() OVER () AS position FROM read_parquet($labels)"


def scan(dataset: Dataset) -> str:
    if dataset.shape != "csv":
        return "read_parquet($path)"
    columns = "{user_id: 'BIGINT', ts: 'TIMESTAMP', amount: 'DOUBLE', fee: 'DOUBLE', qty: 'BIGINT'}"
    return f"read_csv($path, header = true, auto_detect = false, columns = {columns})"


def windows(connection: duckdb.DuckDBPyConnection, dataset: Dataset) -> pa.Table:
    # Windows reorder rows, and the result must line up with the file.
    query = f"""
        SELECT
            sum(amount) OVER (history RANGE INTERVAL 7 DAYS PRECEDING) AS amount__sum_7_day_window,
            avg(amount) OVER (history ROWS 4 PRECEDING) AS amount__avg_rolling_5,
            sum(amount) OVER (history ROWS UNBOUNDED PRECEDING) AS amount__cumsum,
            lag(amount) OVER history AS amount__lag_1_offset,
            avg(amount) OVER (history ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING) AS amount__avg_window
        FROM (SELECT *, row_number() OVER () AS position FROM {scan(dataset)})
        WINDOW history AS (PARTITION BY {", ".join(dataset.keys)} ORDER BY ts)
        ORDER BY position
    """
    return connection.sql(query, params={"path": str(dataset.path)}).to_arrow_table()


def rowwise(connection: duckdb.DuckDBPyConnection, dataset: Dataset) -> pa.Table:
    # Scalar subqueries would be joins, which need not keep the file's order.
    source = {"path": str(dataset.path)}
    totals = f"SELECT avg(amount) mean, min(amount) low, max(amount) high, sum(fee) fees FROM {scan(dataset)}"
    [constants] = connection.sql(totals, params=source).to_arrow_table().to_pylist()
    query = f"""
        SELECT
            $mean AS amount__avg_scalar,
            $high AS amount__max_scalar,
            $fees AS fee__sum_scalar,
            CASE WHEN amount = $high THEN 9 ELSE floor((amount - $low) / (($high - $low) / 10))::BIGINT END
                AS amount__bin_10,
            amount - fee AS "amount&fee__subtract_point",
            amount * qty AS "amount&qty__multiply_point",
            amount * 1.2 AS amount__multiply_constant,
            hour(ts) AS ts__hour,
            isodow(ts) - 1 AS ts__dayofweek,
            date_trunc('day', ts) AS ts__floor_1_day
        FROM {scan(dataset)}
    """
    return connection.sql(query, params=source | constants).to_arrow_table()


def point_in_time(connection: duckdb.DuckDBPyConnection, dataset: Dataset) -> pa.Table:
    query = f"""
        SELECT labels.* EXCLUDE (position), amount, qty
        FROM ({LABELS}) labels ASOF LEFT JOIN {scan(dataset)} tx ON {same_key(dataset)} AND {LABEL_TIME} >= ts
        ORDER BY position
    """
    return connection.sql(query, params=files(dataset)).to_arrow_table()


def label_windows(connection: duckdb.DuckDBPyConnection, dataset: Dataset) -> pa.Table:
    query = sliding_windows(dataset) if dataset.long_histories else joined_windows(dataset)
    return connection.sql(query, params=files(dataset)).to_arrow_table()


def joined_windows(dataset: Dataset) -> str:
    spans = sorted({days for _, days in SPANS.values()})
    starts = (f"{LABEL_TIME} - INTERVAL {days} DAYS AS start_{days}" for days in spans)
    aggregates = (f"{how}(if(ts > start_{days}, amount, NULL)) AS {name}" for name, (how, days) in SPANS.items())
    results = (f"coalesce({name}, 0) AS {name}" if how == "count" else name for name, (how, _) in SPANS.items())
    return f"""
        WITH labels AS MATERIALIZED (SELECT *, {", ".join(starts)} FROM ({LABELS})),
        found AS (
            SELECT position, {", ".join(aggregates)}
            FROM labels JOIN {scan(dataset)} tx ON {same_key(dataset)} AND ts <= {LABEL_TIME} AND ts > start_{spans[-1]}
            GROUP BY position
        )
        SELECT {", ".join(dataset.keys)}, {LABEL_TIME}, {", ".join(results)}
        FROM labels LEFT JOIN found USING (position)
        ORDER BY position
    """


def sliding_windows(dataset: Dataset) -> str:
    keys = ", ".join(dataset.keys)
    windows = (
        f"{how}(amount) OVER (history RANGE INTERVAL {days} DAYS - INTERVAL 1 MICROSECOND PRECEDING) AS {name}"
        for name, (how, days) in SPANS.items()
    )
    return f"""
        SELECT {keys}, ts AS {LABEL_TIME}, {", ".join(windows)}
        FROM (
            SELECT {keys}, ts, amount FROM {scan(dataset)} WHERE user_id IS NOT NULL
            UNION ALL BY NAME SELECT {keys}, {LABEL_TIME} AS ts, position FROM ({LABELS})
        )
        WINDOW history AS (PARTITION BY {keys} ORDER BY ts)
        QUALIFY position IS NOT NULL
        ORDER BY position
    """


def same_key(dataset: Dataset) -> str:
    return " AND ".join(f"labels.{key} = tx.{key}" for key in dataset.keys)


def files(dataset: Dataset) -> dict[str, str]:
    return {"path": str(dataset.path), "labels": str(dataset.labels)}


@contextmanager
def prepare(workload: Workload, dataset: Dataset) -> Iterator[Job]:
    query = {"windows": windows, "rowwise": rowwise, "point-in-time": point_in_time, "label-windows": label_windows}
    with duckdb.connect() as connection:
        yield Job(lambda: query[workload.name](connection, dataset))
