"""What must hold for every scenario of tests/host/torch_scenarios.py."""

import json
import sys
from collections.abc import Sequence

from support.paths import ROOT
from support.tracking import MIB, Report
from support.unchanged import run_both_ways


def check_scenarios(device: str, names: Sequence[str], **env: str) -> None:
    command = [sys.executable, ROOT / "tests/host/torch_scenarios.py", device.split(":")[0], *names]
    plain, tracked, folder = run_both_ways(command, VRAMTRACE_FOLD="run_scenario", **env)
    assert tracked.stdout == plain.stdout, (tracked.stdout, plain.stdout)
    # PyTorch's own lines there have times and pids, so they cannot be compared.
    assert "tracking has stopped" not in tracked.stderr, tracked.stderr

    report = Report("report", folder)
    assert len(report.process["folds"]) == 2 * len(names)
    findings = report.findings(device)
    assert {f["verdict"] for f in findings} <= {"retained", "collectable"}, report.text
    kept = [f for f in findings if f["holders"][0][0] == "__main__.kept"]
    assert sum(finding["bytes"] for finding in kept) >= 6 * MIB * len(names), report.text

    if totals := json.loads(tracked.stdout.splitlines()[-1]):
        last = max(folder.glob(f"*-{report.process['pid']}/snapshot-*"))
        seen = Report("report", last).process["devices"][device]
        assert [seen["allocated"], seen["reserved"]] == totals
