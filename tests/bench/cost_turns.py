"""Takes turns among workers, and estimates from them what each arm adds.

A machine's speed drifts from second to second, and like processes differ by a few percent for as
long as they live. So each worker is compared only with its own untracked partner, whose turn comes
next to its own, and each such pair counts as one sample of the confidence interval.
"""

import random
import statistics
import time
from collections.abc import Callable, Sequence

from cost_arms import OTHER_INSTALL, TRACKED, UNTRACKED, YARDSTICK, Worker
from cost_results import Failure, Interval

FEWEST_ROUNDS = 3


def trimmed_mean(values: Sequence[float]) -> float:
    """Without the highest and the lowest fifth, where the machine's own pauses are."""
    cut = len(values) // 5
    return statistics.fmean(sorted(values)[cut : len(values) - cut])


class Times:
    """One task's seconds, by arm, worker and round."""

    def __init__(self) -> None:
        self.seconds: dict[str, dict[int, list[float]]] = {}

    def add(self, worker: Worker, seconds: float) -> None:
        self.seconds.setdefault(worker.arm, {}).setdefault(worker.index, []).append(seconds)

    def typical(self, arm: str) -> float:
        return statistics.fmean(map(trimmed_mean, self.seconds[arm].values()))

    def _differences(self, arm: str, base_arm: str = UNTRACKED) -> list[list[float]]:
        base = self.seconds.get(base_arm, {})
        return [
            [own - other for own, other in zip(turns, base[index], strict=False)]
            for index, turns in self.seconds.get(arm, {}).items()
            if index in base
        ]

    def added(
        self, arm: str = TRACKED, average: Callable[[Sequence[float]], float] = trimmed_mean
    ) -> Interval:
        if not (pairs := self._differences(arm)):
            raise Failure(f"no worker for {arm} was measured beside an untracked one")
        return Interval.of_mean([average(pair) for pair in pairs])

    def slowdown(self, arm: str = TRACKED) -> Interval:
        return self.added(arm).times(1 / self.typical(UNTRACKED))

    def table(self, title: str, scale: float) -> list[list[str]]:
        rows = [[title, "n", "time [quartiles]", "added [95%]", "of untracked", "untrimmed"]]
        has_yardstick = bool(self._differences(YARDSTICK))
        rows[0].append('of "all"' if has_yardstick else "")
        for arm in sorted(self.seconds, key=lambda arm: (arm != UNTRACKED, arm != TRACKED, arm)):
            turns = [turn for worker in self.seconds[arm].values() for turn in worker]
            low, _, high = statistics.quantiles(turns, n=4) if len(turns) > 1 else turns * 3
            spread = Interval(self.typical(arm), low, high).times(scale)
            row = [arm, str(len(self.seconds[arm])), f"{spread:.2f}"]
            if arm != UNTRACKED and self._differences(arm):
                untrimmed = self.added(arm, statistics.fmean).value / self.typical(UNTRACKED)
                row += [f"{self.added(arm).times(scale):.3f}", f"{self.slowdown(arm):+.1%}"]
                row.append(f"{untrimmed:+.1%}")
                if has_yardstick:
                    row.append(f"{self.added(arm).over(self.added(YARDSTICK)).value:.2f}")
            rows.append(row + [""] * (len(rows[0]) - len(row)))
        if pairs := self._differences(TRACKED, OTHER_INSTALL):
            more = Interval.of_mean([trimmed_mean(pair) for pair in pairs])
            share = more.times(1 / self.typical(UNTRACKED))
            cells = [str(len(pairs)), "", f"{more.times(scale):.3f}", f"{share:+.1%}", "", ""]
            rows.append([f"{TRACKED}, beyond {OTHER_INSTALL}", *cells])
        return rows


def teams_of(workers: Sequence[Worker]) -> list[list[Worker]]:
    """One worker of each arm, as far as the arms go."""
    indices = sorted({worker.index for worker in workers})
    return [[worker for worker in workers if worker.index == index] for index in indices]


def take_turns(
    workers: Sequence[Worker], times: dict[str, Times], seconds: float, warn: Callable[[str], None]
) -> int:
    """Adds to each task's times, and returns the number of rounds. A worker that fails is out."""
    teams = teams_of(workers)
    heats = [(task, team) for task in times for team in teams]

    rounds = 0
    deadline = time.monotonic() + seconds
    while any(teams) and (rounds < FEWEST_ROUNDS or time.monotonic() < deadline):
        rounds += 1
        for task, team in random.sample(heats, len(heats)):
            for worker in random.sample(team, len(team)):
                try:
                    times[task].add(worker, worker.ask("turn", task)["seconds"])
                except Failure as failure:
                    team.remove(worker)
                    warn(str(failure))
    return rounds
