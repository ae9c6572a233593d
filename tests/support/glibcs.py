"""Runs programs on the build's own glibc, and on the newest that `tools/dev test` has unpacked.

@each_glibc
def test_something(glibc):
    compare([glibc.program(path)], **glibc.env)

A program gets to the other glibc as a copy with a patched interpreter and rpath. Unlike a start
through ld.so, that holds when it executes itself again, and leaves the system's programs alone.
VRAMTRACE_TEST_GLIBC names another unpacked glibc than build/glibc.
"""

import functools
import os
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

from support.paths import ROOT
from support.tracking import new_folder

# A library with a RUNPATH ignores the program's rpath, and would bring in the system's copies of
# these, which work only with the system's libc. So the program loads them first.
COMPANIONS = ["libdl.so.2", "libm.so.6", "libpthread.so.0", "librt.so.1", "libutil.so.1"]
LOADER = "ld-linux-x86-64.so.2"


def _output(*command: str | Path) -> str:
    return subprocess.check_output(command, text=True).strip()


@dataclass(frozen=True)
class Glibc:
    """The one that programs are linked for."""

    loader: Path

    @functools.cached_property
    def version(self) -> str:
        return os.confstr("CS_GNU_LIBC_VERSION").split()[1]

    @property
    def env(self) -> dict[str, str]:
        """Makes each process of a program in tests/host fail if it runs on another version."""
        return {"HOST_GLIBC": self.version}

    def program(self, path: Path) -> Path:
        return path

    def python(self, interpreter: str = sys.executable) -> Path:
        return Path(interpreter)


class UnpackedGlibc(Glibc):
    @functools.cached_property
    def version(self) -> str:
        return re.search(r"version (\d+(\.\d+)+)", _output(self.loader, "--version"))[1]

    def program(self, path: Path) -> Path:
        return _patched_program(self.loader, path)

    def python(self, interpreter: str = sys.executable) -> Path:
        return _patched_python(self.loader, interpreter)


def _patch(loader: Path, original: Path, copy: Path) -> Path:
    shutil.copy(original, copy)
    old = _output("patchelf", "--print-rpath", copy)
    old = re.sub(r"\$ORIGIN|\$\{ORIGIN\}", lambda _: str(original.resolve().parent), old)
    needed = _output("patchelf", "--print-needed", copy).split()
    # One change to a call: patchelf 0.14 mixes up the strings of several.
    for change in [
        ["--set-interpreter", loader],
        ["--force-rpath", "--set-rpath", f"{loader.parent}:{old}".rstrip(":")],
        *(["--add-needed", name] for name in COMPANIONS if name not in needed),
    ]:
        _output("patchelf", *change, copy)
    return copy


@functools.cache
def _patched_program(loader: Path, path: Path) -> Path:
    return _patch(loader, path, new_folder() / path.name)


@functools.cache
def _patched_python(loader: Path, interpreter: str) -> Path:
    """A virtual environment with the interpreter's packages, so that sys.executable is the copy."""
    folder = new_folder()
    _output(interpreter, "-m", "venv", "--without-pip", folder)
    (packages,) = folder.glob("lib/*/site-packages")
    folders = _output(interpreter, "-c", "import site; print(site.getsitepackages())")
    (packages / "original.pth").write_text(f"import site; list(map(site.addsitedir, {folders}))\n")
    python = folder / "bin/python"
    original = python.resolve()
    python.unlink()
    return _patch(loader, original, python)


def _newest():
    folder = Path(os.environ.get("VRAMTRACE_TEST_GLIBC", ROOT / "build/glibc")).resolve()
    libc = next(folder.rglob("libc.so.6"), None)
    if libc and shutil.which("patchelf"):
        return pytest.param(UnpackedGlibc(libc.with_name(LOADER)), id="newest_glibc")
    lack = "patchelf is not installed" if libc else f"{folder} has no glibc"
    skip = pytest.mark.skip(reason=f"{lack}; on Debian, `tools/dev test` fetches it")
    return pytest.param(None, id="newest_glibc", marks=skip)


OWN_GLIBC = Glibc(Path("/lib64") / LOADER)
each_glibc = pytest.mark.parametrize("glibc", [pytest.param(OWN_GLIBC, id="own_glibc"), _newest()])
