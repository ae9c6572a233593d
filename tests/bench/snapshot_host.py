"""The part `host` of snapshot.py: a small leak beside a large data set in the host's memory."""

import argparse
import shutil
import statistics
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from cost_processes import NO_CARD, Process, Setting, report, under_run
from cost_results import MIB, NOT_MEASURED, Failure, met_if
from harness import HERE
from process_tree import METHOD, MemoryMeter, members
from snapshot_common import FOLD_OPTIONS, Tables, require_leak_found, snapshot_time, untargeted

FOLDS = 4
PATIENCE = 1800  # Seconds, after which a run is taken to hang.
SAMPLE_SECONDS = 0.02


@dataclass
class Observed:
    peak: int = 0
    anonymous_peak: int = 0
    report_peak: int = 0  # After the program has ended.
    report_seconds: float = 0
    longest_gap: float = 0  # Between samples, in seconds.
    delays: dict[Path, float] = field(default_factory=dict)  # From a snapshot's moment to its file.
    pause: float = 0
    collection: float = 0


def observe(command: Sequence[str], folder: Path) -> Observed:
    seen, meter = Observed(), MemoryMeter()
    process = Process(command, folder, NO_CARD)
    start = sampled = next_sample = program_seen = time.monotonic()
    while (tree := members(process.pid)) or not process.has_ended():
        now = time.monotonic()
        if now - start > PATIENCE:
            process.kill()
            raise Failure(f"{command} took over {PATIENCE} s")
        # The names of the command and of the copies all begin so.
        if any(not member.name.startswith("vramtrace") for member in tree):
            program_seen, seen.report_peak = now, 0
        if now >= next_sample and (memory := meter.read(process.pid, tree)):
            seen.peak = max(seen.peak, memory.total)
            seen.anonymous_peak = max(seen.anonymous_peak, memory.anonymous)
            if program_seen != now:
                seen.report_peak = max(seen.report_peak, memory.total)
            seen.longest_gap, sampled = max(seen.longest_gap, now - sampled), now
            # A large process takes long to read, and the sampling must not take a whole core.
            next_sample = now + 2 * (time.monotonic() - now)
        # A copy writes its file twice. Once the program has gone, the report does so again.
        for path in folder.glob("run/*/fold-*.vrt") if program_seen == now else []:
            seen.delays[path] = path.stat().st_mtime - snapshot_time(path)
        time.sleep(SAMPLE_SECONDS)
    seen.report_seconds = max(0, start + process.finish().seconds - program_seen)
    try:
        seen.pause, seen.collection = map(float, process.stdout.read_text().split()[-2:])
    except ValueError:
        raise Failure(f"the program did not end with two times {process.last_words()}") from None
    return seen


def compare(plain: Observed, tracked: Observed, folder: Path, has_pause: bool) -> list[list[str]]:
    size = sum(path.stat().st_size for path in (folder / "run").rglob("*") if path.is_file())
    again = report(folder, "--json")
    require_leak_found(again, FOLDS)
    added, allowed = tracked.peak - plain.peak, 128 * MIB + plain.peak / 10
    pause, longest = tracked.pause - plain.pause, plain.collection / 4
    anonymous = tracked.anonymous_peak - plain.anonymous_peak
    report_peak = f"{tracked.report_peak / MIB:.0f}" if tracked.report_peak else "too brief"
    delays = tracked.delays.values()
    return [
        untargeted("untracked peak, MiB", f"{plain.peak / MIB:.0f}"),
        ["added peak, MiB", f"{added / MIB:.0f}", f"{allowed / MIB:.0f}", met_if(added <= allowed)],
        untargeted("added anonymous peak, MiB", f"{anonymous / MIB:.0f}"),
        untargeted("longest gap between samples, ms", f"{tracked.longest_gap * 1e3:.0f}"),
        untargeted("one gc.collect(), ms", f"{plain.collection * 1e3:.0f}"),
        [
            "a fold's pause, ms: median",
            f"{pause * 1e3:.1f}" if has_pause else "",
            f"{longest * 1e3:.1f}",
            met_if(pause <= longest) if has_pause else NOT_MEASURED,
        ],
        untargeted(
            f"until on disk, s: median, most of {len(delays)}",
            f"{statistics.median(delays):.2f}, {max(delays):.2f}",
        ),
        untargeted("folder, MiB", f"{size / MIB:.1f}"),
        untargeted(
            "report at the end of run, s, MiB",
            f"{tracked.report_seconds:.2f}, {report_peak}",
        ),
        untargeted("report again, s, MiB", f"{again.seconds:.2f}, {again.peak_bytes / MIB:.0f}"),
    ]


def data_sets(options: argparse.Namespace) -> list[tuple[str, int]]:
    chosen = [("rows", n) for n in options.rows] + [("tensors", n) for n in options.tensors]
    scale = 100 if options.quick else 1
    usual = [("rows", 3_000_000 // scale), ("tensors", 200_000 // scale)]
    large = [("rows", 30_000_000 // scale), ("tensors", 1_000_000 // scale)]
    return (chosen or usual) + (large if options.large else [])


def measure(setting: Setting, options: argparse.Namespace) -> Tables:
    print(f"\nMemory is {METHOD}.", flush=True)
    program = (options.program or HERE / "snapshot_host_worker.py").resolve()
    for kind, count in data_sets(options):
        command = [sys.executable, str(program), kind, str(count)]
        if setting.is_quick and not options.program:
            command.append("--quick")
        plain = observe(command, setting.new_folder())
        for folds in options.folds:
            folder = setting.new_folder()
            tracked = observe(under_run(command, *FOLD_OPTIONS[folds]), folder)
            # A found fold ends as the next model is built, which another program may not time.
            has_pause = folds == "marked" or not options.program
            yield f"{count:,} {kind}, {folds}", compare(plain, tracked, folder, has_pause)
            shutil.rmtree(folder)
