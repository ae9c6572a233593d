"""The rows of cost.py that take millions of events: memory, disk, and the time of `report`."""

import contextlib
import signal
from functools import partial
from pathlib import Path

from cost_jobs import Jobs
from cost_processes import (
    PATIENCE,
    Json,
    Process,
    blocks_before,
    preloaded,
    report,
    reported_process,
)
from cost_programs import program
from cost_results import MIB, Failure, Results, met_if

ENDINGS = {"exit": "finished", "kill": "killed"}
LINEAR = 12.5  # Ten times as much, and a quarter for noise.


def most_events(jobs: Jobs) -> int:
    return 1_000_000 if jobs.setting.is_quick else 100_000_000


def start_driver(
    folder: Path, mode: str, count: int, ending: str, variables: dict[str, str]
) -> Process:
    return Process([program("events"), mode, str(count), ending], folder, variables)


def finish_driver(driver: Process, ending: str) -> list[Json]:
    return driver.finish(-signal.SIGKILL if ending == "kill" else 0).lines()


def check_all_seen(folder: Path, blocks: int) -> None:
    seen = max(map(blocks_before, folder.glob("run/*/fold-*.vrt")), default=0)
    if seen < blocks:
        raise Failure(f"the tracker saw {seen:,} of {blocks:,} allocations")


def reported_live_bytes(process: Json) -> int | None:
    at_end = process["live_at_end"]
    devices, field = (at_end["devices"], "bytes") if at_end else (process["devices"], "allocated")
    live: int | None = devices.get("cpu", {}).get(field)
    return live


