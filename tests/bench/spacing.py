"""The share of a run of many short, leaking folds that goes to their snapshots."""

import argparse
import ctypes
import json
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from harness import describe_machine, print_table, product


def work(folds: int, seconds: float) -> None:
    """Prints the processor time of the training, and of each fold's snapshot."""
    import torch
    from torch import nn

    shim = ctypes.PyDLL(None)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    inputs = torch.ones(32, 64, device=device)
    kept = []

    def train() -> None:
        end = time.process_time() + seconds
        model = nn.Sequential(nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 1)).to(device)
        while True:
            loss = model(inputs).mean()
            loss.backward()
            if time.process_time() >= end:
                break
        kept.append(loss)

    pauses = []
    start = time.process_time()
    for _ in range(folds):
        fold = shim.vramtrace_fold_begin(b"")
        train()
        before = time.process_time()
        shim.vramtrace_fold_end(fold)
        pauses.append(time.process_time() - before)
    before = time.process_time()
    shim.vramtrace_py_discard()  # Does now what the exit would, so that it is timed.
    pauses.append(time.process_time() - before)
    print(json.dumps({"total": time.process_time() - start, "pauses": pauses}))


def time_of_children() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folds", type=int, default=1000)
    parser.add_argument("--milliseconds", type=float, default=50, help="of training in each")
    parser.add_argument("--worker", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.worker:
        work(options.folds, options.milliseconds / 1000)
        return
    print(describe_machine()[1], flush=True)
    cli = product("bin/vramtrace")
    with tempfile.TemporaryDirectory(prefix="vramtrace-bench-") as folder:
        command = [str(cli), "run", "-o", folder, "--", sys.executable, __file__, "--worker"]
        environment = os.environ | {"OMP_NUM_THREADS": "1"}
        done = subprocess.run(
            [*command, *sys.argv[1:]], env=environment, stdout=subprocess.PIPE, check=True
        )
        size = sum(path.stat().st_size for path in Path(folder).glob("*/*fold-*.vrt"))
        before = time_of_children()
        subprocess.run([cli, "report", folder], capture_output=True, check=True)
        report = time_of_children() - before
    times = json.loads(done.stdout)
    pauses = times["pauses"]
    print_table(
        [
            ["processor time", "value"],
            ["run, s", f"{times['total']:.1f}"],
            ["snapshots' share, %", f"{100 * sum(pauses) / times['total']:.1f}"],
            ["pauses over 0.1 s", str(sum(pause > 0.1 for pause in pauses))],
            ["median pause, ms", f"{statistics.median(pauses) * 1000:.2f}"],
            ["snapshots' files, MiB", f"{size / 2**20:.1f}"],
            ["report, s", f"{report:.2f}"],
        ]
    )


if __name__ == "__main__":
    main()
