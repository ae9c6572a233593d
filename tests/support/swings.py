"""Trials of varying size on the stand-in driver, of which the program keeps the latest few."""

import sys

from support.stand_in import PRELUDE, stand_in_environment
from support.tracking import Run, python, track

VARIED = [4, 9, 3, 8, 2, 7]

_TRIALS = """
use(0)
recent = []
def train_fold(mib):
    if mib:
        recent.append(allocate(mib))
    if len(recent) > {kept}:
        free(recent.pop(0))
for mib in {sizes}:
    train_fold(mib)
"""


def trials_command(kept: int, sizes: list[int]) -> list[str]:
    script = python(PRELUDE + _TRIALS.format(kept=kept, sizes=sizes))[1]
    return [sys.executable, "-S", str(script)]


def trials(kept: int, sizes: list[int]) -> Run:
    return track(trials_command(kept, sizes), fold="train_fold", env=stand_in_environment())
