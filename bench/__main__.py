"""Runs the benchmarks: Markdown goes to stdout, progress to stderr."""

import argparse
import importlib
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from bench import live, report, streaming
from bench.data import SHAPES, Dataset
from bench.measure import Case, Run, measure
from bench.peers import OURS, PEERS
from bench.server import ROOT
from bench.workloads import LIVE, LIVE_WORKLOADS, POINT_IN_TIME, ROWWISE, WORKLOADS, Workload

SMALL, BASE, LARGE, STREAMED = 1_000, 5_000_000, 50_000_000, 100_000_000


# Modules of this package, each with `tables(data, quick)`.
TOPICS = (
    *("interfaces", "store", "package", "workers", "catalogue", "models"),
    *("files", "databases", "writers", "events", "entities", "spark"),
)


def row_count(text: str) -> int:
    return int(text.upper().replace("K", "000").replace("M", "000000"))


def peer_name(text: str) -> str:
    if text not in PEERS and not text.startswith("mloda:"):
        raise argparse.ArgumentTypeError(f"choose from {', '.join(PEERS)} and mloda:BACKEND")
    return text


def parse_flags() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    workloads = [*WORKLOADS, "streaming", *TOPICS]
    shapes = "; ".join(f"{name}: {meaning}" for name, meaning in SHAPES.items()).replace("%", "%%")
    parser.add_argument("--workload", nargs="+", choices=workloads, default=workloads)
    parser.add_argument("--size", nargs="+", type=row_count, help="rows, such as 1000 or 5M")
    parser.add_argument("--shape", nargs="+", choices=SHAPES, metavar="SHAPE", help=shapes)
    parser.add_argument("--peers", nargs="+", type=peer_name, help=f"{', '.join(PEERS)}, or mloda:PandasDataFrame")
    parser.add_argument("--runs", type=int, default=5, help="runs of each peer")
    parser.add_argument("--data", type=Path, default=ROOT / "build" / "bench", help="the folder for generated files")
    parser.add_argument("--quick", action="store_true", help=f"only try out {', '.join(TOPICS)}, on small inputs")
    parser.add_argument("--generate-only", action="store_true", help="write the files, and time nothing")
    flags = parser.parse_args()
    if flags.runs < 1 or min(flags.size or [SMALL]) < 10:
        parser.error("it takes at least one run and ten rows")
    return flags


def peers_for(workload: Workload, dataset: Dataset, chosen: Sequence[str] | None) -> list[str]:
    """Those of the chosen peers that can run the workload. The default leaves out the runs that take minutes."""
    if chosen:
        return [peer for peer in chosen if peer.partition(":")[0] in (*OURS, *workload.peers)]
    if workload in LIVE_WORKLOADS or dataset.rows < BASE or (dataset.rows, dataset.shape) == (BASE, "base"):
        peers = [*OURS, *workload.peers]
    else:
        peers = ["fletching", *(workload.shape_peers if dataset.rows == BASE else [workload.large_peer])]
    # For a training set Feast reads no CSV, and its join is quadratic in a key's history.
    if workload == POINT_IN_TIME and dataset.shape in ("csv", "skewed"):
        return [peer for peer in peers if peer != "feast"]
    return peers


def cases(workload: Workload, flags: argparse.Namespace) -> Iterator[Case]:
    """Without flags, the base shape runs at every size and the other shapes at the base size."""
    sizes = flags.size or ([BASE] if flags.shape or workload in LIVE_WORKLOADS else [SMALL, BASE, LARGE])
    for rows in [SMALL] if workload == LIVE else sizes:
        for shape in flags.shape or (workload.shapes if rows == BASE and not flags.size else ["base"]):
            dataset = Dataset(flags.data.resolve(), rows, shape)
            if peers := peers_for(workload, dataset, flags.peers):
                yield Case(workload, dataset, peers)


def generate(name: str, flags: argparse.Namespace) -> None:
    if name == "streaming":
        for rows in flags.size or [STREAMED]:
            for dataset in streaming.datasets(flags.data.resolve(), rows):
                Case(ROWWISE, dataset, ()).generate()
        return
    for case in cases(WORKLOADS[name], flags):
        (live.generate if case.workload in LIVE_WORKLOADS else Case.generate)(case)


def tables(name: str, flags: argparse.Namespace) -> Iterator[str]:
    if name in TOPICS:
        print(f"{time.strftime('%X')} {name}", file=sys.stderr)
        yield from importlib.import_module(f"bench.{name}").tables(flags.data.resolve(), flags.quick)
    elif name == "streaming":
        for rows in flags.size or [STREAMED]:
            print(f"streaming, {rows:,} rows", file=sys.stderr)
            yield report.streaming_table(streaming.measure_streams(flags.data.resolve(), rows, flags.runs))
    elif chosen := list(cases(WORKLOADS[name], flags)):
        if WORKLOADS[name] in LIVE_WORKLOADS:
            yield report.live_table([(case, live.measure(case, flags.runs)) for case in announced(chosen)])
        else:
            yield report.comparison_table([(case, measure_aloud(case, flags)) for case in announced(chosen)])


def announced(chosen: Sequence[Case]) -> Iterator[Case]:
    for case in chosen:
        print(f"{time.strftime('%X')} {case}", file=sys.stderr)
        yield case


def measure_aloud(case: Case, flags: argparse.Namespace) -> dict[str, list[Run]]:
    runs = measure(case, flags.runs)
    for peer in runs:
        print(f"  {peer}: {report.summary(runs[peer])}", file=sys.stderr)
    return runs


def main() -> None:
    flags = parse_flags()
    for name in flags.workload:
        if name not in TOPICS:
            generate(name, flags)
    if flags.generate_only:
        return
    print(report.environment(), flush=True)
    for name in flags.workload:
        for table in tables(name, flags):
            print(f"\n{table}", flush=True)


if __name__ == "__main__":
    main()
