"""Drives a real Jupyter kernel."""

import contextlib
import os
import sys
import textwrap
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from jupyter_client.manager import KernelManager

from support.paths import PACKAGE
from support.tracking import TIMEOUT_SECONDS


@contextlib.contextmanager
def kernel(folder: Path) -> Iterator[Callable[[str], str]]:
    """Gives a function that runs a cell, and returns what it printed and the error it raised."""
    manager = KernelManager(transport="ipc", ip=str(folder / "socket"))
    manager.kernel_spec.argv = [sys.executable, "-m", "ipykernel", "-f", "{connection_file}"]
    places = dict.fromkeys(["IPYTHONDIR", "TMPDIR"], str(folder))
    manager.start_kernel(env={**os.environ, **PACKAGE, **places}, cwd=folder)
    client = manager.client()

    def run(cell: str) -> str:
        printed = []

        def collect(message: dict[str, Any]) -> None:
            if message["msg_type"] == "stream":
                printed.append(message["content"]["text"])
            elif message["msg_type"] == "error":
                printed.append(f"raised {message['content']['ename']}\n")

        client.execute_interactive(
            textwrap.dedent(cell), output_hook=collect, timeout=TIMEOUT_SECONDS
        )
        return "".join(printed).strip()

    try:
        client.start_channels()
        client.wait_for_ready(TIMEOUT_SECONDS)
        yield run
    finally:
        client.stop_channels()
        manager.shutdown_kernel()
