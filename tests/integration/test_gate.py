"""--fail-on-leak: when it trips, and that it never passes on what it could not see."""

import json
import shutil
import signal
import sys

import pytest

from support.gates import FIXTURES, LEAK, TWO_LEAKS, judge
from support.jobs import finish, stand_in_job, start
from support.paths import CLI
from support.stand_in import PRELUDE, on_stand_in, stand_in_environment
from support.torch_snapshots import Allocator, churn, save, snapshot
from support.tracking import MIB, python, refusal, track, vramtrace

FOLDS = """
import os, sys
kept = []
def train_fold():
    kept.append(allocate({mib})) if {mib} else free(allocate(8))
for _ in range({folds}):
    use(0)
    train_fold()
{ending}
"""


def gated(*options, mib=2, folds=3, ending="", fold="train_fold"):
    script = python(PRELUDE + FOLDS.format(mib=mib, folds=folds, ending=ending))[1]
    return track(
        [sys.executable, "-S", script],
        fold=fold,
        options=options or ["--fail-on-leak"],
        env=stand_in_environment(),
        check=False,
    )


def test_a_run_that_grows_exits_23_and_names_the_finding():
    run = gated()
    (finding,) = run.report.findings("cuda:0")
    assert (run.status, run.stdout) == (LEAK, "")
    verdict = run.stderr[run.stderr.index("Leak gate") :].splitlines()
    assert verdict[0] == "Leak gate FAILED: 6.0 MiB piled up, over the limit of 1.0 MiB."
    assert verdict[1].split()[:3] == [finding["id"], "+2.0", "MiB"]


def test_a_clean_run_passes_and_says_so():
    run = gated("--fail-on-leak=0", mib=0)
    assert run.status == 0
    assert run.stderr.endswith("Leak gate passed: No growth or leak counts.\n")


def test_without_the_option_there_is_no_gate():
    done = vramtrace("report", TWO_LEAKS, "--json")
    assert (done.returncode, done.stderr, json.loads(done.stdout)["gate"]) == (0, "", None)


@pytest.mark.parametrize(
    ("ending", "status"), [("sys.exit(3)", 3), ("os.kill(os.getpid(), 15)", -signal.SIGTERM)]
)
def test_the_commands_own_failure_comes_first(ending, status):
    assert gated(ending=ending).status == status


def test_all_that_survives_the_only_fold_counts():
    assert gated(folds=1).status == LEAK


@pytest.mark.parametrize(
    ("size", "status"),
    [("36MiB", 0), ("37748736", 0), ("37748735", LEAK), ("16 GB", 0), ("0.01g", LEAK)],
)
def test_the_limit_is_a_size_as_people_type_it(size, status):
    assert vramtrace("report", TWO_LEAKS, f"--fail-on-leak={size}").returncode == status


def test_the_json_has_the_judgement_and_the_option_takes_no_word_after_it():
    status, gate, _ = judge("--fail-on-leak", TWO_LEAKS)
    assert (status, gate["outcome"], gate["limit_bytes"]) == (LEAK, "failed", MIB)
    assert (gate["growth_per_fold"], gate["leaked_bytes"]) == (3 * MIB, 12 * MIB)
    amounts = [(one["growth_per_fold"], one["leaked_bytes"]) for one in gate["findings"]]
    assert amounts == [(2 * MIB, 0), (MIB, 12 * MIB)]
    assert gate["bytes"] == 36 * MIB


def test_a_librarys_workspaces_on_a_real_card_do_not_count():
    (first,) = FIXTURES.glob("kfold_py/*/fold-0000.vrt")
    for path in (first, FIXTURES / "kfold_py"):
        status, gate, _ = judge(path, "--fail-on-leak=26MiB")
        assert (status, gate["growth_per_fold"]) == (0, 5_297_664)


@pytest.mark.parametrize(
    ("options", "named"),
    [
        (["--fail-on-leak=plenty"], "'plenty' is not a size"),
        (["--fail-on-leak=-1"], "'-1' is not a size"),
        (["--if-incomplete", "maybe"], "'maybe' is neither"),
        (["--suppressions", "absent.txt"], "absent.txt: No such file"),
        (["--suppressions", "."], "Is a directory"),
        (["--baseline", "absent.json"], "absent.json: No such file"),
        (["--baseline", "."], "no vramtrace recording"),
    ],
)
def test_a_wrong_option_is_refused_before_the_command_starts(options, named, tmp_path):
    assert named in refusal("run", "-o", tmp_path / "run", *options, "--", "echo", "started")
    assert named in refusal("report", TWO_LEAKS, *options)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("arguments", "gap"),
    [
        ({"mib": 0, "ending": "os._exit(0)"}, "was killed, crashed or called _exit()"),
        ({"folds": 0, "fold": None}, "Nothing was recorded."),
    ],
)
def test_what_was_not_seen_never_passes(arguments, gap):
    run = gated(**arguments)
    assert run.status == 2
    assert "Leak gate INCOMPLETE" in run.stderr
    assert gap in run.stderr
    assert gated("--if-incomplete", "warn", **arguments).status == 0

    status, gate, _ = judge(run.folder, "--fail-on-leak")
    assert (status, gate["outcome"]) == (2, "incomplete")
    assert gap in gate["gaps"][0]
    assert judge(run.folder, "--if-incomplete", "warn")[0] == 0


