"""Reads ORC files for the server, a stripe at a time."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import pyarrow as pa
from pyarrow import orc


@contextmanager
def opened(path: str) -> Iterator[orc.ORCFile]:
    try:
        yield orc.ORCFile(path)
    except (OSError, pa.ArrowException) as error:
        raise ValueError(f"it is not a readable ORC file ({error})") from None


def survey(_: None, settings: dict[str, Any]) -> pa.Table:
    """A table of no rows with the file's columns, and its size in the metadata."""
    with opened(settings["path"]) as file:
        size = {"rows": file.nrows, "stripes": file.nstripes}
        return file.schema.with_metadata({"size": json.dumps(size)}).empty_table()


def stripe(_: None, settings: dict[str, Any]) -> pa.Table:
    """Some columns, by position, of one stripe."""
    with opened(settings["path"]) as file:
        # The reader gives its columns in the file's order, whichever they are asked for in.
        ordered = sorted(settings["columns"])
        batch = file.read_stripe(settings["stripe"], columns=ordered)
    return pa.table(batch).select([ordered.index(column) for column in settings["columns"]])
