"""Runs the jobs of the rows that need no quiet side by side, each on cores of its own."""

import os
import shutil
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

from cost_processes import Setting

T = TypeVar("T")


class Jobs:
    def __init__(self, setting: Setting) -> None:
        self.setting = setting
        self._free = list(setting.cores)
        self._changed = threading.Condition()
        self._pool = ThreadPoolExecutor(64)

    def start(self, job: Callable[[Path], T], cores: int = 1) -> Future[T]:
        """The job gets a folder, which is removed when it ends."""
        return self._pool.submit(self._run, job, min(cores, len(self.setting.cores)))

    def _run(self, job: Callable[[Path], T], count: int) -> T:
        with self._changed:
            self._changed.wait_for(lambda: len(self._free) >= count)
            cores = [self._free.pop() for _ in range(count)]
        try:
            os.sched_setaffinity(0, cores)  # Of this thread, and so of what it starts.
            folder = self.setting.new_folder()
            result = job(folder)
            shutil.rmtree(folder, ignore_errors=True)
            return result
        finally:
            with self._changed:
                self._free += cores
                self._changed.notify_all()
