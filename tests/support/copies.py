"""Finds the copy of a tracked process that searches and writes its snapshot."""

import contextlib
import os
from pathlib import Path

NAME = "vramtrace-copy"


def _parent_if_live_copy(pid: int) -> int | None:
    try:
        head, _, tail = Path(f"/proc/{pid}/stat").read_text(errors="replace").rpartition(") ")
    except OSError:
        return None
    state, parent, *_ = tail.split()
    return int(parent) if head.partition("(")[2] == NAME and state not in "ZX" else None


def is_live_copy(pid: int) -> bool:
    return _parent_if_live_copy(pid) is not None


def find_copy(parent: int) -> int | None:
    pids = map(int, filter(str.isdigit, os.listdir("/proc")))
    return next((pid for pid in pids if _parent_if_live_copy(pid) == parent), None)


def has_device_open(pid: int) -> bool:
    """Whether one of its descriptors is of NVIDIA's driver."""
    for descriptor in Path(f"/proc/{pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):  # It has just been closed.
            if os.readlink(descriptor).startswith("/dev/nvidia"):
                return True
    return False
