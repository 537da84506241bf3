"""How many threads this process may usefully run."""

from __future__ import annotations

import math
import os
from pathlib import Path

import psutil


def default_threads(root: Path = Path("/")) -> int:
    """The least of the physical cores, the CPU affinity and the cgroup quota."""
    limits = [psutil.cpu_count(logical=False) or os.cpu_count() or 1, *_quotas(root)]
    if hasattr(os, "sched_getaffinity"):
        limits.append(len(os.sched_getaffinity(0)))
    return max(1, min(limits))


def _quotas(root: Path) -> list[int]:
    """The whole CPUs that this process's cgroup and each one above it allow."""
    mount = root / "sys/fs/cgroup"
    found = [_words(mount / "cpu/cpu.cfs_quota_us") + _words(mount / "cpu/cpu.cfs_period_us")]  # version 1
    for line in _words(root / "proc/self/cgroup"):
        if line.startswith("0::/"):
            group = Path(line.removeprefix("0::/"))
            found += [_words(mount / folder / "cpu.max") for folder in (group, *group.parents)]
    return [math.floor(int(pair[0]) / int(pair[1])) for pair in found if len(pair) == 2 and pair[0].isdigit()]


def _words(path: Path) -> list[str]:
    return path.read_text().split() if os.access(path, os.R_OK) else []
