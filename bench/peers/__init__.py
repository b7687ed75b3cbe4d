"""The contestants, one module each, so that a process imports only the one that it times."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

HAND_WRITTEN = ("polars", "duckdb")
PEERS = ("fletching", "mloda", *HAND_WRITTEN)


@dataclass(frozen=True)
class Job:
    """What a peer's `prepare(workload, dataset)` context yields. Only `run` is timed."""

    # Reads the file and returns the whole result, in the form that the peer's users would take it.
    run: Callable[[], Any]
    to_arrow: Callable[[Any], pa.Table] = pa.table
    server_pid: int | None = None
