"""Baselines and suppressions that were made with release 0.1.0 still accept the same findings.

v0_1/accepted has NAME.json, which is that release's `report --json`, and NAME.supp, where each
line ends in the ids that it matched. NAME is a fixture, or a run of v0_1/holders.py.
"""

import json
import sys
from pathlib import Path

import pytest

from support.gates import FIXTURES, LEAK
from support.tracking import new_folder, track, vramtrace

PROGRAMS = Path(__file__).parent / "v0_1"
ACCEPTED = PROGRAMS / "accepted"


@pytest.fixture(scope="module", params=sorted(path.stem for path in ACCEPTED.glob("*.json")))
def name(request):
    return request.param


@pytest.fixture(scope="module")
def recording(name):
    if name == "holders":
        return track([sys.executable, PROGRAMS / "holders.py"], fold="train_fold").folder
    return FIXTURES / name


def judged(recording, *options, statuses=(0,)):
    gate = ["--fail-on-leak=0", "--if-incomplete", "warn"]
    done = vramtrace("report", recording, "--json", *gate, *options)
    assert done.returncode in statuses, done.stderr
    return json.loads(done.stdout)["gate"]["findings"]


def ids_in_state(state, recording, *options):
    return {finding["id"] for finding in judged(recording, *options) if finding["state"] == state}


def released_ids(name):
    processes = json.loads((ACCEPTED / f"{name}.json").read_text())["processes"]
    return {finding["id"] for process in processes for finding in process["findings"]}


def test_the_baseline_knows_every_finding(name, recording):
    known = ids_in_state("known", recording, "--baseline", ACCEPTED / f"{name}.json")
    assert known == released_ids(name)


def test_the_suppressions_accept_every_finding(name, recording):
    suppressed = ids_in_state("suppressed", recording, "--suppressions", ACCEPTED / f"{name}.supp")
    assert suppressed == released_ids(name)


def test_each_suppression_matches_what_it_did(name, recording):
    file = new_folder() / "line.supp"
    expected, found = {}, {}
    for line in (ACCEPTED / f"{name}.supp").read_text().splitlines():
        pattern, _, ids = line.partition("  #")
        file.write_text(line)
        expected[pattern] = set(ids.split())
        # As the changelog says, a site may match a finding and accept only a part of it.
        findings = judged(recording, "--suppressions", file, statuses=(0, LEAK))
        found[pattern] = {finding["id"] for finding in findings if finding["suppression"]}
    assert found == expected
