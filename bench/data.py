"""Generates the transactions and labels that the workloads read."""

import os
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

SHAPES = {
    "base": "in time order, 100,000 integer keys",
    "shuffled": "rows in random order",
    "text-keys": "keys such as user-12345",
    "two-keys": "a key of two integer columns",
    "skewed": "one key holds half the rows",
    "million-keys": "a million keys",
    "nulls": "10% of amounts and 1% of keys are null",
    "csv": "the base data as CSV",
}

_CHUNK = 1_000_000
_START = np.datetime64("2025-01-01", "us")
# Times are distinct multiples of 100 ms, which keeps the work equal: Polars and DuckDB put later ties in a time
# window, and mloda on Polars widens it by a nanosecond for each row of the table.
_TICK = np.timedelta64(100, "ms")
_TICKS = 180 * 86_400 * 10
END = _START + _TICKS * _TICK
LABEL_TIME = "event_timestamp"


@dataclass(frozen=True)
class Dataset:
    folder: Path
    rows: int
    shape: str = "base"

    @property
    def path(self) -> Path:
        return self.folder / f"{self.shape}-{self.rows}" / ("tx.csv" if self.shape == "csv" else "tx.parquet")

    @property
    def labels(self) -> Path:
        return self.path.with_name("labels.parquet")

    @property
    def label_rows(self) -> int:
        return self.rows // 10

    @property
    def keys(self) -> list[str]:
        return ["shop_id", "user_id"] if self.shape == "two-keys" else ["user_id"]

    @property
    def long_histories(self) -> bool:
        """Whether pairing each label with all the rows of its key would cost more than sorting them together."""
        return self.shape == "skewed" or self.rows > 100 * self._key_count

    @property
    def _key_count(self) -> int:
        # Small sizes have fewer keys, so that a key still has a history.
        keys = min(1_000_000, self.rows // 5) if self.shape == "million-keys" else min(100_000, self.rows // 50)
        return max(keys, 1)

    def generate(self) -> None:
        """Writes the file, unless an earlier run did."""
        if self.path.exists():
            return
        if self.rows > _TICKS:
            raise ValueError(f"distinct times run out above {_TICKS:,} rows")
        self.path.parent.mkdir(parents=True, exist_ok=True)
        partial = self.path.with_suffix(".partial")
        chunks = self._chunks()
        first = next(chunks)
        open_writer = pyarrow.csv.CSVWriter if self.shape == "csv" else pyarrow.parquet.ParquetWriter
        with open_writer(partial, first.schema) as writer:
            writer.write_table(first)
            for chunk in chunks:
                writer.write_table(chunk)
        partial.rename(self.path)

    def generate_labels(self) -> None:
        """Writes keys, drawn as the transactions' are, with times in random order."""
        if self.labels.exists():
            return
        rng = np.random.default_rng(2)
        times = _START + rng.integers(0, _TICKS, self.label_rows) * _TICK
        partial = self.labels.with_suffix(".partial")
        pyarrow.parquet.write_table(pa.table({**self._key_columns(rng, self.label_rows), LABEL_TIME: times}), partial)
        partial.rename(self.labels)

    def read_ahead(self) -> None:
        """Brings the files into the OS cache."""
        for path in filter(Path.exists, (self.path, self.labels)):
            with path.open("rb") as file, Path(os.devnull).open("wb") as nowhere:
                shutil.copyfileobj(file, nowhere)

    def _chunks(self) -> Iterator[pa.Table]:
        rng = np.random.default_rng(1)
        shuffled = rng.permutation(self.rows) if self.shape == "shuffled" else None
        for start in range(0, self.rows, _CHUNK):
            position = np.arange(start, min(start + _CHUNK, self.rows))
            count = len(position)
            slot = position if shuffled is None else shuffled[position]
            ticks = slot * _TICKS // self.rows + rng.integers(0, _TICKS // self.rows, count)
            missing = rng.random(count) < (0.1 if self.shape == "nulls" else 0)
            yield pa.table(
                {
                    **self._key_columns(rng, count),
                    "ts": _START + ticks * _TICK,
                    "amount": pa.array(rng.lognormal(3, 1, count).round(2), mask=missing),
                    "fee": pa.array(rng.uniform(0, 3, count).round(2), mask=rng.random(count) < 0.05),
                    "qty": rng.integers(1, 10, count),
                }
            )

    def _key_columns(self, rng: np.random.Generator, count: int) -> dict[str, pa.Array]:
        user = rng.integers(0, self._key_count, count)
        match self.shape:
            case "text-keys":
                return {"user_id": pc.binary_join_element_wise("user", pa.array(user).cast(pa.string()), "-")}
            case "two-keys":
                return {"shop_id": pa.array(user % 10), "user_id": pa.array(user // 10)}
            case "skewed":
                return {"user_id": pa.array(np.where(rng.random(count) < 0.5, 0, user))}
            case "nulls":
                return {"user_id": pa.array(user, mask=rng.random(count) < 0.01)}
            case _:
                return {"user_id": pa.array(user)}
