"""What --timing costs, and whether it is right: the five programs of examples/timing, in turns.

The part `answers` holds each example's limit against the one that it was written to have, its busy
share against torch.profiler's, and its time against that with the advice taken. The part `cost`
times ResNet-50 and the decoder with and without --timing, and the decoder under torch.profiler.
"""

import argparse
import random
import shutil
import statistics
import sys
import tempfile
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from cost_arms import UNTRACKED, Worker
from cost_processes import Json, kill_all, reported_process, under_run
from cost_results import Failure, met_if
from cost_turns import Times, teams_of
from harness import HERE, describe_machine, print_table

LIMITS = {
    "slow_loader": "input",
    "decoder": "launch",
    "item": "sync",
    "empty_cache": "allocator",
    "resnet": "gpu",
}
TIMING = "--timing"
FULL = "--timing, full"
FIXED = "fixed"
PROFILER = "torch.profiler"
COST_ARMS = {
    "resnet": [UNTRACKED, TIMING],
    "decoder": [UNTRACKED, TIMING, PROFILER],
}
Target = tuple[str, str, str, str]


def start(arm: str, index: int, scratch: Path) -> Worker:
    command = [sys.executable, str(HERE / "timing_worker.py")]
    # A turn makes a model, and the snapshot at a found fold would fall inside it.
    timed = under_run(command, "--timing", "--no-find-folds")
    commands = {
        UNTRACKED: command,
        TIMING: timed,
        FULL: ["env", "VRAMTRACE_TIMING=full", *timed],
        PROFILER: [*command, "--profile"],
    }
    return Worker(arm, index, commands[arm], "cuda", Path(tempfile.mkdtemp(dir=scratch)))


def ask_all(workers: Sequence[Worker], verb: str, example: str) -> None:
    for worker in workers:
        worker.send(verb, example)
    for worker in workers:
        worker.receive()


def times_by_example(worker: Worker, rounds: int) -> dict[str, list[Json]]:
    folds = reported_process(worker.folder)["folds"]
    times = {name: [fold["time"] for fold in folds if fold["name"] == name] for name in LIMITS}
    for example, own in times.items():
        if len(own) != rounds or None in own:
            raise Failure(f"the report lacks the time of a fold of {example}")
    return times


def busy_share(times: Sequence[Json]) -> float:
    return statistics.median(float(time["busy_share"] or 0) for time in times)


def measure_answers(workers: Sequence[Worker], rounds: int) -> list[Target]:
    plain, timed, full, profiled = workers
    turns = {
        UNTRACKED: (plain, "turn"),
        FIXED: (plain, "fixed"),
        TIMING: (timed, "marked"),
        FULL: (full, "marked"),
        PROFILER: (profiled, "busy"),
    }
    answers: defaultdict[tuple[str, str], list[Json]] = defaultdict(list)
    for example in LIMITS:
        ask_all(workers, "prepare", example)
        plain.ask("fixed", example)
        for _ in range(rounds):
            for arm, (worker, verb) in random.sample(list(turns.items()), len(turns)):
                answers[example, arm].append(worker.ask(verb, example))
        ask_all(workers, "release", example)

    ours, ours_in_full = (times_by_example(worker, rounds) for worker in (timed, full))
    lengths = [["seconds a fold", *turns, "speed-up"]]
    shares = [["busy", "limit", TIMING, FULL, PROFILER, UNTRACKED, "GPU's seconds", PROFILER]]
    right, gaps, gaps_in_full, gains = 0, [], [], []
    for example, times in ours.items():
        limits = sorted({str(time["limit"]) for time in times})
        right += limits == [LIMITS[example]]

        seconds = {
            arm: statistics.median(float(one["seconds"]) for one in answers[example, arm])
            for arm in turns
        }
        gain = seconds[UNTRACKED] / seconds[FIXED]
        gains += [gain] if LIMITS[example] != "gpu" else []
        lengths.append([example, *(f"{each:.2f}" for each in seconds.values()), f"{gain:.2f}×"])

        profiles = answers[example, PROFILER]
        busy, in_full, reference = map(busy_share, (times, ours_in_full[example], profiles))
        gaps.append(abs(busy - reference))
        gaps_in_full.append(abs(in_full - reference))
        # Tracing slows a loop of small kernels, which lowers its share but not the GPU's seconds.
        worked = statistics.median(one["wall_seconds"] * (one["busy_share"] or 0) for one in times)
        profiled_work = statistics.median(one["seconds"] * one["busy_share"] for one in profiles)
        untraced = profiled_work / seconds[UNTRACKED]
        shares.append([example, " ".join(limits)])
        shares[-1] += [f"{share:.1%}" for share in (busy, in_full, reference, untraced)]
        shares[-1] += [f"{worked:.3f}", f"{profiled_work:.3f}"]
    print_table(lengths)
    print_table(shares)
    return [
        ("limits", "right in every fold", f"{right} of {len(gaps)}", met_if(right == len(gaps))),
        ("advice", "faster", f"at least {min(gains):.2f}×", met_if(min(gains) > 1)),
        *(
            (f"busy share, {arm}", "within 5 points", f"{100 * gap:.1f}", met_if(gap <= 0.05))
            for arm, gap in ((TIMING, max(gaps)), (FULL, max(gaps_in_full)))
        ),
    ]


