"""`vramtrace doctor`, with and without a driver, torch and Python."""

import os
import shutil
import sys
import venv

import pytest

from support.device import HAS_GPU
from support.paths import CLI, program
from support.tracking import execute, refusal


def doctor(*options, env=None, cli=CLI, status=0):
    """Each subject's grades, and the whole text in one line."""
    done = execute([cli, "doctor", *options], env)
    assert (done.returncode, done.stderr) == (status, ""), done.stdout
    grades = {}
    for line in done.stdout.partition("\n\n")[0].splitlines():
        if not line.startswith(" "):
            grade, subject = line.split()[:2]
            grades.setdefault(subject, set()).add(grade)
    return grades, " ".join(done.stdout.split())


@pytest.fixture
def stand_in(tmp_path):
    """An environment with the stand-in driver, no NVML of its own, and no Python."""
    shutil.copy(program("tests/fake_cuda/libcuda.so.1"), tmp_path)
    return {"LD_LIBRARY_PATH": str(tmp_path), "PATH": str(tmp_path)}


def test_this_machine():
    grades, text = doctor("--python", sys.executable)
    assert [grades[name] for name in ("tracker", "python", "torch", "heap")] == [{"ok"}] * 4, text
    assert grades["driver"] == {"ok" if HAS_GPU else "none"}
    seen = text.partition("Seen:")[2].partition("Not seen:")[0]
    assert "CPU tensors" in seen
    assert "the variables that hold tensors" in seen
    assert ("CUDA tensors" in seen) == HAS_GPU


def test_a_driver_and_a_python_without_torch(tmp_path):
    venv.create(tmp_path / "bare", symlinks=True)
    fakes = program("tests/fake_cuda/libnvidia-ml.so.1").parent
    env = {"LD_LIBRARY_PATH": str(fakes), "PATH": str(tmp_path / "bare/bin"), "PYTHONPATH": ""}
    grades, text = doctor(env=env)
    assert [grades[name] for name in ("driver", "NVML", "python", "heap")] == [{"ok"}] * 4, text
    assert grades["torch"] == {"none"}


def test_no_nvml_and_no_python(stand_in):
    grades, text = doctor(env=stand_in)
    assert [grades[name] for name in ("driver", "NVML", "python")] == [
        {"ok"},
        {"limited"},
        {"none"},
    ], text
    assert "Not seen: the ledger's figures by process" in text


def test_a_full_card_is_not_blamed_on_the_tracker(stand_in):
    grades, text = doctor(env={**stand_in, "FAKE_CARD_MIB": "1"})
    assert grades["driver"] == {"limited"}, text


def test_what_is_broken_fails(stand_in, tmp_path):
    grades, _ = doctor("--python", shutil.which("false"), env=stand_in, status=1)
    assert grades["python"] == {"FAILED"}
    os.mkdir(tmp_path / "bin")
    _, text = doctor(cli=shutil.copy(CLI, tmp_path / "bin"), status=1)
    assert "libvramtrace.so is missing" in text
    assert "no-such-python" in refusal("doctor", "--python", "no-such-python")
