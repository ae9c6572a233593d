"""Tracks many small scripts for the price of one `import torch`: each runs in a fork of its own.

reports = track_scripts(PRELUDE, {"clean": "for k in range(3): ...", ...})
"""

import json
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from support.tracking import Json, Report, new_folder, track

_DRIVER = """
import atexit, ctypes, json, os, sys

def _run(path):
    os.dup2(os.open(path + ".err", os.O_WRONLY | os.O_CREAT), 2)
    exec(compile(open(path).read(), path, "exec"), globals())
    atexit._run_exitfuncs()
    ctypes.CDLL(None).exit(0)

def _run_all(paths):
    for path in paths:
        pid = os.fork() or _run(path)
        yield pid, os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])

print(json.dumps(list(_run_all({paths!r}))))
"""


@dataclass(frozen=True)
class Script:
    source: str
    stderr: str  # Its own, and what the tracker printed while it ran.
    report: Report
    folder: Path

    @property
    def folds(self) -> list[Json]:
        folds: list[Json] = self.report.process["folds"]
        return folds


def track_scripts(
    prelude: str,
    sources: Mapping[str, str],
    options: Sequence[str] = (),
    env: Mapping[str, str] | None = None,
) -> dict[str, Script]:
    """Runs `prelude`, which must not start CUDA, and then each source as NAME.py in `__main__`."""
    folder = new_folder()
    paths = {name: folder / f"{name}.py" for name in sources}
    for name, path in paths.items():
        path.write_text(textwrap.dedent(sources[name]))
    driver = _DRIVER.format(paths=[str(path) for path in paths.values()])
    run = track(prelude + driver, options=options, env=env)
    scripts = {}
    for (name, path), (pid, status) in zip(paths.items(), json.loads(run.stdout), strict=True):
        stderr = path.with_suffix(".py.err").read_text()
        assert status == 0, f"{name} exited {status}\n{stderr}"
        (process,) = run.folder.glob(f"*-{pid}")
        scripts[name] = Script(path.read_text(), stderr, Report("report", process), process)
    return scripts
