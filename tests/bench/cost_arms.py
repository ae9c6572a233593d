"""The warm worker processes of the time rows, and the ways in which each is tracked.

A worker reads "VERB TASK" from the pipe `requests` in its folder, and answers with a line of JSON
on `answers`. Its own streams would not do, as compute-sanitizer stands between them and us.

  prepare   warm up for the task            turn     time it once
  release   give its memory back            finish   take a snapshot, and count the allocations
"""

import contextlib
import json
import os
import select
import sys
import time
from collections.abc import Sequence
from pathlib import Path

from cost_processes import NO_CARD, PATIENCE, Json, Process, Setting, blocks_before, under_run
from cost_programs import cuda_tool, program
from cost_results import Failure
from harness import HERE

UNTRACKED, TRACKED, OTHER_INSTALL = "untracked", "vramtrace", "the other install"
YARDSTICK = 'recorder, stacks="all"'
RECORDERS = {'recorder, stacks="python"': "python", YARDSTICK: "all"}
MEMRAY, SANITIZER = "memray, native traces", "compute-sanitizer, leak check"


def command_for(
    kind: str, device: str, arm: str, tasks: Sequence[str], setting: Setting
) -> list[str]:
    stacks = RECORDERS.get(arm)
    if kind == "python":
        command = [sys.executable, str(HERE / "cost_worker.py"), "--device", device, *tasks]
        command += ["--recorder", stacks] if stacks else ["--memray"] if arm == MEMRAY else []
    elif kind == "libtorch":
        recorder = [program("recorder"), stacks] if stacks else []
        command = [program("libtorch"), device, *recorder]
    else:
        command = [program(kind)]
    if arm == SANITIZER:
        return [cuda_tool("compute-sanitizer"), "--leak-check", "full", *command]
    if arm == OTHER_INSTALL:
        return [f"{setting.other_install}/bin/vramtrace", *under_run(command)[1:]]
    return under_run(command) if arm == TRACKED else command


class Worker:
    def __init__(self, arm: str, index: int, command: list[str], device: str, folder: Path) -> None:
        self.arm = arm
        self.index = index  # Workers with the same index take their turns next to each other.
        self.folder = folder
        self.is_dismissed = False
        self._pid = 0
        self._requests, self._answers = (self._pipe(name) for name in ("requests", "answers"))
        self._process = Process(command, folder, {} if device == "cuda" else NO_CARD)

    def _pipe(self, name: str) -> int:
        os.mkfifo(self.folder / name)
        return os.open(self.folder / name, os.O_RDWR)  # Which does not wait for the other end.

    def send(self, verb: str, task: str = "-") -> None:
        os.write(self._requests, f"{verb} {task}\n".encode())

    def receive(self) -> Json:
        deadline = time.monotonic() + PATIENCE
        line = b""
        while not line.endswith(b"\n"):
            if select.select([self._answers], [], [], 0.5)[0]:
                line += os.read(self._answers, 1 << 16)
            elif self._process.has_ended() or time.monotonic() > deadline:
                what = "died" if self._process.has_ended() else "hangs"
                self.dismiss()
                raise Failure(f"a worker for {self.arm} {what} {self._process.last_words()}")
        answer: Json = json.loads(line)
        if "error" in answer:
            raise Failure(f"a worker for {self.arm} failed: {answer['error']}")
        self._pid = answer.get("pid", self._pid)
        return answer

    def ask(self, verb: str, task: str = "-") -> Json:
        self.send(verb, task)
        return self.receive()

    def pin(self, cores: Sequence[int]) -> None:
        for thread in Path(f"/proc/{self._pid}/task").glob("*"):
            with contextlib.suppress(ProcessLookupError):
                os.sched_setaffinity(int(thread.name), cores)

    def resident_bytes(self) -> int:
        pages = Path(f"/proc/{self._pid}/statm").read_text().split()[1]
        return int(pages) * os.sysconf("SC_PAGE_SIZE")

    def blocks_recorded(self) -> int:
        """As of its answer to "finish"."""
        return max(map(blocks_before, self.folder.glob("run/*/snapshot-*.vrt")), default=0)

    def dismiss(self) -> None:
        if not self.is_dismissed:
            self.is_dismissed = True
            self._process.kill()
            os.close(self._requests)
            os.close(self._answers)

    def wait_until_gone(self) -> None:
        """Taking a process down, with its CUDA context, would disturb the next row."""
        deadline = time.monotonic() + 10
        while time.monotonic() < deadline:
            try:
                if Path(f"/proc/{self._pid}/stat").read_text().rpartition(") ")[2][0] == "Z":
                    return
            except OSError:
                return
            time.sleep(0.01)
