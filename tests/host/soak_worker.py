"""The program that soak.py tracks: threads that allocate, train, fork and take snapshots.

It prints its pid. Each odd line of its input sets the threads to work. Each even line holds them
still, and it then prints what the allocators themselves count.
"""

import ctypes
import gc
import json
import os
import queue
import random
import re
import shutil
import sys
import tempfile
import threading
import time
import warnings
from collections import Counter
from collections.abc import Callable
from pathlib import Path

import torch

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
with_gil, without_gil = ctypes.PyDLL(None), ctypes.CDLL(None)
for library in (with_gil, without_gil):
    library.vramtrace_snapshot.restype = ctypes.c_char_p

# With this flag, LibTorch counts its CPU tensors under a lock of its own, and logs the total.
libc10 = ctypes.CDLL(str(Path(torch.__file__).parent / "lib/libc10.so"))
is_counting = ctypes.c_bool.in_dll(libc10, "FLAGS_caffe2_report_cpu_memory_usage")
log_level = ctypes.c_int.in_dll(libc10, "FLAGS_caffe2_log_level")

held: list[torch.Tensor | None] = [None] * 500
handed_over: queue.SimpleQueue[list[torch.Tensor]] = queue.SimpleQueue()


def cpu_total() -> int:
    with tempfile.TemporaryFile() as log:
        stderr = os.dup(2)
        os.dup2(log.fileno(), 2)
        level, log_level.value = log_level.value, 0
        torch.empty(1)
        log_level.value = level
        os.dup2(stderr, 2)
        os.close(stderr)
        log.seek(0)
        return int(re.findall(rb"total alloc (\d+)", log.read())[-1])


def new_tensor() -> torch.Tensor:
    size = int(2 ** random.uniform(0, 18))
    return torch.empty(size, dtype=torch.uint8, device=random.choice(["cpu", DEVICE]))


def replace_tensors() -> None:
    for _ in range(50):
        held[random.randrange(len(held))] = new_tensor()


def allocate_without_the_gil() -> None:
    for _ in range(5):
        torch.split_copy(torch.ones(200, 8), 1)


def free_another_threads() -> None:
    thread = threading.Thread(target=lambda: handed_over.put([new_tensor() for _ in range(20)]))
    thread.start()
    thread.join()
    handed_over.get()


def train() -> None:
    model = torch.nn.Sequential(*(torch.nn.Linear(32, 32, device=DEVICE) for _ in range(3)))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)
    for _ in range(5):
        model(torch.ones(8, 32, device=DEVICE)).square().mean().backward()
        optimizer.step()
    garbage: list[object] = [model]
    garbage.append(garbage)


def snapshot() -> Path:
    path = Path(os.fsdecode(random.choice([with_gil, without_gil]).vramtrace_snapshot(b"")))
    path.unlink()
    return path


def fork() -> None:
    child = os.fork()
    if child == 0:
        status = 1
        try:
            is_counting.value = False  # Another thread may have had its lock.
            tensors = [torch.ones(size) for size in range(1, 100)]
            if random.random() < 0.1:
                snapshot()
            status = int(sum(map(torch.sum, tensors)) != 4950)
        finally:
            os._exit(status)
    if (status := os.waitpid(child, 0)[1]) != 0:
        raise RuntimeError(f"a child ended with the wait status {status}")
    (folder,) = Path(os.environ["VRAMTRACE_OUTPUT"]).glob(f"*-{child}")
    shutil.rmtree(folder)


def fold() -> None:
    number = with_gil.vramtrace_fold_begin(b"soak")
    train()
    with_gil.vramtrace_fold_end(number)


# Each has a thread, which rests for about this many seconds between rounds.
WORK: list[tuple[Callable[[], object], float]] = [
    *[(replace_tensors, 0.002), (allocate_without_the_gil, 0.002)] * 3,
    (free_another_threads, 0.005),
    (train, 0.01),
    (fork, 0.5),
    (snapshot, 3),
    (fold, 10),
]


class Crew:
    def __init__(self) -> None:
        self.rounds: Counter[str] = Counter()
        self._busy = [threading.Lock() for _ in WORK]
        self._may_work = threading.Event()
        for (work, rest), busy in zip(WORK, self._busy, strict=True):
            threading.Thread(target=self._repeat, args=(work, rest, busy), daemon=True).start()

    def _repeat(self, work: Callable[[], object], rest: float, busy: threading.Lock) -> None:
        while self._may_work.wait():
            with busy:
                if self._may_work.is_set():
                    work()
                    self.rounds[work.__name__] += 1
            time.sleep(random.uniform(0, 2 * rest))

    def resume(self) -> None:
        self._may_work.set()

    def hold_still(self) -> None:
        self._may_work.clear()
        for busy in self._busy:
            with busy:
                pass


def fail(failure: threading.ExceptHookArgs) -> None:
    threading.__excepthook__(failure)
    os._exit(1)


def main() -> None:
    threading.excepthook = fail
    warnings.filterwarnings("ignore", "This process .* is multi-threaded")
    is_counting.value = True
    train()  # Whatever it imports must not be half imported at a fork.
    crew = Crew()
    print(os.getpid(), flush=True)
    while sys.stdin.readline():
        crew.resume()
        sys.stdin.readline()
        crew.hold_still()
        gc.collect()
        totals = {"cpu": cpu_total()}
        if DEVICE == "cuda":
            totals["cuda:0"] = torch.cuda.memory_allocated()
        print(json.dumps({"totals": totals, "rounds": crew.rounds}), flush=True)


if __name__ == "__main__":
    main()
