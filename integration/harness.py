"""Writes files, serves them, and calls the server as a plain pyarrow user would."""

import json
import re
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.flight as flight
import pyarrow.parquet as pq
import pytest

from bench.server import BINARY, ROOT, serve

ENGINES = ["arrow", "duckdb"]

# pyarrow raises ArrowInvalid for four gRPC codes, and tells them apart only in its message.
INVALID = (pa.ArrowInvalid, "invalid argument")
PRECONDITION = (pa.ArrowInvalid, "precondition failed")
OUT_OF_RANGE = (pa.ArrowInvalid, "out-of-range")
EXHAUSTED = (pa.ArrowInvalid, "resource exhausted")
NOT_FOUND = (pa.ArrowKeyError, "not found")


def public_data(name):
    """The path of a public test file; the test is skipped where they are absent."""
    path = ROOT.parent / "shared" / "data" / name
    if not path.exists():
        pytest.skip(f"../shared/data/{name} is absent")
    return path


def write_files(folder, files):
    """Writes text and bytes as they are, a table or dict of columns by the file's suffix, and calls a function."""
    for name, content in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if callable(content):
            content(path)
        elif isinstance(content, str | bytes):
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        elif path.suffix == ".parquet":
            pq.write_table(pa.table(content), path)
        else:
            with pa.ipc.new_file(path, pa.table(content).schema) as writer:
                writer.write_table(pa.table(content))
    return folder


def database(sql):
    """The content of a DuckDB file, for write_files."""

    def write(path):
        with duckdb.connect(path) as connection:
            connection.execute(sql)

    return write


def declared(files, **fields):
    """A configuration in which each file is a source named after its stem, with the fields given by that name."""
    return {"sources": {Path(name).stem: {"path": name, **fields.get(Path(name).stem, {})} for name in files}}


def encode(request):
    return request if isinstance(request, bytes) else json.dumps(request).encode()


class Client:
    def __init__(self, server, connection, folder):
        self.url, self.pid, self.flight, self.folder = server.url, server.pid, connection, folder

    def stream(self, request):
        return self.flight.do_get(flight.Ticket(encode(request)))

    def get(self, *features, **fields):
        table = self.stream({"features": features, **fields} if features else fields).read_all()
        table.validate(full=True)
        return table

    def values(self, feature, **fields):
        return self.get(feature, **fields).columns[-1].to_pylist()

    def info(self, *features, **fields):
        return self.flight.get_flight_info(descriptor(*features, **fields))

    def put(self, table):
        """Uploads a table, or a dict of columns, and returns its handle."""
        table = pa.table(table)
        writer, replies = self.flight.do_put(flight.FlightDescriptor.for_command(b""), table.schema)
        with writer:
            writer.write_table(table)
            writer.done_writing()
            reply = replies.read()
        return json.loads(reply.to_pybytes())["handle"]

    @contextmanager
    def exchange(self, *features, **fields):
        """Yields a function that sends one batch on an open DoExchange and returns its answer."""
        writer, reader = self.flight.do_exchange(descriptor(*features, **fields))
        begun = False

        def call(columns, **metadata):
            nonlocal begun
            batch = pa.record_batch(columns)
            # A write fails without a reason once the server has ended the call. The read then gives the reason.
            with suppress(pa.ArrowException, flight.FlightError, OSError):
                if not begun:
                    begun = True
                    writer.begin(batch.schema)
                writer.write_with_metadata(batch, encode(metadata)) if metadata else writer.write_batch(batch)
            answer = pa.table(reader.read_chunk().data)
            answer.validate(full=True)
            return answer

        try:
            yield call
        except BaseException:
            reader.cancel()
            with suppress(pa.ArrowException, flight.FlightError, OSError):
                writer.close()
            raise
        writer.done_writing()
        assert list(reader) == [], "more answers than batches"
        writer.close()

    def action(self, name, body=b""):
        [result] = self.flight.do_action(flight.Action(name, encode(body)))
        return json.loads(result.body.to_pybytes())

    def steps(self, *features, **fields):
        return self.action("explain", {"features": features, **fields})["steps"]

    @contextmanager
    def fails(self, status, *words):
        """Expects a short error with this status that mentions each of the words, and a server that lives on."""
        kind, phrase = status
        with pytest.raises((pa.ArrowException, flight.FlightError)) as caught:
            yield
        text = str(caught.value.args[0]).split(". gRPC client debug context")[0]
        preamble, _, message = text.partition("with message: ")
        assert isinstance(caught.value, kind), text
        assert phrase in preamble, text
        assert [word for word in words if word.lower() not in message.lower()] == [], message
        assert len(message) <= 1500, message
        assert not re.search(r"goroutine|panic|\.go:\d", message), message
        assert self.action("engines")


def descriptor(*features, **fields):
    return flight.FlightDescriptor.for_command(encode({"features": features, **fields}))


@contextmanager
def serving(folder, files, *flags, config=None, env=None):
    """Serves the files: those that `config` declares, or without one, all of them."""
    write_files(folder, files)
    if config is not None:
        write_files(folder, {"fletching.yaml": json.dumps(config)})
    where = ("--data", folder) if config is None else ("--config", folder / "fletching.yaml")
    with serve(*where, *flags, env=env) as server, flight.connect(server.url) as connection:
        yield Client(server, connection, folder)


def command(*arguments, cwd):
    return subprocess.run([BINARY.resolve(), *arguments], cwd=cwd, capture_output=True, check=False)


def difference(got, expected, tolerance):
    """Says how two columns differ in type or value, or returns None. A NaN is not a null."""
    got, expected = (pa.chunked_array(c if isinstance(c, pa.ChunkedArray) else [c]) for c in (got, expected))
    if (got.type, len(got)) != (expected.type, len(expected)):
        return f"got {len(got)} of {got.type}, expected {len(expected)} of {expected.type}"
    if got.equals(expected):
        return None
    if pa.types.is_floating(got.type):
        same = np.isclose(got.to_numpy(), expected.to_numpy(), rtol=1e-9, atol=tolerance, equal_nan=True)
        same &= got.is_null().to_numpy() == expected.is_null().to_numpy()
    else:
        same = np.array([a.equals(b) for a, b in zip(got, expected, strict=True)])
    wrong = np.flatnonzero(~same)
    if len(wrong) == 0:
        return None
    return f"{len(wrong)} rows differ; row {wrong[0]} is {got[wrong[0]]}, expected {expected[wrong[0]]}"


def assert_same(got, expected):
    """Compares a result with a table, or a dict of columns, and reports every column that differs."""
    expected = pa.table(expected)
    assert got.column_names == expected.column_names
    # pandas' sliding variance keeps a rounding residue, which a square root magnifies.
    found = {name: difference(got[name], expected[name], 1e-5 if "std" in name else 1e-9) for name in got.column_names}
    report = "\n".join(f"{name}: {text}" for name, text in found.items() if text)
    assert not report, report


def from_pandas(frame, like):
    """A frame as a table with the types of another: pandas turns integers with gaps into floats."""
    return pa.Table.from_pandas(frame[like.column_names], preserve_index=False).cast(like.schema)
