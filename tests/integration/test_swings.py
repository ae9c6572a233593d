"""Growth is the mean gain of what piles up. A level that only goes up and down has none."""

import pytest

from support.gates import LEAK
from support.jobs import finish, start
from support.paths import CLI
from support.stand_in import stand_in_environment
from support.swings import VARIED, trials, trials_command
from support.tracking import MIB, Report, track, vramtrace

MEAN = round(sum(VARIED[1:]) * MIB / len(VARIED[1:]))


def card(run):
    return run.report.process["devices"]["cuda:0"]


def test_a_variable_that_holds_the_last_trial_goes_up_and_down():
    run = trials(1, VARIED)
    assert run.report.text.startswith("No leak.")
    assert card(run)["swing"] == {
        "folds": 5,
        "rises": 3,
        "lowest_bytes": 2 * MIB,
        "highest_bytes": 9 * MIB,
    }
    assert (card(run)["growth_per_fold"], card(run)["forecast"]) == (0, None)
    assert vramtrace("report", run.folder, "--fail-on-leak").returncode == 0


def test_only_a_history_that_keeps_its_oldest_entry_is_told_that_it_piles_up():
    source = f"""
        import collections, torch
        recent = collections.deque(maxlen=3)
        everything = []
        def train_fold(mib):
            for history in recent, everything:
                history.append(torch.empty(mib << 20, dtype=torch.uint8))
        for mib in {VARIED}:
            train_fold(mib)
    """
    findings = track(source, fold="train_fold").report.findings("cpu")
    assert [(f["holders"][0][0], f["bytes_per_fold"], f["rule"]) for f in findings] == [
        ("__main__.everything", MEAN, "growing"),
        ("__main__.recent", 0, "last-fold"),
    ]


def test_a_leak_of_varying_size_still_grows_each_fold():
    run = trials(99, VARIED)
    assert run.report.text.startswith("Leak: cuda:0 gains 5.8 MiB with each fold")
    assert card(run)["swing"] is None
    assert card(run)["forecast"]["bytes_per_fold"] == MEAN


@pytest.mark.parametrize(
    ("sizes", "mean"), [([1, 0, 0, 0, 0, 10], 2), ([1, 10, 0, 10, 0, 10], 6), ([1, 8, 0], 4)]
)
def test_a_leak_in_some_folds_has_one_mean_everywhere(sizes, mean):
    run = trials(99, sizes)
    assert run.report.text.startswith(f"Leak: cuda:0 gains {mean}.0 MiB a fold on average")
    assert (card(run)["growth_per_fold"], card(run)["growth_is_steady"]) == (mean * MIB, False)

    gated = vramtrace("report", run.folder, "--fail-on-leak")
    assert gated.returncode == LEAK
    for text in gated.stdout + gated.stderr, vramtrace("report", run.folder, "--markdown").stdout:
        assert f"+{mean}.0 MiB a fold on average" in text


def test_a_job_does_not_say_each_fold_of_ranks_that_go_up_and_down(tmp_path):
    command = [CLI, "run", "-o", tmp_path, "--fold", "train_fold", "--", *trials_command(1, VARIED)]
    ranks = [
        start(command, {**stand_in_environment(), "RANK": str(rank), "WORLD_SIZE": "2"})
        for rank in range(2)
    ]
    finish(ranks)
    text = Report("report", tmp_path).text
    assert "none grows" in text
    assert "MiB a fold" not in text
