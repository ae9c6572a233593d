"""Starts the ranks of a job on the stand-in driver, as a launcher would."""

import os
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from support.paths import CLI, ROOT, program
from support.tracking import TIMEOUT_SECONDS, Command, new_folder


def stand_in_job(**options: int | str) -> list[str | Path]:
    """The command for one rank. The script lists the options."""
    script = ROOT / "tests/integration/programs/stand_in_job.py"
    driver = program("tests/fake_cuda/libcuda.so.1")
    return [sys.executable, "-S", script, driver, *(f"{k}={v}" for k, v in options.items())]


def start(
    command: Command, env: Mapping[str, object] | None = None, cwd: Path | None = None
) -> subprocess.Popen[str]:
    return subprocess.Popen(
        command,
        env={**os.environ, **{name: str(value) for name, value in (env or {}).items()}},
        cwd=cwd or new_folder(),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def finish(processes: Sequence[subprocess.Popen[str]]) -> str:
    """Waits for each, and returns all that they printed on standard error."""
    return "".join(process.communicate(timeout=TIMEOUT_SECONDS)[1] for process in processes)


def start_ranks(
    folder: Path, commands: Sequence[Command], world_size: int | None = None
) -> list[subprocess.Popen[str]]:
    """Starts a `vramtrace run` for each command."""
    size = world_size or len(commands)
    return [
        start([CLI, "run", "-o", folder, "--", *command], {"RANK": rank, "WORLD_SIZE": size})
        for rank, command in enumerate(commands)
    ]
