"""The workloads. A new one needs an entry here, and a function of its name in each hand-written peer."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from bench.data import LABEL_TIME, SHAPES, Dataset

HAND_WRITTEN = ("polars", "duckdb")


@dataclass(frozen=True)
class Workload:
    name: str
    features: tuple[str, ...]
    # Fletching's rivals. All of them run by default only on the base shape, up to the base size.
    peers: tuple[str, ...] = HAND_WRITTEN
    # Those that run by default on the other shapes, and the one that does at ten times the size.
    shape_peers: tuple[str, ...] = ("polars",)
    large_peer: str = "polars"
    # How many times faster Fletching should be than a peer, or than the fastest that is "hand-written".
    goals: Mapping[str, float] = field(default_factory=dict)
    # Options of Fletching and mloda alike. An ordered workload adds the dataset's keys and time.
    options: Mapping[str, object] = field(default_factory=dict)
    ordered: bool = False
    # The result has a row for each label, not for each transaction.
    at_labels: bool = False
    # What Fletching must be told to do the same work as its peers.
    equalizers: Mapping[str, object] = field(default_factory=dict)
    # The shapes that run by default.
    shapes: tuple[str, ...] = tuple(SHAPES)
    mloda_backend: str = "PolarsLazyDataFrame"

    def options_for(self, dataset: Dataset) -> dict[str, object]:
        return {**self.options, **({"partition_by": dataset.keys, "order_by": "ts"} if self.ordered else {})}

    def files(self, dataset: Dataset) -> list[Path]:
        return [dataset.path, *([dataset.labels] if self.at_labels else [])]

    def request(self, dataset: Dataset, live: bool = False) -> dict[str, object]:
        if self.at_labels:
            at = {"on": dataset.keys, "time_column": LABEL_TIME, **({} if live else {"source": "labels"})}
            return {"features": self.features, "options": {"order_by": "ts"}, "at": at}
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
    peers=("mloda", *HAND_WRITTEN),
    shape_peers=("mloda", "polars"),
    goals={"mloda": 8, "hand-written": 2},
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
    peers=("mloda", *HAND_WRITTEN),
    shape_peers=("mloda",),
    large_peer="mloda",
    goals={"mloda": 2},
)

POINT_IN_TIME = Workload(
    "point-in-time",
    ("amount", "qty"),
    at_labels=True,
    peers=("feast", *HAND_WRITTEN),
    shape_peers=("feast", *HAND_WRITTEN),
    goals={"feast": 15, "hand-written": 2},
)

# Each name, with its aggregate and its span in days.
SPANS = {f"amount__{how}_{days}_day_window": (how, days) for days in (1, 7, 30) for how in ("sum", "count", "max")}

LABEL_WINDOWS = Workload("label-windows", tuple(SPANS), at_labels=True, goals={"hand-written": 3})

LIVE = Workload(
    "live",
    (
        *PURELY_ROWWISE.features,
        "amount&fee__add_point",
        "amount&qty__divide_point",
        "fee__add_constant",
        "ts__is_weekend",
    ),
    options=PURELY_ROWWISE.options,
    peers=("mloda",),
    shapes=("base",),
    mloda_backend="PythonDictFramework",
    goals={"mloda": 10},
)

LIVE_LOOKUP = Workload(
    "live-lookup", tuple(SPANS), at_labels=True, peers=("feast",), shapes=("base",), goals={"feast": 5}
)

LIVE_WORKLOADS = (LIVE, LIVE_LOOKUP)
WORKLOADS = {workload.name: workload for workload in (WINDOWS, ROWWISE, POINT_IN_TIME, LABEL_WINDOWS, *LIVE_WORKLOADS)}
