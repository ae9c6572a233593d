"""Each example leaks as it says, and its fix works. They use the GPU if there is one."""

import re
import sys

import pytest

from support.device import DEVICE
from support.paths import EXAMPLES, program
from support.tracking import MIB, execute, line_of, lines_in, python, track

KFOLD_PARAMETERS = (128 + 1) * 1024 + (1024 + 1) * 512 + (512 + 1) * 10
KFOLD_BYTES = 2 * 4 * KFOLD_PARAMETERS  # Weights and gradients, as floats.
CYCLE_BYTES = 2 * 4 * (1024 + 1) * 1024

# In some releases, such as 2.6 and 2.8, torch.save leaves what it saved in a reference cycle.
SAVE_LEAVES_GARBAGE = """
import gc, io, torch, weakref
gc.disable()
tensor = torch.ones(4)
storage = weakref.ref(tensor.untyped_storage())
torch.save(tensor, io.BytesIO())
del tensor
print(storage() is not None)
"""


def track_kfold(source, *arguments):
    if source == "kfold.cc":
        return track([program("examples/kfold"), *arguments])
    return track([sys.executable, EXAMPLES / source, *arguments], fold="train_fold")


@pytest.mark.parametrize("source", ["kfold.cc", "kfold.py"])
def test_kfold_learns_and_keeps_each_model(source):
    run = track_kfold(source)

    folds = re.findall(r"validation accuracy ([\d.]+)%, reloads (\d+)", run.stdout)
    assert len(folds) == 5
    assert all(float(accuracy) > 80 for accuracy, _ in folds), "chance is 10%"
    assert any(int(reloads) > 0 for _, reloads in folds)

    report = run.report
    assert len(report.process["folds"]) == 5
    # The GPU's allocator may hand out a block that is up to 1 MiB larger than was asked for.
    slack = 4096 if DEVICE == "cpu" else 2 * MIB
    assert KFOLD_BYTES <= report.growth(DEVICE) <= KFOLD_BYTES + slack, report.text
    assert report.surviving(DEVICE) >= 5 * KFOLD_BYTES, report.text
    assert lines_in(report.findings(DEVICE)[0], source), report.text
    assert f"{source}:" in run.stderr
    assert "weight" in report.findings(DEVICE)[0]["largest_blocks"][0]["name"], report.text


@pytest.mark.parametrize("source", ["kfold.cc", "kfold.py"])
def test_fixed_kfold_does_not_grow(source):
    report = track_kfold(source, "--fixed").report
    assert len(report.process["folds"]) == 5
    findings = report.findings(DEVICE)
    if source == "kfold.py" and execute(python(SAVE_LEAVES_GARBAGE)).stdout == "True\n":
        assert all(f["verdict"] == "collectable" for f in findings), report.text
        assert all("PyTorchPickler" in str(f["holders"]) for f in findings), report.text
    else:
        assert (report.growth(DEVICE), findings) == (0, []), report.text


def test_native_cycle_reports_on_itself():
    done = execute([program("examples/cycle")])
    assert done.returncode == 0, done.stderr
    assert f"{3 * CYCLE_BYTES} bytes outlive the folds" in done.stdout, done.stderr
    assert "cycle.cc:" in done.stderr
    assert "student" in done.stderr

    reclaimed = int(re.search(r"(\d+) bytes reclaimed", done.stdout)[1])
    assert (reclaimed > 0) == (DEVICE != "cpu"), "only the GPU's allocator has a cache"


def test_fixed_native_cycle_leaves_nothing():
    run = track([program("examples/cycle"), "--fixed"])
    assert run.stdout.startswith("0 bytes outlive the folds"), run.stderr
    assert run.report.growth(DEVICE) == 0, run.report.text


def test_python_cycle_keeps_the_model():
    source = EXAMPLES / "cycle.py"
    report = track([sys.executable, source], fold="train_fold").report
    # The collector may have run since the earlier folds, but not since the last.
    assert report.surviving(DEVICE) >= CYCLE_BYTES, report.text
    assert line_of(source, "Trainer().fit()") in lines_in(report.findings(DEVICE)[0], "cycle.py")


def test_fixed_python_cycle_leaves_nothing():
    report = track([sys.executable, EXAMPLES / "cycle.py", "--fixed"], fold="train_fold").report
    assert len(report.process["folds"]) == 3
    assert report.growth(DEVICE) == 0, report.text
    assert report.findings(DEVICE) == [], report.text
