"""The memory that a process and all its descendants take together."""

import os
from dataclasses import dataclass
from pathlib import Path

PROC = Path("/proc")
# gVisor has no smaps_rollup, and its smaps counts a shared page in full for every process.
HAS_PSS = (PROC / "self/smaps_rollup").exists()
METHOD = "summed PSS" if HAS_PSS else "the rise in the machine's anonymous pages (there is no PSS)"


@dataclass(frozen=True)
class Member:
    pid: int
    name: str
    parent: int
    session: int


@dataclass(frozen=True)
class Memory:
    total: int
    anonymous: int  # Unlike a library's pages, these are not shared with the machine's other work.


def _bytes_in(text: str, field: str) -> int:
    lines = text.splitlines()
    return sum(int(line.split()[1]) << 10 for line in lines if line.startswith(field))


def _read_member(pid: str) -> Member | None:
    """None once it has begun to give up its memory."""
    try:
        head, _, tail = (PROC / pid / "stat").read_text(errors="replace").rpartition(") ")
    except OSError:
        return None
    fields = tail.split()
    if not fields or fields[0] in "ZX" or int(fields[20]) == 0:  # Its state, and its virtual size.
        return None
    return Member(int(pid), head.partition("(")[2], parent=int(fields[1]), session=int(fields[3]))


def members(leader: int) -> set[Member]:
    """The descendants of a session's leader, with itself and any orphans."""
    everyone = [m for m in map(_read_member, filter(str.isdigit, os.listdir(PROC))) if m]
    found: set[Member] = set()
    new = {member for member in everyone if member.session == leader}
    while new:
        found |= new
        parents = {member.pid for member in new}
        new = {member for member in everyone if member.parent in parents} - found
    return found


def _anonymous_in_machine() -> int:
    return _bytes_in((PROC / "meminfo").read_text(), "AnonPages:")


class MemoryMeter:
    """Make it before the processes start."""

    def __init__(self) -> None:
        self._anonymous_before = _anonymous_in_machine()

    def read(self, leader: int, tree: set[Member]) -> Memory | None:
        """None if a process came or went meanwhile, since a shared page might then count twice."""
        if not HAS_PSS:
            rise = _anonymous_in_machine() - self._anonymous_before
            return Memory(rise, rise)
        try:
            text = "".join((PROC / str(member.pid) / "smaps_rollup").read_text() for member in tree)
        except (FileNotFoundError, ProcessLookupError):
            return None
        if members(leader) != tree:
            return None
        return Memory(_bytes_in(text, "Pss:"), _bytes_in(text, "Pss_Anon:"))
