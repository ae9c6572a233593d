"""Runs the gate on a recording."""

import json
from pathlib import Path

from support.paths import ROOT
from support.schema import violations
from support.tracking import Json, vramtrace

LEAK = 23
FIXTURES = ROOT / "tests/fixtures"
# In each of twelve folds, `server.replies` keeps 2 MiB, and serve.cc:18 loses 1 MiB.
TWO_LEAKS = FIXTURES / "short_folds"


def judge(*arguments: str | Path) -> tuple[int, Json, str]:
    """The status of `report`, the `gate` of its JSON, and its standard error."""
    done = vramtrace("report", *arguments, "--json")
    assert done.stdout, done.stderr
    report = json.loads(done.stdout)
    assert violations(report) == []
    return done.returncode, report["gate"], done.stderr


def states(gate: Json) -> dict[str, str]:
    return {finding["id"]: finding["state"] for finding in gate["findings"]}
