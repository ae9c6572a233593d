"""How long `vramtrace report` takes on a large snapshot from PyTorch, against pickle.load alone."""

import argparse
import json
import multiprocessing
import os
import pickle
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from harness import describe_machine, print_table, product

Entry = dict[str, Any]

# The frames in a stack: Python's alone, and with C++'s, which is what stacks="all" records.
DEPTHS = {"Python stacks": 25, "Python and C++ stacks": 120}
BLOCK = 1 << 20
BLOCKS = 400  # That one step has live at its peak.
BASE = 0x7F00_0000_0000
LOAD = "import os, pickle, sys; kept = pickle.load(open(sys.argv[1], 'rb')); os._exit(0)"


def make_stacks(depth: int) -> list[list[Entry]]:
    rng = random.Random(0)
    frames = [
        {"name": f"forward_{n}", "filename": f"/home/user/project/layer_{n % 90}.py", "line": n + 1}
        for n in range(3000)
    ]
    return [rng.choices(frames, k=depth) for _ in range(BLOCKS)]


def make_step(stacks: Sequence[list[Entry]], step: int) -> Iterator[Entry]:
    """As in PyTorch, frames are shared, and each block has its own list for its three events."""
    lists = [list(stack) for stack in stacks]
    order = [("alloc", n) for n in range(BLOCKS)]
    order += [(a, n) for n in range(BLOCKS)[::-1] for a in ("free_requested", "free_completed")]
    for index, (action, n) in enumerate(order):
        yield {
            "action": action,
            "addr": BASE + n * BLOCK,
            "size": BLOCK,
            "stream": 0,
            "time_us": 1_700_000_000_000_000 + (step * len(order) + index) * 20,
            "compile_context": "N/A",
            "user_metadata": "",
            "frames": lists[n],
        }


def make_snapshot(stacks: Sequence[list[Entry]], steps: int) -> Entry:
    size = BLOCKS * BLOCK
    block = {"address": BASE, "size": size, "requested_size": 0, "state": "inactive", "frames": []}
    segment = {"device": 0, "address": BASE, "total_size": size, "stream": 0, "blocks": [block]}
    trace = [event for step in range(steps) for event in make_step(stacks, step)]
    return {"segments": [segment], "device_traces": [trace]}


def write(path: Path, depth: int, size: float) -> None:
    stacks = make_stacks(depth)
    few, more = (len(pickle.dumps(make_snapshot(stacks, steps))) for steps in (2, 3))
    with path.open("wb") as file:
        pickle.dump(make_snapshot(stacks, int(size / (more - few)) + 1), file)


def measure(command: Sequence[str | Path]) -> tuple[float, float, int, bytes]:
    """Wall seconds, CPU seconds, the peak of resident bytes, and the output."""
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE) as child:
        assert child.stdout is not None
        output = child.stdout.read()
        _, status, usage = os.wait4(child.pid, 0)
    if status != 0:
        sys.exit(f"{command[0]} failed, with status {os.waitstatus_to_exitcode(status)}")
    seconds = time.perf_counter() - start
    return seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss << 10, output


def compare(name: str, path: Path, repeats: int) -> tuple[list[list[str]], bool]:
    commands: dict[str, list[str | Path]] = {
        "vramtrace report": [product("bin/vramtrace"), "report", path, "--json"],
        "pickle.load": [sys.executable, "-c", LOAD, path],
    }
    turns = [[measure(command) for command in commands.values()] for _ in range(repeats)]
    ours, theirs = (min(runs) for runs in zip(*turns, strict=True))
    (process,) = json.loads(ours[3])["processes"]
    timeline = process["pytorch_snapshot"]["devices"]["cuda:0"]["timeline"]
    if timeline["peak_bytes"] != BLOCKS * BLOCK:
        sys.exit(f"the report has a peak of {timeline['peak_bytes']}, not {BLOCKS * BLOCK}")
    rows = [
        [f"{name}: {path.stat().st_size / 1e9:.2f} GB, {timeline['events']:,} events", "", "", ""]
    ]
    for label, (wall, cpu, memory, _) in zip(commands, (ours, theirs), strict=True):
        rows.append([f"  {label}", f"{wall:.1f}", f"{cpu:.1f}", f"{memory >> 20:,}"])
    return rows, ours[0] < theirs[0] and ours[2] < theirs[2]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gigabytes", type=float, default=1, help="each file's size (1)")
    parser.add_argument("--repeats", type=int, default=3, help="the fastest is shown (3)")
    options = parser.parse_args()
    if options.gigabytes <= 0 or options.repeats < 1:
        parser.error("--gigabytes and --repeats must be positive")
    product("bin/vramtrace")
    table = [["", "wall s", "CPU s", "peak MiB"]]
    is_met = True
    for name, depth in DEPTHS.items():
        with tempfile.TemporaryDirectory(prefix="vramtrace-bench-") as folder:
            path = Path(folder, "snapshot.pickle")
            # A child's peak starts from its parent's size, so this process stays small.
            writer = multiprocessing.Process(
                target=write, args=(path, depth, options.gigabytes * 1e9)
            )
            writer.start()
            writer.join()
            if writer.exitcode != 0:
                sys.exit("the snapshot could not be written; each gigabyte needs 6 GiB of memory")
            rows, is_better = compare(name, path, options.repeats)
        table += rows
        is_met &= is_better
    print(describe_machine()[1])
    print_table(table)
    print(f"\nFaster than pickle.load, and in less memory: {'met' if is_met else 'not met'}")


if __name__ == "__main__":
    main()
