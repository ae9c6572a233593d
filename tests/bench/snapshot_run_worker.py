"""`snapshot_run_worker.py FOLDS STEPS` trains on one thread, and keeps each fold's last loss."""

import json
import statistics
import sys
import time

import torch
from torch import nn

losses: list[torch.Tensor] = []


def train_fold(steps: int) -> None:
    model = nn.Sequential(nn.Linear(512, 1024), nn.ReLU(), nn.Linear(1024, 512))
    optimizer = torch.optim.SGD(model.parameters(), 1e-3)
    batch = torch.randn(256, 512)
    for _ in range(steps):
        optimizer.zero_grad()
        loss = nn.functional.mse_loss(model(batch), batch)
        loss.backward()
        optimizer.step()
    losses.append(loss)


def main(folds: int, steps: int) -> None:
    torch.set_num_threads(1)
    times = []
    for _ in range(folds):
        start = time.perf_counter()
        train_fold(steps)
        times.append(time.perf_counter() - start)
    print(json.dumps({"fold": statistics.median(times)}))


if __name__ == "__main__":
    main(int(sys.argv[1]), int(sys.argv[2]))
