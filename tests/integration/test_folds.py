"""Where --fold and --fold-range put a fold's two ends."""

import pytest

from support.device import TORCH_HAS_CUDA
from support.tracking import MIB, track

# The local is 5 MiB and the result 1 MiB, so the figures tell which of them a snapshot saw.
DEFINITIONS = """
import functools
import torch

def passing_through(function):
    @functools.wraps(function)
    def wrapper(*arguments):
        result = function(*arguments)
        return result
    return wrapper

{decorator}
def train_fold(fail=False):
    local = torch.empty(5 << 20, dtype=torch.uint8)
    if fail:
        raise ValueError("diverged")
    return torch.empty(1 << 20, dtype=torch.uint8)

kept = []
"""


def three_folds(call, decorator=""):
    source = DEFINITIONS.format(decorator=decorator) + f"for _ in range(3):\n    {call}\n"
    run = track(source, fold="train_fold")
    assert len(run.report.process["folds"]) == 3, run.report.text
    return run


@pytest.mark.parametrize("decorator", ["", "@passing_through"])
def test_a_dropped_result_does_not_survive(decorator):
    report = three_folds("train_fold()", decorator).report
    assert report.findings("cpu") == [], report.text


@pytest.mark.parametrize("decorator", ["", "@passing_through"])
def test_a_kept_result_survives_and_the_locals_do_not(decorator):
    report = three_folds("kept.append(train_fold())", decorator).report
    assert (report.surviving("cpu"), report.growth("cpu")) == (3 * MIB, MIB), report.text
    peaks = [fold["peak_bytes"] for fold in report.process["folds"]]
    assert peaks == [6 * MIB, 7 * MIB, 8 * MIB]


def test_a_fold_that_raises_ends_once_the_exception_is_handled():
    run = three_folds("try: train_fold(True)\n    except ValueError as error: print(error)")
    assert run.stdout == "diverged\n" * 3
    assert run.report.findings("cpu") == [], run.report.text


def test_an_uncaught_exception_ends_the_fold_and_the_program_as_usual():
    source = DEFINITIONS.format(decorator="") + "train_fold()\ntrain_fold(True)\n"
    run = track(source, fold="train_fold", check=False)
    assert run.status == 1
    assert "ValueError: diverged" in run.stderr
    assert len(run.report.process["folds"]) == 2


def test_a_function_that_never_matched_is_named():
    run = track(DEFINITIONS.format(decorator="") + "kept.append(train_fold())", fold="trian_fold")
    for text in (run.stderr, run.report.text):
        assert any("trian_fold" in line and "never" in line for line in text.splitlines()), text


@pytest.mark.skipif(not TORCH_HAS_CUDA, reason="this torch has no NVTX")
def test_only_the_matching_nvtx_ranges_are_folds():
    source = """
        import torch
        from torch.cuda import nvtx

        with nvtx.range("loading"):
            data = torch.empty(7 << 20, dtype=torch.uint8)
        kept = []
        for k in range(3):
            with nvtx.range(f"trial {k}"):
                with nvtx.range("forward"):
                    scratch = torch.empty(5 << 20, dtype=torch.uint8)
                kept.append(torch.empty(1 << 20, dtype=torch.uint8))
                del scratch
    """
    report = track(source, fold_range="trial *").report
    assert [fold["name"] for fold in report.process["folds"]] == ["trial 0", "trial 1", "trial 2"]
    assert (report.surviving("cpu"), report.growth("cpu")) == (3 * MIB, MIB), report.text


@pytest.mark.parametrize(
    "driver",
    [
        "def main(*args, **kwargs):\n    kept = []\n    for k in range(3): train_fold(kept)",
        "def main():\n    kept = []\n    list(map(train_fold, [kept] * 3))",
    ],
    ids=["variadic", "last statement"],
)
def test_the_last_fold_ends_before_its_callers_locals_go(driver):
    source = "import torch\ndef train_fold(kept): kept.append(torch.ones(1 << 18))\n"
    run = track(f"{source}{driver}\nmain()", fold="train_fold")
    assert (run.report.growth("cpu"), run.report.surviving("cpu")) == (MIB, 3 * MIB)


def test_deep_recursion_and_the_programs_own_tracer_are_undisturbed():
    source = """
        import json, sys, threading

        def train_fold(depth):
            return 0 if depth == 0 else 1 + train_fold(depth - 1)

        def tracer(frame, event, argument):
            lines.append(frame.f_code.co_name == "main" and event == "line")
            return tracer

        def main():
            depth = train_fold(900)
            return depth

        lines = []
        threading.Thread(target=threading.Event().wait, daemon=True).start()
        sys.settrace(tracer)
        print(json.dumps([main(), sum(lines), sys.gettrace() is tracer]))
    """
    run = track(source, fold="train_fold")
    assert run.printed == [900, 2, True]
    assert len(run.report.process["folds"]) == 1
