"""Runs a command with its output on a pseudo-terminal."""

import fcntl
import os
import re
import struct
import subprocess
import termios
from collections.abc import Mapping

from support.tracking import TIMEOUT_SECONDS, Command


class Terminal:
    def __init__(
        self,
        command: Command,
        env: Mapping[str, str] | None = None,
        columns: int = 100,
        lines: int = 40,
    ) -> None:
        self._master, slave = os.openpty()
        fcntl.ioctl(slave, termios.TIOCSWINSZ, struct.pack("4H", lines, columns, 0, 0))
        inherited = {k: v for k, v in os.environ.items() if k not in ("NO_COLOR", "FORCE_COLOR")}
        self._process = subprocess.Popen(
            command,
            env={**inherited, "TERM": "xterm", **(env or {})},
            stdin=subprocess.DEVNULL,
            stdout=slave,
            stderr=slave,
        )
        os.close(slave)
        self.pid = self._process.pid

    def __enter__(self) -> "Terminal":
        return self

    def __exit__(self, *error: object) -> None:
        self._process.kill()
        self._process.wait(TIMEOUT_SECONDS)
        os.close(self._master)

    def _read(self) -> bytes:
        try:
            return os.read(self._master, 1)
        except OSError:  # Nothing has the terminal open any more.
            return b""

    def read_until(self, text: str) -> str:
        shown = b""
        while not shown.endswith(text.encode()):
            byte = self._read()
            assert byte, shown
            shown += byte
        return shown.decode()

    def read_to_end(self) -> str:
        return b"".join(iter(self._read, b"")).decode()

    @staticmethod
    def plain(shown: str) -> str:
        """The text without escape sequences."""
        return re.sub(r"\x1b\[[0-9;?]*[a-zA-Z]|\r", "", shown)
