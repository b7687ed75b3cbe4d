"""A new Fletching server with default settings, called from plain pyarrow.flight."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import pyarrow.flight as flight

from bench.data import Dataset
from bench.peers import Job
from bench.server import serve
from bench.workloads import Workload


@contextmanager
def connect(workload: Workload, dataset: Dataset) -> Iterator[tuple[Callable[[], flight.FlightStreamReader], int]]:
    """Yields the call that starts the stream, and the server's process id."""
    ticket = flight.Ticket(json.dumps(workload.request(dataset)))
    with serve("--data", dataset.path) as server, flight.connect(server.url) as client:
        client.list_actions()  # Opens the connection, and touches no data.
        yield lambda: client.do_get(ticket), server.pid


@contextmanager
def prepare(workload: Workload, dataset: Dataset) -> Iterator[Job]:
    with connect(workload, dataset) as (call, pid):
        yield Job(lambda: call().read_all(), server_pid=pid)
