"""Runs the benchmarks: Markdown goes to stdout, progress to stderr."""

import argparse
import sys
from collections.abc import Iterator
from pathlib import Path

from bench import report
from bench.data import SHAPES, Dataset
from bench.measure import Case, measure
from bench.peers import PEERS
from bench.server import ROOT
from bench.streaming import measure_streams
from bench.workloads import WORKLOADS, Workload

SMALL, BASE, LARGE, STREAMED = 1_000, 5_000_000, 50_000_000, 100_000_000


def row_count(text: str) -> int:
    return int(text.upper().replace("K", "000").replace("M", "000000"))


def peer_name(text: str) -> str:
    if text not in PEERS and not text.startswith("mloda:"):
        raise argparse.ArgumentTypeError(f"choose from {', '.join(PEERS)} and mloda:BACKEND")
    return text


def parse_flags() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    workloads = [*WORKLOADS, "streaming"]
    shapes = "; ".join(f"{name}: {meaning}" for name, meaning in SHAPES.items()).replace("%", "%%")
    parser.add_argument("--workload", nargs="+", choices=workloads, default=workloads)
    parser.add_argument("--size", nargs="+", type=row_count, help="rows, such as 1000 or 5M")
    parser.add_argument("--shape", nargs="+", choices=SHAPES, metavar="SHAPE", help=shapes)
    parser.add_argument("--peers", nargs="+", type=peer_name, help=f"{', '.join(PEERS)}, or mloda:PandasDataFrame")
    parser.add_argument("--runs", type=int, default=5, help="timed runs of each peer (default: 5)")
    parser.add_argument("--data", type=Path, default=ROOT / "build" / "bench", help="the folder for generated files")
    flags = parser.parse_args()
    if flags.runs < 1 or min(flags.size or [SMALL]) < 10:
        parser.error("it takes at least one run and ten rows")
    return flags


def default_peers(workload: Workload, dataset: Dataset) -> list[str]:
    """Leaves out the runs that take minutes."""
    slow = dataset.rows > BASE or (dataset.rows == BASE and dataset.shape != "base")
    return [peer for peer in PEERS if not (slow and peer in workload.slow_peers)]


def cases(flags: argparse.Namespace) -> Iterator[Case]:
    """Without flags, the base shape runs at every size and the other shapes at the base size."""
    for workload in (WORKLOADS[name] for name in flags.workload if name in WORKLOADS):
        for rows in flags.size or ([BASE] if flags.shape else [SMALL, BASE, LARGE]):
            for shape in flags.shape or (workload.shapes if rows == BASE and not flags.size else ["base"]):
                dataset = Dataset(flags.data.resolve(), rows, shape)
                yield Case(workload, dataset, flags.peers or default_peers(workload, dataset))


def main() -> None:
    flags = parse_flags()
    results = []
    for case in cases(flags):
        print(case, file=sys.stderr)
        runs = measure(case, flags.runs)
        for peer in runs:
            print(f"  {peer}: {report.summary(runs[peer])}", file=sys.stderr)
        results.append((case, runs))
    if results:
        print(report.comparison_table(results), end="\n\n", flush=True)
    for rows in (flags.size or [STREAMED]) if "streaming" in flags.workload else []:
        print(f"streaming, {rows:,} rows", file=sys.stderr)
        print(report.streaming_table(measure_streams(flags.data.resolve(), rows, flags.runs)), end="\n\n")
    print(report.environment(flags.runs))


if __name__ == "__main__":
    main()
