"""Files that are truncated under a running program, and the window that keeps it safe from that."""

import os
import shutil
import subprocess

import pytest

from support.jobs import finish, stand_in_job, start, start_ranks
from support.paths import CLI, SHIM
from support.stand_in import PRELUDE, on_stand_in, stand_in_environment
from support.tracking import KIB, MIB, Report, track, vramtrace

WINDOW = ".events.vrt.window"
# The trouble comes in the third of five folds, on a thread that can take no signal.
FOLDS = """
import glob, os, signal
signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
own = f"{{os.environ['VRAMTRACE_OUTPUT']}}/{{os.uname().nodename}}-{{os.getpid()}}"
log = own + "/events.vrt"
use(0)
kept = []

def churn():
    for _ in range(5_000):
        free(allocate(1))

def train_fold(k):
    kept.append(allocate(2))
    if k == 2:
        {trouble}

for k in range(5):
    train_fold(k)
print(json.dumps(len(kept)))
"""


def track_to_its_death(trouble):
    source = PRELUDE + FOLDS.format(trouble=trouble)
    return track(source, fold="train_fold", env=stand_in_environment(), check=False)


def was_written_anew(report):
    return sum("was written anew" in note for note in report.process["notes"]) == 1


@pytest.mark.parametrize("after", ["pass", "churn()"], ids=["quiet", "busy"])
@pytest.mark.parametrize(
    "cut",
    [
        "os.truncate(log, 0)",
        "os.truncate(log, 4096)",
        "os.truncate(log, os.path.getsize(log) - 1)",
        "os.remove(log)",
        "os.rename(log, log + '.1'); open(log, 'w').close()",
        "os.truncate(log, 0); churn(); os.truncate(log, 0)",
        "os.truncate(log, 0); os.truncate(own + '/control', 0)",
    ],
    ids=["empty", "page", "byte", "removed", "rotated", "twice", "control"],
)
def test_the_program_goes_on_and_the_log_is_written_anew(cut, after):
    run = on_stand_in(FOLDS.format(trouble=f"churn(); {cut}; {after}"))
    assert (run.status, run.printed) == (0, 5)
    assert "tracking has stopped" not in run.stderr
    report = run.report
    assert (report.surviving("cuda:0"), report.growth("cuda:0")) == (10 * MIB, 2 * MIB)
    assert (report.process["complete"], len(report.process["folds"])) == (True, 5)
    assert was_written_anew(report)
    assert list(run.folder.glob("*/.*")) == []


def test_a_log_that_is_truncated_after_the_last_fold_is_written_anew_at_exit():
    run = on_stand_in(FOLDS.format(trouble="pass") + "os.truncate(log, 0)")
    assert (run.report.process["complete"], was_written_anew(run.report)) == (True, True)


def test_a_kill_after_the_log_is_written_anew_leaves_the_live_blocks():
    trouble = "os.truncate(log, 0); churn(); kept.append(allocate(32)); os.kill(os.getpid(), 9)"
    report = track_to_its_death(trouble).report
    end = report.process["live_at_end"]
    assert (end["state"], end["devices"]["cuda:0"]["bytes"]) == ("killed", 38 * MIB)
    assert was_written_anew(report)


def test_a_kill_before_the_tracker_has_noticed_leaves_the_snapshots():
    run = track_to_its_death("os.truncate(log, 0); os.kill(os.getpid(), 9)")
    assert (run.report.surviving("cuda:0"), run.report.process["complete"]) == (4 * MIB, False)
    assert "Leak: cuda:0 gains 2.0 MiB with each fold" in run.stderr


@pytest.fixture
def waiting(tmp_path):
    """A `run`, and its process's folder. That holds 14 MiB in its third fold, and waits."""
    command = stand_in_job(folds=3, leak=2, churn=2000, stop="wait")
    run = start([CLI, "run", "-o", tmp_path / "run", "--", *command])
    assert [run.stdout.readline() for _ in range(3)] == ["0\n", "1\n", "waiting\n"]
    (log,) = tmp_path.glob("run/*/events.vrt")
    yield run, log.parent
    if run.returncode is None:
        finish([run])


def test_all_that_a_shell_pattern_matches_may_be_truncated(waiting):
    run, folder = waiting
    assert (folder / WINDOW).stat().st_mode & 0o777 == 0o400
    subprocess.run(["sh", "-c", 'for f in *; do : >"$f"; done'], cwd=folder, check=True)
    assert run.communicate("\n")[0] == "2\n"
    assert run.returncode == 0


@pytest.mark.parametrize("size", [0, 2, 10])
def test_snapshots_can_be_asked_for_after_the_control_file_is_truncated(waiting, size):
    run, folder = waiting
    for number in range(2):
        done = vramtrace("snapshot", str(run.pid))
        assert done.stdout == f"{folder}/snapshot-000{number}.vrt\n", done.stderr
        os.truncate(folder / "control", size)
    finish([run])
    assert run.returncode == 0


