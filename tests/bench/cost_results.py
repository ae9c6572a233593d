"""The targets of cost.py, how a figure is judged against one, and where results are shown."""

import contextlib
import json
import math
import statistics
import threading
import time
import traceback
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from harness import print_table

MIB = 1 << 20
MET, NOT_MET, NOISY, NOT_MEASURED = "met", "not met", "too noisy to tell", "not measured"
TARGETS = {
    "allocation": ("allocate and free, GPU", 'at most 0.10 of stacks="all"'),
    "lstm": ("LSTMCell step, GPU", "at most +4%"),
    "resnet": ("ResNet-50 step, GPU", "at most +1%"),
    "transformer": ("transformer step, GPU", "at most +1%"),
    "lstm-cpu": ("LSTMCell step, CPU", "at most +10%"),
    "threads": ("eight threads, GPU", "at most 2× one thread"),
    "threads-cpu": ("eight threads, CPU", "at most 2× one thread"),
    "start": ("start of a child", "under 5 ms, no files"),
    "memory": ("the tracker's memory", "64 MiB + 128 B a block, flat"),
    "disk": ("disk", "bounded, nothing live lost"),
    "report-resnet": ("report, five-fold ResNet-50", "under 2 s"),
    "report-events": ("report, 10 million events", "under 5 s and 1 GiB, linear"),
    "short-folds": ("1,000 short folds", "snapshots under 10%"),
}


class Failure(Exception):
    """A part cannot be measured, for a reason that the message gives in full."""


@dataclass(frozen=True)
class Interval:
    value: float
    low: float
    high: float

    @staticmethod
    def of_mean(samples: Sequence[float]) -> "Interval":
        """Student's 95% confidence interval, for independent samples."""
        mean, freedom = statistics.fmean(samples), len(samples) - 1
        if freedom == 0:
            return Interval(mean, -math.inf, math.inf)
        few = {1: 12.71, 2: 4.30, 3: 3.18, 4: 2.78}
        quantile = few.get(freedom, 1.96 + 2.4 / freedom + 3.2 / freedom**2)
        margin = quantile * statistics.stdev(samples) / math.sqrt(len(samples))
        return Interval(mean, mean - margin, mean + margin)

    def times(self, factor: float) -> "Interval":
        return Interval(self.value * factor, self.low * factor, self.high * factor)

    def over(self, other: "Interval") -> "Interval":
        """Every quotient that the two intervals allow."""
        value = self.value / other.value if other.value else math.nan
        if other.low <= 0 or math.isinf(self.high):
            return Interval(value, -math.inf, math.inf)
        corners = [a / b for a in (self.low, self.high) for b in (other.low, other.high)]
        return Interval(value, min(corners), max(corners))

    def against(self, limit: float) -> str:
        return MET if self.high <= limit else NOT_MET if self.low > limit else NOISY

    def __format__(self, form: str) -> str:
        return f"{self.value:{form}} [{self.low:{form}}, {self.high:{form}}]"


def met_if(condition: bool) -> str:
    return MET if condition else NOT_MET


def worst(*verdicts: str) -> str:
    return max(verdicts, key=[MET, NOISY, NOT_MET].index)


class Results:
    """Prints each part as it comes, and rewrites the JSON file, so a run cut short loses little."""

    def __init__(self, rows: Sequence[str], json_file: Path | None) -> None:
        self.has_failed = False
        self._json_file = json_file
        self._start = time.monotonic()
        self._lock = threading.RLock()
        self._figures = {row: ("", NOT_MEASURED) for row in TARGETS if row in rows}
        self._parts: list[dict[str, object]] = []
        self._notes: list[str] = []

    def note(self, text: str) -> None:
        with self._lock:
            print(f"[{time.monotonic() - self._start:3.0f} s] {text}", flush=True)
            self._notes.append(text)
            self._save()

    def part(self, row: str, table: Sequence[Sequence[str]], note: str, data: object) -> None:
        with self._lock:
            print_table(table)
            self._parts.append({"row": row, "table": table, "note": note, "data": data})
            self.note(note)

    def judge(self, row: str, figure: str, verdict: str) -> None:
        with self._lock:
            if row in self._figures:
                self._figures[row] = figure, verdict
                self._save()

    @contextlib.contextmanager
    def attempt(self, *rows: str) -> Iterator[None]:
        """If the block fails, says why and withdraws these rows' figures. The run goes on."""
        try:
            yield
        except Exception as error:
            self.has_failed = True
            why = str(error) if isinstance(error, Failure) else traceback.format_exc()
            self.note(f"FAILED: {', '.join(rows)}: {why}")
            for row in rows:
                self.judge(row, "failed", NOT_MEASURED)

    def print_targets(self) -> None:
        lines = [(*TARGETS[row], *figure) for row, figure in self._figures.items()]
        if lines:
            print_table([("", "must reach", "figure", "verdict"), *lines])

    def _save(self) -> None:
        if not self._json_file:
            return
        targets = [
            {"row": row, "must_reach": TARGETS[row][1], "figure": figure, "verdict": verdict}
            for row, (figure, verdict) in self._figures.items()
        ]
        content = {"targets": targets, "parts": self._parts, "notes": self._notes}
        self._json_file.write_text(json.dumps(content) + "\n")
