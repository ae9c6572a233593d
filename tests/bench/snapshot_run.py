"""The part `run` of snapshot.py: five folds under `vramtrace run`, from its start to its exit."""

import argparse
import math
import random
import statistics
import sys

from cost_processes import NO_CARD, Process, Setting, report, under_run
from cost_results import Interval
from harness import HERE
from snapshot_common import FOLD_OPTIONS, Tables, require_leak_found, untargeted

FOLDS = 5
TARGET_PERCENT = 5


def command_for(steps: int, seconds: float = math.inf) -> list[str]:
    worker = str(HERE / "snapshot_run_worker.py")
    return [sys.executable, worker, str(FOLDS), str(steps), str(seconds)]


def steps_in(seconds: float, setting: Setting) -> int:
    """Also warms the file cache for the runs that count."""
    trial = 2 if setting.is_quick else 30
    (times,) = Process(command_for(trial), setting.new_folder(), NO_CARD).finish().lines()
    return max(1, round(trial * seconds / float(times["fold"])))


def time_run(arm: str, command: list[str], setting: Setting) -> float:
    folder = setting.new_folder()
    if arm == "untracked":
        return Process(command, folder, NO_CARD).finish().seconds
    seconds = Process(under_run(command, *FOLD_OPTIONS[arm]), folder, NO_CARD).finish().seconds
    require_leak_found(report(folder, "--json"), FOLDS)
    return seconds


def measure(setting: Setting, options: argparse.Namespace) -> Tables:
    fold_seconds = 0.1 if setting.is_quick else 3
    repeats = options.repeats or (2 if setting.is_quick else 5)
    steps = steps_in(fold_seconds, setting)
    command = command_for(sys.maxsize, fold_seconds) if options.by_clock else command_for(steps)
    times: dict[str, list[float]] = {arm: [] for arm in ("untracked", *options.folds)}
    for _ in range(repeats):
        for arm in random.sample(list(times), len(times)):
            times[arm].append(time_run(arm, command, setting))

    rows = [
        untargeted(f"{arm}, s: median", f"{statistics.median(times[arm]):.2f}") for arm in times
    ]
    for arm in options.folds:
        pairs = zip(times[arm], times["untracked"], strict=True)
        added = Interval.of_mean([100 * (tracked / plain - 1) for tracked, plain in pairs])
        target = [f"at most +{TARGET_PERCENT}", added.against(TARGET_PERCENT)]
        rows.append([f"{arm}, % longer: mean [95%]", f"{added:+.1f}", *target])
    length = "by the clock" if options.by_clock else "of work"
    yield f"{FOLDS} folds of {fold_seconds} s {length}, {repeats} repeats", rows
