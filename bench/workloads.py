"""The workloads. A new one needs an entry here, and a function of its name in each hand-written peer."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from bench.data import SHAPES, Dataset


@dataclass(frozen=True)
class Workload:
    name: str
    features: tuple[str, ...]
    # Options of Fletching and mloda alike. An ordered workload adds the dataset's keys and time.
    options: Mapping[str, object] = field(default_factory=dict)
    ordered: bool = False
    # What Fletching must be told to do the same work as its peers.
    equalizers: Mapping[str, object] = field(default_factory=dict)
    # The shapes that change what it reads.
    shapes: tuple[str, ...] = tuple(SHAPES)
    # Those that run by default only on small sizes and on the base case.
    slow_peers: tuple[str, ...] = ()
    mloda_backend: str = "PolarsLazyDataFrame"
    mloda_goal: float | None = None
    hand_written_goal: float | None = None

    def options_for(self, dataset: Dataset) -> dict[str, object]:
        return {**self.options, **({"partition_by": dataset.keys, "order_by": "ts"} if self.ordered else {})}

    def request(self, dataset: Dataset) -> dict[str, object]:
        return {"features": self.features, "options": {**self.options_for(dataset), **self.equalizers}}


WINDOWS = Workload(
    "windows",
    (
        "amount__sum_7_day_window",
        "amount__avg_rolling_5",
        "amount__cumsum",
        "amount__lag_1_offset",
        "amount__avg_window",
    ),
    ordered=True,
    equalizers={"closed": "both"},
    slow_peers=("mloda", "duckdb"),
    mloda_goal=8,
    hand_written_goal=2,
)

# The features of ROWWISE that need no pass over a whole column.
PURELY_ROWWISE = Workload(
    "purely-rowwise",
    (
        "amount&fee__subtract_point",
        "amount&qty__multiply_point",
        "amount__multiply_constant",
        "ts__hour",
        "ts__dayofweek",
        "ts__floor_1_day",
    ),
    options={"constant": 1.2},
)

ROWWISE = Workload(
    "rowwise",
    ("amount__avg_scalar", "amount__max_scalar", "fee__sum_scalar", "amount__bin_10", *PURELY_ROWWISE.features),
    options=PURELY_ROWWISE.options,
    shapes=("base", "shuffled", "nulls", "csv"),
    mloda_goal=2,
)

WORKLOADS = {workload.name: workload for workload in (WINDOWS, ROWWISE)}
