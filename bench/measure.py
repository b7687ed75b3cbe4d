"""Times peers, each run in a process of its own."""

import dataclasses
import importlib
import multiprocessing
import os
import tempfile
import time
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from bench.compare import check_equal
from bench.data import Dataset
from bench.machine import peak_bytes
from bench.workloads import Workload

_WARM_UP_ROWS = 500


@dataclass(frozen=True)
class Case:
    workload: Workload
    dataset: Dataset
    peers: Sequence[str]

    def __str__(self) -> str:
        return f"{self.workload.name}, {self.dataset.rows:,} rows, {self.dataset.shape}"


@dataclass(frozen=True)
class Run:
    seconds: float
    # For Fletching, the server's peak plus the client's.
    peak_bytes: int


def verify(case: Case) -> None:
    """Raises unless all peers give the same result. It also brings the file into the OS cache."""
    case.dataset.generate()
    _warm_up_data(case.dataset).generate()
    with tempfile.TemporaryDirectory(dir=case.dataset.folder) as folder:
        results = {}
        for number, peer in enumerate(case.peers):
            path = Path(folder, f"{number}.arrow")
            _run_apart(peer, case, path)
            results[peer] = pa.ipc.open_file(pa.memory_map(str(path))).read_all()
        check_equal(results, case.workload.features, case.dataset.rows)


def measure(case: Case, runs: int) -> dict[str, list[Run]]:
    """Checks the results, then lets the peers take turns, so that a slow minute falls on all of them."""
    verify(case)
    rounds = [{peer: _run_apart(peer, case, None) for peer in case.peers} for _ in range(runs)]
    return {peer: [turn[peer] for turn in rounds] for peer in case.peers}


def _warm_up_data(dataset: Dataset) -> Dataset:
    return dataclasses.replace(dataset, rows=_WARM_UP_ROWS)


def _run_apart(peer: str, case: Case, result_path: Path | None) -> Run:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(_run, peer, case, result_path).result()


def _run(peer: str, case: Case, result_path: Path | None) -> Run:
    name, _, backend = peer.partition(":")
    prepare = importlib.import_module(f"bench.peers.{name}").prepare
    workload = dataclasses.replace(case.workload, mloda_backend=backend or case.workload.mloda_backend)
    # Libraries import modules and start threads on first use. Fletching's timed server is not this one.
    with prepare(workload, _warm_up_data(case.dataset)) as job:
        job.run()
    with prepare(workload, case.dataset) as job:
        started = time.perf_counter()
        result = job.run()
        seconds = time.perf_counter() - started
        peak = peak_bytes(os.getpid()) + (peak_bytes(job.server_pid) if job.server_pid else 0)
        if result_path:
            table = job.to_arrow(result)
            with pa.ipc.new_file(result_path, table.schema) as writer:
                writer.write_table(table)
    return Run(seconds, peak)
