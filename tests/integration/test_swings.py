"""Growth is that of the last fold. It is said of each fold only where the folds before agree."""

import pytest

from support.gates import LEAK
from support.jobs import finish, start
from support.paths import CLI
from support.stand_in import stand_in_environment
from support.swings import VARIED, trials, trials_command
from support.tracking import MIB, Report, track, vramtrace


def card(run):
    return run.report.process["devices"]["cuda:0"]


def test_a_variable_that_holds_the_last_trial_goes_up_and_down():
    run = trials(1, VARIED)
    assert run.report.text.startswith(
        "cuda:0 grew by 5.0 MiB in the last fold, but goes up and down between 2.0 MiB and 9.0 MiB."
    )
    assert card(run)["swing"] == {
        "folds": 5,
        "rises": 3,
        "lowest_bytes": 2 * MIB,
        "highest_bytes": 9 * MIB,
    }
    assert (card(run)["growth_per_fold"], card(run)["forecast"]) == (5 * MIB, None)

    gated = vramtrace("report", run.folder, "--fail-on-leak")
    assert gated.returncode == LEAK
    assert "FAILED: 5.0 MiB more in the last fold, over the limit" in gated.stdout + gated.stderr
    for text in gated.stdout + gated.stderr, vramtrace("report", run.folder, "--markdown").stdout:
        assert "+5.0 MiB in the last fold" in text
        assert "each fold" not in text
        assert "MiB a fold" not in text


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
        ("__main__.everything", 7 * MIB, "growing"),
        ("__main__.recent", 4 * MIB, "last-fold"),
    ]


def test_a_leak_of_varying_size_still_grows_each_fold():
    run = trials(99, VARIED)
    assert run.report.text.startswith("cuda:0 grows by 7.0 MiB each fold.\n")
    assert card(run)["swing"] is None
    assert card(run)["forecast"]["bytes_per_fold"] == 7 * MIB


@pytest.mark.parametrize(
    ("sizes", "before", "rate"),
    [
        ([1, 0, 0, 0, 0, 8], "but in none of the 4 before", None),
        ([1, 10, 0, 10, 0, 10], "and in 2 of the 4 before", 6 * MIB),
        ([1, 0, 8], "but not in the one before", None),
    ],
)
def test_a_leak_in_some_folds_says_in_how_many(sizes, before, rate):
    run = trials(99, sizes)
    assert run.report.text.startswith(
        f"cuda:0 grew by {sizes[-1]}.0 MiB in the last fold, {before}.\n"
    )
    assert (card(run)["forecast"] or {}).get("bytes_per_fold") == rate


def test_a_job_does_not_say_each_fold_of_ranks_that_go_up_and_down(tmp_path):
    command = [CLI, "run", "-o", tmp_path, "--fold", "train_fold", "--", *trials_command(1, VARIED)]
    ranks = [
        start(command, {**stand_in_environment(), "RANK": str(rank), "WORLD_SIZE": "2"})
        for rank in range(2)
    ]
    finish(ranks)
    text = Report("report", tmp_path).text
    assert "grew by 5.0 MiB in the last fold, but not in each." in text
    assert "MiB a fold" not in text
