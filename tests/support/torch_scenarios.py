"""What must hold for every scenario of tests/host/torch_scenarios.py."""

import json
import sys
from collections.abc import Sequence

from support.paths import ROOT
from support.tracking import MIB, Report
from support.unchanged import run_both_ways


def leaked_bytes(report: Report, device: str) -> int:
    return sum(f["bytes"] for f in report.findings(device) if f["verdict"] == "leaked")


def check_scenarios(device: str, names: Sequence[str], also: str = "retained", **env: str) -> None:
    """`also` is a verdict that the scenario is known to earn."""
    command = [sys.executable, ROOT / "tests/host/torch_scenarios.py", device.split(":")[0], *names]
    plain, tracked, folder = run_both_ways(command, VRAMTRACE_FOLD="run_scenario", **env)
    assert tracked.stdout == plain.stdout, (tracked.stdout, plain.stdout)
    # PyTorch's own lines there have times and pids, so they cannot be compared.
    assert "tracking has stopped" not in tracked.stderr, tracked.stderr

    report = Report("report", folder)
    assert len(report.process["folds"]) == 2 * len(names)
    findings = report.findings(device)
    assert {f["verdict"] for f in findings} <= {"retained", "collectable", also}, report.text
    kept = [f for f in findings if f["holders"] and f["holders"][0][0] == "__main__.kept"]
    assert sum(finding["bytes"] for finding in kept) >= 6 * MIB * len(names), report.text

    if totals := json.loads(tracked.stdout.splitlines()[-1]):
        last = max(folder.glob(f"*-{report.process['pid']}/snapshot-*"))
        final = Report("report", last)
        seen = final.process["devices"][device]
        assert [seen["allocated"], seen["reserved"]] == totals
        # So what was called leaked has outlasted gc.collect() in the untracked run too.
        assert leaked_bytes(final, device) == leaked_bytes(report, device), final.text
