"""Runs other people's tests with and without the tracker, and compares every outcome.

The tracked run is asked for snapshots at random moments. The tests are those that NumPy, PyTorch
and CPython install.
"""

import argparse
import importlib.util
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

from tracker_command import CLI, request_snapshots

SUITES = ["test_threading", "test_multiprocessing_fork", "operators", "numpy"]
MOST_SHOWN = 20


@dataclass
class Arm:
    outcomes: dict[str, str] = field(default_factory=dict)
    snapshots: int = 0


def run_shard(suite: str, shard: int, is_tracked: bool, options: argparse.Namespace) -> Arm:
    torch = importlib.util.find_spec("torch")
    if torch is None or torch.origin is None:
        sys.exit(f"{sys.executable} has no torch")
    arm = Arm()
    with tempfile.TemporaryDirectory(prefix="suite-") as folder:
        outcomes, log = Path(folder, "outcomes"), Path(folder, "log")
        command = [CLI, "run", "-o", f"{folder}/run", "--"] if is_tracked else []
        command += [options.cpython if suite.startswith("test_") else sys.executable]
        command += [Path(__file__).resolve().with_name("suite_worker.py"), suite, str(shard)]
        command += [str(options.jobs), Path(torch.origin).parent / "lib/libc10.so", outcomes]
        env = {"PYTHONHASHSEED": "0", "OMP_NUM_THREADS": "1", "CUBLAS_WORKSPACE_CONFIG": ":4096:8"}
        with log.open("w") as output:
            worker = subprocess.Popen(
                command,
                cwd=folder,
                env=os.environ | env,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )
        while worker.poll() is None:
            time.sleep(random.uniform(0, 2 * options.every))
            for path in request_snapshots(worker.pid) if is_tracked else []:
                arm.snapshots += 1
                path.unlink()
        if worker.returncode != 0:
            how = "with" if is_tracked else "without"
            sys.exit(
                f"{log.read_text()[-4000:]}\n{suite} exited {worker.returncode} {how} the tracker"
            )
        arm.outcomes = json.loads(outcomes.read_text())
    return arm


def run_arm(suite: str, is_tracked: bool, options: argparse.Namespace) -> Arm:
    with ThreadPoolExecutor(options.jobs) as pool:
        shards = list(
            pool.map(lambda k: run_shard(suite, k, is_tracked, options), range(options.jobs))
        )
    outcomes = {name: outcome for shard in shards for name, outcome in shard.outcomes.items()}
    return Arm(outcomes, sum(shard.snapshots for shard in shards))


def counts_of(arm: Arm) -> str:
    counts = Counter(outcome.partition(":")[0] for outcome in arm.outcomes.values())
    return ", ".join(f"{count:,} {outcome}" for outcome, count in counts.most_common())


def compare(suite: str, options: argparse.Namespace) -> bool:
    with ThreadPoolExecutor() as pool:
        plain, tracked = pool.map(lambda how: run_arm(suite, how, options), [False, True])
    print(f"{suite}\n  untracked  {counts_of(plain)}")
    print(f"  tracked    {counts_of(tracked)}; {tracked.snapshots:,} snapshots")
    names = sorted({name for name, _ in plain.outcomes.items() ^ tracked.outcomes.items()})
    both = plain.outcomes.items() & tracked.outcomes.items()
    for name in sorted(name for name, outcome in both if outcome == "failed")[:MOST_SHOWN]:
        print(f"  fails either way: {name}")
    print(f"  {len(names)} outcomes differ", flush=True)
    for name in names[:MOST_SHOWN]:
        print(f"    {name}: {plain.outcomes.get(name)} -> {tracked.outcomes.get(name)}", flush=True)
    return not names


def main() -> int:
    parser = argparse.ArgumentParser(prog="tools/dev test-suites", description=__doc__)
    described = f"any of {', '.join(SUITES)} (the default), or another of CPython's test_ modules"
    parser.add_argument("suites", nargs="*", default=SUITES, metavar="SUITE", help=described)
    parser.add_argument("--cpython", default="/usr/bin/python3", help="a Python that has its tests")
    parser.add_argument("--every", type=float, default=1, help="mean seconds between snapshots")
    parser.add_argument("--jobs", type=int, default=1, help="processes for each of the two runs")
    options = parser.parse_args()
    if options.jobs < 1 or options.every <= 0:
        parser.error("--jobs and --every must be positive")
    for suite in options.suites:
        if suite.startswith("test_"):
            probe = f"import importlib.util as u; exit(not u.find_spec('test.{suite}'))"
            if subprocess.run([options.cpython, "-c", probe], check=False).returncode != 0:
                parser.error(f"{options.cpython} has no module test.{suite}")
        elif suite not in SUITES:
            parser.error(f"there is no suite '{suite}'; give {described}")
    return sum(not compare(suite, options) for suite in options.suites) > 0


if __name__ == "__main__":
    sys.exit(main())
