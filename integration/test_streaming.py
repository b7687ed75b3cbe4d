"""Results stream, wait for a slow reader, and stop when the reader goes.

These tests read the server's processor time and memory, which a busy machine does not change.
"""

import json
import subprocess
import sys
import time

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.flight as flight
import pyarrow.parquet as pq
import pytest

ROWS, PART = 40_000_000, 500_000
# Sixteen columns of eight bytes a row: five gigabytes in all.
WIDE = {"features": [{"name": f"x{n}", "expr": f"x + {n}"} for n in range(16)]}
WIDE_BYTES = ROWS * 16 * 8
# Many minutes of work, with and without output on the way.
SLOW = "levenshtein(repeat(x::VARCHAR, 20), repeat((x + 1)::VARCHAR, 20))"
SLOW_STREAM, SLOW_TOTAL = ["slow"], ["slow__sum_agg"]


def write_long(path):
    part = pa.table({"x": np.arange(PART) + 10_000})
    with pq.ParquetWriter(path, part.schema, use_dictionary=False, column_encoding="DELTA_BINARY_PACKED") as writer:
        for _ in range(ROWS // PART):
            writer.write_table(part)


@pytest.fixture(scope="module")
def server(start):
    config = {
        "sources": {"long": {"path": "long.parquet"}, "short": {"path": "short.parquet"}},
        "features": {"slow": {"expr": SLOW}},
    }
    return start({"long.parquet": write_long, "short.parquet": {"y": [1, 2]}}, config=config)


def processor_seconds(server):
    return sum(psutil.Process(server.pid).cpu_times()[:2])


def wait_until_idle(server):
    """Fails if the server does ten more seconds of work first."""
    start = previous = processor_seconds(server)
    while True:
        time.sleep(0.4)
        now = processor_seconds(server)
        if now - previous < 0.015:
            return
        assert now - start < 10, "the server is still working"
        previous = now


def wait_until_busy(server):
    start = processor_seconds(server)
    for _ in range(600):
        if processor_seconds(server) - start > 0.5:
            return
        time.sleep(0.05)
    pytest.fail("the server did not start working")


def test_the_server_waits_for_a_slow_reader(server):
    reader = server.stream(WIDE)
    first = reader.read_chunk().data
    wait_until_idle(server)
    assert psutil.Process(server.pid).memory_info().rss < WIDE_BYTES / 5
    rows = first.num_rows
    while rows < 3 * PART:
        batch = reader.read_chunk().data
        assert np.array_equal(batch["x15"], np.arange(rows, rows + batch.num_rows) % PART + 10_015)
        rows += batch.num_rows
    reader.cancel()


def test_a_long_result_is_whole_and_fits_any_client_s_message_limit(server):
    sizes = [(chunk.data.num_rows, chunk.data.nbytes) for chunk in server.stream(["x"])]
    assert sum(rows for rows, _ in sizes) == ROWS
    assert max(size for _, size in sizes) < 4 << 20


def test_stalled_readers_block_no_other(server):
    features = ["x__max_aggr", {"name": "next", "expr": "x + 1"}]
    stalled_endpoint, other_endpoint = server.info(*features).endpoints
    stalled = [server.stream(WIDE) for _ in range(4)] + [server.flight.do_get(stalled_endpoint.ticket)]
    for reader in stalled:
        reader.read_chunk()
    assert server.values("y__cumsum", options={"order_by": "y"}) == [1, 3]
    assert sum(chunk.data.num_rows for chunk in server.flight.do_get(other_endpoint.ticket)) == ROWS
    for reader in stalled:
        reader.cancel()


def test_cancelling_stops_the_work(server):
    reader = server.stream(SLOW_TOTAL)
    wait_until_busy(server)
    reader.cancel()
    wait_until_idle(server)


def test_a_deadline_stops_the_work(server):
    with pytest.raises(flight.FlightTimedOutError):
        server.flight.do_get(flight.Ticket(json.dumps(SLOW_TOTAL)), flight.FlightCallOptions(timeout=1.5)).read_all()
    wait_until_idle(server)


@pytest.mark.parametrize("features", [SLOW_STREAM, SLOW_TOTAL], ids=["streaming", "reducing"])
def test_a_killed_client_stops_the_work(server, features):
    script = "import sys, pyarrow.flight as f; f.connect(sys.argv[1]).do_get(f.Ticket(sys.argv[2])).read_all()"
    with subprocess.Popen([sys.executable, "-c", script, server.url, json.dumps(features)]) as client:
        try:
            wait_until_busy(server)
        finally:
            client.kill()
    wait_until_idle(server)
    assert server.values("y") == [1, 2]
