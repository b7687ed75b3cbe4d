"""Calls to a server. Each is a DoExchange that stands in for another call; flight/relay.go is the other side."""

from __future__ import annotations

import itertools
import json
import sys
import traceback
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar

import pyarrow as pa
import pyarrow.flight as flight

from fletching import _handover, errors

if TYPE_CHECKING:
    from fletching._connection import Connection

T = TypeVar("T")

TRANSPORT_ERRORS = (pa.ArrowException, flight.FlightError, OSError)

_UPLOAD_BATCH_ROWS = 1 << 16


class Call:
    """One exchange, which opens on first use. One thread uses it, and any may cancel it."""

    def __init__(self, connection: Connection, kind: str, command: bytes) -> None:
        self._connection, self._kind, self.command = connection, kind, command
        self.writer: Any = None
        self.reader: Any = None
        self.cancelled = False
        self._warnings: list[str] = []
        connection.calls.add(self)

    def start(self) -> None:
        if self.reader is None:
            try:
                self.writer, self.reader = self._connection.open(self._kind, self.command)
            except TRANSPORT_ERRORS as error:
                raise self._connection.failure(error) from None
            if self.cancelled:
                self.cancel()

    def receive(self) -> pa.RecordBatch | dict[str, Any] | None:
        """The next batch or note, or None at the end."""
        try:
            chunk = self.reader.read_chunk()
        except (StopIteration, *TRANSPORT_ERRORS) as error:
            if isinstance(error, StopIteration) and not self.cancelled:
                return None
            raise self.failure(error) from None
        batch, metadata = chunk.data, chunk.app_metadata
        if metadata is None:
            return batch
        note: dict[str, Any] = json.loads(metadata.to_pybytes())
        if "error" in note:
            self.cancel()
            raise errors.from_report(note["error"])
        if "warnings" in note:
            self._warnings = note["warnings"]
            return self.receive() if batch is None else batch
        return note

    def reply(self, table: pa.Table | None = None) -> Any:
        """Sends the table, if there is one, and returns the call's only answer."""
        self.start()
        # A write fails without a reason once the call has ended. The read then gives the reason.
        with suppress(*TRANSPORT_ERRORS):
            if table is not None:
                self.writer.begin(table.schema)
                self.writer.write_table(table, _UPLOAD_BATCH_ROWS)
            self.writer.done_writing()
        (note,) = iter(self.receive, None)
        return note["reply"]

    def failure(self, error: BaseException) -> errors.FletchingError:
        if self.cancelled and not self._connection.closed:
            return errors.RequestError("this result was closed, was interrupted or has failed; ask for it again")
        return self._connection.failure(error)

    def warn(self) -> None:
        """Issues the call's warnings, at the user's own line."""
        while self._warnings:
            warnings.warn(self._warnings.pop(0), errors.FletchingWarning, stacklevel=_depth_in_package())

    def cancel(self) -> None:
        self.cancelled = True
        if self.reader is not None and not self._connection.is_inherited():
            self.reader.cancel()

    def __del__(self) -> None:
        # Left to itself, pyarrow would wait for the server to finish, and print how the call ended.
        self.cancel()
        if self.writer is not None and not self._connection.is_inherited():
            with suppress(*TRANSPORT_ERRORS):
                self.writer.close()


class Download(Call):
    """A table on its way from the server."""

    def __init__(self, connection: Connection, ticket: bytes, *, whole: bool = False) -> None:
        super().__init__(connection, ("map-whole" if whole else "map") if connection.server else "get", ticket)
        self.rows = 0
        self._latest: dict[int, pa.Array] = {}
        self._ended = False

    @cached_property
    def schema(self) -> pa.Schema:
        """Is known after the first read."""
        return self.reader.schema

    def read_some(self) -> list[pa.RecordBatch]:
        """The next batches, or none at the end."""
        self.start()
        if self._ended:
            return []
        if self.cancelled:
            raise self.failure(EOFError())
        if (received := self.receive()) is None:
            self._ended = True
            return []
        if isinstance(received, dict):
            if "columns" in received:
                return self._map_stored(received["columns"])
            return self._map(received["files"], received.get("repeated", ()))
        self.rows += received.num_rows
        return [received]

    def read_rest(self) -> list[pa.RecordBatch]:
        return [batch for some in iter(self.read_some, []) for batch in some]

    def _open(self, read: Callable[[str], T], paths: Sequence[str]) -> list[T]:
        """The server keeps its files open until it has this answer."""
        try:
            contents = [read(path) for path in paths]
            self.writer.write_metadata(b"mapped")
        except TRANSPORT_ERRORS as error:
            raise self.failure(error) from None
        return contents

    def _map_stored(self, paths: Sequence[str]) -> list[pa.RecordBatch]:
        table = pa.Table.from_arrays(self._open(_handover.read_column, paths), schema=self.schema)
        self.rows += table.num_rows
        return list(table.to_batches())

    def _map(self, paths: Sequence[str], repeated: Sequence[int]) -> list[pa.RecordBatch]:
        tables = self._open(_handover.read, paths)
        self.rows += tables[0].num_rows
        present = [position for position in range(len(self.schema)) if position not in repeated]
        batches = []
        for shares in zip(*(table.to_batches() for table in tables), strict=True):
            self._latest.update(zip(present, (values for share in shares for values in share.columns), strict=True))
            rows = len(shares[0])
            columns = [values if len(values) == rows else values[:rows] for values in self._latest.values()]
            batches.append(pa.RecordBatch.from_arrays(columns, schema=self.schema))
        return batches


def _depth_in_package() -> int:
    frames = (frame.f_globals.get("__package__") for frame, _ in traceback.walk_stack(sys._getframe(1)))
    return 1 + len(list(itertools.takewhile("fletching".__eq__, map(str, frames))))
