"""Feast's feature server, returning stored values over one HTTP connection that is kept alive."""

import json
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

import polars as pl
import pyarrow as pa

from bench.apart import FEAST_BIN, NO_TELEMETRY, process_for
from bench.data import END, LABEL_TIME, Dataset
from bench.peers import LiveJob
from bench.peers.polars import joined_windows, scan
from bench.workloads import SPANS, Workload

# It would otherwise log each call, and restart its worker after every thousand.
_TUNING = ("--no-access-log", "--max-requests=0", "--gc-freeze", "--keep-alive-timeout=600")


def repository(dataset: Dataset) -> Path:
    return dataset.path.with_name("feast")


def generate(dataset: Dataset) -> None:
    """Stores every key's windows as of the end of the data, unless an earlier run did."""
    if repository(dataset).exists():
        return
    partial = repository(dataset).with_suffix(".partial")
    shutil.rmtree(partial, ignore_errors=True)
    partial.mkdir()
    keys = pl.concat(rows.select(dataset.keys) for rows in (scan(dataset), pl.scan_parquet(dataset.labels)))
    values = joined_windows(keys.unique().drop_nulls().with_columns(pl.lit(END).alias(LABEL_TIME)), dataset)
    values = values.rename({LABEL_TIME: "ts"}).cast({pl.UInt32: pl.Int64})
    values.write_parquet(partial / "values.parquet")
    with process_for("feast") as call:
        call("bench.peers.feast:store_online", partial, partial / "values.parquet", dataset.keys, list(SPANS))
    partial.rename(repository(dataset))


@contextmanager
def serve(folder: Path) -> Iterator[int]:
    """Yields the port of a new server on loopback."""
    command = [str(FEAST_BIN / "feast"), "serve", "--host=127.0.0.1", "--port=0", *_TUNING]
    with tempfile.TemporaryDirectory() as runtime:  # For gunicorn's control socket.
        env = os.environ | NO_TELEMETRY | {"XDG_RUNTIME_DIR": runtime}
        with subprocess.Popen(
            command, cwd=folder, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        ) as process:
            try:
                log = ""
                for line in process.stdout or ():
                    log += line
                    if listening := re.search(r"Listening at: http://127.0.0.1:(\d+)", line):
                        break
                else:
                    raise RuntimeError(f"Feast's server did not start: {log}")
                yield int(listening[1])
            finally:
                process.terminate()
                process.communicate()


@contextmanager
def prepare_live(workload: Workload, dataset: Dataset, example: pa.RecordBatch) -> Iterator[LiveJob]:
    def encode(row: pa.RecordBatch) -> bytes:
        features = [f"tx:{name}" for name in workload.features]
        return json.dumps({"features": features, "entities": row.select(dataset.keys).to_pydict()}).encode()

    def to_arrow(answer: Any) -> pa.Table:
        return pa.table([column["values"] for column in answer["results"]], answer["metadata"]["feature_names"])

    with serve(repository(dataset)) as port, closing(HTTPConnection("127.0.0.1", port, timeout=120)) as connection:

        def call(body: bytes) -> Any:
            connection.request("POST", "/get-online-features", body, {"Content-Type": "application/json"})
            response = connection.getresponse()
            if response.status != 200:
                raise RuntimeError(f"Feast answered {response.status}: {response.read()!r}")
            return json.loads(response.read())

        yield LiveJob(encode, call, to_arrow)
