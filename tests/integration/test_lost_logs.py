"""A process whose log cannot be read is reported from its snapshots."""

import json
import os
import shutil

import pytest

from support.paths import ROOT
from support.stand_in import on_stand_in
from support.tracking import MIB, Report, refusal, vramtrace

FIXTURES = ROOT / "tests/fixtures"
LOSSES = {
    "empty": lambda data: b"",
    "in_the_header": lambda data: data[:10],
    "in_the_first_record": lambda data: data[:30],
    "overwritten": lambda data: b"not a log",
    "a_changed_byte": lambda data: data[:500] + bytes([data[500] ^ 1]) + data[501:],
    "a_hole": lambda data: bytes(4096) + data[4096:],
    "removed": None,
}


def copy_with_loss(name, loss, tmp_path):
    folder = shutil.copytree(FIXTURES / name, tmp_path / "run")
    for log in folder.glob("*/events.vrt"):
        log.write_bytes(LOSSES[loss](log.read_bytes())) if LOSSES[loss] else log.unlink()
    return folder


@pytest.mark.parametrize("loss", LOSSES)
def test_the_findings_are_whole_and_the_gate_does_not_pass(loss, tmp_path):
    folder = copy_with_loss("missing_free", loss, tmp_path)
    (own,) = folder.glob("vm-*")
    for path in (folder, own):
        report = Report("report", path)
        assert (report.surviving("cuda:0"), report.growth("cuda:0")) == (64 * MIB, 16 * MIB)
        assert (report.process["complete"], report.process["live_at_end"]) == (False, None)
        (note,) = report.process["notes"]
        assert note.startswith(f"{own}/events.vrt: ")
        assert "from the snapshots alone" in note
        assert "killed" not in report.text
    done = vramtrace("report", folder, "--json", "--fail-on-leak=1g")
    (gap,) = json.loads(done.stdout)["gate"]["gaps"]
    assert (done.returncode, gap.endswith("has an event log that cannot be read.")) == (2, True)
    assert vramtrace("report", folder, "--fail-on-leak").returncode == 23


def test_brief_snapshots_have_every_fold(tmp_path):
    whole = Report("report", FIXTURES / "short_folds")
    report = Report("report", copy_with_loss("short_folds", "empty", tmp_path))
    assert len(report.process["folds"]) == 12
    assert report.findings("cuda:0") == whole.findings("cuda:0")


def test_a_missing_earlier_snapshot_hides_no_later_one(tmp_path):
    folder = copy_with_loss("missing_free", "empty", tmp_path)
    next(folder.glob("*/fold-0000.vrt")).unlink()
    assert Report("report", folder).surviving("cuda:0") == 64 * MIB


def test_a_rank_keeps_its_number_and_its_failed_allocation(tmp_path):
    folder = copy_with_loss("killed_job", "empty", tmp_path)
    assert [process["rank"] for process in Report("report", folder).json["processes"]] == [0, 1]
    (oom,) = Report("report", folder, "--rank", "1").process["ooms"]
    assert (oom["requested_bytes"], oom["survived"]) == (300 * MIB, False)


def test_a_later_fold_shows_that_a_failure_was_survived():
    source = """
        use(0)
        kept = []
        def train_fold(k):
            kept.append(allocate(2000 if k == 0 else 2))
        for k in range(3):
            train_fold(k)
    """
    folder = on_stand_in(source, FAKE_CARD_MIB=1000).folder
    next(folder.glob("*/events.vrt")).write_bytes(b"")
    (oom,) = Report("report", folder).process["ooms"]
    assert (oom["requested_bytes"], oom["survived"]) == (2000 * MIB, True)


def test_the_blocks_at_an_early_cut_are_not_called_those_at_the_end(tmp_path):
    folder = shutil.copytree(FIXTURES / "open_log", tmp_path / "run")
    os.truncate(next(folder.glob("*/events.vrt")), 300)
    report = Report("report", folder)
    assert (report.surviving("cuda:0"), report.process["live_at_end"]) == (20 * MIB, None)


@pytest.mark.parametrize("size", [0, 300])
def test_with_no_fold_the_latest_requested_snapshot_stands_in(size):
    source = """
        import os
        use(0)
        kept = []
        for _ in range(2):
            kept.append(allocate(8))
            ctypes.CDLL(None).vramtrace_snapshot(b"")
        os._exit(0)
    """
    folder = on_stand_in(source).folder
    os.truncate(next(folder.glob("*/events.vrt")), size)
    report = Report("report", folder)
    assert (report.surviving("cuda:0"), report.process["complete"]) == (16 * MIB, False)


def test_diff_and_the_page_need_no_log(tmp_path):
    folder = copy_with_loss("missing_free", "empty", tmp_path)
    (first,) = folder.glob("*/fold-0000.vrt")
    assert Report("diff", first, folder).surviving("cuda:0") == 48 * MIB
    done = vramtrace("report", folder, "--html", "-")
    assert (done.returncode, done.stderr) == (0, "")


def test_with_no_whole_snapshot_the_error_is_the_logs(tmp_path):
    folder = copy_with_loss("missing_free", "empty", tmp_path)
    for snapshot in folder.glob("*/fold-*.vrt"):
        snapshot.write_bytes(snapshot.read_bytes()[:-64])
    assert "events.vrt: the file is empty" in refusal("report", folder)
