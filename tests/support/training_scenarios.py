"""What must hold for every scenario of tests/host/training_scenarios.py."""

import shutil

from support.glibcs import OWN_GLIBC, Glibc
from support.paths import ROOT
from support.tracking import MIB, Report, new_folder
from support.unchanged import run_both_ways

SCRIPT = ROOT / "tests/host/training_scenarios.py"


def check_training(device: str, name: str, glibc: Glibc = OWN_GLIBC) -> None:
    command = [glibc.python(), SCRIPT, device.split(":")[0], name]
    plain, tracked, folder = run_both_ways(command, VRAMTRACE_GRAPH_EVERY="1", **glibc.env)
    assert tracked.stdout == plain.stdout, (tracked.stdout, plain.stdout)
    # PyTorch's own lines there have times and pids, so they cannot be compared.
    assert "tracking has stopped" not in tracked.stderr, tracked.stderr

    pid = Report("report", folder).process["pid"]
    snapshots = sorted(folder.glob(f"*-{pid}/fold-*.vrt"))
    assert len(snapshots) == int(tracked.stdout.split()[-1])
    for snapshot in snapshots:
        # Away from the others, a snapshot with no holder graph cannot borrow theirs.
        report = Report("report", shutil.copy(snapshot, new_folder()))
        findings = report.findings(device)
        assert "leaked" not in {finding["verdict"] for finding in findings}, report.text
        kept = [f for f in findings if f["holders"] and f["holders"][0][0] == "__main__.kept"]
        assert [(f["verdict"], f["bytes"]) for f in kept] == [("retained", 3 * MIB)], report.text
