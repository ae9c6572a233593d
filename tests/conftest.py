"""Skips the tests marked `gpu` without a card, and lets CTest see a file that was all skipped."""

import os

import pytest

from support.device import HAS_GPU

# Tests run side by side, and OpenMP's spinning threads slow each other down many times over.
os.environ.setdefault("OMP_NUM_THREADS", "1")


def pytest_collection_modifyitems(items):
    for item in items:
        if item.get_closest_marker("gpu") and not HAS_GPU:
            item.add_marker(pytest.mark.skip(reason="no GPU"))


def pytest_sessionfinish(session, exitstatus):
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    outcomes = reporter.stats if reporter else {}
    if exitstatus == pytest.ExitCode.OK and "skipped" in outcomes and "passed" not in outcomes:
        session.exitstatus = pytest.ExitCode.NO_TESTS_COLLECTED
