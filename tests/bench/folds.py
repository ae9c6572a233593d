"""What the search for folds costs: the tracker with it, against the tracker without."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable

from harness import describe_machine, print_table, product, with_quartiles

ROUNDS = 5
MODELS = 5000


def work() -> None:
    """Prints the processor time of each kind of work, in microseconds."""
    import torch
    from torch import nn

    device = "cuda" if torch.cuda.is_available() else "cpu"
    inputs = torch.ones(4, 16, device=device)

    def build() -> nn.Module:
        return nn.Sequential(*(nn.Linear(16, 16) for _ in range(4))).to(device)

    def time_of(action: Callable[[], object], count: int) -> float:
        action()
        start = time.process_time()
        for _ in range(count):
            action()
        return (time.process_time() - start) / count * 1e6

    model = build()
    kept = []

    def fold() -> None:
        loss = build()(inputs).sum()
        loss.backward()
        kept.append(loss.detach())

    times = {
        "call a model of 4 layers": time_of(lambda: model(inputs), 10_000),
        "the same, with backward": time_of(lambda: model(inputs).sum().backward(), 5000),
        "build it": time_of(build, 2000),
        f"a leaking fold, of {MODELS:,}": time_of(fold, MODELS),
    }
    print(json.dumps(times))


def measure(finds_folds: bool) -> dict[str, float]:
    with tempfile.TemporaryDirectory(prefix="vramtrace-bench-") as folder:
        environment = os.environ | {
            "LD_PRELOAD": str(product("lib/libvramtrace.so")),
            "VRAMTRACE_OUTPUT": folder,
            "VRAMTRACE_FIND_FOLDS": str(int(finds_folds)),
            "OMP_NUM_THREADS": "1",
        }
        command = [sys.executable, __file__, "--worker"]
        output = subprocess.run(command, env=environment, capture_output=True, check=True).stdout
    times: dict[str, float] = json.loads(output)
    return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--worker", action="store_true", help=argparse.SUPPRESS)
    if parser.parse_args().worker:
        work()
        return
    print(describe_machine()[1], flush=True)
    rounds = [(measure(False), measure(True)) for _ in range(ROUNDS)]
    rows = [["processor time, µs", "without the search", "with it"]]
    for name in rounds[0][0]:
        rows.append([name, *(with_quartiles([pair[i][name] for pair in rounds]) for i in (0, 1))])
    print_table(rows)


if __name__ == "__main__":
    main()
