"""`vramtrace watch`, down a pipe and on a terminal."""

import os
import signal

import pytest

from support.jobs import finish, stand_in_job, start, start_ranks
from support.paths import CLI, SHIM
from support.terminal import Terminal
from support.tracking import refusal, vramtrace

LEAVE_SCREEN = "\x1b[?25h\x1b[?1049l"


def read_until(process, text):
    said = ""
    while text not in said:
        line = process.stdout.readline()
        assert line, said
        said += line
    return said


@pytest.mark.parametrize("is_killed", [False, True], ids=["exits", "is_killed"])
def test_it_follows_a_run_from_before_its_start_to_its_end(is_killed, tmp_path):
    folder = tmp_path / "run"
    watch = start([CLI, "watch", folder, "--interval", "0.02"])
    read_until(watch, "waiting for the folder")
    env = {"LD_PRELOAD": SHIM, "VRAMTRACE_OUTPUT": folder, "VRAMTRACE_BUDGET": "64m"}
    program = start(stand_in_job(folds=4, leak=2, stop="wait"), env)
    read_until(program, "waiting")

    frame = vramtrace("watch", folder, "--once").stdout
    assert "running in fold 3" in frame
    assert "cuda:0    16.0 MiB [" in frame
    assert "8.0 MiB   history" in frame
    assert "8.0 MiB   stand_in_job.py:" in frame
    assert "forecast: each fold leaves 2.0 MiB more on cuda:0; at this rate" in frame
    assert "\x1b" not in read_until(watch, "running in fold 3")

    if is_killed:
        program.kill()
    finish([program])
    rest = watch.stdout.read()
    assert watch.wait() == 0
    assert ("over, 1 killed" if is_killed else "over, 1 exited") in rest
    assert rest.endswith(f"vramtrace report {folder}\n")


def test_a_run_is_not_over_between_its_programs(tmp_path):
    first = " ".join(f"'{word}'" for word in stand_in_job(folds=1))
    run = start([CLI, "run", "-o", tmp_path, "--", "sh", "-c", f"{first}; echo between; read x"])
    read_until(run, "between")
    assert "over" not in vramtrace("watch", tmp_path, "--once").stdout.split(":")[1]
    finish([run])
    assert ": over, 1 exited" in vramtrace("watch", tmp_path).stdout


def test_many_ranks_on_a_small_terminal(tmp_path):
    commands = [stand_in_job(leak=4 * (rank == 3), stop="wait") for rank in range(6)]
    ranks = start_ranks(tmp_path, commands)
    for rank in ranks:
        read_until(rank, "waiting")
    with Terminal([CLI, "watch", tmp_path, "--interval", "0.02"], columns=50, lines=14) as terminal:
        frame = terminal.read_until("\x1b[J")
        lines = Terminal.plain(frame).splitlines()
        assert len(lines) <= 14
        assert max(map(len, lines)) < 50
        assert lines[2].split()[:3] == ["rank", "3", "running"], lines
        assert any("more, with 8.0 MiB" in line for line in lines), lines

        os.kill(terminal.pid, signal.SIGINT)
        assert terminal.read_to_end().endswith(LEAVE_SCREEN)
    assert "rank 5: running" in vramtrace("watch", tmp_path, "--once", "--rank", "5").stdout
    finish(ranks)


def test_wrong_calls(tmp_path):
    assert "no vramtrace recording" in refusal("watch", tmp_path, "--once")
    assert "nowhere" in refusal("watch", tmp_path / "nowhere", "--once")
    assert "not a folder" in refusal("watch", CLI)
    for interval in ("0", "nan", "soon"):
        assert "--interval" in refusal("watch", tmp_path, "--interval", interval)
