"""The time that vramtrace adds to training, beside what PyTorch's memory recorder adds.

Each arm has several warm worker processes, because processes differ by a few percent. In each
round every worker takes one turn, in a new order and on the same cores, so drift hits all alike.
"""

import argparse
import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from harness import HERE, describe_machine, print_table, product, with_quartiles

UNTRACKED = "untracked"
TRACKED = "vramtrace"
RECORDERS = {'recorder, stacks="python"': "python", 'recorder, stacks="all"': "all"}
YARDSTICK = 'recorder, stacks="all"'
TITLES = {"step": "LSTM step, ms", "allocation": "allocate and free, us"}
FEWEST_ROUNDS = 5


class Worker:
    def __init__(self, arm: str, cores: list[int], folder: Path) -> None:
        self.arm = arm
        self.turns: list[dict[str, float]] = []
        self._run = folder / "run"
        self._log = folder / "stderr"

        command: list[str | Path] = [sys.executable, HERE / "overhead_worker.py"]
        command += ["--cores", *map(str, cores)]
        if arm in RECORDERS:
            command += ["--recorder", RECORDERS[arm]]
        if arm == TRACKED:
            options: list[str | Path] = ["-o", self._run, "--fold", "serve_measurements"]
            command = [product("bin/vramtrace"), "run", *options, "--", *command]
        with self._log.open("w") as log:
            self._process = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log, bufsize=0
            )

    def read_line(self) -> bytes:
        assert self._process.stdout
        line: bytes = self._process.stdout.readline()
        if not line:
            sys.exit(f"a worker for {self.arm} died:\n{self._log.read_text()}")
        return line

    def take_turn(self) -> None:
        assert self._process.stdin
        self._process.stdin.write(b"\n")
        self.turns.append(json.loads(self.read_line()))

    def dismiss(self) -> None:
        assert self._process.stdin
        self._process.stdin.close()

    def check(self, device: str) -> None:
        """Waits for its end. A tracker that saw nothing would look very fast, so that fails."""
        if self._process.wait() != 0:
            sys.exit(f"a worker for {self.arm} failed:\n{self._log.read_text()}")
        if self.arm == TRACKED:
            command: list[str | Path] = [product("bin/vramtrace"), "report", self._run, "--json"]
            processes = json.loads(subprocess.check_output(command))["processes"]
            if not any(
                device in process["devices"] and fold["name"] == "fold 0"
                for process in processes
                for fold in process["folds"]
            ):
                sys.exit(f"vramtrace saw no fold on {device}:\n{self._log.read_text()}")


def take_turns(workers: list[Worker], seconds: float) -> None:
    for worker in workers:
        worker.read_line()
    order = random.Random(0)
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline or len(workers[0].turns) < FEWEST_ROUNDS:
        for worker in order.sample(workers, len(workers)):
            worker.take_turn()
    for worker in workers:
        worker.dismiss()


def tabulate(workers: list[Worker], measure: str) -> list[list[str]]:
    times: dict[str, list[list[float]]] = {}  # By arm, worker and round.
    for worker in workers:
        times.setdefault(worker.arm, []).append([turn[measure] for turn in worker.turns])
    rounds = {arm: list(map(statistics.median, zip(*times[arm], strict=True))) for arm in times}
    added = {
        arm: [own - base for own, base in zip(rounds[arm], rounds[UNTRACKED], strict=True)]
        for arm in times
    }

    rows = [[TITLES[measure], "time", "range of workers", "added", "of untracked", 'of "all"']]
    for arm in times:
        by_worker = list(map(statistics.median, times[arm]))
        row = [arm, with_quartiles(rounds[arm]), f"{min(by_worker):.2f} to {max(by_worker):.2f}"]
        if arm == UNTRACKED:
            row += ["", "", ""]
        else:
            extra = statistics.median(added[arm])
            share = extra / statistics.median(rounds[UNTRACKED])
            ratio = (
                f"{extra / statistics.median(added[YARDSTICK]):.2f}" if YARDSTICK in added else ""
            )
            row += [with_quartiles(added[arm]), f"{share:+.1%}", ratio]
        rows.append(row)
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workers", type=int, default=4, help="for each arm (%(default)s)")
    parser.add_argument("--seconds", type=float, default=35, help="of measuring (%(default)s)")
    options = parser.parse_args()
    if options.workers < 1:
        parser.error("--workers must be at least 1")

    has_gpu, machine = describe_machine()
    print(machine, flush=True)
    arms = [UNTRACKED, TRACKED, *(RECORDERS if has_gpu else [])]
    # With a GPU, the backward pass has a thread of its own.
    cores = sorted(os.sched_getaffinity(0))[-2 if has_gpu else -1 :]

    with tempfile.TemporaryDirectory(prefix="vramtrace-bench-") as scratch:
        workers = [
            Worker(arm, cores, Path(tempfile.mkdtemp(dir=scratch)))
            for _ in range(options.workers)
            for arm in arms
        ]
        take_turns(workers, options.seconds)
        for worker in workers:
            worker.check("cuda:0" if has_gpu else "cpu")

    print(
        f"{len(workers[0].turns)} rounds of {options.workers} workers an arm, on cores {cores}.",
        "Figures are the median [quartiles] over rounds.",
    )
    for measure in TITLES:
        print_table(tabulate(workers, measure))
    if not has_gpu:
        print("\nPyTorch's recorder needs a GPU, so there is nothing to compare with.")


if __name__ == "__main__":
    main()
