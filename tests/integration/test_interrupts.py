"""An interrupt ends a report at once, and leaves no process and no temporary file.

Each command is held up for good, by a pipe that nobody writes to, so only the signal can end it.
"""

import os
import shutil
import signal
import subprocess
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from support.jobs import stand_in_job
from support.paths import CLI, ROOT
from support.tracking import MIB, TIMEOUT_SECONDS, Report

FIXTURES = ROOT / "tests/fixtures"
INTERRUPTS = [signal.SIGINT, signal.SIGTERM, signal.SIGHUP]


def wait_until(condition):
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.005)
    return found


def members(group):
    """The living processes of a group."""
    found = []
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            state, _, own_group = stat.read_text().rpartition(") ")[2].split()[:3]
            if int(own_group) == group and state != "Z":
                found.append(int(stat.parent.name))
    return found


@contextmanager
def in_own_group(*arguments, env=None, ignored=()):
    def set_dispositions():
        for number in INTERRUPTS:
            signal.signal(number, signal.SIG_IGN if number in ignored else signal.SIG_DFL)

    with subprocess.Popen(
        [CLI, *arguments],
        env={**os.environ, **(env or {})},
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=set_dispositions,
    ) as process:
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


@contextmanager
def being_read(pipe):
    """Waits for a reader of the pipe, which then waits for data."""

    def try_to_open():
        with suppress(OSError):
            return os.open(pipe, os.O_WRONLY | os.O_NONBLOCK)

    writer = wait_until(try_to_open)
    try:
        yield
    finally:
        os.close(writer)


@contextmanager
def run_in_its_report(folder, **options):
    script = '"$@"; cd "$VRAMTRACE_OUTPUT/$(uname -n)"-* && mkfifo z.vrt && ln z.vrt ../../pipe'
    command = ["sh", "-c", script, "sh", *stand_in_job(leak=2)]
    with (
        in_own_group("run", "-o", folder, "--", *command, **options) as run,
        being_read(folder.parent / "pipe"),
    ):
        yield run


@pytest.mark.parametrize("number", INTERRUPTS)
@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_the_report_of_run(send, number, tmp_path):
    with run_in_its_report(tmp_path / "run") as run:
        send(run.pid, number)
        assert run.wait(TIMEOUT_SECONDS) == -number
        assert members(run.pid) == []
        assert run.stderr.read().endswith(f"run: vramtrace report {tmp_path}/run\n")
    assert list(tmp_path.rglob("*.vrt.*")) == []
    report = Report("report", tmp_path / "run")
    assert (report.surviving("cuda:0"), report.process["complete"]) == (6 * MIB, True)


def test_the_report_does_not_outlive_a_run_that_is_killed(tmp_path):
    with run_in_its_report(tmp_path / "run") as run:
        run.kill()
        assert run.wait(TIMEOUT_SECONDS) == -signal.SIGKILL
        wait_until(lambda: members(run.pid) == [])


def test_an_interrupted_rank_still_tells_the_others_that_it_has_ended(tmp_path):
    with run_in_its_report(tmp_path / "run", env={"VRAMTRACE_JOB": "sweep"}) as run:
        (claim,) = tmp_path.glob("run/job-*/*.vrt")
        before = claim.read_bytes()
        run.terminate()
        assert run.wait(TIMEOUT_SECONDS) == -signal.SIGTERM
    end_record = bytes([11, 1, 0])
    assert claim.read_bytes()[16] == before[16] + len(end_record)


def test_a_signal_that_was_ignored_stays_so(tmp_path):
    with run_in_its_report(tmp_path / "run", ignored=[signal.SIGHUP]) as run:
        os.killpg(run.pid, signal.SIGHUP)
        run.terminate()
        assert run.wait(TIMEOUT_SECONDS) == -signal.SIGTERM


@pytest.mark.parametrize("number", INTERRUPTS)
@pytest.mark.parametrize("command", ["report", "diff"])
def test_report_and_diff(command, number, tmp_path):
    folder = shutil.copytree(FIXTURES / "missing_free", tmp_path / "run")
    (last,) = folder.glob("*/fold-0003.vrt")
    last.unlink()
    os.mkfifo(last)
    paths = [folder] * (2 if command == "diff" else 1)
    with in_own_group(command, *paths) as process, being_read(last):
        process.send_signal(number)
        assert process.wait(TIMEOUT_SECONDS) == -number


def test_doctor_stops_its_probe_and_removes_its_folder(tmp_path):
    python, scratch = tmp_path / "python", tmp_path / "scratch"
    python.write_text(f'#!/bin/sh\nread line <"{tmp_path}/pipe"\n')
    python.chmod(0o700)
    scratch.mkdir()
    os.mkfifo(tmp_path / "pipe")
    with (
        in_own_group("doctor", "--python", python, env={"TMPDIR": str(scratch)}) as doctor,
        being_read(tmp_path / "pipe"),
    ):
        doctor.terminate()
        assert doctor.wait(TIMEOUT_SECONDS) == -signal.SIGTERM
        assert (members(doctor.pid), list(scratch.iterdir())) == ([], [])


def test_an_export_leaves_no_part_of_its_file(tmp_path):
    """No pipe can hold this one up, so it is tried until the signal finds it writing."""
    output = tmp_path / "output"
    output.mkdir()
    command = [CLI, "run", "-o", tmp_path / "run", "--", *stand_in_job(churn=50_000)]
    subprocess.run(command, capture_output=True, check=True)
    for _ in range(20):
        arguments = ["export", tmp_path / "run", "--to", "perfetto", "-o", output / "trace"]
        with in_own_group(*arguments) as export:
            wait_until(lambda: list(output.iterdir()))
            export.terminate()
            export.wait(TIMEOUT_SECONDS)
        if not (output / "trace").exists():
            break
        (output / "trace").unlink()
    else:
        pytest.fail("the export was never caught in the middle")
    assert (export.returncode, list(output.iterdir())) == (-signal.SIGTERM, [])
