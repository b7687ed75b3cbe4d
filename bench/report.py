"""Writes measurements as Markdown."""

import platform
import subprocess
from collections.abc import Iterable, Mapping, Sequence
from importlib.metadata import version
from statistics import median

from bench.machine import hardware
from bench.measure import Case, Run
from bench.peers import HAND_WRITTEN, PEERS
from bench.server import BINARY
from bench.streaming import Stream
from bench.workloads import PURELY_ROWWISE

_ABSENT = "-"
_FIRST_BATCH_GOAL = 0.01


def comparison_table(results: Sequence[tuple[Case, Mapping[str, Sequence[Run]]]]) -> str:
    peers = list(dict.fromkeys(peer for _, runs in results for peer in runs))
    peers.sort(key=lambda peer: PEERS.index(peer.partition(":")[0]))
    header = ["Workload", "Rows", "Shape", *peers, "Against mloda", "Against the fastest hand-written"]
    rows = [
        [
            case.workload.name,
            f"{case.dataset.rows:,}",
            case.dataset.shape,
            *(summary(runs[peer]) if peer in runs else _ABSENT for peer in peers),
            _speed_up(runs, [peer for peer in runs if peer.startswith("mloda")], case.workload.mloda_goal),
            _speed_up(runs, [peer for peer in runs if peer in HAND_WRITTEN], case.workload.hand_written_goal),
        ]
        for case, runs in results
    ]
    return _table(header, rows)


def streaming_table(results: Mapping[tuple[str, int], Sequence[Stream]]) -> str:
    longest = max(size for _, size in results)
    rows = []
    for (name, size), streams in results.items():
        share = median(stream.first_batch_seconds / stream.seconds for stream in streams)
        has_goal = (name, size) == (PURELY_ROWWISE.name, longest)
        rows.append(
            [
                name,
                f"{size:,}",
                _duration([stream.first_batch_seconds for stream in streams]),
                _duration([stream.seconds for stream in streams]),
                f"{share:.1%}" + (_verdict(f"{_FIRST_BATCH_GOAL:.0%}", share <= _FIRST_BATCH_GOAL) if has_goal else ""),
                _memory(stream.server_peak_bytes for stream in streams),
            ]
        )
    return _table(["Streamed features", "Rows", "First batch", "Total", "First batch / total", "Server's peak"], rows)


def environment(runs: int) -> str:
    go = subprocess.run(["go", "version", BINARY], capture_output=True, text=True, check=True).stdout.split()[-1]
    packages = ", ".join(
        f"{name} {version(name)}" for name in ("pyarrow", "mloda", "mloda-community", "polars", "duckdb")
    )
    return (
        f"Median of {runs} runs (fastest to slowest), and peak memory. {hardware()}.\n"
        f"Fletching built with {go}; Python {platform.python_version()}, {packages}."
    )


def summary(runs: Sequence[Run]) -> str:
    return f"{_duration([run.seconds for run in runs])}, {_memory(run.peak_bytes for run in runs)}"


def _speed_up(runs: Mapping[str, Sequence[Run]], rivals: Sequence[str], goal: float | None) -> str:
    if not rivals or "fletching" not in runs:
        return _ABSENT
    seconds = {peer: median(run.seconds for run in runs[peer]) for peer in runs}
    ratio = min(seconds[peer] for peer in rivals) / seconds["fletching"]
    return f"**{ratio:.1f}x**" + (_verdict(f"{goal:g}x", ratio >= goal) if goal else "")


def _verdict(goal: str, met: bool) -> str:
    return f" (goal {goal}: {'met' if met else 'missed'})"


def _duration(seconds: Sequence[float]) -> str:
    scale, unit, digits = (1000, "ms", 1) if median(seconds) < 0.1 else (1, "s", 2)
    middle, low, high = (f"{scale * pick:.{digits}f}" for pick in (median(seconds), min(seconds), max(seconds)))
    return f"{middle} {unit} ({low} to {high})"


def _memory(peaks: Iterable[int]) -> str:
    peak = max(peaks)
    return f"{peak / 1e6:,.0f} MB" if peak else _ABSENT


def _table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(cells)} |" for cells in [header, ["---"] * len(header), *rows])
