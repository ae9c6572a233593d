"""Reading what a run leaves behind: whole, killed, moved or spoiled."""

import shutil
import signal
from pathlib import Path

import pytest

from support.device import DEVICE
from support.paths import program
from support.tracking import MIB, Report, line_of, lines_in, refusal, track

SOURCE = """
import os, signal, torch

kept = []
def train_fold(k):
    if k == 0:
        kept.append(torch.empty(7 << 20, dtype=torch.uint8))
    kept.append(torch.empty(2 << 20, dtype=torch.uint8))
    if k == 3 and "DIE" in os.environ:
        os.kill(os.getpid(), signal.SIGKILL)

for k in range(4):
    train_fold(k)
"""


@pytest.fixture(scope="module")
def run():
    return track(SOURCE, fold="train_fold")


@pytest.fixture(scope="module")
def snapshots(run):
    return [Path(fold["snapshot"]) for fold in run.report.process["folds"]]


def test_growth_is_told_from_a_one_time_cost(run):
    assert run.report.json["schema"] == 1
    assert run.report.process["complete"]
    assert run.report.surviving("cpu") == (7 + 4 * 2) * MIB
    assert run.report.growth("cpu") == 2 * MIB


def test_one_snapshot_reports_as_its_fold_ended(snapshots):
    assert Report("report", snapshots[1]).surviving("cpu") == (7 + 2 * 2) * MIB


def test_diff_has_what_came_between(snapshots):
    diff = Report("diff", snapshots[1], snapshots[3])
    (finding,) = diff.findings("cpu")
    line = line_of(SOURCE, "2 << 20")
    assert (finding["bytes"], lines_in(finding, "script.py")[0]) == (2 * 2 * MIB, line)
    assert f"script.py:{line}" in diff.text
    assert Report("diff", snapshots[3], snapshots[3]).findings("cpu") == []


def test_a_killed_run_keeps_its_finished_folds():
    killed = track(SOURCE, fold="train_fold", env={"DIE": "1"}, check=False)
    assert killed.status in (-signal.SIGKILL, 128 + signal.SIGKILL)
    report = killed.report
    assert report.process["complete"] is False
    assert len([fold for fold in report.process["folds"] if fold["snapshot"]]) == 3
    assert (report.surviving("cpu"), report.growth("cpu")) == ((7 + 3 * 2) * MIB, 2 * MIB)


def test_a_finished_run_needs_neither_its_place_nor_its_binary(tmp_path):
    binary = Path(shutil.copy(program("tests/linked_before_torch"), tmp_path))
    finished = track([binary])
    binary.unlink()
    report = Report("report", shutil.move(finished.folder, tmp_path / "moved"))

    (finding,) = report.findings(DEVICE)
    line = line_of(Path(__file__).parent / "programs/linked.cc", "kept.push_back")
    assert (finding["bytes"], lines_in(finding, "linked.cc")) == (9 * MIB, [line])
    assert "main" in [frame["function"] for frame in finding["stack"]]
    assert f"linked.cc:{line}" in report.text
    assert all(Path(fold["snapshot"]).exists() for fold in report.process["folds"])


def with_a_flipped_bit(data):
    middle = len(data) // 2
    return data[:middle] + bytes([data[middle] ^ 1]) + data[middle + 1 :]


SPOILED = {
    "empty": lambda data: b"",
    "wrong": lambda data: b"epoch,loss\n0,2.31\n1,1.07\n2,0.64\n",
    "cut_in_the_header": lambda data: data[:10],
    "cut_before_its_blocks": lambda data: data[:200],
    "damaged": with_a_flipped_bit,
    "newer": lambda data: data[:8] + (999).to_bytes(2, "little") + data[10:],
}


@pytest.mark.parametrize("kind", SPOILED)
def test_a_spoiled_file_is_refused_by_name(kind, snapshots, tmp_path):
    path = tmp_path / "spoiled.vrt"
    path.write_bytes(SPOILED[kind](snapshots[-1].read_bytes()))
    for arguments in (["report", path], ["report", path, "--json"], ["diff", snapshots[0], path]):
        message = refusal(*arguments)
        assert str(path) in message
        assert ("newer" in message.replace(str(path), "")) == (kind == "newer")
