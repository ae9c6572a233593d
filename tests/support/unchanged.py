"""Runs a command with and without the tracker, which must make no difference to it."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from support.paths import SHIM
from support.tracking import Command, execute, new_folder

# VRAMTRACE_TEST_PYTHONS names more interpreters, separated by colons.
PYTHONS = [sys.executable, *filter(None, os.environ.get("VRAMTRACE_TEST_PYTHONS", "").split(":"))]


def run_both_ways(
    command: Command, **env: str
) -> tuple[subprocess.CompletedProcess[str], subprocess.CompletedProcess[str], Path]:
    """The untracked run, the tracked one, and the folder of that."""
    folder = new_folder() / "run"
    tracking = {
        "LD_PRELOAD": f"{SHIM} {env.get('LD_PRELOAD', '')}",
        "VRAMTRACE_OUTPUT": str(folder),
    }
    with ThreadPoolExecutor() as pool:
        plain, tracked = pool.map(execute, [command] * 2, [env, env | tracking])
    assert plain.returncode == 0, plain.stderr
    assert tracked.returncode == 0, (tracked.returncode, tracked.stderr)
    return plain, tracked, folder


def compare(command: Command, **env: str) -> Path:
    """Both runs must succeed and print the same. Returns the tracked one's folder."""
    plain, tracked, folder = run_both_ways(command, **env)
    assert (tracked.stdout, tracked.stderr) == (plain.stdout, plain.stderr), (tracked, plain)
    return folder
