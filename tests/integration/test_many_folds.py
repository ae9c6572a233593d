"""Runs of many short folds, in which few have a holder graph."""

import shutil
from pathlib import Path

import pytest

from support.stand_in import on_stand_in
from support.tracking import MIB, Report, refusal

CARD = "cuda:0"
RARELY = ("--graph-every", "20")

# Fold k needs 10 + k MiB for a moment, and leaves 2.
STEADY = """
use(0)
def train_fold(k, kept):
    free(allocate(10 + k))
    kept.append(allocate(2))
"""


def holder_of(finding):
    return " ".join(finding["holders"][0])


def snapshots_of(run):
    return [Path(fold["snapshot"]) for fold in run.report.process["folds"]]


@pytest.fixture(scope="module")
def spaced():
    return on_stand_in(STEADY + "kept = []\nfor k in range(50): train_fold(k, kept)", *RARELY)


def test_every_fold_keeps_its_bytes_and_its_snapshot(spaced):
    folds = spaced.report.process["folds"]
    assert [fold["peak_bytes"] for fold in folds] == [(10 + 3 * k) * MIB for k in range(50)]
    for k in (0, 7, 20, 21, 39, 48):
        report = Report("report", folds[k]["snapshot"])
        (finding,) = report.findings(CARD)
        assert (finding["bytes"], finding["bytes_per_fold"]) == (2 * (k + 1) * MIB, 2 * MIB)
        assert len(report.process["folds"]) == k + 1
        assert "kept" in holder_of(finding)


def test_the_graph_at_exit_gives_the_finding_that_every_graph_would(spaced):
    full = on_stand_in(
        STEADY + "kept = []\nfor k in range(7): train_fold(k, kept)", "--graph-every", "1"
    )
    assert full.report.process["notes"] == []
    (expected,), (finding,) = full.report.findings(CARD), spaced.report.findings(CARD)
    for key in ("id", "verdict", "confidence", "holders", "bytes_per_fold", "fix"):
        assert finding[key] == expected[key]
    assert finding["bytes"] == 100 * MIB
    assert "read at exit" in spaced.report.process["notes"][0]


def test_a_diff_says_where_the_nearest_graphs_are(spaced):
    paths = snapshots_of(spaced)
    diff = Report("diff", paths[25], paths[30])
    (finding,) = diff.findings(CARD)
    assert (finding["bytes"], finding["bytes_per_fold"]) == (10 * MIB, 2 * MIB)
    assert "train_fold" in [site["function"] for site in finding["stack"]]
    assert "fold-0020.vrt, fold-0040.vrt" in diff.process["notes"][-1]


def test_files_do_not_grow_with_the_folds_before_them(spaced):
    sizes = [path.stat().st_size for path in snapshots_of(spaced)]
    assert sizes[48] <= sizes[18] + 32 < 1024


def test_a_brief_snapshot_alone_says_what_it_lacks(spaced, tmp_path):
    alone = shutil.copy(snapshots_of(spaced)[30], tmp_path)
    assert "fold-0029.vrt" in refusal("report", alone)


def test_a_list_that_is_gone_at_exit_is_named_from_an_earlier_graph():
    source = STEADY + (
        "def main():\n"
        "    kept = []\n"
        "    for k in range(30): train_fold(k, kept)\n"
        "    return 0\n"
        "main()"
    )
    (finding,) = on_stand_in(source, *RARELY).report.findings(CARD)
    assert (finding["verdict"], finding["confidence"]) == ("retained", "likely")
    assert (finding["bytes"], finding["bytes_per_fold"]) == (60 * MIB, 2 * MIB)
    assert "kept" in holder_of(finding)
    assert "Of these 30 blocks, 9 were placed" in " ".join(finding["remarks"])


def test_a_run_that_dies_is_judged_only_as_far_as_its_graphs_go():
    run = on_stand_in(
        """
        import os
        use(0)
        kept, late, latest, never_seen = [], [], [None], []
        def train_fold(k):
            for holder in (kept, latest):
                block = allocate(2)
                if holder is latest and latest[0] is not None:
                    free(latest.pop())
                holder.append(block)
                if holder is latest:
                    del latest[:-1]
            if k >= 25:
                late.append(allocate(8))
            if k == 34:
                never_seen.append(allocate(1))
        for k in range(35):
            train_fold(k)
        os._exit(0)
        """,
        *RARELY,
    )
    found = [
        (
            f["verdict"],
            f["holders"][0][0] if f["holders"] else None,
            f["bytes"] // MIB,
            f["bytes_per_fold"] // MIB,
        )
        for f in run.report.findings(CARD)
    ]
    assert found == [
        ("retained", "__main__.late", 80, 80 // 34),  # The mean over all folds after the first.
        ("retained", "__main__.kept", 70, 2),
        ("retained", "__main__.latest", 2, 0),
        ("unknown", None, 1, 0),
    ]
    assert "too short" in run.report.findings(CARD)[-1]["remarks"][0]


def test_an_analysis_gets_its_graph_when_it_asks():
    run = on_stand_in(
        """
        class Answer(ctypes.Structure):
            _fields_ = [(name, ctypes.c_char_p) for name in ("error", "text", "json")]
        shim = ctypes.PyDLL(None)
        shim.vramtrace_analyze.restype = ctypes.POINTER(Answer)
        shim.vramtrace_analyze_fold.restype = ctypes.POINTER(Answer)
        use(0)
        kept, answers = [], []
        for k in range(9):
            fold = shim.vramtrace_fold_begin(b"")
            if k == 4:
                kept.append(allocate(3))
            if k == 8:
                allocate(5).value = 0
            shim.vramtrace_fold_end(fold)
            if k in (4, 8):
                answer = shim.vramtrace_analyze() if k == 4 else shim.vramtrace_analyze_fold(fold)
                answers.append(json.loads(answer.contents.json)["processes"][0]["findings"])
        print(json.dumps(answers))
        """,
        *RARELY,
    )
    (first,), (second,) = run.printed
    assert (first["bytes"], first["holders"][0][0]) == (3 * MIB, "__main__.kept")
    assert second["bytes"] == 5 * MIB
    assert "it is lost" in second["remarks"][0]


def test_the_report_is_the_same_whichever_folds_time_allows_graphs_for():
    run = on_stand_in(STEADY + "kept = []\nfor k in range(1000): train_fold(0, kept)")
    (finding,) = run.report.findings(CARD)
    assert (finding["bytes"], finding["bytes_per_fold"]) == (2000 * MIB, 2 * MIB)
    assert "kept" in holder_of(finding)
    assert sum(path.exists() for path in snapshots_of(run)) == 1000


@pytest.mark.parametrize("value", ["0", "-1", "often"])
def test_a_wrong_spacing_is_refused(value):
    assert "--graph-every" in refusal("run", f"--graph-every={value}", "--", "true")