def measure_cost(workers: Sequence[Worker], example: str, rounds: int) -> list[Target]:
    workers = [worker for worker in workers if worker.arm in COST_ARMS[example]]
    times = Times()
    # A card holds only a few ResNets at once.
    for shift in teams_of(workers) if example == "resnet" else [workers]:
        ask_all(shift, "prepare", example)
        for team in teams_of(shift) * rounds:
            for worker in random.sample(team, len(team)):
                times.add(worker, worker.ask("turn", example)["seconds"])
        ask_all(shift, "release", example)
    print_table(times.table(f"{example}, ms a fold", 1e3))
    cost = times.slowdown(TIMING)
    if example == "resnet":
        return [("cost on ResNet-50", "under 3%", f"{cost:+.1%}", cost.against(0.03))]
    share = times.added(TIMING).over(times.added(PROFILER))
    return [
        ("cost on the decoder", "under 1 of torch.profiler's", f"{share:.2f}", share.against(1))
    ]


def run(options: argparse.Namespace, scratch: Path) -> None:
    arms = COST_ARMS["decoder"] if "cost" in options.only else []
    costed = [start(arm, index, scratch) for index in range(options.workers) for arm in arms]
    arms = [UNTRACKED, TIMING, FULL, UNTRACKED] if "answers" in options.only else []
    asked = [start(arm, 0, scratch) for arm in arms]
    has_gpu, machine = describe_machine()
    print(machine, flush=True)
    for worker in costed + asked:
        worker.receive()

    targets = []
    if asked:
        targets += measure_answers(asked, options.rounds)
        if options.keep:
            shutil.copytree(asked[1].folder / "run", options.keep)
    for worker in asked:
        worker.dismiss()
        worker.wait_until_gone()
    for example in COST_ARMS if costed else []:
        targets += measure_cost(costed, example, options.rounds)
    if has_gpu:
        print_table([("", "must reach", "figure", "verdict"), *targets])
    else:
        print("\nWith no GPU, these figures only show that the benchmark works.")


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parts = ["answers", "cost"]
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    parser.add_argument("--workers", type=positive, default=4, help="for each arm of `cost`")
    parser.add_argument("--rounds", type=positive, default=3, help="the turns of each worker")
    parser.add_argument("--keep", type=Path, help="a new folder for the recording of `answers`")
    options = parser.parse_args()
    if options.keep and options.keep.exists():
        parser.error(f"{options.keep} exists")
    with tempfile.TemporaryDirectory(prefix="vramtrace-bench-") as scratch:
        try:
            run(options, Path(scratch))
        except Failure as failure:
            sys.exit(f"FAILED: {failure}")
        finally:
            kill_all()


if __name__ == "__main__":
    main()
