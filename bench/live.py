"""Times calls of one row each, against peers that are prepared and stay open."""

import gc
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset

from bench.compare import check_equal
from bench.data import END, LABEL_TIME
from bench.measure import Case, load
from bench.peers import feast_server

_CALLS = 1_000


@dataclass(frozen=True)
class Latency:
    p50: float
    p99: float


def generate(case: Case) -> None:
    case.generate()
    if "feast" in case.peers:
        feast_server.generate(case.dataset)


def measure(case: Case, runs: int) -> dict[str, list[Latency]]:
    """Checks every answer, which also warms the peers up, and then lets them take turns at all the rows."""
    rows = _rows(case)
    with ExitStack() as stack:
        calls, answers = {}, {}
        for peer in case.peers:
            module, workload = load("feast_server" if peer == "feast" else peer, case.workload)
            job = stack.enter_context(module.prepare_live(workload, case.dataset, rows[0]))
            inputs = [job.encode(row) for row in rows]
            tables = (job.to_arrow(job.call(row)).select(workload.features) for row in inputs)
            answers[peer] = pa.concat_tables(tables, promote_options="permissive")
            calls[peer] = (job.call, inputs)
        check_equal(answers, case.workload.features, len(rows))
        # The peers share this process, and none should pay for collecting among another's objects.
        gc.freeze()
        stack.callback(gc.unfreeze)
        rounds = [{peer: _time(*calls[peer]) for peer in case.peers} for _ in range(runs)]
    return {peer: [turn[peer] for turn in rounds] for peer in case.peers}


def _rows(case: Case) -> list[pa.RecordBatch]:
    """Transactions, or else the labels' keys at the end of the data, where Feast's stored values were computed."""
    if case.workload.at_labels:
        keys = pyarrow.dataset.dataset(case.dataset.labels)
        table = keys.head(_CALLS, columns=case.dataset.keys, filter=pc.field("user_id").is_valid())
        table = table.append_column(LABEL_TIME, [np.full(len(table), END)])
    else:
        transactions = pyarrow.dataset.dataset(case.dataset.path, format=case.dataset.path.suffix[1:])
        table = transactions.head(_CALLS, columns=["ts", "amount", "fee", "qty"])
    # Slices would each carry the whole table's buffers.
    return [pa.RecordBatch.from_pylist([row], table.schema) for row in table.to_pylist()]


def _time(call: Callable[[Any], Any], inputs: Sequence[Any]) -> Latency:
    seconds = []
    for row in inputs:
        started = time.perf_counter()
        call(row)
        seconds.append(time.perf_counter() - started)
    return Latency(*np.quantile(seconds, [0.5, 0.99]))
