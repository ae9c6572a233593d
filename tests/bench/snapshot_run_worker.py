"""`snapshot_run_worker.py FOLDS STEPS SECONDS` trains on one thread, and keeps each last loss.

A fold ends after that many steps or seconds, whichever comes first.
"""

import json
import statistics
import sys
import time

import torch
from torch import nn

losses: list[torch.Tensor] = []


def train_fold(steps: int, seconds: float) -> None:
    deadline = time.perf_counter() + seconds
    model = nn.Sequential(nn.Linear(512, 1024), nn.ReLU(), nn.Linear(1024, 512))
    optimizer = torch.optim.SGD(model.parameters(), 1e-3)
    batch = torch.randn(256, 512)
    for _ in range(steps):
        optimizer.zero_grad()
        loss = nn.functional.mse_loss(model(batch), batch)
        loss.backward()
        optimizer.step()
        if time.perf_counter() > deadline:
            break
    losses.append(loss)


def main(folds: int, steps: int, seconds: float) -> None:
    torch.set_num_threads(1)
    times = []
    for _ in range(folds):
        start = time.perf_counter()
        train_fold(steps, seconds)
        times.append(time.perf_counter() - start)
    print(json.dumps({"fold": statistics.median(times)}))


if __name__ == "__main__":
    main(int(sys.argv[1]), int(sys.argv[2]), float(sys.argv[3]))
