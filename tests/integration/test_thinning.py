"""A log that fills up is thinned, and loses nothing but old events."""

from support.jobs import stand_in_job
from support.stand_in import on_stand_in
from support.tracking import KIB, MIB, track

LIMIT = ["--max-log", "256k"]


def test_a_killed_run_keeps_its_live_blocks_owners_and_folds_within_the_limit():
    command = stand_in_job(folds=3, leak=2, churn=20_000, stop="kill")
    run = track(command, options=LIMIT, check=False)
    (log,) = run.folder.glob("*/events.vrt*")
    assert log.stat().st_size <= 256 * KIB
    process = run.report.process
    assert [fold["peak_bytes"] for fold in process["folds"]] == [11 * MIB, 13 * MIB]
    live = process["live_at_end"]
    assert (live["devices"]["cuda:0"]["bytes"], live["log_was_full"]) == (14 * MIB, False)
    assert [fold["fold"] for fold in live["open_folds"]] == [2]
    assert {owner["owner"]: owner["bytes"] for owner in live["owners"]}["history"] == 6 * MIB
    assert all(site["site"]["line"] for site in live["sites"])


def test_failures_are_still_counted_and_none_is_judged_against_later_blocks():
    run = on_stand_in(
        """
        use(0)
        kept = allocate(800)
        for _ in range(12_000):
            assert allocate(200) is None
        free(kept)
        for _ in range(20_000):
            free(allocate(2))
        """,
        *LIMIT,
        FAKE_CARD_MIB=1000,
    )
    process = run.report.process
    assert process["oom_count"] == 12_000
    assert 2 <= len(process["ooms"]) <= 8
    assert {oom["working_bytes"] for oom in process["ooms"]} == {800 * MIB}
