"""Finds the copy of a tracked process that searches and writes its snapshot."""

import contextlib
import os
from pathlib import Path

NAME = "vramtrace-copy"


def is_live_copy(pid: int) -> bool:
    try:
        head, _, tail = Path(f"/proc/{pid}/stat").read_text(errors="replace").rpartition(") ")
    except OSError:
        return False
    return head.partition("(")[2] == NAME and tail[0] not in "ZX"


def _environment(pid: int) -> bytes:
    with contextlib.suppress(OSError):
        return Path(f"/proc/{pid}/environ").read_bytes()
    return b""


def find_copy(program: int) -> int | None:
    """It is no child of the program, but has its environment, which names the run's folder."""
    pids = filter(is_live_copy, map(int, filter(str.isdigit, os.listdir("/proc"))))
    return next((pid for pid in pids if _environment(pid) == _environment(program)), None)


def has_device_open(pid: int) -> bool:
    """Whether one of its descriptors or mappings is of NVIDIA's driver."""
    for descriptor in Path(f"/proc/{pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):  # It has just been closed.
            if os.readlink(descriptor).startswith("/dev/nvidia"):
                return True
    return "/dev/nvidia" in Path(f"/proc/{pid}/maps").read_text()


# For a tracked script to deal with its own copies.
COPIES = """
import os, signal, time

def read(path):
    try:
        with open(path, "rb") as file:
            return file.read()
    except OSError:
        return b""

def copies():
    own = read("/proc/self/environ")
    return [
        int(pid) for pid in filter(str.isdigit, os.listdir("/proc"))
        if read(f"/proc/{pid}/comm") == b"vramtrace-copy\\n" and read(f"/proc/{pid}/environ") == own
    ]

def children():
    stats = [read(f"/proc/{pid}/stat") for pid in filter(str.isdigit, os.listdir("/proc"))]
    parents = [stat.rpartition(b") ")[2].split()[1] for stat in stats if stat]
    return parents.count(b"%d" % os.getpid())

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
