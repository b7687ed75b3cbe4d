"""mloda in process, with the feature groups of mloda-community."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa
from mloda.user import DataAccessCollection, Feature, Options, PluginCollector, PluginLoader, mloda
from mloda_plugins.feature_group.experimental.time_window.base import TimeWindowFeatureGroup

from bench.data import Dataset
from bench.peers import Job, LiveJob
from bench.workloads import Workload

PluginLoader.all()
logging.disable(logging.WARNING)  # Each group that declines a name says so.


def run(features: Sequence[Feature], path: Path, backend: str, core_windows: bool = False) -> list[Any]:
    """Returns a table for each feature group. Core and community groups both claim the time windows' names."""
    connections = {duckdb.connect()} if backend == "DuckDBFramework" else None
    return list(
        mloda.run_all(
            features,
            compute_frameworks=[backend],
            data_access_collection=DataAccessCollection(files={str(path)}, connections=connections),
            plugin_collector=None if core_windows else PluginCollector.disabled_feature_groups(TimeWindowFeatureGroup),
        )
    )


def side_by_side(groups: list[Any]) -> pa.Table:
    tables = [pa.table(group) for group in groups]
    return pa.table({name: table[name] for table in tables for name in table.column_names})


def features_of(workload: Workload, dataset: Dataset) -> list[Feature]:
    return [Feature(name, Options(context=workload.options_for(dataset))) for name in workload.features]


@contextmanager
def prepare(workload: Workload, dataset: Dataset) -> Iterator[Job]:
    features = features_of(workload, dataset)
    yield Job(lambda: run(features, dataset.path, workload.mloda_backend), side_by_side)


@contextmanager
def prepare_live(workload: Workload, dataset: Dataset, example: pa.RecordBatch) -> Iterator[LiveJob]:
    def encode(row: pa.RecordBatch) -> dict[str, dict[str, Any]]:
        return {"request": row.to_pydict()}

    session = mloda.prepare(features_of(workload, dataset), [workload.mloda_backend], api_data=encode(example))
    yield LiveJob(encode, lambda row: list(session.run(api_data=row)), side_by_side)
