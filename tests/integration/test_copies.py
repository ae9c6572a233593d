"""A copy of the process searches for holders, while the program runs on and cannot tell."""

import shutil
import sys

from support.copies import COPIES
from support.device import DEVICE
from support.paths import CLI, SHIM
from support.stand_in import PRELUDE, on_stand_in, stand_in_environment
from support.tracking import MIB, Report, execute, new_folder, python, track

# The rows keep a copy busy for long enough to be caught at it.
BUSY = (
    COPIES
    + """
use(0)
rows = [[[[[[i]]]]] for i in range(500_000)]
kept = []

def train_fold():
    kept.append(allocate(2))
"""
)


def holders(report, device="cuda:0"):
    return [(f["verdict"], f["bytes"], f["holders"][0][0]) for f in report.findings(device)]


def words(report):
    return " ".join(report.text.split())


def test_the_program_runs_on_and_the_snapshot_is_of_the_folds_end():
    run = on_stand_in(
        BUSY
        + """
train_fold()
copy = signal_copy("fold-0000.vrt", signal.SIGSTOP)
elsewhere = kept.pop()
del kept
print(json.dumps(copies() == [copy]))
os.kill(copy, signal.SIGCONT)
"""
    )
    assert run.printed is True
    assert holders(run.report) == [("retained", 2 * MIB, "__main__.kept")]


def test_the_copy_keeps_no_pipe_lock_or_shared_mapping():
    run = on_stand_in(
        BUSY
        + """
import fcntl, mmap, select
reader, writer = os.pipe()
file = open("locked", "w+b", buffering=0)
file.write(b"x")
fcntl.flock(file, fcntl.LOCK_EX)
mapping = mmap.mmap(file.fileno(), 1)
train_fold()
os.close(writer)
is_closed = select.select([reader], [], [], 0)[0] == [reader]
copy = signal_copy("fold-0000.vrt", signal.SIGSTOP)
mapping.close()
file.close()
fcntl.flock(open("locked"), fcntl.LOCK_EX | fcntl.LOCK_NB)
score = int(open(f"/proc/{copy}/oom_score_adj").read())
print(json.dumps([is_closed, copies() == [copy], score]))
os.kill(copy, signal.SIGCONT)
"""
    )
    assert run.printed == [True, True, 1000]


def test_the_report_waits_for_a_copy_that_outlives_the_program():
    script = python(PRELUDE + BUSY + "train_fold()\nos.killpg(0, signal.SIGKILL)")[1]
    folder = new_folder() / "run"
    env = {"LD_PRELOAD": str(SHIM), "VRAMTRACE_OUTPUT": str(folder), "VRAMTRACE_FOLD": "train_fold"}
    execute(["setsid", "-w", sys.executable, "-S", script], env | stand_in_environment())
    assert holders(Report("report", folder)) == [("retained", 2 * MIB, "__main__.kept")]


def test_the_program_exits_only_when_its_snapshot_is_whole():
    link = new_folder() / "fold.vrt"
    script = python(PRELUDE + BUSY + "train_fold()")[1]
    shell = f'{sys.executable} -S {script} && ln "$VRAMTRACE_OUTPUT"/*/fold-0000.vrt {link}'
    track(["sh", "-c", shell], fold="train_fold", env=stand_in_environment())
    assert holders(Report("report", link)) == [("retained", 2 * MIB, "__main__.kept")]


def test_a_copy_is_not_among_the_programs_children():
    run = on_stand_in(BUSY + "train_fold()\nprint(json.dumps([children(), len(copies())]))")
    assert run.printed == [0, 1]


def test_a_program_that_adopts_orphans_gets_no_signal_and_keeps_no_zombie():
    run = on_stand_in(
        BUSY
        + """
signals = []
signal.signal(signal.SIGCHLD, lambda *_: signals.append(1))
assert ctypes.CDLL(None).prctl(36, 1, 0, 0, 0) == 0  # PR_SET_CHILD_SUBREAPER
train_fold()
while children():
    time.sleep(0.01)
print(json.dumps(signals))
"""
    )
    assert run.printed == []
    assert holders(run.report) == [("retained", 2 * MIB, "__main__.kept")]


