"""What `vramtrace run` does to its command, and how wrong calls are answered."""

import os
import signal
import subprocess
import sys

import pytest

from support.paths import CLI
from support.tracking import TIMEOUT_SECONDS, execute, python, refusal, track

# It says when it is ready for a signal, and answers with an exit status of its own.
AWAITS_SIGNAL = """
    import signal, sys

    signals = {signal.SIGINT, signal.SIGTERM}
    signal.pthread_sigmask(signal.SIG_BLOCK, signals)
    print("ready", flush=True)
    sys.exit(40 + signal.sigwait(signals))
"""


def test_streams_and_status_are_the_commands_own():
    run = track(["sh", "-c", "cat; echo warning >&2; exit 7"], stdin="data\n", check=False)
    assert (run.status, run.stdout) == (7, "data\n")
    assert run.stderr.startswith("warning\n")


def test_arguments_reach_the_command_unchanged():
    arguments = ["--fold", "-o", "two words", "", "--", "[a,b]", "*"]
    run = track(["printf", r"%s\n", *arguments])
    assert run.stdout.splitlines() == arguments


@pytest.mark.parametrize(
    "probe", [["grep", "^Sig[BI]", "/proc/self/status"], ["ls", "/proc/self/fd"]]
)
def test_the_command_inherits_what_it_would_have(probe, tmp_path):
    tracked = execute(["nohup", CLI, "run", "-o", tmp_path / "run", "--", *probe])
    assert tracked.stdout == execute(["nohup", *probe]).stdout != ""


def test_an_earlier_preload_is_kept():
    run = track(["sh", "-c", "echo $LD_PRELOAD"], env={"LD_PRELOAD": "libm.so.6"})
    assert "libm.so.6" in run.stdout


def test_death_by_a_signal_shows_in_the_status():
    run = track(["sh", "-c", "kill -TERM $$"], check=False)
    assert run.status in (-signal.SIGTERM, 128 + signal.SIGTERM)


@pytest.mark.parametrize(
    ("send", "number"),
    [(os.killpg, signal.SIGINT), (os.kill, signal.SIGTERM)],
    ids=["ctrl_c_to_the_group", "term_to_vramtrace_alone"],
)
def test_the_command_decides_what_a_signal_means(send, number, tmp_path):
    command = [CLI, "run", "-o", tmp_path / "run", "--", *python(AWAITS_SIGNAL)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, start_new_session=True) as process:
        assert process.stdout.readline() == b"ready\n"
        send(process.pid, number)
        try:
            assert process.wait(TIMEOUT_SECONDS) == 40 + number
        except BaseException:
            os.killpg(process.pid, signal.SIGKILL)
            raise


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ([], ""),
        (["frobnicate"], ""),
        (["run"], ""),
        (["run", "--"], ""),
        (["run", "--fold"], "--fold"),
        (["run", "--no-such-option", "--", "true"], "--no-such-option"),
        (["run", "--", "./no-such-program"], "no-such-program"),
        (["report"], ""),
        (["report", "no-such-run"], "no-such-run"),
        (["report", "."], ""),
        (["diff", "only-one"], ""),
    ],
)
def test_a_wrong_call_gets_one_line(arguments, named):
    assert named in refusal(*arguments)


def test_a_folder_that_has_files_is_refused_and_untouched(tmp_path):
    (tmp_path / "notes.txt").write_text("an earlier run")
    assert str(tmp_path) in refusal("run", "-o", tmp_path, "--", sys.executable, "-c", "print(1)")
    assert {p.name: p.read_text() for p in tmp_path.iterdir()} == {"notes.txt": "an earlier run"}
