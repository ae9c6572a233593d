"""The `vramtrace` command, for the tools of this folder."""

import json
import os
import subprocess
from pathlib import Path
from typing import Any

PREFIX = Path(os.environ.get("VRAMTRACE_TEST_PREFIX", Path(__file__).parents[2] / "build"))
CLI: Path | str = PREFIX.resolve() / "bin/vramtrace"


def request_snapshots(pid: int) -> list[Path]:
    """One from the process, or from each under it. None before its first block, or at its end."""
    done = subprocess.run([CLI, "snapshot", str(pid)], capture_output=True, text=True, check=False)
    return list(map(Path, done.stdout.splitlines()))


def report_on(path: Path) -> dict[str, Any]:
    """Of one process."""
    output = subprocess.check_output([CLI, "report", path, "--json"])
    processes: list[dict[str, Any]] = json.loads(output)["processes"]
    (process,) = processes
    return process
