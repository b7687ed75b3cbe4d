"""Times peers, each in a process of its own."""

import dataclasses
import gc
import importlib
import os
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import cast

import pyarrow as pa

from bench.apart import process_for
from bench.compare import check_equal
from bench.data import Dataset
from bench.machine import peak_bytes, reset_peak
from bench.workloads import Workload

_WARM_UP_ROWS = 500
# These take seconds to import, so each keeps one process for all the runs of a case.
_SLOW_TO_START = ("mloda", "feast")


@dataclass(frozen=True)
class Case:
    workload: Workload
    dataset: Dataset
    peers: Sequence[str]

    def __str__(self) -> str:
        return f"{self.workload.name}, {self.dataset.rows:,} rows, {self.dataset.shape}"

    def generate(self) -> None:
        for dataset in (self.dataset, _warm_up_data(self.dataset)):
            dataset.generate()
            if self.workload.at_labels:
                dataset.generate_labels()


@dataclass(frozen=True)
class Run:
    seconds: float
    # For Fletching, the server's peak plus the client's.
    peak_bytes: int


def measure(case: Case, runs: int) -> dict[str, list[Run]]:
    """Lets the peers take turns, so that a slow minute falls on all of them, and checks the first round's results."""
    case.generate()
    case.dataset.read_ahead()
    with _runner(case) as run:
        rounds = [_checked_round(case, run)]
        rounds += [{peer: run(peer, None) for peer in case.peers} for _ in range(runs - 1)]
    return {peer: [turn[peer] for turn in rounds] for peer in case.peers}


def load(peer: str, workload: Workload) -> tuple[ModuleType, Workload]:
    """Imports a peer, whose name may choose a backend, as `mloda:PyArrowTable` does."""
    name, _, backend = peer.partition(":")
    module = importlib.import_module(f"bench.peers.{name}")
    return module, dataclasses.replace(workload, mloda_backend=backend or workload.mloda_backend)


def _checked_round(case: Case, run: Callable[[str, Path | None], Run]) -> dict[str, Run]:
    """Raises unless all peers give the same result."""
    with tempfile.TemporaryDirectory(dir=case.dataset.folder) as folder:
        runs, results = {}, {}
        for number, peer in enumerate(case.peers):
            path = Path(folder, f"{number}.arrow")
            runs[peer] = run(peer, path)
            results[peer] = pa.ipc.open_file(pa.memory_map(str(path))).read_all()
        rows = case.dataset.label_rows if case.workload.at_labels else case.dataset.rows
        check_equal(results, case.workload.features, rows)
    return runs


def _warm_up_data(dataset: Dataset) -> Dataset:
    return dataclasses.replace(dataset, rows=_WARM_UP_ROWS)


@contextmanager
def _runner(case: Case) -> Iterator[Callable[[str, Path | None], Run]]:
    with ExitStack() as stack:
        kept = {peer: stack.enter_context(process_for(peer)) for peer in case.peers if peer.startswith(_SLOW_TO_START)}

        def run(peer: str, result_path: Path | None) -> Run:
            with nullcontext(kept[peer]) if peer in kept else process_for(peer) as call:
                return cast(Run, call("bench.measure:run_here", peer, case, result_path))

        yield run


def run_here(peer: str, case: Case, result_path: Path | None) -> Run:
    module, workload = load(peer, case.workload)
    # Libraries import modules and start threads on first use. Fletching's timed server is not this one.
    with module.prepare(workload, _warm_up_data(case.dataset)) as job:
        job.run()
    with module.prepare(workload, case.dataset) as job:
        gc.collect()
        reset_peak()
        started = time.perf_counter()
        result = job.run()
        seconds = time.perf_counter() - started
        peak = peak_bytes(os.getpid()) + (peak_bytes(job.server_pid) if job.server_pid else 0)
        if result_path:
            table = job.to_arrow(result)
            with pa.ipc.new_file(result_path, table.schema) as writer:
                writer.write_table(table)
    return Run(seconds, peak)
