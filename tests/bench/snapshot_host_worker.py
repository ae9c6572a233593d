"""`snapshot_host_worker.py rows|tensors COUNT [--quick]` leaks 4 MiB a fold beside a data set.

It prints the seconds of the median pause between two folds, and of one gc.collect().
"""

import gc
import statistics
import sys
import time

import torch

# A fold's length, and the wait before the exit, which writes to every object and so would make the
# kernel copy all that is still shared with the last snapshot's copy.
FOLD_SECONDS, LAST_SECONDS = (0.2, 0.5) if "--quick" in sys.argv else (4, 15)
ITEMS = {
    "rows": lambda index: {"id": index, "text": f"row {index}", "tags": [index, index + 1]},
    "tensors": lambda _: torch.zeros(16),
}

losses: list[torch.Tensor] = []
# A marked fold ends after the return, and a found one in the next model. A pause spans both.
models_built: list[float] = []
folds_done: list[float] = []


def train_fold() -> None:
    model = torch.nn.Linear(512, 1024)
    models_built.append(time.perf_counter())
    loss = model(torch.randn(8, 512)).sum()
    loss.backward()
    losses.append(loss)
    time.sleep(FOLD_SECONDS)
    folds_done.append(time.perf_counter())


def run_folds() -> None:
    for _ in range(4):
        train_fold()


if __name__ == "__main__":
    data_set = list(map(ITEMS[sys.argv[1]], range(int(sys.argv[2]))))
    start = time.perf_counter()
    gc.collect()
    collection = time.perf_counter() - start
    run_folds()
    time.sleep(LAST_SECONDS)
    pauses = [built - done for done, built in zip(folds_done, models_built[1:], strict=False)]
    print(statistics.median(pauses), collection)
