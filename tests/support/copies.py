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


# For a tracked script to deal with its own copies.
COPIES = """
import os, signal, time

def copies():
    children = []
    for pid in filter(str.isdigit, os.listdir("/proc")):
        try:
            with open(f"/proc/{pid}/stat") as stat:
                state, parent = stat.read().rpartition(") ")[2].split()[:2]
        except (OSError, ValueError):
            continue
        if int(parent) == os.getpid() and state != "Z":
            children.append(int(pid))
    return children

def await_copies():
    try:
        while copies():
            time.sleep(0.005)
    except OSError:  # It may have no descriptor left, and then no copy either.
        pass

def signal_copy(file, number):
    '''Signals the one copy, once it has written the file for the first time.'''
    (copy,) = copies()
    folder = f"{os.environ['VRAMTRACE_OUTPUT']}/{os.uname().nodename}-{os.getpid()}"
    while not os.path.exists(f"{folder}/{file}"):
        time.sleep(0.001)
    os.kill(copy, number)
    return copy
"""
