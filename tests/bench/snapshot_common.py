"""What the parts of snapshot.py share."""

import json
from collections.abc import Iterator
from pathlib import Path

from cost_processes import Process
from cost_results import Failure

# Each has a title, and rows of a figure's name, its value, its target and the verdict.
Tables = Iterator[tuple[str, list[list[str]]]]

FOLD_OPTIONS = {"marked": ["--fold", "train_fold"], "found": []}


def untargeted(name: str, value: str) -> list[str]:
    return [name, value, "", ""]


def require_leak_found(report: Process, folds: int) -> None:
    """A tracker that missed the folds or the holder would look cheap. It takes `report --json`."""
    processes = json.loads(report.stdout.read_text())["processes"]
    counts = [len(process["folds"]) for process in processes]
    if folds not in counts:
        raise Failure(f"the program has {folds} folds, but its processes recorded {counts}")
    findings = processes[counts.index(folds)]["findings"]
    if not any(f["verdict"] == "retained" and f["bytes_per_fold"] > 0 for f in findings):
        raise Failure("the report does not name the holder of the program's leak")


def snapshot_time(snapshot: Path) -> float:
    """Process.start_time plus SnapshotInfo.time, in seconds from the epoch. See docs/format.md."""
    with snapshot.open("rb") as file:

        def number() -> int:
            byte = file.read(1)[0]
            return byte if byte < 0x80 else byte - 0x80 + (number() << 7)

        file.seek(24)  # The file's header, and the first chunk's.
        number()  # The tag of Process.
        end = number() + file.tell()
        number(), number()  # The pid and the rank.
        file.read(number()), file.read(number())  # The host and the program.
        start = number()
        file.seek(end)
        if number() != 15:
            raise Failure(f"{snapshot} has no SnapshotInfo after its Process")
        number()  # The record's length.
        file.read(number())  # The name.
        return (start + number()) / 1e6
