"""On seeded random graphs, what the report predicts is what collecting and cutting really free.

Each tensor's size is its own power of two, so a sum of bytes says exactly which tensors it means.
The programs answer `build SEED`, `collect`, `cut STEP...` and `clear` with the bytes still alive,
which they learn from weak references.
"""

import collections
import contextlib
import os
import subprocess
import sys
from pathlib import Path

import pytest

from support.device import DEVICE
from support.paths import SHIM, program
from support.tracking import Report

SEEDS = range(int(os.environ.get("VRAMTRACE_TEST_SEEDS", "30")))


@contextlib.contextmanager
def subject(command, folder):
    env = {**os.environ, "LD_PRELOAD": str(SHIM), "VRAMTRACE_OUTPUT": str(folder)}
    env["VRAMTRACE_GRAPH_EVERY"] = "1"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([*command, DEVICE], env=env, text=True, **pipes) as process:

        def ask(*words):
            print(*words, sep="\t", file=process.stdin, flush=True)
            answer = process.stdout.readline().strip()
            return answer if words[0] == "snapshot" else int(answer)

        yield ask
    assert process.returncode == 0


def collect_fully(ask):
    return min(ask("collect") for _ in range(4))


def check_one_graph(ask, seed, before, seen):
    live = ask("build", seed)
    report = Report("diff", before, ask("snapshot"), "--all")
    findings = report.findings(DEVICE)
    story = f"seed {seed}\n{report.text}"
    predicted = collections.Counter()
    for finding in findings:
        predicted[finding["verdict"]] += finding["bytes"]
    seen.update(predicted.keys())
    assert (predicted.total(), predicted["unknown"]) == (live, 0), story

    freed_at_once = live - ask("collect")
    if DEVICE == "cpu":
        reclaimable = report.process["devices"]["cpu"]["reclaimable"]
        assert reclaimable["by_gc_and_empty_cache"] == freed_at_once, story
    assert collect_fully(ask) == live - predicted["collectable"], story

    if retained := [finding for finding in findings if finding["verdict"] == "retained"]:
        finding = retained[0]
        for steps, details in zip(finding["holders"], finding["holder_details"], strict=True):
            ask("cut", *steps[: details["cut"] + 1])
        assert finding["bytes"] & ~collect_fully(ask) == finding["bytes_freed_by_cut"], story
        seen["cut"] += finding["bytes_freed_by_cut"] > 0

    ask("clear")
    assert collect_fully(ask) & predicted["leaked"] == predicted["leaked"], story


@pytest.mark.parametrize(
    ("command", "kinds"),
    [
        (lambda: [sys.executable, Path(__file__).parent / "programs/random_graph.py"], 4),
        (lambda: [program("tests/random_graph")], 3),
    ],
    ids=["python", "native"],
)
def test_predicted_bytes_are_what_is_freed(command, kinds, tmp_path):
    seen = collections.Counter()
    with subject(command(), tmp_path) as ask:
        for seed in SEEDS:
            check_one_graph(ask, seed, ask("snapshot"), seen)
    assert len([kind for kind, count in seen.items() if count >= 3]) == kinds, seen
