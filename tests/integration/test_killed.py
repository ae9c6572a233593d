"""A process that is killed leaves every finished fold, and the blocks that were live."""

import os
import random
import shutil
import time

import pytest

from support.jobs import finish, stand_in_job, start
from support.paths import ROOT, SHIM
from support.tracking import MIB, Report, line_of, track

SCRIPT = ROOT / "tests/integration/programs/stand_in_job.py"


@pytest.fixture(scope="module")
def killed():
    return track(stand_in_job(folds=3, leak=2, device=1, stop="kill"), check=False)


def test_the_last_fold_and_the_end_are_both_reported(killed):
    report = killed.report
    assert (report.surviving("cuda:1"), report.growth("cuda:1")) == (4 * MIB, 2 * MIB)
    end = report.process["live_at_end"]
    assert (end["state"], end["open_folds"]) == ("killed", [{"fold": 2, "name": "fold 2"}])
    assert end["devices"] == {
        "cuda:1": {"bytes": 14 * MIB, "blocks": 4, "new_bytes": 10 * MIB, "reserved": 0}
    }
    assert end["sites"][0]["site"]["line"] == line_of(SCRIPT, "cuMemAlloc_v2")
    for text in (report.text, killed.stderr):
        assert "killed or crashed in fold 2" in text
        assert "14.0 MiB   in 4 blocks, 10.0 MiB of it new" in text


@pytest.mark.parametrize(("folds", "open_folds"), [(0, 0), (1, 1)], ids=["unmarked", "unfinished"])
def test_no_fold_need_have_finished(folds, open_folds):
    report = track(stand_in_job(folds=folds, leak=2, stop="kill"), check=False).report
    process = report.process
    assert (process["complete"], process["folds"], process["findings"]) == (False, [], [])
    assert len(process["live_at_end"]["open_folds"]) == open_folds
    assert process["live_at_end"]["devices"]["cuda:0"]["bytes"] == 10 * MIB
    assert report.text.startswith("Unknown: no leak was seen, but the process was killed")
    assert "stand_in_job.py:" in report.text


def test_a_process_that_still_runs_is_not_called_killed(tmp_path):
    env = {"LD_PRELOAD": SHIM, "VRAMTRACE_OUTPUT": tmp_path}
    process = start(stand_in_job(folds=1, stop="wait"), env)
    assert process.stdout.readline() == "waiting\n"
    assert Report("report", tmp_path).process["live_at_end"]["state"] == "running"
    finish([process])
    assert Report("report", tmp_path).process["live_at_end"] is None


def test_a_fold_that_the_log_lacks_is_found_by_its_snapshot(killed, tmp_path):
    folder = shutil.copytree(killed.folder, tmp_path / "run")
    (log,) = folder.glob("*/events.vrt")
    start_of_log = log.read_bytes()
    first_chunk = 24 + -(-int.from_bytes(start_of_log[16:20], "little") // 8) * 8
    log.write_bytes(start_of_log[:first_chunk] + bytes(4096))
    assert Report("report", folder).surviving("cuda:1") == 4 * MIB


def test_a_kill_at_any_moment_loses_no_finished_fold(tmp_path):
    chance = random.Random(20)
    for attempt in range(24):
        folder = tmp_path / str(attempt)
        # Without churn nearly all of the time goes to snapshots, and with it most to the log.
        command = stand_in_job(folds=10_000, leak=1, churn=20_000 * (attempt % 2))
        process = start(command, {"LD_PRELOAD": SHIM, "VRAMTRACE_OUTPUT": folder})
        assert os.read(process.stdout.fileno(), 2) == b"0\n"
        time.sleep(chance.uniform(0, 0.15))
        process.kill()
        finished = 1 + len(process.communicate()[0].split())

        report = Report("report", folder)
        folds = len(report.process["folds"])
        assert folds in (finished, finished + 1)  # It may have been killed before it could say so.
        assert report.surviving("cuda:0") == folds * MIB
        live = report.process["live_at_end"]["devices"]["cuda:0"]["bytes"]
        assert live // MIB - folds in (0, 1, 1 + 8, 1 + 8 + 1)
