"""One warm Python process of the time rows. cost_arms.py describes what it is asked."""

import argparse
import contextlib
import ctypes
import importlib
import json
import os
import subprocess
import sys
import time
from typing import Protocol

CHILDREN = {"true": ["/bin/true"], "python": [sys.executable, "-S", "-c", "pass"]}


class Tasks(Protocol):
    def answer(self, verb: str, task: str) -> dict[str, object]: ...


class Children:
    """Starts processes that never allocate."""

    def answer(self, verb: str, task: str) -> dict[str, object]:
        if verb == "finish":
            maps = subprocess.check_output(["cat", "/proc/self/maps"])
            return {"has_shim": b"libvramtrace" in maps}
        if verb == "release":
            return {}
        start = time.perf_counter()
        _, status = os.waitpid(os.posix_spawn(CHILDREN[task][0], CHILDREN[task], os.environ), 0)
        seconds = time.perf_counter() - start
        return {"seconds": seconds} if status == 0 else {"error": f"wait status {status}"}


class Training:
    def __init__(self, names: list[str], device: str, recorder: str | None) -> None:
        import torch

        from cost_workloads import WORKLOADS

        torch.set_num_threads(1)
        torch.manual_seed(0)
        if recorder:
            # Unbounded, its history would grow all through the run and slow it further.
            torch.cuda.memory._record_memory_history(stacks=recorder, max_entries=100_000)
        self._cuda = torch.cuda if device == "cuda" else None
        self._workloads = {name: WORKLOADS[name](torch.device(device)) for name in names}
        self._allocations = 0

    def answer(self, verb: str, task: str) -> dict[str, object]:
        if verb == "finish":
            return self._finish()
        if verb == "release":
            if not self._cuda:
                return {}
            self._cuda.empty_cache()
            return {"free_bytes": self._cuda.mem_get_info()[0]}
        workload = self._workloads[task]
        for _ in range(2 if verb == "prepare" else 1):
            workload.warm()
            start = time.perf_counter()
            workload.work()
            seconds = time.perf_counter() - start
            self._allocations += workload.fewest_allocations
        return {"seconds": seconds / workload.units}

    def _finish(self) -> dict[str, object]:
        if self._cuda:  # Its allocator keeps an exact count.
            counted = self._cuda.memory_stats().get("allocation.all.allocated", 0)
            self._allocations = max(self._allocations, counted)
        # PyDLL holds the GIL through the call, as the end of a fold does.
        if snapshot := getattr(ctypes.PyDLL(None), "vramtrace_snapshot", None):
            snapshot(b"benchmark")
        return {"allocations": self._allocations}


def serve(tasks: Tasks) -> None:
    with open("requests") as requests, open("answers", "w") as answers:
        print(json.dumps({"pid": os.getpid()}), file=answers, flush=True)
        for request in requests:
            try:
                answer = tasks.answer(*request.split())
            except Exception as error:  # Such as a full card. It may still serve other rows.
                answer = {"error": repr(error)[:300]}
            print(json.dumps(answer), file=answers, flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="+")
    parser.add_argument("--device", choices=["cpu", "cuda", "none"], required=True)
    parser.add_argument("--recorder", choices=["python", "all"])
    parser.add_argument("--memray", action="store_true")
    options = parser.parse_args()

    if options.device == "none":
        serve(Children())
        return
    training = Training(options.tasks, options.device, options.recorder)
    with contextlib.ExitStack() as stack:
        if options.memray:
            memray = importlib.import_module("memray")
            stack.enter_context(memray.Tracker("memray.bin", native_traces=True))
        serve(training)


if __name__ == "__main__":
    main()
