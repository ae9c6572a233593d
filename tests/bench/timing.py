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
        PROFILER: [*command, "--profile"],
    }
    return Worker(arm, index, commands[arm], "cuda", Path(tempfile.mkdtemp(dir=scratch)))


def ask_all(workers: Sequence[Worker], verb: str, example: str) -> None:
    for worker in workers:
        worker.send(verb, example)
    for worker in workers:
        worker.receive()


def measure_answers(workers: Sequence[Worker], examples: list[str], rounds: int) -> list[Target]:
    plain, timed, profiled = workers
    turns = [(plain, "turn"), (plain, "fixed"), (timed, "marked"), (profiled, "busy")]
    answers: defaultdict[tuple[str, str], list[Json]] = defaultdict(list)
    for example in examples:
        ask_all(workers, "prepare", example)
        plain.ask("fixed", example)
        for _ in range(rounds):
            for worker, verb in random.sample(turns, len(turns)):
                answers[example, verb].append(worker.ask(verb, example))
        ask_all(workers, "release", example)

    def median(example: str, verb: str, key: str = "seconds") -> float:
        return statistics.median(float(answer[key]) for answer in answers[example, verb])

    folds = reported_process(timed.folder)["folds"]
    rows = [["example", "limit", "busy", "by torch.profiler", "speed-up"]]
    rows[0] += ["seconds", "fixed", TIMING, "profiler, GPU only"]
    rows[0] += ["GPU's seconds", "by torch.profiler"]
    right, gaps, gains = 0, [], []
    for example in examples:
        times = [fold["time"] for fold in folds if fold["name"] == example]
        if len(times) != rounds or None in times:
            raise Failure(f"the report lacks the time of a fold of {example}")
        limits = sorted({str(time["limit"]) for time in times})
        right += limits == [LIMITS[example]]
        busy = statistics.median(time["busy_share"] or 0 for time in times)
        reference = median(example, "busy", "busy_share")
        gaps.append(abs(busy - reference))
        before, after = median(example, "turn"), median(example, "fixed")
        gains += [before / after] if LIMITS[example] != "gpu" else []
        rows.append([example, " ".join(limits), f"{busy:.1%}", f"{reference:.1%}"])
        rows[-1] += [f"{before / after:.2f}×", *(f"{median(example, v):.2f}" for _, v in turns)]
        # The profiler slows a loop of small kernels, which lowers its share but not these.
        worked = (time["wall_seconds"] * (time["busy_share"] or 0) for time in times)
        profiled_work = (one["seconds"] * one["busy_share"] for one in answers[example, "busy"])
        rows[-1] += [f"{statistics.median(each):.3f}" for each in (worked, profiled_work)]
    print_table(rows)
    return [
        ("limits", "right in every fold", f"{right} of {len(gaps)}", met_if(right == len(gaps))),
        ("advice", "faster", f"at least {min(gains):.2f}×", met_if(min(gains) > 1)),
        ("busy share", "within 5 points", f"{100 * max(gaps):.1f}", met_if(max(gaps) <= 0.05)),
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
    arms = [UNTRACKED, TIMING, UNTRACKED] if "answers" in options.only else []
    asked = [start(arm, 0, scratch) for arm in arms]
    has_gpu, machine = describe_machine()
    print(machine, flush=True)
    for worker in costed + asked:
        worker.receive()

    targets = []
    if asked:
        targets += measure_answers(asked, list(LIMITS), options.rounds)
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
