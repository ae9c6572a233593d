"""A snapshot takes memory in proportion to its answer, and none that the host cannot spare."""

import shlex
import sys

import pytest

from support.copies import COPIES
from support.device import DEVICE
from support.paths import CLI
from support.stand_in import PRELUDE, on_stand_in, stand_in_environment
from support.tracking import KIB, MIB, Report, execute, new_folder, python, track

NO_ROOM = "the host had too little free memory to search for holders"
FOLDS = (
    COPIES
    + """
use(0)
kept = []

def train_fold():
    kept.append(allocate(2))
"""
)


def gaps_by_fold(report):
    """Whether each fold's own snapshot lacks its holders."""
    files = [fold["snapshot"] for fold in report.process["folds"]]
    return [
        "has no holder graph: the bytes" in " ".join(Report("report", f).text.split())
        for f in files
    ]


def assert_tracking_went_on(report, folds):
    assert report.process["complete"]
    assert NO_ROOM in " ".join(report.text.split())
    (finding,) = report.findings("cuda:0")
    assert (finding["verdict"], finding["bytes"]) == ("retained", folds * 2 * MIB)


@pytest.mark.parametrize(("limit", "field"), [("RLIMIT_AS", 0), ("RLIMIT_DATA", 5)])
def test_near_an_rlimit_a_graph_is_skipped_and_tracking_goes_on(limit, field):
    run = on_stand_in(
        FOLDS
        + f"""
import resource
train_fold()
used = int(open("/proc/self/statm").read().split()[{field}]) * 4096
resource.setrlimit(resource.{limit}, (used + (20 << 20), -1))
train_fold()
resource.setrlimit(resource.{limit}, (-1, -1))
train_fold()
"""
    )
    assert gaps_by_fold(run.report) == [False, True, False]
    assert_tracking_went_on(run.report, 3)


def with_free_memory(source):
    """Tracks `source` where /proc/meminfo is a file that its set_free(mib) rewrites."""
    if execute(["unshare", "-rm", "mount", "--bind", CLI, "/proc/meminfo"]).returncode != 0:
        pytest.skip("this machine allows no private mounts")
    setter = """
def set_free(mib):
    with open("meminfo", "r+") as file:
        file.write(f"MemTotal: 99000000 kB\\nMemAvailable: {mib << 10:20} kB\\n")
set_free(900)
"""
    folder = new_folder()
    script = python(PRELUDE + FOLDS + setter + source)[1]
    tracked = [CLI, "run", "-o", "run", "--fold", "train_fold", "--", sys.executable, "-S", script]
    shell = f"touch meminfo; mount --bind meminfo /proc/meminfo; {shlex.join(map(str, tracked))}"
    done = execute(["unshare", "-rm", "sh", "-ec", shell], stand_in_environment(), cwd=folder)
    assert done.returncode == 0, done.stderr
    return Report("report", folder / "run")


def test_with_little_free_memory_a_graph_is_skipped_and_tracking_goes_on():
    report = with_free_memory("""
for free in (900, 100, 900):
    await_copies()
    set_free(free)
    train_fold()
""")
    assert gaps_by_fold(report) == [False, True, False]
    assert_tracking_went_on(report, 3)


def test_a_copy_leaves_when_memory_runs_low_and_later_searches_are_in_place():
    report = with_free_memory("""
rows = [[[[[[i]]]]] for i in range(500_000)]
train_fold()
copy = signal_copy("fold-0000.vrt", signal.SIGSTOP)
set_free(30)
os.kill(copy, signal.SIGCONT)
await_copies()
set_free(900)
train_fold()
assert not copies()
""")
    assert gaps_by_fold(report) == [True, False]
    assert_tracking_went_on(report, 2)


DATA_SET = f"""
import sys, torch
data = [torch.zeros(128, device="{DEVICE}") for _ in range(int(sys.argv[1]))]
kept = []
def train_fold():
    kept.append(torch.ones(1 << 19, device="{DEVICE}"))
for k in range(3):
    train_fold()
"""


@pytest.fixture(scope="module")
def data_sets():
    return [track([*python(DATA_SET), str(count)], fold="train_fold") for count in (20_000, 30_000)]


def test_a_data_set_from_before_the_folds_is_counted_and_not_listed(data_sets):
    run = data_sets[1]
    assert run.report.process["devices"][DEVICE]["allocated"] == 30_000 * 512 + 6 * MIB
    (finding,) = run.report.findings(DEVICE)
    assert (finding["bytes"], finding["bytes_per_fold"]) == (6 * MIB, 2 * MIB)
    assert max(file.stat().st_size for file in run.folder.glob("*/fold-*.vrt")) < 64 * KIB


def test_two_runs_differ_by_what_the_data_set_gained(data_sets):
    (finding,) = Report("diff", data_sets[0].folder, data_sets[1].folder).findings(DEVICE)
    assert (finding["bytes"], finding["blocks"]) == (10_000 * 512, 10_000)
    assert finding["holders"][0][0] == "__main__.data"
