"""How benchmarks start processes, bound their time, and read what the tracker recorded of them."""

import contextlib
import json
import os
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cost_results import Failure
from harness import product

Json = dict[str, Any]
NO_CARD = {"CUDA_VISIBLE_DEVICES": ""}
PATIENCE = 180  # Seconds, after which a process is taken to hang.
_running: set["Process"] = set()
_stopping = threading.Event()


@dataclass(frozen=True)
class Setting:
    scratch: Path
    cores: list[int]
    has_gpu: bool
    is_quick: bool
    other_install: Path | None = None

    def new_folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.scratch))


class Process:
    """A command in its own process group, which works in `folder` and prints to files there."""

    def __init__(
        self, command: Sequence[str], folder: Path, variables: dict[str, str] | None = None
    ) -> None:
        if _stopping.is_set():
            raise Failure("the benchmark was interrupted")
        self.stdout, self._stderr = folder / "stdout", folder / "stderr"
        self.seconds = 0.0
        self.peak_bytes = 0
        # The caller's own options for the tracker must not reach any arm.
        inherited = {
            name: value for name, value in os.environ.items() if not name.startswith("VRAMTRACE_")
        }
        steady = {"OMP_NUM_THREADS": "1", "PYTHONHASHSEED": "0"}
        with self.stdout.open("w") as stdout, self._stderr.open("w") as stderr:
            self._start = time.monotonic()
            self._process = subprocess.Popen(
                command,
                cwd=folder,
                env=inherited | steady | (variables or {}),
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=stderr,
                start_new_session=True,
            )
        self.pid = self._process.pid
        _running.add(self)
        self._ended = threading.Event()
        threading.Thread(target=self._reap, daemon=True).start()

    def _reap(self) -> None:
        _, status, usage = os.wait4(self._process.pid, 0)
        self.seconds = time.monotonic() - self._start
        self.peak_bytes = usage.ru_maxrss << 10
        self._process.returncode = os.waitstatus_to_exitcode(status)
        _running.discard(self)
        self._ended.set()

    def has_ended(self, within: float = 0) -> bool:
        return self._ended.wait(within)

    def kill(self) -> None:
        if not self.has_ended():
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)

    def last_words(self) -> str:
        text = "".join(path.read_text(errors="replace") for path in (self.stdout, self._stderr))
        text = text if len(text) < 900 else f"{text[:400]}\n...\n{text[-400:]}"
        return f"(status {self._process.returncode}) {text.strip()}"

    def finish(self, status: int = 0) -> "Process":
        if not self.has_ended(PATIENCE):
            self.kill()
            raise Failure(f"{self._process.args!r} took over {PATIENCE} s")
        if self._process.returncode != status:
            raise Failure(f"{self._process.args!r} failed {self.last_words()}")
        return self

    def lines(self) -> list[Json]:
        """The whole lines of JSON that it has printed."""
        lines = self.stdout.read_text().split("\n")[:-1]
        return [json.loads(line) for line in lines if line.startswith("{")]


def kill_all() -> None:
    _stopping.set()
    processes = list(_running)
    for process in processes:
        process.kill()
    for process in processes:
        process.has_ended(10)


def under_run(command: Sequence[str], *options: str) -> list[str]:
    """The command under `vramtrace run`, which records into run/ of the working folder."""
    return [str(product("bin/vramtrace")), "run", "-o", "run", *options, "--", *command]


def preloaded(**options: str) -> dict[str, str]:
    """The variables that record into run/. Unlike `run`, they leave the symbols unresolved."""
    shim = {"LD_PRELOAD": str(product("lib/libvramtrace.so")), "VRAMTRACE_OUTPUT": "run"}
    return shim | {f"VRAMTRACE_{name.upper()}": value for name, value in options.items()}


def report(folder: Path, *options: str) -> Process:
    return Process([str(product("bin/vramtrace")), "report", "run", *options], folder).finish()


def reported_process(folder: Path) -> Json:
    processes: list[Json] = json.loads(report(folder, "--json").stdout.read_text())["processes"]
    if not processes:
        raise Failure("the tracker recorded nothing")
    return max(processes, key=lambda process: len(process["folds"]))


def blocks_before(snapshot: Path) -> int:
    """How many blocks had been recorded, by SnapshotInfo.end_block. See docs/format.md."""
    with snapshot.open("rb") as file:

        def number() -> int:
            byte = file.read(1)[0]
            return byte if byte < 0x80 else byte - 0x80 + (number() << 7)

        file.seek(24)  # The file's header, and the first chunk's.
        while number() != 15:
            file.read(number())
        number()  # The record's length.
        file.read(number())  # The name.
        number()  # The time.
        return number() - 1