def test_a_leak_in_what_was_seen_still_fails():
    status, gate, _ = judge(FIXTURES / "killed_job", "--fail-on-leak")
    assert (status, gate["growth_per_fold"], len(gate["gaps"])) == (LEAK, 300 * MIB, 1)


@pytest.mark.parametrize("folds", [0, 3])
def test_a_misspelt_fold_is_a_wrong_call(folds):
    run = gated("--if-incomplete", "warn", fold="train_flod", folds=folds)
    assert run.status == 2
    assert "gap: --fold train_flod never matched" in run.stderr


@pytest.mark.parametrize(
    ("name", "keep", "gap"),
    [
        ("events.vrt", 0.5, "cut short"),
        ("fold-0004.vrt", 0.5, "cut short"),
        ("fold-0003.vrt", 0.5, "no known growth"),
        ("fold-0003.vrt", None, "no known growth"),
    ],
)
def test_a_recording_that_lacks_a_part_does_not_pass(name, keep, gap, tmp_path):
    (path,) = shutil.copytree(FIXTURES / "kfold_py", tmp_path / "run").glob(f"*/{name}")
    data = path.read_bytes()
    path.write_bytes(data[: int(len(data) * keep)]) if keep else path.unlink()
    status, gate, _ = judge(tmp_path / "run", "--fail-on-leak=1g")
    assert status == 2
    assert gap in gate["gaps"][0]


def test_a_missing_rank_does_not_pass(tmp_path):
    folder = shutil.copytree(FIXTURES / "killed_job", tmp_path / "run")
    shutil.rmtree(folder / "vm-13068")
    status, gate, _ = judge(folder, "--fail-on-leak=1g")
    assert (status, gate["gaps"]) == (2, ["Nothing was recorded of rank 1."])


def test_the_last_run_of_a_job_judges_all_its_ranks(tmp_path):
    command = [CLI, "run", "-o", tmp_path / "run", "--fail-on-leak", "--", *stand_in_job(leak=4)]
    ranks = [start(command, {"RANK": rank, "WORLD_SIZE": 2}) for rank in range(2)]
    printed = finish(ranks)
    assert LEAK in [rank.returncode for rank in ranks], printed
    assert printed.count("Leak gate") == [rank.returncode for rank in ranks].count(LEAK)


def test_with_no_folds_what_is_in_use_does_not_count():
    source = """
        import ctypes, sys, torch
        kept = torch.ones(1 << 20)
        if sys.argv[1] == "lose":
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(torch.ones(1 << 19)))
    """
    kept, lost = (
        track([*python(source), how], options=["--fail-on-leak"], check=False)
        for how in ("keep", "lose")
    )
    assert (kept.status, lost.status) == (0, LEAK)
    assert "FAILED: 2.0 MiB leaked" in lost.stderr


def test_one_of_pytorchs_own_snapshots_cannot_be_judged():
    path = save(snapshot(churn(Allocator(), 1)))
    status, gate, _ = judge(path, "--if-incomplete", "warn")
    assert (status, gate["outcome"]) == (2, "incomplete")
    assert "no folds and no holders" in gate["gaps"][0]


def test_a_leak_that_skips_the_last_fold_is_not_called_once():
    source = """
        use(0)
        kept = []
        def train_fold(k):
            kept.append(allocate(64)) if k % 2 == 0 else free(allocate(1))
        for k in range(6):
            train_fold(k)
    """
    run = on_stand_in(source)
    assert "gains 25.6 MiB a fold on average" in run.stderr
    assert "once" not in run.report.text
    assert "FAILED: 192.0 MiB piled up" in judge(run.folder, "--fail-on-leak")[2]


@pytest.mark.parametrize("option", ["--html", "--baseline", "--suppressions"])
def test_an_option_with_no_value_does_not_swallow_the_gate(option):
    assert "its value is missing" in refusal("report", TWO_LEAKS, option, "--fail-on-leak")


def test_a_limit_after_a_space_is_shown_its_equals_sign():
    assert "--fail-on-leak=4MiB" in refusal("report", "--fail-on-leak", "4MiB", TWO_LEAKS)
