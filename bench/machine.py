"""What the operating system says about this machine and its processes."""

import os
import platform
from pathlib import Path

import psutil


def _proc_field(path: str, name: str) -> str | None:
    if not Path(path).exists():
        return None
    fields = (line.partition(":") for line in Path(path).read_text().splitlines())
    return next((value.strip() for key, _, value in fields if key.strip() == name), None)


def peak_bytes(pid: int) -> int:
    """The most memory that a live process has held, or 0 where only Linux would know."""
    peak = _proc_field(f"/proc/{pid}/status", "VmHWM")
    return int(peak.split()[0]) * 1024 if peak else 0


def reset_peak() -> None:
    """Forgets this process's peak memory so far."""
    if (path := Path("/proc/self/clear_refs")).exists():
        path.write_text("5")


def hardware() -> str:
    processor = _proc_field("/proc/cpuinfo", "model name") or platform.processor()
    memory = psutil.virtual_memory().total / 2**30
    return f"{os.cpu_count()} cores of {processor}, {memory:.0f} GiB, {platform.system()} {platform.machine()}"
