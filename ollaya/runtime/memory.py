"""How much memory models may take, and giving back what they took."""

from __future__ import annotations

import ctypes
import gc
import sys
from contextlib import suppress
from pathlib import Path

import psutil

USABLE_SHARE = 0.85  # the rest is for activations, request bodies and the system
CGROUP_LIMITS = (Path("/sys/fs/cgroup/memory.max"), Path("/sys/fs/cgroup/memory/memory.limit_in_bytes"))


def room_for_models(held: int) -> int:
    """Bytes that one more model may take while the loaded ones hold `held`.

    The system counts mapped weights as available, although a model without them would read the disk on every
    request, so its figure alone is not enough.
    """
    memory = psutil.virtual_memory()
    total: int = memory.total
    for limit in CGROUP_LIMITS:
        with suppress(OSError, ValueError):  # no such controller, or "max"
            total = min(total, int(limit.read_text()))
    return min(int(total * USABLE_SHARE) - held, int(memory.available))


def return_free_memory() -> None:
    """glibc keeps freed memory for the process unless it is asked."""
    gc.collect()
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)
