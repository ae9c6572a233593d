"""Recordings from a real card open on any machine, without the binaries that made them."""

import pytest

from support.paths import ROOT
from support.tracking import MIB, Report, lines_in

FIXTURES = ROOT / "tests/fixtures"
MODEL = 5_297_664  # The example's weights and gradients, and one loss.


@pytest.mark.parametrize(
    ("name", "source", "line", "cached"),
    [("kfold_cc", "kfold.cc", 63, 2 * MIB), ("kfold_py", "kfold.py", 72, 24 * MIB)],
)
def test_the_first_example(name, source, line, cached):
    report = Report("report", FIXTURES / name)
    (finding,) = report.findings("cuda:0")
    device = report.process["devices"]["cuda:0"]

    assert (finding["bytes"], finding["bytes_per_fold"]) == (5 * MODEL, MODEL)
    assert (finding["verdict"], finding["owner"]) == ("retained", "Net")
    assert finding["holders"][0][:3] == ["main(): fold_losses", "[*]", "Tensor.grad_fn"]
    assert lines_in(finding, source)[0] == line
    assert {f["what"] for f in report.library("cuda:0")} == {"cuBLAS handles", "cuBLAS workspaces"}
    assert (device["allocated"], device["reclaimable"]["by_empty_cache"]) == (95_165_952, cached)
    assert report.text.startswith("cuda:0 grows by 5.1 MiB each fold.\n")


def test_a_missing_free_and_the_diff_of_two_of_its_folds():
    snapshots = sorted(FIXTURES.glob("missing_free/*/fold-*.vrt"))
    (finding,) = Report("diff", snapshots[0], snapshots[2]).findings("cuda:0")

    assert (finding["bytes"], finding["bytes_per_fold"]) == (32 * MIB, 16 * MIB)
    assert (finding["verdict"], finding["rule"]) == ("leaked", "missing-free")
    assert lines_in(finding, "missing_free.cu")[0] == 32
