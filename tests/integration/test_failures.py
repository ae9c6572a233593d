"""When the tracker fails, it warns once, the program runs on, and the report says so."""

import os
import shlex
import shutil
import sys
import textwrap

import pytest

from support.copies import COPIES
from support.paths import CLI, ROOT, SHIM, program
from support.stand_in import PRELUDE, on_stand_in
from support.tracking import MIB, Report, execute, new_folder, python, refusal, vramtrace

WARNING = "tracking has stopped, and the program runs on"
# Two folds end, and the trouble comes in the third.
FOLDS = """
import os, resource, shutil
output = os.environ["VRAMTRACE_OUTPUT"]
use(0)
kept = []
own, long_name = ctypes.CDLL(None).vramtrace_own, b"x" * 1_000_000

def churn():
    for _ in range(20_000):
        free(allocate(1))

def name_at_length():
    own(long_name, kept[0])

def train_fold(k):
    kept.append(allocate(2))
    if k == 2:
        {trouble}

for k in range(5):
    train_fold(k)
    await_copies()
print(json.dumps(len(kept)))
"""
LIMIT_FILES = "resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))"
LIMIT_MEMORY = (
    "resource.setrlimit(resource.RLIMIT_AS, "
    "(int(open('/proc/self/statm').read().split()[0]) * 4096 + 100_000,) * 2)"
)


def folds_with(trouble):
    return COPIES + FOLDS.format(trouble=trouble)


def words(text):
    return " ".join(text.split())


def assert_is_whole_up_to_the_failure(report, cause):
    # The program learns only after a fold that its snapshot could not be written.
    is_in_fold = "fold-0002.vrt" not in report.process["live_at_end"]["failure"]
    assert (report.surviving("cuda:0"), report.growth("cuda:0")) == (4 * MIB, 2 * MIB)
    end = report.process["live_at_end"]
    assert (report.process["complete"], end["state"]) == (False, "stopped")
    assert end["open_folds"] == ([{"fold": 2, "name": "fold 2"}] if is_in_fold else [])
    assert end["devices"]["cuda:0"]["bytes"] in (6 * MIB, 7 * MIB)
    assert cause in end["failure"]
    assert report.text.startswith("This report is incomplete.")
    assert cause in words(report.text)
    assert "killed" not in report.text


@pytest.mark.parametrize(
    ("trouble", "cause"),
    [
        (LIMIT_FILES + "; churn()", "events.vrt: File too large"),
        (LIMIT_FILES, "fold-0002.vrt: File too large"),
        (LIMIT_MEMORY + "; name_at_length()", "no more of the host's memory"),
        ("resource.setrlimit(resource.RLIMIT_NOFILE, (3, 3)); churn()", "Too many open files"),
    ],
    ids=["log", "snapshot", "memory", "descriptors"],
)
def test_what_came_before_a_failure_is_reported(trouble, cause):
    run = on_stand_in(folds_with(trouble))
    assert (run.printed, run.stderr.count(WARNING)) == (5, 1)
    assert_is_whole_up_to_the_failure(run.report, cause)
    assert "tracking stopped:" in vramtrace("watch", run.folder).stdout


def in_namespace(script, source):
    """Runs a shell script as root of a new namespace, where $TRACK tracks `source` into ./run."""
    if execute(["unshare", "-rm", "mount", "-t", "tmpfs", "none", "/tmp"]).returncode != 0:
        pytest.skip("this machine allows no private mounts")
    folder = new_folder()
    track = [CLI, "run", "-o", "disk/run", "--fold", "train_fold", "--", sys.executable, "-S"]
    track.append(python(PRELUDE + textwrap.dedent(source))[1])
    script = script.replace("$TRACK", shlex.join(map(str, track)))
    script = f"mkdir disk; mount -t tmpfs -o size=1m none disk; {script}; cp -r disk/run ."
    env = {"LD_LIBRARY_PATH": str(program("tests/fake_cuda/libnvidia-ml.so.1").parent)}
    return execute(["unshare", "-rm", "sh", "-ec", script], env, cwd=folder), folder / "run"


