"""A request that is planned once and called many times."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Literal, Self, overload

import pyarrow as pa

from fletching._calls import TRANSPORT_ERRORS, Call
from fletching._connection import REQUEST, Connection, Upload
from fletching._json import encode
from fletching._reports import Plan, plan_of
from fletching._request import Data, Rows, as_dict, fields_of
from fletching._stream import Stream
from fletching._tables import Output, converter, to_batch
from fletching._waiting import wait_for
from fletching.errors import ServerUnavailableError, SourceChangedError

if TYPE_CHECKING:
    import pandas as pd
    import polars as pl

    from fletching._client import Client

__all__ = ["Prepared"]

# Up to this many rows, a plan that runs wholly in Go answers before anyone could press Ctrl-C.
_QUICK_ROWS = 1000
_MOST_IDLE = 32

Artifacts = Mapping[str, Any]


class Prepared:
    """A request to call many times, from any number of threads.

    `rows` is the source `request`, or the `at` table. `data` and `artifacts` replace the request's for one call.
    """

    def __init__(self, client: Client, fields: Mapping[str, Any], schema: pa.Schema | None) -> None:
        self._client, self._connection, self._schema = client, client._connection, schema
        self._request, self._uploads = self._connection.attach(fields)
        self._command = encode(self._request)
        self._idle: list[_Exchange] = []
        if schema is not None:
            self.run(schema.empty_table())

    @overload
    def run(
        self,
        rows: Rows | None = None,
        *,
        data: Data | None = None,
        artifacts: Artifacts | None = None,
        output: Literal["arrow"] = "arrow",
    ) -> pa.Table: ...
    @overload
    def run(
        self,
        rows: Rows | None = None,
        *,
        data: Data | None = None,
        artifacts: Artifacts | None = None,
        output: Literal["pandas"],
    ) -> pd.DataFrame: ...
    @overload
    def run(
        self,
        rows: Rows | None = None,
        *,
        data: Data | None = None,
        artifacts: Artifacts | None = None,
        output: Literal["polars"],
    ) -> pl.DataFrame: ...
    def run(
        self,
        rows: Rows | None = None,
        *,
        data: Data | None = None,
        artifacts: Artifacts | None = None,
        output: Output = "arrow",
    ) -> Any:
        """With `rows` this is a live call, whose plan and sources stay in the server's memory. Else it is a run."""
        if rows is None:
            return self._client.run(self._request, data=data, artifacts=artifacts, output=output)
        batch = to_batch(rows, self._schema)
        if data is None and artifacts is None:
            table = self._call(batch, self._command)
        else:
            table = self._call_switched(batch, data, artifacts)
        return table if output == "arrow" else converter(output)(table)

    def stream(
        self, rows: Rows | None = None, *, data: Data | None = None, artifacts: Artifacts | None = None
    ) -> Stream:
        """Yields the result group by group. This is never a live call: `rows` is uploaded like any other table."""
        fields = fields_of(self._request, {"data": data, "artifacts": artifacts})
        if rows is not None and "at" in fields:
            fields["at"] = as_dict(fields["at"]) | {"source": rows}
        elif rows is not None:
            fields = {"source": REQUEST} | fields | {"data": fields.get("data", {}) | {REQUEST: rows}}
        return self._client.stream(fields)

    def explain(self, rows: Rows | None = None) -> Plan:
        """The plan for rows like these."""
        if rows is None and self._schema is None:
            return self._client.explain(self._request)
        return plan_of(self.run(to_batch([] if rows is None else rows, self._schema).slice(0, 0)))

    def close(self) -> None:
        """Frees what the server keeps for live calls. So does dropping this object."""
        while self._idle:
            self._idle.pop().cancel()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _call_switched(self, batch: pa.RecordBatch, data: Data | None, artifacts: Artifacts | None) -> pa.Table:
        """Each set of switches has exchanges of its own, so that calls can alternate at no cost."""
        with self._connection.attached(fields_of(self._request, {"data": data, "artifacts": artifacts})) as request:
            if all(isinstance(table, Upload | str) for table in (data or {}).values()):
                return self._call(batch, encode(request))
            return _Exchange(self._connection, encode(request), batch.schema).answer(batch)

    def _call(self, batch: pa.RecordBatch, command: bytes) -> pa.Table:
        self._connection.check()
        schema = batch.schema
        exchange = self._take(schema, command)
        try:
            answer = exchange.answer(batch) if exchange else None
        except (ServerUnavailableError, SourceChangedError):
            # An idle exchange may have outlived its server, or its sources' columns.
            answer = None
        if exchange is None or answer is None:
            exchange = _Exchange(self._connection, command, schema)
            answer = exchange.answer(batch)
        self._idle.append(exchange)
        del self._idle[:-_MOST_IDLE]
        return answer

    def _take(self, schema: pa.Schema, command: bytes) -> _Exchange | None:
        for exchange in reversed(self._idle):
            if exchange.command == command and exchange.schema.equals(schema):
                try:
                    self._idle.remove(exchange)
                except ValueError:
                    continue  # Another thread was first.
                return exchange
        return None


class _Exchange(Call):
    """Answers batches of one schema, one at a time."""

    def __init__(self, connection: Connection, command: bytes, schema: pa.Schema) -> None:
        super().__init__(connection, "live", command)
        self.schema, self._quick = schema, False

    def answer(self, batch: pa.RecordBatch) -> pa.Table:
        quick = self._quick and batch.num_rows <= _QUICK_ROWS
        answer = self._answer(batch) if quick else wait_for(lambda: self._answer(batch), self.cancel)
        self.warn()
        return answer

    def _answer(self, batch: pa.RecordBatch) -> pa.Table:
        first = self.reader is None
        try:
            if first:
                self.start()
                self.writer.begin(self.schema)
            self.writer.write_batch(batch)
        except TRANSPORT_ERRORS as error:
            raise self._connection.failure(error) from None
        answer = self.receive()
        if answer is None:
            raise ServerUnavailableError("the server ended the call without an answer")
        if first:
            self._quick = all(step.engine == "arrow" for step in plan_of(self.reader).steps)
        return pa.Table.from_batches([answer])
