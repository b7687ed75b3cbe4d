"""Serves a Parquet file and streams features back, group by group, with plain pyarrow.flight.

Run it with `make demo`. To use your own server, copy REQUEST and stream_groups.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
import pyarrow.flight as flight
import pyarrow.parquet as pq
import shop

FLETCHING = os.environ.get("FLETCHING_BINARY", Path(__file__).resolve().parents[2] / "bin" / "fletching")

REQUEST = {
    "features": [
        "user_id",
        "ts",
        "amount",
        "amount__sum_7_day_window",
        "amount__avg_rolling_5",
        "amount__lag_1_offset",
        "ts__dayofweek",
        {"name": "net", "expr": "amount - coalesce(fee, 0)"},
        "amount__sum_agg",
    ],
    "options": {"partition_by": ["user_id"], "order_by": "ts"},
}


def stream_groups(url: str) -> None:
    with flight.connect(url) as client:
        # This only plans: there is one endpoint for each feature group.
        info = client.get_flight_info(flight.FlightDescriptor.for_command(json.dumps(REQUEST)))
        for endpoint in info.endpoints:
            started = time.perf_counter()
            # Batches arrive as they are computed. Iterate over the reader to handle one at a time.
            table = client.do_get(endpoint.ticket).read_all()
            milliseconds = 1000 * (time.perf_counter() - started)
            print(f"\n{json.loads(endpoint.app_metadata)['group']}: {table.num_rows:,} rows in {milliseconds:.0f} ms")
            print_last_rows(table)


@contextmanager
def serve(folder: Path) -> Iterator[str]:
    """Runs `fletching serve` on a free port and yields its URL."""
    command = [str(FLETCHING), "serve", "--data", str(folder), "--listen", "127.0.0.1:0"]
    log = folder.with_suffix(".log")
    with log.open("w") as stderr, subprocess.Popen(command, stdout=subprocess.PIPE, stderr=stderr, text=True) as server:
        try:
            assert server.stdout is not None
            ready = server.stdout.readline()  # listening on grpc://127.0.0.1:PORT
            if not ready:
                sys.exit(f"The server did not start:\n{log.read_text()}")
            yield ready.split()[-1]
        finally:
            server.terminate()


def print_last_rows(table: pa.Table, count: int = 3) -> None:
    rows = [row.values() for row in table.slice(max(0, table.num_rows - count)).to_pylist()]
    cells = [[f"{value:.2f}" if isinstance(value, float) else str(value) for value in row] for row in rows]
    lines = [table.column_names, *cells]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        print("  " + "  ".join(cell.rjust(width) for cell, width in zip(line, widths, strict=True)))


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "data")
        folder.mkdir()
        transactions = shop.transactions()
        pq.write_table(transactions, folder / "transactions.parquet")
        with serve(folder) as url:
            print(f"Serving {transactions.num_rows:,} transactions at {url}. The last rows of each feature group:")
            stream_groups(url)
    print("\nThe server has stopped. The client is examples/demo/demo.py.")


if __name__ == "__main__":
    main()