FILL = "os.system('cat /dev/zero >disk/filler 2>/dev/null')"


@pytest.mark.parametrize("after", ["", "; churn()"], ids=["snapshot", "log"])
def test_a_full_disk(after):
    done, folder = in_namespace("$TRACK", folds_with(FILL + after))
    assert (done.returncode, done.stdout, done.stderr.count(WARNING)) == (0, "5\n", 1), done.stderr
    assert "This report is incomplete." in done.stderr
    assert_is_whole_up_to_the_failure(Report("report", folder), "No space left on device")


def test_a_disk_that_is_full_before_the_first_block():
    source = f"import os; {FILL}; use(0); print(bool(allocate(1)))"
    done, folder = in_namespace("$TRACK", source)
    assert (done.returncode, done.stdout, done.stderr.count(WARNING)) == (0, "True\n", 1)
    assert "could keep no log: the disk was full" in refusal("report", folder)


def test_a_folder_that_cannot_be_written_is_not_taken_for_a_run_with_no_tensors():
    source = """
        import os
        os.system("mount -o remount,ro,bind disk")
        use(0)
        print(bool(allocate(1)))
    """
    done, folder = in_namespace("$TRACK", source)
    assert (done.returncode, done.stdout, done.stderr.count(WARNING)) == (0, "True\n", 1)
    assert "Read-only file system" in done.stderr
    assert "the recording is incomplete" in words(Report("report", folder).text)


def test_a_process_whose_folder_was_removed_is_not_forgotten():
    own = "shutil.rmtree(f'{output}/{os.uname().nodename}-{os.getpid()}')"
    run = on_stand_in(folds_with(own))
    assert (run.printed, run.stderr.count(WARNING)) == (5, 1)
    message = refusal("report", run.folder)
    assert "the recording is incomplete" in message
    assert "No such file or directory" in message


def test_the_whole_folder_may_be_removed():
    run = on_stand_in(folds_with("shutil.rmtree(output); churn()"))
    assert (run.printed, run.stderr.count(WARNING)) == (5, 1)
    assert not run.folder.exists()


def test_a_child_that_fails_is_named_though_it_held_little():
    run = on_stand_in(f"""
        import os, resource
        use(0)
        if os.fork() == 0:
            free(allocate(1))
            {LIMIT_FILES}
            for _ in range(20_000):
                free(allocate(1))
            os._exit(0)
        print(os.wait()[0])
        def train_fold():
            allocate(1)
        train_fold()
    """)
    assert f"Tracking stopped in process {run.printed} while" in words(run.report.text)
    assert run.report.process["complete"]


def test_an_output_that_is_no_folder_changes_nothing_else(tmp_path):
    (tmp_path / "file").write_text("mine")
    env = {
        "LD_PRELOAD": str(SHIM),
        "VRAMTRACE_OUTPUT": str(tmp_path / "file/run"),
        "LD_LIBRARY_PATH": str(program("tests/fake_cuda/libnvidia-ml.so.1").parent),
    }
    source = PRELUDE + "use(0)\nprint(all(allocate(1) for _ in range(3)))\nraise SystemExit(7)"
    done = execute(python(source), env)
    assert (done.returncode, done.stdout) == (7, "True\n")
    (line,) = done.stderr.splitlines()
    assert "Not a directory; " + WARNING in line
    assert (os.listdir(tmp_path), (tmp_path / "file").read_text()) == (["file"], "mine")


def test_a_failure_that_could_not_reach_the_log_is_still_that_processs(tmp_path):
    folder = shutil.copytree(ROOT / "tests/fixtures/thinned", tmp_path / "run")
    (log,) = folder.glob("*/events.vrt")
    (folder / f"unrecorded-{log.parent.name}").write_text("the disk stalled")
    report = Report("report", folder)
    end = report.process["live_at_end"]
    assert (end["state"], end["failure"]) == ("stopped", "the disk stalled")
    assert report.text.startswith("This report is incomplete.")
    assert "could keep no log" not in words(report.text)
