"""The cross-validations of cost_runs.py. Each call of `train_fold` is a fold."""

import argparse
import json
import time

import torch
from torch import nn

from cost_workloads import descend, resnet_and_batch

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
FOLD_SECONDS = 0.05
kept: list[torch.Tensor] = []


def train_resnet() -> torch.Tensor:
    """Returns a loss with its graph, so that a report has paths through both heaps to name."""
    net, images, labels = resnet_and_batch(DEVICE)
    optimizer = torch.optim.Adam(net.parameters())
    for _ in range(5 if DEVICE.type == "cuda" else 1):
        loss = nn.functional.cross_entropy(net(images), labels)
        descend(loss, optimizer)
    return loss


def train_briefly() -> torch.Tensor:
    """By the clock, so that a busy card cannot make the snapshots' share look smaller."""
    deadline = time.perf_counter() + FOLD_SECONDS
    net = nn.Sequential(nn.Linear(64, 128), nn.ReLU(), nn.Linear(128, 16)).to(DEVICE)
    optimizer = torch.optim.Adam(net.parameters())
    inputs = torch.randn(256, 64, device=DEVICE)
    labels = torch.randint(16, (256,), device=DEVICE)
    while True:
        scores: torch.Tensor = net(inputs)
        descend(nn.functional.cross_entropy(scores, labels), optimizer)
        if time.perf_counter() >= deadline:
            return scores.detach()


def train_fold(model: str, leaks: bool) -> float:
    """Returns its own time. What the tracker does for a fold comes before and after that."""
    start = time.perf_counter()
    result = train_resnet() if model == "resnet" else train_briefly()
    if leaks:
        kept.append(result)
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", choices=["resnet", "brief"])
    parser.add_argument("folds", type=int)
    parser.add_argument("--leak", action="store_true")
    parser.add_argument("--seconds", type=float, default=float("inf"), help="stop after this long")
    options = parser.parse_args()

    if options.model == "brief":
        train_briefly()  # Loading the libraries must not count as training.
    times: list[float] = []
    start = time.perf_counter()
    while len(times) < options.folds and time.perf_counter() - start < options.seconds:
        seconds = train_fold(options.model, options.leak)
        times.append(seconds)
    summary = {
        "folds": len(times),
        "training": sum(times),
        "between": time.perf_counter() - start - sum(times),
        "leaked_bytes": sum(tensor.nbytes for tensor in kept),
        "device": "cuda:0" if DEVICE.type == "cuda" else "cpu",
        "last_fold_ended": time.time(),
    }
    print(json.dumps(summary), flush=True)


if __name__ == "__main__":
    main()
