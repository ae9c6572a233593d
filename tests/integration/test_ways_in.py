"""Tracking without the CLI: by a preload, and by linking alone."""

import json
from pathlib import Path

import pytest

from support.device import DEVICE
from support.paths import SHIM, program
from support.tracking import MIB, Report, execute, line_of, python


def test_a_preload_and_two_variables_are_enough(tmp_path):
    source = """
        import torch

        kept = []
        def train_fold():
            kept.append(torch.empty(2 << 20, dtype=torch.uint8))

        for _ in range(3):
            train_fold()
    """
    folder = tmp_path / "run"
    variables = {"VRAMTRACE_OUTPUT": str(folder), "VRAMTRACE_FOLD": "train_fold"}
    done = execute(python(source), {"LD_PRELOAD": str(SHIM), **variables})
    assert (done.returncode, done.stdout) == (0, "")
    (forecast,) = done.stderr.splitlines()
    assert forecast.startswith("vramtrace: each fold leaves 2.0 MiB more on cpu")

    report = Report("report", folder)
    assert report.process["complete"]
    assert len(report.process["folds"]) == 3
    assert (report.surviving("cpu"), report.growth("cpu")) == (6 * MIB, 2 * MIB), report.text


@pytest.mark.parametrize("name", ["linked_before_torch", "linked_after_torch"])
def test_linking_is_enough_in_either_order(name, tmp_path):
    done = execute([program(f"tests/{name}")], {"VRAMTRACE_OUTPUT": str(tmp_path / "run")})
    assert done.returncode == 0, done.stderr

    analysis = json.loads(done.stdout)
    line = line_of(Path(__file__).parent / "programs/linked.cc", "kept.push_back")
    assert analysis.pop("site").endswith(f"linked.cc:{line}")
    assert analysis == {"surviving": 9 * MIB, "growth": 3 * MIB, "device": DEVICE}

    report = Report("report", tmp_path / "run")
    assert [fold["name"] for fold in report.process["folds"]] == ["fold 0", "fold 1", "fold 2"]
    assert report.surviving(DEVICE) == analysis["surviving"]


def test_behind_another_malloc_pythons_holders_are_still_found(tmp_path):
    source = "import torch\nkept = [torch.ones(1 << 18)]"
    env = {"LD_PRELOAD": f"libc.so.6:{SHIM}", "VRAMTRACE_OUTPUT": str(tmp_path / "run")}
    assert execute(python(source), env).returncode == 0
    (finding,) = Report("report", tmp_path / "run").findings("cpu")
    assert (finding["verdict"], finding["holders"][0][0]) == ("retained", "__main__.kept")
