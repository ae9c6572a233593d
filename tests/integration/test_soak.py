"""A few seconds of `tools/dev soak`, so that its checks hold at every change."""

import sys

from support.paths import ROOT
from support.tracking import execute


def test_totals_match_the_allocators_after_threads_forks_and_snapshots():
    done = execute([sys.executable, ROOT / "tests/host/soak.py", "--minutes=0.1", "--checks=2"])
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.count("totals match") == 2
