"""What an analysis returns. The fields mean what they do in the JSON report."""

import json as _json
import linecache
import os
import re
import sys
from dataclasses import dataclass, field
from typing import Any, Literal

from vramtrace import _process

Verdict = Literal["retained", "collectable", "leaked", "library", "unknown"]
Path = tuple[str, ...]


@dataclass(frozen=True)
class Frame:
    function: str | None
    file: str | None
    line: int | None
    is_user: bool


@dataclass(frozen=True)
class Finding:
    """Blocks that have one cause."""

    id: str
    verdict: Verdict
    confidence: Literal["certain", "likely", "weak"]
    device: str
    bytes: int
    bytes_per_fold: int | None
    owner: str | None
    what: str
    holders: tuple[Path, ...]  # Each from its root, or once round its cycle.
    rule: str
    fix: str
    stack: tuple[Frame, ...] = field(
        repr=False
    )  # Innermost first. Empty if from before the import.
    json: dict[str, Any] = field(repr=False, compare=False)

    @property
    def site(self) -> Frame | None:
        """The innermost frame of your own code."""
        return next((frame for frame in self.stack if frame.is_user), None)


@dataclass(frozen=True)
class Device:
    allocated: int
    reserved: int
    reclaimable_by_empty_cache: int | None
    reclaimable_by_gc_and_empty_cache: int | None


def _finding(data: dict[str, Any]) -> Finding:
    names = "id verdict confidence device bytes bytes_per_fold owner what rule fix"
    return Finding(
        **{name: data[name] for name in names.split()},
        holders=tuple(map(tuple, data["holders"])),
        stack=tuple(Frame(f["function"], f["file"], f["line"], f["user"]) for f in data["stack"]),
        json=data,
    )


def _device(data: dict[str, Any]) -> Device:
    by = data["reclaimable"]
    return Device(
        data["allocated"], data["reserved"], by["by_empty_cache"], by["by_gc_and_empty_cache"]
    )


def current_shell() -> Any:
    """IPython's, or None."""
    return getattr(sys.modules.get("IPython"), "get_ipython", lambda: None)()


def printable(text: str) -> str:
    """Names come from the program, and must not steer the terminal that shows them."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]", "?", text)


def _masked_line(file: str, number: int) -> str:
    if _process.shim is None:
        return ""
    lines = _process.shim.mask_source("".join(linecache.getlines(file))).split("\n")
    return lines[number - 1].strip() if 0 < number <= len(lines) else ""


def _name_cells(text: str) -> str:
    """A cell's code is in no file, so only this process can number and quote it."""
    cells: dict[str, int] = getattr(getattr(current_shell(), "compile", None), "_filename_map", {})
    files = {os.path.basename(file): file for file in cells}

    def rename(match: re.Match[str]) -> str:
        label, name, line = match.groups()
        if name not in files:
            return match[0]
        source = printable(_masked_line(files[name], int(line)))
        return f"{label}{f'In[{cells[files[name]]}]:{line}':10}  {source}"

    return re.sub(r"(?m)^(   (?:made at|from) +)(\S+):(\d+) .*", rename, text)


class Report:
    """Prints as the text report."""

    def __init__(self, text: str, json: str) -> None:
        self.text = _name_cells(text).rstrip()
        self.json: dict[str, Any] = _json.loads(json)
        (process,) = self.json["processes"]
        self.findings: tuple[Finding, ...] = tuple(map(_finding, process["findings"]))
        self.devices: dict[str, Device] = {k: _device(v) for k, v in process["devices"].items()}
        self.folds: tuple[str, ...] = tuple(fold["name"] for fold in process["folds"])
        self.notes: tuple[str, ...] = (*self.json["notes"], *process["notes"])

    @property
    def surviving_bytes(self) -> int:
        """On all devices, under every verdict but `library`."""
        return sum(finding.bytes for finding in self.findings if finding.verdict != "library")

    @property
    def growth_per_fold(self) -> int:
        """What the last fold added, on all devices, under any verdict."""
        return sum(finding.bytes_per_fold or 0 for finding in self.findings)

    def __repr__(self) -> str:
        return self.text


@dataclass(frozen=True)
class Holders:
    """What `why` printed."""

    paths: tuple[Path, ...]  # To the object, and then to its memory by other ways.
    bytes: int  # Of its tensors' blocks.
    text: str = field(repr=False)

    @staticmethod
    def of(report: Report) -> "Holders":
        return Holders(report.findings[0].holders, report.findings[0].bytes, report.text)

    def __str__(self) -> str:
        return self.text

    def _ipython_display_(self) -> None:
        """A notebook has shown the text already."""
