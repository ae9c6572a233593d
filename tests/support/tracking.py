"""Runs programs under the tracker, and reads its reports.

run = track("import torch; ...", fold="train_fold")
assert run.report.growth("cpu") == 4 * MIB, run.report.text
"""

import json
import os
import subprocess
import sys
import tempfile
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from support.paths import CLI
from support.schema import violations

KIB = 1 << 10
MIB = 1 << 20
TIMEOUT_SECONDS = 300  # Only so that a hang fails.

Json = dict[str, Any]
Command = Sequence[str | Path]

_scratch = tempfile.TemporaryDirectory(prefix="vramtrace-test-")


def new_folder() -> Path:
    """An empty folder that lasts until the tests end."""
    return Path(tempfile.mkdtemp(dir=_scratch.name))


def python(source: str) -> list[str | Path]:
    """The command that runs `source`, dedented, from a file named script.py."""
    script = new_folder() / "script.py"
    script.write_text(textwrap.dedent(source))
    return [sys.executable, script]


def line_of(source: str | Path, text: str) -> int:
    """The number of the one line that has `text`, in a file or in the source itself."""
    lines = (source.read_text() if isinstance(source, Path) else source).splitlines()
    (number,) = (number for number, line in enumerate(lines, 1) if text in line)
    return number


def execute(
    command: Command,
    env: Mapping[str, str] | None = None,
    stdin: str = "",
    cwd: Path | None = None,
) -> subprocess.CompletedProcess[str]:
    """Runs a command with `env` added to the environment, by default in an empty folder."""
    return subprocess.run(
        command,
        env={**os.environ, **(env or {})},
        input=stdin,
        cwd=cwd or new_folder(),
        capture_output=True,
        text=True,
        timeout=TIMEOUT_SECONDS,
        check=False,
    )


def vramtrace(*arguments: str | Path) -> subprocess.CompletedProcess[str]:
    return execute([CLI, *arguments])


def refusal(*arguments: str | Path) -> str:
    """The message for a call that must fail as wrong calls do: with one line, and status 2."""
    done = vramtrace(*arguments)
    assert (done.returncode, done.stdout) == (2, ""), done
    assert len(done.stderr.splitlines()) == 1, done.stderr
    return done.stderr


class Report:
    """What a subcommand prints, as in Report("report", folder) or Report("diff", a, b)."""

    def __init__(self, *arguments: str | Path) -> None:
        self._arguments = arguments

    def _print(self, *options: str) -> str:
        done = vramtrace(*self._arguments, *options)
        assert done.returncode == 0, done.stderr
        return done.stdout

    @cached_property
    def text(self) -> str:
        return self._print()

    @cached_property
    def json(self) -> Json:
        parsed: Json = json.loads(self._print("--json"))
        assert violations(parsed) == [], (
            "tracker/report/json/report.schema.json does not allow this"
        )
        return parsed

    @property
    def process(self) -> Json:
        """The process with the most folds: the one that trains, rather than its helpers."""
        processes: list[Json] = self.json["processes"]
        return max(processes, key=lambda process: len(process["folds"]))

    def findings(self, device: str) -> list[Json]:
        """Those on the device with any verdict but `library`, largest first."""
        return [f for f in self._all_findings(device) if f["verdict"] != "library"]

    def library(self, device: str) -> list[Json]:
        return [f for f in self._all_findings(device) if f["verdict"] == "library"]

    def surviving(self, device: str) -> int:
        return sum(finding["bytes"] for finding in self.findings(device))

    def growth(self, device: str) -> int:
        """What the last fold added, under any verdict."""
        return sum(finding["bytes_per_fold"] for finding in self._all_findings(device))

    def _all_findings(self, device: str) -> list[Json]:
        return [finding for finding in self.process["findings"] if finding["device"] == device]


def lines_in(finding: Json, file_name: str) -> list[int]:
    """The lines of that file on the finding's stack, innermost first."""
    return [f["line"] for f in finding["stack"] if Path(f["file"] or "").name == file_name]


@dataclass(frozen=True)
class Run:
    status: int
    stdout: str
    stderr: str  # The command's own, and then the report that `vramtrace run` prints.
    folder: Path
    report: Report

    @property
    def printed(self) -> Any:
        """The last line of the command's output, parsed as JSON."""
        return json.loads(self.stdout.splitlines()[-1])


def track(
    source_or_command: str | Command,
    *,
    fold: str | None = None,
    fold_range: str | None = None,
    options: Sequence[str] = (),
    env: Mapping[str, str] | None = None,
    stdin: str = "",
    check: bool = True,
) -> Run:
    """Runs Python source, or a command, under `vramtrace run`. With `check`, it must exit 0."""
    command = python(source_or_command) if isinstance(source_or_command, str) else source_or_command
    marks = ["--fold", fold] if fold else []
    marks += ["--fold-range", fold_range] if fold_range else []
    folder = new_folder() / "run"
    done = execute([CLI, "run", "-o", folder, *marks, *options, "--", *command], env, stdin)
    assert not check or done.returncode == 0, f"exit status {done.returncode}\n{done.stderr}"
    return Run(done.returncode, done.stdout, done.stderr, folder, Report("report", folder))
