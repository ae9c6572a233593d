"""`snapshot_pause_worker.py FOLDS full|tiny` trains ResNet-50, and prints each fold's times."""

import ctypes
import json
import os
import sys
import time
from pathlib import Path

import torch
import torchvision
from torch.utils.data import DataLoader, RandomSampler, TensorDataset

from process_tree import members

ON_GPU = torch.cuda.is_available()
DEVICE = "cuda" if ON_GPU else "cpu"
PATIENCE = 120  # Seconds for a snapshot to be written.


class Training:
    def __init__(self, batch: int, side: int, workers: int) -> None:
        count = 8 * batch
        data = TensorDataset(torch.randn(count, 3, side, side), torch.randint(1000, (count,)))
        endless = RandomSampler(data, replacement=True, num_samples=1 << 40)
        loader = DataLoader(data, batch, sampler=endless, num_workers=workers, pin_memory=ON_GPU)
        self._batches = iter(loader)
        self._model = torchvision.models.resnet50().to(DEVICE)
        self._optimizer = torch.optim.SGD(self._model.parameters(), 1e-4, momentum=0.9)

    def time_steps(self, count: int) -> float:
        """The card is idle before and after."""
        start = time.perf_counter()
        for _ in range(count):
            images, labels = (part.to(DEVICE, non_blocking=True) for part in next(self._batches))
            self._optimizer.zero_grad()
            torch.nn.functional.cross_entropy(self._model(images), labels).backward()
            self._optimizer.step()
        if ON_GPU:
            torch.cuda.synchronize()
        return time.perf_counter() - start


def train_until_written(training: Training, index: int) -> Path:
    deadline = time.monotonic() + PATIENCE
    while any(member.name == "vramtrace-copy" for member in members(os.getpid())):
        if time.monotonic() > deadline:
            sys.exit(f"fold {index} had no snapshot after {PATIENCE} s")
        training.time_steps(1)
    return next(Path(os.environ["VRAMTRACE_OUTPUT"]).glob(f"*-{os.getpid()}/fold-{index:04}.vrt"))


def main(folds: int, is_full: bool) -> None:
    shim = ctypes.PyDLL(None)  # It holds the GIL through a call, as the end of a `--fold` does.
    fold = shim.vramtrace_fold_begin(b"")
    training = Training(32, 224, workers=4) if is_full else Training(2, 32, workers=1)
    for index in range(folds):
        training.time_steps(20 if is_full else 1)  # Warms up, and outlasts the last copy's exit.
        before = training.time_steps(10)
        ended, start = time.time(), time.perf_counter()
        shim.vramtrace_fold_end(fold)
        pause = time.perf_counter() - start
        if index + 1 < folds:
            fold = shim.vramtrace_fold_begin(b"")
        after = training.time_steps(10)
        on_disk = train_until_written(training, index).stat().st_mtime - ended
        print(json.dumps({"pause": pause, "before": before, "after": after, "on_disk": on_disk}))


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2] == "full")
