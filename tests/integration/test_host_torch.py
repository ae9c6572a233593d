"""PyTorch computes the same bits under the tracker. tests/gpu has the rest of the scenarios."""

import re
from pathlib import Path

import pytest

from support.glibcs import each_glibc
from support.paths import ROOT
from support.torch_scenarios import check_scenarios
from support.tracking import MIB, python, track
from support.training_scenarios import check_training


def test_results_on_the_cpu_are_unchanged():
    names = ["training", "mixed_precision", "checkpointing", "data_loader", "ddp", "profiler"]
    check_scenarios("cpu", [*names, "shared_between_processes"])


@each_glibc
@pytest.mark.parametrize("scenario", ["ddp", "data_loader"])
def test_training_on_while_snapshots_are_written_gives_the_same_bits(scenario, glibc):
    check_training("cpu", scenario, glibc)


@each_glibc
def test_a_holder_is_found_through_autograds_native_objects(glibc):
    _, script = python("""
        import json, torch
        from glibc_check import require_expected_glibc

        require_expected_glibc()
        losses = []

        def train_fold():
            loss = torch.nn.Linear(512, 1024, bias=False)(torch.randn(8, 512)).sum()
            loss.backward()
            losses.append(loss)

        for _ in range(3):
            train_fold()
        print(json.dumps(open("/proc/self/maps").read().split()))
    """)
    env = {"PYTHONPATH": str(ROOT / "tests/host"), **glibc.env}
    run = track([glibc.python(), script], fold="train_fold", env=env)
    large = [finding for finding in run.report.findings("cpu") if finding["bytes"] >= MIB]
    assert {(f["verdict"], f["holders"][0][0]) for f in large} == {("retained", "__main__.losses")}
    assert sum(finding["bytes"] for finding in large) // MIB == 12, run.report.text

    parts = re.compile(r"/(ld-linux-x86-64|lib(c|dl|m|mvec|pthread|resolv|rt|util))\.so")
    folders = {Path(word).parent for word in run.printed if parts.search(word)}
    assert folders == {glibc.loader.resolve().parent}, "parts of two glibcs are loaded"
