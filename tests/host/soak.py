"""Tracks a program with many threads, forks and random snapshots, for a long time.

At each check, a snapshot and the log must both have the allocators' own totals. Nothing may be
called leaked, at rest or at work. The program's memory must stay flat, and it must end by itself.
"""

import argparse
import json
import random
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tracker_command import CLI, report_on, request_snapshots

MIB = 1 << 20
MOST_GROWTH = 0.02
FEWEST_CHECKS_FOR_GROWTH = 12


def resident_bytes(pid: int) -> int:
    """Without files, such as libraries and the log, which the kernel may drop at any time."""
    return int(re.findall(r"RssAnon:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[0]) << 10


def wrong_verdicts(report: dict[str, Any], path: Path, wrong: set[str]) -> list[str]:
    return [
        f"{path.name} has {finding['bytes']} bytes {finding['verdict']}"
        for finding in report["findings"]
        if finding["verdict"] in wrong
    ]


def check_at_rest(pid: int, totals: dict[str, int]) -> list[str]:
    paths = request_snapshots(pid)
    if not paths:
        return ["the program took no snapshot"]
    snapshot, log = report_on(paths[0]), report_on(paths[0].parent)["live_at_end"]
    problems = wrong_verdicts(snapshot, paths[0], {"leaked", "unknown"})
    for device, total in totals.items():
        seen = {"snapshot": snapshot["devices"][device]["allocated"]}
        if device == "cpu":  # On a card, the log's figure also has the libraries' own blocks.
            seen["log"] = log["devices"][device]["bytes"]
        problems += [
            f"{device} has {total} bytes, and the {source} says {figure}"
            for source, figure in seen.items()
            if figure != total
        ]
    return problems


def disturb(pid: int, seconds: float) -> Iterator[Path]:
    end = time.monotonic() + seconds
    while (rest := end - time.monotonic()) > 0:
        time.sleep(min(rest, random.uniform(0, 6)))
        yield from request_snapshots(pid)


def is_flat(resident: list[int]) -> bool:
    """The first quarter is the warm-up."""
    quarter = len(resident) // 4
    early = statistics.median(resident[quarter : 2 * quarter]) / MIB
    late = statistics.median(resident[-quarter:]) / MIB
    print(f"median memory: {early:.1f} MiB in the second quarter, {late:.1f} MiB in the last")
    return late <= early * (1 + MOST_GROWTH)


def soak(worker: subprocess.Popen[str], seconds: float, checks: int) -> list[str]:
    assert worker.stdin is not None
    assert worker.stdout is not None
    problems, resident, requests = [], [], 0
    pid, start = int(worker.stdout.readline() or 0), time.monotonic()
    for check in range(1, checks + 1):
        print(file=worker.stdin, flush=True)
        paths = list(disturb(pid, seconds / checks))
        requests += len(paths)
        print(file=worker.stdin, flush=True)
        if not (line := worker.stdout.readline()):
            return [f"the program ended early, with status {worker.wait()}"]
        state = json.loads(line)
        resident.append(resident_bytes(pid))
        found = check_at_rest(pid, state["totals"])
        found += wrong_verdicts(report_on(paths[0]), paths[0], {"leaked"}) if paths else []
        for path in paths[1:]:
            path.unlink()
        problems += found
        outcome = "; ".join(found) or f"totals match: {state['totals']}"
        figures = f"{check:3}  {time.monotonic() - start:5.0f} s  {resident[-1] / MIB:7.1f} MiB"
        print(f"{figures}  {outcome}", flush=True)
    rounds = ", ".join(f"{name} {count:,}" for name, count in sorted(state["rounds"].items()))
    print(f"snapshots on request: {requests:,}\nrounds: {rounds}")
    if checks >= FEWEST_CHECKS_FOR_GROWTH and not is_flat(resident):
        problems.append(f"memory grew by more than {MOST_GROWTH:.0%}")
    worker.stdin.close()
    if worker.wait() != 0:
        problems.append(f"the program ended with status {worker.returncode}")
    return problems


def main() -> int:
    parser = argparse.ArgumentParser(prog="tools/dev soak", description=__doc__)
    parser.add_argument("--minutes", type=float, default=20, help="of work, without the checks")
    parser.add_argument(
        "--checks", type=int, default=40, help=f"{FEWEST_CHECKS_FOR_GROWTH} or more judge growth"
    )
    options = parser.parse_args()
    if options.minutes <= 0 or options.checks < 1:
        parser.error("--minutes and --checks must be positive")
    folder = tempfile.mkdtemp(prefix="soak-")
    script = Path(__file__).with_name("soak_worker.py")
    # So small a log is thinned many times over.
    command = [CLI, "run", "-o", folder, "--max-log", "8MiB", "--", sys.executable, script]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True) as worker:
        problems = soak(worker, options.minutes * 60, options.checks)
    if problems:
        print(f"FAILED: {'; '.join(problems)}\nThe recording is in {folder}")
        return 1
    shutil.rmtree(folder)
    print("passed")
    return 0


if __name__ == "__main__":
    sys.exit(main())
