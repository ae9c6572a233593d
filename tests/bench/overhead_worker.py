"""One warm process of overhead.py. It answers each line on its input with one measurement."""

import argparse
import json
import os
import statistics
import sys
import time
from collections.abc import Callable

import torch

TIME_STEPS = 200
ALLOCATIONS = 5000
ON_GPU = torch.cuda.is_available()
DEVICE = torch.device("cuda" if ON_GPU else "cpu")


def make_lstm_step() -> Callable[[], None]:
    hidden, batch = (256, 32) if ON_GPU else (64, 4)
    cell = torch.nn.LSTMCell(hidden, hidden).to(DEVICE)
    optimizer = torch.optim.SGD(cell.parameters(), lr=0.01)
    sequence = torch.randn(TIME_STEPS, batch, hidden, device=DEVICE)

    def step() -> None:
        state = cell(sequence[0])
        for inputs in sequence[1:]:
            state = cell(inputs, state)
        optimizer.zero_grad()
        state[0].square().mean().backward()
        optimizer.step()
        if ON_GPU:
            torch.cuda.synchronize()

    return step


def allocate_and_free() -> None:
    for _ in range(ALLOCATIONS):
        torch.empty(256, device=DEVICE)


def seconds_for(work: Callable[[], None]) -> float:
    """The median of three, which sets aside a first run on caches that another worker filled."""
    times = []
    for _ in range(3):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def serve_measurements(cores: list[int]) -> None:
    """Under the tracker, a call of this function is the fold."""
    step = make_lstm_step()
    seconds_for(step)
    seconds_for(allocate_and_free)
    # Only now, so that the workers start up side by side and the backward thread exists.
    for thread in os.listdir("/proc/self/task"):
        os.sched_setaffinity(int(thread), cores)
    print("ready", flush=True)

    for _ in sys.stdin:
        step_ms = seconds_for(step) * 1e3
        allocation_us = seconds_for(allocate_and_free) / ALLOCATIONS * 1e6
        print(json.dumps({"step": step_ms, "allocation": allocation_us}), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cores", type=int, nargs="+", required=True)
    parser.add_argument("--recorder", choices=["python", "all"])
    options = parser.parse_args()

    torch.set_num_threads(1)
    if options.recorder:
        # Unbounded, its history would grow all through the run and slow it further.
        torch.cuda.memory._record_memory_history(stacks=options.recorder, max_entries=100_000)
    serve_measurements(options.cores)


if __name__ == "__main__":
    main()
