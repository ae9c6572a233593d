"""The rows of cost.py that take whole cross-validations: five long folds, and 1,000 short ones."""

import importlib.util
import shutil
import statistics
import sys
import time
from functools import partial
from pathlib import Path

from cost_events import bytes_in
from cost_jobs import Jobs
from cost_processes import PATIENCE, Json, Process, preloaded, report, reported_process, under_run
from cost_results import MIB, NOT_MEASURED, Failure, Interval, Results, met_if
from harness import HERE

WORKER = [sys.executable, str(HERE / "cost_runs_worker.py")]
# A run that needs longer has missed its target by far, and is cut short.
LONGEST_FOLDS, LONGEST_REPORT = 65, 15


def fresh_reports(folds: int, repeats: int, folder: Path) -> Json:
    command = [*WORKER, "resnet", str(folds), "--leak"]
    device = Process(command, folder, preloaded(fold="train_fold")).finish().lines()[0]["device"]
    reports = []
    for index in range(repeats):  # A report saves the names that it finds, so each has a copy.
        shutil.copytree(folder / "run", folder / f"{index}/run")
        reports.append(report(folder / str(index)))
    again = report(folder / "0")
    process = reported_process(folder / "0")
    if len(process["folds"]) != folds or not any(
        finding["verdict"] == "retained" and finding["device"] == device
        for finding in process["findings"]
    ):
        raise Failure(f"the report lacks the {folds} folds, or their leak on {device}")
    return {
        "device": device,
        "seconds": [one.seconds for one in reports],
        "seconds_again": again.seconds,
        "peak_bytes": max(one.peak_bytes for one in reports),
    }


def report_resnet(jobs: Jobs, results: Results) -> None:
    if not importlib.util.find_spec("torchvision"):
        results.note("report-resnet needs torchvision, so it is left out")
        results.judge("report-resnet", "needs torchvision", NOT_MEASURED)
        return
    folds, repeats = (2, 2) if jobs.setting.is_quick else (5, 5)
    run = jobs.start(partial(fresh_reports, folds, repeats), cores=2).result()
    seconds = Interval(statistics.median(run["seconds"]), min(run["seconds"]), max(run["seconds"]))
    table = [
        [f"report, {folds} folds of ResNet-50 on {run['device']}", "s [least, most]", "peak, MiB"],
        ["symbols not yet resolved", f"{seconds:.2f}", f"{run['peak_bytes'] / MIB:.0f}"],
        ["a second time", f"{run['seconds_again']:.2f}", ""],
    ]
    note = f"report-resnet: {repeats} reports, of which the first took {run['seconds'][0]:.2f} s."
    results.part("report-resnet", table, note, run)
    results.judge("report-resnet", f"{seconds:.2f} s", seconds.against(2))


def short_run(folds: int, leaks: bool, is_tracked: bool, folder: Path) -> Json:
    worker = [*WORKER, "brief", str(folds), "--seconds", str(LONGEST_FOLDS), *["--leak"] * leaks]
    # The shell tells the end of the program from the end of `run`, which goes on to report.
    command = ["sh", "-c", """"$@" && date '+{"exited": %s.%N}'""", "sh", *worker]
    process = Process(under_run(command, "--fold", "train_fold") if is_tracked else command, folder)
    deadline = time.monotonic() + PATIENCE
    while len(process.lines()) < 2 and not process.has_ended(0.1) and time.monotonic() < deadline:
        pass
    if len(lines := process.lines()) < 2:
        process.kill()
        raise Failure(f"the folds did not finish {process.last_words()}")
    run = lines[0] | {"exit": lines[1]["exited"] - lines[0]["last_fold_ended"]}
    if not is_tracked:
        return run

    run["report"] = time.time() - lines[1]["exited"] if process.has_ended(LONGEST_REPORT) else None
    process.kill()
    run["run_bytes"] = bytes_in(folder, "run/*/*")
    reported = reported_process(folder)
    run["counted"] = sum(run["device"] in fold["devices"] for fold in reported["folds"])
    run["found_bytes"] = sum(
        finding["bytes"]
        for finding in reported["findings"]
        if finding["verdict"] != "library" and finding["device"] == run["device"]
    )
    return run


def short_folds(jobs: Jobs, results: Results) -> None:
    folds = 10 if jobs.setting.is_quick else 1000
    started = {
        "leaks a little": jobs.start(partial(short_run, folds, True, True), cores=2),
        "clean": jobs.start(partial(short_run, folds, False, True), cores=2),
    }
    base = jobs.start(partial(short_run, min(folds, 40), False, False)).result()
    runs = {name: job.result() for name, job in started.items()}

    header = ["folds", "counted", "training, s", "snapshots, s", "share", "leak found, KiB"]
    table = [[f"short folds on {base['device']}", *header, "run's report, s", "disk, MiB"]]
    for name, run in runs.items():
        between = run["between"] - base["between"] / base["folds"] * run["folds"]
        run["snapshots"] = max(between, 0) + max(run["exit"] - base["exit"], 0)
        run["share"] = run["snapshots"] / (run["snapshots"] + run["training"])
        table.append(
            [
                *(name, str(run["folds"]), str(run["counted"])),
                *(f"{run['training']:.1f}", f"{run['snapshots']:.1f}", f"{run['share']:.1%}"),
                f"{run['found_bytes'] >> 10} of {run['leaked_bytes'] >> 10}",
                f"over {LONGEST_REPORT}" if run["report"] is None else f"{run['report']:.1f}",
                f"{run['run_bytes'] / MIB:.0f}",
            ]
        )
    note = "short-folds: snapshots are all the time added between folds and at exit."
    results.part("short-folds", table, note, runs | {"untracked": base})

    figure = ", ".join(f"{run['share']:.1%} {name.split()[0]}" for name, run in runs.items())
    fewest = min(run["folds"] for run in runs.values())
    is_counted = all(run["counted"] == run["folds"] for run in runs.values())
    figure += f", cut at {fewest}" * (fewest < folds) + ", byte counts lost" * (not is_counted)
    is_cheap = all(run["share"] < 0.1 for run in runs.values())
    results.judge("short-folds", figure, met_if(is_cheap and is_counted and fewest == folds))