def test_a_call_that_needs_the_listener_gone_returns_though_it_cannot_be_woken():
    source = """
        import glob, os
        use(0)
        allocate(2)
        (control,) = glob.glob(os.environ["VRAMTRACE_OUTPUT"] + "/*/control")
        os.truncate(control, 0)
        os.remove(control)
        CLONE_THREAD = 0x10000
        print(ctypes.CDLL(None).unshare(CLONE_THREAD))
    """
    assert on_stand_in(source).printed == 0


def test_watch_follows_a_log_through_its_truncation(waiting):
    run, folder = waiting
    watch = start([CLI, "watch", folder.parent, "--interval", "0.02"])
    assert any("14.0 MiB" in line for line in watch.stdout)
    os.truncate(folder / "events.vrt", 0)
    assert any("error:" in line for line in watch.stdout)
    finish([run])
    last = watch.stdout.read().split("run: ")[-1]
    finish([watch])
    assert ("exited" in last, "6.0 MiB" in last, watch.returncode) == (True, True, 0), last


def test_a_kill_of_run_and_the_program_loses_nothing(waiting):
    run, folder = waiting
    pid = Report("report", folder).process["pid"]
    run.kill()
    os.kill(pid, 9)
    finish([run])
    assert (folder / WINDOW).exists()
    end = Report("report", folder).process["live_at_end"]
    assert end["devices"]["cuda:0"]["bytes"] == 14 * MIB


def test_a_copy_without_the_window_says_that_it_is_cut_short(waiting, tmp_path):
    _, folder = waiting
    copy = shutil.copytree(folder, tmp_path / "copy", ignore=shutil.ignore_patterns(".*"))
    report = Report("report", copy)
    assert (report.surviving("cuda:0"), report.process["complete"]) == (4 * MIB, False)
    assert any("events.vrt is cut short" in note for note in report.process["notes"])


def test_run_seals_a_killed_process_s_log():
    run = track(stand_in_job(folds=3, leak=2, churn=2000, stop="kill"), check=False)
    (log,) = run.folder.glob("*/events.vrt")
    assert (log.read_bytes()[8], list(log.parent.glob(".*"))) == (1, [])
    end = run.report.process["live_at_end"]
    assert (end["state"], end["devices"]["cuda:0"]["bytes"]) == ("killed", 14 * MIB)


def test_a_rank_s_log_is_sealed_before_the_others_hear_of_its_end(tmp_path):
    ranks = start_ranks(tmp_path, [stand_in_job(leak=2, stop="kill"), stand_in_job(stop="wait")])
    assert "waiting\n" in iter(ranks[1].stdout.readline, "")
    finish(ranks[:1])
    dead, alive = (
        next(tmp_path.glob(f"*-{Report('report', tmp_path, '--rank', rank).process['pid']}"))
        for rank in "01"
    )
    assert ((dead / WINDOW).exists(), (alive / WINDOW).exists()) == (False, True)
    (claim,) = tmp_path.glob("job-*/rank-0.vrt")
    assert (dead / "events.vrt").stat().st_mtime_ns <= claim.stat().st_mtime_ns
    finish(ranks[1:])


def test_run_leaves_the_window_of_a_process_that_outlives_the_command(tmp_path):
    source = """
        import os
        read, write = os.pipe()
        if os.fork() == 0:
            use(0)
            allocate(8)
            os.write(write, b"!")
            os.close(1), os.close(2)
            open(os.environ["RELEASE"]).read()
            os._exit(0)
        os.read(read, 1)
    """
    os.mkfifo(tmp_path / "release")
    run = on_stand_in(source, RELEASE=tmp_path / "release")
    end = run.report.process["live_at_end"]
    windows = list(run.folder.glob(f"*/{WINDOW}"))
    (tmp_path / "release").write_text("")
    assert (end["state"], end["devices"]["cuda:0"]["bytes"]) == ("running", 8 * MIB)
    assert len(windows) == 1


def test_the_limit_covers_the_log_and_its_window(tmp_path):
    env = {"LD_PRELOAD": SHIM, "VRAMTRACE_OUTPUT": tmp_path, "VRAMTRACE_MAX_LOG": "128k"}
    finish([start(stand_in_job(leak=2, churn=10_000, stop="kill"), env)])
    files = sorted(tmp_path.glob("*/*events.vrt*"))
    assert [path.name for path in files] == [WINDOW, "events.vrt"]
    assert sum(path.stat().st_size for path in files) <= 128 * KIB
    end = Report("report", tmp_path).process["live_at_end"]
    assert end["devices"]["cuda:0"]["bytes"] == 14 * MIB