def added_memory(mode: str, count: int, folder: Path) -> list[Json]:
    """What the tracker adds at each of the driver's samples, now and at the peak so far."""
    *plain, _ = finish_driver(start_driver(folder, mode, count, "exit", {}), "exit")
    *tracked, _ = finish_driver(start_driver(folder, mode, count, "exit", preloaded()), "exit")
    check_all_seen(folder, count if mode == "grow" else count // 2)
    return [
        {"count": own["count"]} | {name: own[name] - base[name] for name in ("resident", "peak")}
        for own, base in zip(tracked, plain, strict=True)
    ]


def memory(jobs: Jobs, results: Results) -> None:
    blocks = 100_000 if jobs.setting.is_quick else 1_000_000
    growing = jobs.start(partial(added_memory, "grow", blocks))
    churn = jobs.start(partial(added_memory, "churn", most_events(jobs))).result()
    grow = growing.result()

    def allowed(live: int) -> int:
        return 64 * MIB + 128 * live

    table = [["the tracker's memory, MiB", "added", "at its peak so far", "allowed"]]
    shown = [(grow[i], f"{grow[i]['count']:,} live blocks", grow[i]["count"]) for i in (0, 10, 50)]
    shown.append((grow[-1], f"{blocks:,} live blocks", blocks))
    shown += [(churn[i], f"{churn[i]['count']:,} events", 10_000) for i in (9, 49, -1)]
    for sample, name, live in shown:
        sizes = sample["resident"], sample["peak"], allowed(live)
        table.append([name, *(f"{size / MIB:.1f}" for size in sizes)])
    note = (
        "memory: events come with 10,000 blocks live. The bytes for a block are the worst from "
        f"{blocks // 2:,} blocks on. A snapshot's own memory is not counted."
    )
    results.part("memory", table, note, {"grow": grow, "churn": churn})

    # A table that doubles is at its worst as it does, which only the peak catches.
    is_within = all(sample["peak"] < allowed(sample["count"]) for sample in grow)
    is_within &= churn[-1]["peak"] < allowed(10_000)
    fixed = grow[0]["peak"]
    each = max((sample["peak"] - fixed) / sample["count"] for sample in grow[len(grow) // 2 :])
    rise = churn[-1]["peak"] - churn[len(churn) // 2]["peak"]
    figure = f"{fixed / MIB:.0f} MiB + {each:.0f} B, {rise / MIB:+.1f} MiB in 2nd half"
    results.judge("memory", figure, met_if(is_within and each <= 128 and rise < MIB))


def bytes_in(folder: Path, pattern: str) -> int:
    total = 0
    for path in folder.glob(pattern):
        with contextlib.suppress(FileNotFoundError):
            total += path.stat().st_size
    return total


def bounded_run(events: int, limit: int | None, ending: str, folder: Path) -> Json:
    variables = preloaded(max_log=str(limit)) if limit else preloaded()
    driver = start_driver(folder, "churn", events, ending, variables)
    most = 0
    for _ in range(PATIENCE * 50):
        has_ended = driver.has_ended(0.02)
        most = max(most, bytes_in(folder, "run/*/*"))
        if has_ended:
            break
    truth = finish_driver(driver, ending)[-1]
    snapshots = bytes_in(folder, "run/*/fold-*.vrt")
    process = reported_process(folder)
    peak = max((fold["peak_bytes"] for fold in process["folds"]), default=None)
    return {
        "events": events,
        "ending": ENDINGS[ending],
        "limit": limit or 1024 * MIB,
        "most_bytes": most,
        "snapshot_bytes": snapshots,
        "has_live_blocks": reported_live_bytes(process) == truth["live_bytes"],
        # Reports give the peaks of folds that have ended.
        "has_peak": peak == truth["peak_bytes"] if ending == "exit" else None,
    }


def disk(jobs: Jobs, results: Results) -> None:
    events = most_events(jobs)
    small = (events // 2, 4 * MIB) if jobs.setting.is_quick else (events // 10, 16 * MIB)
    plans = [(events, None, "exit"), (*small, "exit"), (*small, "kill")]
    runs = [job.result() for job in [jobs.start(partial(bounded_run, *plan)) for plan in plans]]

    kept = {True: "kept", False: "LOST", None: ""}
    table = [["disk, MiB", "--max-log", "most on disk", "snapshots", "live blocks", "peak"]]
    for run in runs:
        sizes = (f"{run[name] / MIB:.1f}" for name in ("limit", "most_bytes", "snapshot_bytes"))
        name = f"{run['events']:,} events, {run['ending']}"
        table.append([name, *sizes, kept[run["has_live_blocks"]], kept[run["has_peak"]]])
    note = "disk: the run's peak and its last block come after the log has reached its bound."
    results.part("disk", table, note, runs)

    share = max((run["most_bytes"] - run["snapshot_bytes"]) / run["limit"] for run in runs)
    lost = [run["ending"] for run in runs if False in (run["has_live_blocks"], run["has_peak"])]
    figure = f"{share:.2f} of the bound, " + (f"loses when {lost[0]}" if lost else "nothing lost")
    results.judge("disk", figure, met_if(round(share, 2) <= 1 and not lost))


def report_on(events: int, ending: str, folder: Path) -> Json:
    driver = start_driver(folder, "churn", events, ending, preloaded(max_log="1TiB"))
    truth = finish_driver(driver, ending)[-1]
    reports = [report(folder)]
    while len(reports) < 3 and sum(one.seconds for one in reports) < 5:
        reports.append(report(folder))
    seconds = [one.seconds for one in reports]
    peak = max(one.peak_bytes for one in reports)
    if (live := reported_live_bytes(reported_process(folder))) != truth["live_bytes"]:
        raise Failure(f"the report has {live} bytes live, and the program {truth['live_bytes']}")
    return {"seconds": seconds, "peak_bytes": peak, "run_bytes": bytes_in(folder, "run/*/*")}


def report_events(jobs: Jobs, results: Results) -> None:
    many, few = most_events(jobs), most_events(jobs) // 10
    plans = [(events, ending) for events in (few, many) for ending in ENDINGS]
    started = {plan: jobs.start(partial(report_on, *plan)) for plan in plans}
    runs = {plan: job.result() for plan, job in started.items()}

    table = [["report, on one core", "recording, MiB", "fastest, s", "slowest, s", "peak, MiB"]]
    for (events, ending), run in runs.items():
        cells = [f"{run['run_bytes'] / MIB:.0f}", *(f"{f(run['seconds']):.2f}" for f in (min, max))]
        name = f"{events:,} events, {ENDINGS[ending]}"
        table.append([name, *cells, f"{run['peak_bytes'] / MIB:.0f}"])
    note = (
        "report-events: the log is unbounded, so it has every event, and it is in the page cache."
    )
    data = [{"events": plan[0], "ending": plan[1]} | run for plan, run in runs.items()]
    results.part("report-events", table, note, data)

    seconds = max(max(runs[few, ending]["seconds"]) for ending in ENDINGS)
    peak = max(runs[few, ending]["peak_bytes"] for ending in ENDINGS)
    growth = max(
        max(min(big["seconds"]) / min(small["seconds"]), big["peak_bytes"] / small["peak_bytes"])
        for small, big in ((runs[few, ending], runs[many, ending]) for ending in ENDINGS)
    )
    figure = f"{seconds:.2f} s, {peak / MIB:.0f} MiB, {growth:.1f}× for 10×"
    is_met = seconds < 5 and peak < 1024 * MIB and growth <= LINEAR
    results.judge("report-events", figure, met_if(is_met))
