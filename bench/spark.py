"""Windows and Point in time on the spark engine, beside hand-written PySpark on the same Spark Connect server."""

import json
import os
import re
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median

import pyarrow as pa
import pyarrow.flight as flight

from bench.compare import check_equal
from bench.data import Dataset
from bench.report import markdown_table, show_goal, show_times
from bench.server import ROOT, serve
from bench.workloads import POINT_IN_TIME, WINDOWS, Workload

_GOAL = 1.2
_VENV = ROOT / "build" / "spark-venv"
_SETTINGS = {
    "spark.ui.enabled": "false",
    "spark.connect.grpc.binding.address": "127.0.0.1",
    "spark.connect.grpc.binding.port": "0",
    "spark.sql.shuffle.partitions": str(2 * (os.cpu_count() or 1)),
}

# Runs a workload, and gives its seconds and its result.
Timed = Callable[[Workload, Dataset], tuple[float, pa.Table]]


def tables(data: Path, quick: bool) -> Iterator[str]:
    if not shutil.which("java") or not _VENV.exists():
        yield "Spark was not measured: it needs Java 17 and `make build/spark-venv/.installed`.\n"
        return
    sizes, runs = ([1_000], 1) if quick else ([10_000, 2_000_000], 5)
    datasets = [Dataset(data.resolve(), rows) for rows in sizes]
    for dataset in datasets:
        dataset.generate()
        dataset.generate_labels()
    with tempfile.TemporaryDirectory() as name, _spark(Path(name)) as url, _pyspark(url, Path(name)) as peer:
        rows = []
        for dataset in datasets:
            with _fletching(url, dataset, Path(name)) as run:
                rows += [_row(workload, dataset, run, peer, runs) for workload in (WINDOWS, POINT_IN_TIME)]
    yield markdown_table(["On Spark", "Rows", "One machine", "Fletching", "PySpark", "Fletching / PySpark"], rows)


def _row(workload: Workload, dataset: Dataset, on: Callable[[str], Timed], peer: Timed, runs: int) -> list[str]:
    peers = {"one machine": on("arrow"), "spark": on("spark"), "pyspark": peer}
    # This round also warms the JVM up, and is not timed.
    results = {name: run(workload, dataset)[1] for name, run in peers.items()}
    check_equal(results, workload.features, dataset.label_rows if workload.at_labels else dataset.rows)
    rounds = [[run(workload, dataset)[0] for run in peers.values()] for _ in range(runs)]
    local, ours, theirs = zip(*rounds, strict=True)
    ratio = median(ours) / median(theirs)
    verdict = f"{ratio:.2f}x{show_goal(f'{_GOAL}x', ratio <= _GOAL)}"
    return [workload.name, f"{dataset.rows:,}", show_times(local), show_times(ours), show_times(theirs), verdict]


@contextmanager
def _spark(folder: Path) -> Iterator[str]:
    (home,) = _VENV.glob("lib/python*/site-packages/pyspark")
    command = [str(home / "bin" / "spark-submit"), "--master", "local[*]", "--driver-memory", "4g"]
    command += [part for setting in _SETTINGS.items() for part in ("--conf", "=".join(setting))]
    command += ["--class", "org.apache.spark.sql.connect.service.SparkConnectServer", "spark-internal"]
    log = folder / "spark.log"
    env = {**os.environ, "SPARK_HOME": str(home), "SPARK_LOCAL_IP": "127.0.0.1", "SPARK_LOCAL_DIRS": str(folder)}
    with (
        log.open("w") as out,
        subprocess.Popen(command, cwd=folder, env=env, stdout=out, stderr=out, start_new_session=True) as process,
    ):
        try:
            while not (started := re.search(r"Spark Connect server started at: \S*:(\d+)", log.read_text())):
                if process.poll() is not None:
                    raise RuntimeError(f"Spark did not start: {log.read_text()}")
                time.sleep(0.2)
            yield f"sc://127.0.0.1:{started[1]}"
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)


@contextmanager
def _fletching(url: str, dataset: Dataset, folder: Path) -> Iterator[Callable[[str], Timed]]:
    config = folder / "fletching.yaml"
    spark = {"url": url, "shared": {str(dataset.folder): str(dataset.folder)}}
    config.write_text(json.dumps({"data": [str(dataset.path), str(dataset.labels)], "engines": {"spark": spark}}))
    with serve("--config", config) as server, flight.connect(server.url) as client:

        def on(engine: str) -> Timed:
            def run(workload: Workload, dataset: Dataset) -> tuple[float, pa.Table]:
                request = {**workload.request(dataset), "engines": [engine], "cache": False}
                started = time.perf_counter()
                result = client.do_get(flight.Ticket(json.dumps(request))).read_all()
                return time.perf_counter() - started, result

            return run

        yield on


@contextmanager
def _pyspark(url: str, folder: Path) -> Iterator[Timed]:
    command = [str(_VENV / "bin" / "python"), "-P", str(ROOT / "bench" / "peers" / "pyspark_client.py"), url]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:

        def run(workload: Workload, dataset: Dataset) -> tuple[float, pa.Table]:
            assert process.stdin is not None
            assert process.stdout is not None
            result = folder / "result.arrow"
            job = [workload.name, str(dataset.path), str(dataset.labels), str(result)]
            print(json.dumps(job), file=process.stdin, flush=True)
            return float(process.stdout.readline()), pa.ipc.open_file(result.read_bytes()).read_all()

        yield run
