"""Feast on its DuckDB offline store and SQLite online store. Only Feast's own environment can import this."""

import json
import tempfile
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from feast import Entity, FeatureStore, FeatureView, Field, FileSource
from feast.data_format import ParquetFormat
from feast.types import Float64, Int64, String

from bench.data import LABEL_TIME, Dataset
from bench.peers import Job
from bench.workloads import Workload

warnings.filterwarnings("ignore", category=DeprecationWarning, module="ibis")

_SETTINGS = {
    "project": "bench",
    "provider": "local",
    "registry": "registry.db",
    "offline_store": {"type": "duckdb"},
    "online_store": {"type": "sqlite", "path": "online.db"},
    "entity_key_serialization_version": 3,
}
_TYPES = {pa.float64(): Float64, pa.int64(): Int64, pa.string(): String, pa.large_string(): String}


def define(
    folder: Path, path: Path, keys: Sequence[str], features: Sequence[str], ttl: timedelta = timedelta(0)
) -> FeatureStore:
    """Makes a repository whose one view, `tx`, is a Parquet file with the time `ts`. A ttl of 0 is none."""
    (folder / "feature_store.yaml").write_text(json.dumps(_SETTINGS))
    schema = pq.read_schema(path)
    fields = {name: Field(name=name, dtype=_TYPES[schema.field(name).type]) for name in (*keys, *features)}
    entities = [Entity(name=key, value_type=fields[key].dtype.to_value_type()) for key in keys]
    source = FileSource(path=str(path), file_format=ParquetFormat(), timestamp_field="ts")
    view = FeatureView(name="tx", entities=entities, schema=list(fields.values()), source=source, ttl=ttl)
    store = FeatureStore(repo_path=str(folder))
    store.apply([*entities, view])
    return store


def training_set(store: FeatureStore, labels: Path, features: Sequence[str]) -> pa.Table:
    return store.get_historical_features(pd.read_parquet(labels), [f"tx:{name}" for name in features]).to_arrow()


def training_set_of(path: Path, labels: Path, keys: Sequence[str], features: Sequence[str], ttl: timedelta) -> pa.Table:
    with tempfile.TemporaryDirectory() as folder:
        return training_set(define(Path(folder), path, keys, features, ttl), labels, features)


def store_online(folder: Path, path: Path, keys: Sequence[str], features: Sequence[str]) -> None:
    define(folder, path, keys, features).write_to_online_store("tx", pd.read_parquet(path))


def in_label_order(result: pa.Table, dataset: Dataset) -> pa.Table:
    """Feast returns rows in any order. Equal labels have equal features, so sorting both sides lines them up."""
    order = [(name, "ascending") for name in (*dataset.keys, LABEL_TIME)]
    places = pq.read_table(dataset.labels).append_column("place", [range(dataset.label_rows)]).sort_by(order)["place"]
    return result.sort_by(order).append_column("place", places).sort_by("place")


@contextmanager
def prepare(workload: Workload, dataset: Dataset) -> Iterator[Job]:
    with tempfile.TemporaryDirectory() as folder:
        store = define(Path(folder), dataset.path, dataset.keys, workload.features)
        yield Job(
            lambda: training_set(store, dataset.labels, workload.features),
            lambda result: in_label_order(result, dataset),
        )