def test_orphans_that_nobody_reaps_do_not_pile_up():
    folds = """
use(0)
kept = []
def train_fold():
    kept.append(allocate(2))
train_fold()
await_copies()
time.sleep(1.2)  # Longer than a zombie may last.
for k in range(7):
    train_fold()
"""
    launcher = f"""
import ctypes, subprocess, sys
assert ctypes.CDLL(None).prctl(36, 1, 0, 0, 0) == 0  # PR_SET_CHILD_SUBREAPER
subprocess.run([sys.executable, "-S", "{python(PRELUDE + COPIES + folds)[1]}"], check=True)
print(children())
"""
    options = ["--graph-every", "1"]
    run = track(COPIES + launcher, fold="train_fold", options=options, env=stand_in_environment())
    assert run.printed == 1
    assert holders(run.report) == [("retained", 16 * MIB, "__main__.kept")]


def test_if_the_last_copy_is_killed_the_bytes_are_whole_and_the_holders_are_earlier():
    run = on_stand_in(
        BUSY
        + """
for k in range(3):
    await_copies()
    train_fold()
signal_copy("fold-0002.vrt", signal.SIGKILL)
"""
    )
    assert holders(run.report) == [("retained", 6 * MIB, "__main__.kept")]
    assert run.report.growth("cuda:0") == 2 * MIB
    assert "the holders were read as fold 1 ended" in words(run.report)
    assert "the search for holders was stopped" in words(run.report)
    alone = Report("report", shutil.copy(next(run.folder.glob("*/fold-0002.vrt")), new_folder()))
    assert [(f["verdict"], f["bytes"]) for f in alone.findings("cuda:0")] == [("unknown", 6 * MIB)]


FOUND_FOLDS = (
    COPIES
    + f"""
import torch
rows = [[[[[[i]]]]] for i in range(300_000)]
kept = []
for k in range(5):
    await_copies()
    model = torch.nn.Linear(1024, 1024, bias=False, device="{DEVICE}")
    if k - 1 in KILLED:
        signal_copy(f"fold-000{{k - 1}}.vrt", signal.SIGKILL)
    model(torch.ones(1024, device="{DEVICE}")).sum().backward()
    kept.append(torch.ones(1 << 19, device="{DEVICE}"))
"""
)


def test_a_found_fold_with_no_graph_is_not_compared_with_one_that_has():
    report = track("KILLED = [3]" + FOUND_FOLDS).report
    assert holders(report, DEVICE) == [("retained", 10 * MIB, "__main__.kept")]
    assert report.growth(DEVICE) == 2 * MIB


def test_the_loops_own_model_is_no_leftover_where_the_last_found_fold_has_no_graph():
    report = track("KILLED = [3]" + FOUND_FOLDS + "os._exit(0)").report
    assert holders(report, DEVICE) == [("retained", 6 * MIB, "__main__.kept")]
    assert "This is as fold 2 ended" in words(report)


def test_names_that_only_a_copy_has_read_outlive_their_model():
    source = f"""
        import torch
        class Spare(torch.nn.Module):
            def __init__(self):
                super().__init__()
                self.table = torch.nn.Parameter(torch.ones(1 << 19, device="{DEVICE}"))
        kept = []
        def train_fold(k):
            global model
            model = Spare() if k == 0 else kept.append(model.table.detach())
        train_fold(0)
        train_fold(1)
    """
    assert "Spare.table" in track(source, fold="train_fold").report.text


def test_a_snapshot_on_request_is_whole_when_its_path_is_printed():
    source = (
        BUSY
        + """
import subprocess, sys
kept.append(allocate(2))
asked = subprocess.run([sys.argv[1], "snapshot", str(os.getpid())], capture_output=True, text=True)
os.link(asked.stdout.strip(), sys.argv[2])
"""
    )
    link = new_folder() / "asked.vrt"
    command = [sys.executable, "-S", python(PRELUDE + source)[1], CLI, link]
    track(command, env=stand_in_environment())
    assert holders(Report("report", link)) == [("retained", 2 * MIB, "__main__.kept")]


def test_with_copies_turned_off_the_search_is_in_place():
    run = on_stand_in(BUSY + "train_fold()\nprint(json.dumps(copies()))", VRAMTRACE_COPY=0)
    assert run.printed == []
    assert holders(run.report) == [("retained", 2 * MIB, "__main__.kept")]
