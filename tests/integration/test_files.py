"""Recordings that were cut short, that lie in awkward places, or whose binary has changed."""

import json
import shutil
import time

import pytest

from support.paths import CLI, ROOT, SHIM
from support.stand_in import build_native, stand_in_environment
from support.tracking import MIB, Report, execute, line_of, lines_in, new_folder, track, vramtrace

FIXTURES = ROOT / "tests/fixtures"

SOURCE = """
std::vector<void*> kept;
void Work() { cuMemAlloc_v2(&kept.emplace_back(), 2 << 20); }
"""


@pytest.fixture
def process(tmp_path):
    """Four folds, each of which loses 16 MiB."""
    (folder,) = (FIXTURES / "missing_free").glob("vm-*")
    return shutil.copytree(folder, tmp_path / "process")


def cut(path, share):
    data = path.read_bytes()
    path.write_bytes(data[: int(len(data) * share)])
    return path


@pytest.mark.parametrize("share", [0.3, 0.6, 0.98])
def test_a_cut_log_loses_no_fold_that_has_a_snapshot(process, share):
    log = cut(process / "events.vrt", share)
    report = Report("report", process)
    assert (report.surviving("cuda:0"), report.growth("cuda:0")) == (64 * MIB, 16 * MIB)
    assert report.process["complete"] is False
    assert any(note.startswith(f"{log} is cut short") for note in report.process["notes"])
    assert "log is cut short" in report.text
    assert "killed" not in report.text


def test_a_cut_last_snapshot_gives_way_to_the_one_before(process):
    snapshot = cut(process / "fold-0003.vrt", 0.5)
    report = Report("report", process)
    assert (report.surviving("cuda:0"), report.growth("cuda:0")) == (48 * MIB, 16 * MIB)
    assert report.process["complete"] is False
    (note,) = report.process["notes"]
    assert note.startswith(f"{snapshot}: the file is cut short")
    assert note.endswith("This is as fold 2 ended.")


def test_a_cut_earlier_snapshot_costs_only_the_growth(process):
    cut(process / "fold-0002.vrt", 0.5)
    (finding,) = Report("report", process).findings("cuda:0")
    assert (finding["bytes"], finding["bytes_per_fold"]) == (64 * MIB, None)


def test_a_snapshot_cut_in_its_graph_has_its_bytes_and_no_verdict(tmp_path):
    (whole,) = FIXTURES.glob("kfold_py/*/fold-0004.vrt")
    snapshot = cut(tmp_path / shutil.copy(whole, tmp_path), 0.5)
    before = snapshot.read_bytes()
    done = vramtrace("report", snapshot, "--json")
    assert done.returncode == 2
    assert done.stderr.startswith(f"vramtrace: {snapshot}: the file is cut short")
    (part,) = json.loads(done.stdout)["processes"]
    assert (part["complete"], part["devices"]["cuda:0"]["allocated"]) == (False, 95_165_952)
    assert {finding["verdict"] for finding in part["findings"]} <= {"unknown", "library"}
    assert snapshot.read_bytes() == before


def test_every_path_may_have_spaces_and_accents(tmp_path):
    place = tmp_path / "mes données (été)"
    program = build_native(SOURCE, place / "modèle 1.cc")
    folder = place / "résultat nº 2"
    arguments = ["-o", folder, "--", program]
    done = execute([CLI, "run", *arguments], stand_in_environment())
    assert done.returncode == 0, done.stderr
    report = Report("report", folder)
    (finding,) = report.findings("cuda:0")
    line = line_of(place / "modèle 1.cc", "kept.emplace_back")
    assert lines_in(finding, "modèle 1.cc")[0] == line
    assert "cuMemAlloc_v2(&kept.emplace_back()" in report.text
    first, *_, last = (fold["snapshot"] for fold in report.process["folds"])
    assert Report("diff", first, last).surviving("cuda:0") == 4 * MIB


@pytest.mark.parametrize("build_id", ["sha1", "none"])
def test_a_binary_rebuilt_since_the_run_gives_no_lines(build_id, tmp_path):
    source, flag = tmp_path / "train.cc", f"-Wl,--build-id={build_id}"
    program = build_native(SOURCE, source, flag)
    folder = new_folder()
    preloaded = {"LD_PRELOAD": str(SHIM), "VRAMTRACE_OUTPUT": str(folder)}
    assert execute([program], {**stand_in_environment(), **preloaded}).returncode == 0
    time.sleep(1 if build_id == "none" else 0)  # Such a file is known by its size and its second.
    build_native("\n\n\n" + SOURCE, source, flag)

    report = Report("report", folder)
    assert report.surviving("cuda:0") == 6 * MIB
    assert lines_in(report.findings("cuda:0")[0], "train.cc") == []
    assert any(note.startswith(f"{program} has changed") for note in report.process["notes"])


def test_a_binary_rebuilt_after_its_run_has_named_it_keeps_the_old_lines(tmp_path):
    source = tmp_path / "train.cc"
    run = track([build_native(SOURCE, source)], env=stand_in_environment())
    line = line_of(source, "kept.emplace_back")
    build_native("\n\n\n" + SOURCE, source)
    assert lines_in(run.report.findings("cuda:0")[0], "train.cc")[0] == line
