"""Hand-written DuckDB SQL."""

from collections.abc import Iterator
from contextlib import contextmanager

import duckdb
import pyarrow as pa

from bench.data import Dataset
from bench.peers import Job
from bench.workloads import Workload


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


@contextmanager
def prepare(workload: Workload, dataset: Dataset) -> Iterator[Job]:
    query = {"windows": windows, "rowwise": rowwise}[workload.name]
    with duckdb.connect() as connection:
        yield Job(lambda: query(connection, dataset))
