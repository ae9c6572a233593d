"""One warm process of timing.py. It is asked "VERB EXAMPLE", as cost_arms.py describes.

prepare, turn   run a fold of the example         fixed   the same, with its advice taken
marked          run it as a fold of the tracker's  busy    run it under torch.profiler
release         give its memory back
"""

import argparse
import ctypes
import functools
import runpy
import time
from collections.abc import Callable, Iterable

import torch
from torch._C._autograd import DeviceType
from torch.profiler import ProfilerActivity, profile

from cost_worker import serve
from harness import HERE

HAS_GPU = torch.cuda.is_available()


@functools.cache
def fold_of(example: str) -> Callable[[bool], object]:
    names = runpy.run_path(str(HERE.parents[1] / f"examples/timing/{example}.py"))
    train_fold: Callable[[bool], object] = names["train_fold"]
    return train_fold


def seconds_of(example: str, fixed: bool = False) -> float:
    train_fold = fold_of(example)
    start = time.perf_counter()
    train_fold(fixed)
    if HAS_GPU:
        torch.cuda.synchronize()
    return time.perf_counter() - start


def covered(spans: Iterable[tuple[int, int]]) -> int:
    total = until = 0
    for begin, end in sorted(spans):
        total += max(end - max(begin, until), 0)
        until = max(until, end)
    return total


def profiled(example: str) -> dict[str, object]:
    """With the GPU's activities alone, which slow the work least."""
    with profile(activities=[ProfilerActivity.CUDA] if HAS_GPU else None) as profiler:
        seconds = seconds_of(example)
    assert profiler.profiler is not None
    assert profiler.profiler.kineto_results is not None
    spans = (
        (event.start_ns(), event.end_ns())
        for event in profiler.profiler.kineto_results.events()
        if event.device_type() == DeviceType.CUDA and not event.is_user_annotation()
    )
    return {"seconds": seconds, "busy_share": covered(spans) / 1e9 / seconds}


class Examples:
    def __init__(self, has_profiler: bool) -> None:
        # All workers start at once, so this is the cheapest time to load the libraries.
        fold_of("resnet")
        device = "cuda" if HAS_GPU else "cpu"
        layer = torch.nn.Conv2d(8, 8, 3, device=device)
        (
            layer(torch.ones(1, 8, 8, 8, device=device)) @ layer.weight.new_ones(6, 6)
        ).sum().backward()
        self._profiler = profile() if has_profiler else None
        self._is_profiling = False

    def answer(self, verb: str, task: str) -> dict[str, object]:
        if verb == "release":
            torch.cuda.empty_cache()
            return {}
        if verb == "busy":
            return profiled(task)
        if verb == "marked":
            tracker = ctypes.PyDLL(None)
            fold = tracker.vramtrace_fold_begin(task.encode())
            seconds = seconds_of(task)
            tracker.vramtrace_fold_end(fold)
            return {"seconds": seconds}
        # It is never stopped, so the time that it takes to sum up is not held against it.
        if verb == "turn" and self._profiler and not self._is_profiling:
            self._profiler.start()
            self._is_profiling = True
        return {"seconds": seconds_of(task, verb == "fixed")}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--profile", action="store_true")
    serve(Examples(parser.parse_args().profile))
