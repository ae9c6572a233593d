"""`vramtrace snapshot PID`, and the sleeping thread that answers it."""

import os
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from support.paths import CLI, program
from support.stand_in import PRELUDE, on_stand_in
from support.tracking import MIB, Report, new_folder, python, refusal, vramtrace

IDLE = """
use(0)
cache = {"weights": allocate(32)}
print(os.getpid(), flush=True)
# A signal would cut this read short, and unlike Python's own it would not be tried again.
print(ctypes.CDLL(None).poll((ctypes.c_int * 2)(0, 1), 1, -1))
"""


@contextmanager
def running(source, **env):
    """Yields `vramtrace run` and the pid that the script has printed, until its input ends."""
    script = python(PRELUDE + "import os\n" + source)[1]
    env["LD_LIBRARY_PATH"] = str(program("tests/fake_cuda/libcuda.so.1").parent)
    with subprocess.Popen(
        [CLI, "run", "-o", new_folder() / "my run", "--", sys.executable, "-S", script],
        env={**os.environ, **env},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        text=True,
    ) as run:
        yield run, run.stdout.readline().strip()


def snapshot_of(pid):
    done = vramtrace("snapshot", str(pid))
    assert done.returncode == 0, done.stderr
    return Path(done.stdout.removesuffix("\n"))


def test_an_idle_process_gives_its_holders_and_notices_nothing():
    with running(IDLE) as (run, pid):
        first, second = snapshot_of(pid), snapshot_of(run.pid)
        assert (first.name, second.name) == ("snapshot-0000.vrt", "snapshot-0001.vrt")
        (finding,) = Report("report", first).findings("cuda:0")
        assert (finding["bytes"], finding["holders"][0][0]) == (32 * MIB, "__main__.cache")
        assert (first.parent / "control").stat().st_mode & 0o077 == 0
        assert run.communicate("\n")[0] == "1\n"
    assert not (first.parent / "control").exists()


def test_a_process_that_has_forked_still_answers_and_so_does_its_child():
    source = """
use(0)
cache = allocate(32)
if os.fork() == 0:
    own = allocate(8)
    print(os.getpid(), flush=True)
    os.read(0, 1)
    os._exit(0)
os.wait()
"""
    with running(source) as (run, child):
        paths = [snapshot_of(run.pid), snapshot_of(child)]
        assert [Report("report", path).surviving("cuda:0") for path in paths] == [32 * MIB, 8 * MIB]


def test_each_reason_for_no_snapshot_is_named():
    assert "not a process id" in refusal("snapshot", "12x")
    assert "is not running" in refusal("snapshot", str(2**31 - 2))
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as untracked:
        assert "is not tracked" in refusal("snapshot", str(untracked.pid))
    with running("print(os.getpid(), flush=True)\ninput()") as (_, pid):
        assert "allocated nothing yet" in refusal("snapshot", pid)
    with running(IDLE, VRAMTRACE_LISTEN="0") as (_, pid):
        assert "VRAMTRACE_LISTEN=0" in refusal("snapshot", pid)
        assert len(os.listdir(f"/proc/{pid}/task")) == 1
    with running(IDLE) as (_, pid):
        os.kill(int(pid), signal.SIGSTOP)
        while ") T " not in Path(f"/proc/{pid}/stat").read_text():
            os.sched_yield()
        message = refusal("snapshot", pid)
        os.kill(int(pid), signal.SIGCONT)
        assert "is stopped" in message


@pytest.mark.skipif(sys.version_info < (3, 12), reason="only later versions warn")
def test_fork_does_not_warn_of_the_thread():
    run = on_stand_in(
        """
        import os, warnings
        use(0)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            for _ in range(20):
                allocate(2)
                os.waitpid(os.fork() or os._exit(0), 0)
        print(len(caught))
        """
    )
    assert run.printed == 0


def test_the_thread_does_not_keep_a_process_whose_main_thread_has_left():
    run = on_stand_in("use(0)\nkept = allocate(2)\nctypes.CDLL(None).pthread_exit(None)")
    assert run.status == 0
