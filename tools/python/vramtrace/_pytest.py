"""Fails a test that leaves memory behind. pytest_vramtrace.py registers it."""

import gc
from collections.abc import Iterator
from typing import Any

import pytest
from _pytest.runner import runtestprotocol

from vramtrace import _process
from vramtrace._report import Finding
from vramtrace._shim import Error, encode
from vramtrace._unit import Unit, format_size, parse_size

_MOST_COLLECTIONS = 4  # Freeing one cycle may turn another into garbage.


def _drop_pytests_references(item: pytest.Item) -> None:
    """What pytest keeps of a test that has finished: its instance, and the logs that it caught."""
    if vars(item).get("_instance") is not None:
        del vars(item)["_instance"]
        vars(item)["_obj"] = None  # pytest makes both again if they are needed.
    logging = item.config.pluginmanager.get_plugin("logging-plugin")
    for name in ("caplog_handler", "report_handler"):
        if handler := getattr(logging, name, None):
            handler.reset()


def _fold_name(item: pytest.Item) -> str:
    """The test's id. pytest makes its end from the parameters' values, which may be data."""
    parameters = getattr(getattr(item, "callspec", None), "id", "")
    shim = _process.require(for_snapshot=False)
    if not parameters or shim.py_looks_like_name(encode(parameters)):
        return item.nodeid
    return item.nodeid.replace(f"[{parameters}]", "[***]")


def _is_state_of_older_model(finding: Finding) -> bool:
    """A model that tests share gains its gradients and optimizer state in the first that trains."""
    roles = {block["role"] for block in finding.json["largest_blocks"]}
    return (
        finding.verdict == "retained"
        and roles <= {"gradient", "optimizer_state"}
        and all(
            path[-1] == "Tensor.grad" or any(step.endswith(".state") for step in path)
            for path in finding.holders
        )
    )


class LeakCheck:
    def __init__(self, config: pytest.Config) -> None:
        self._checks_all = config.getoption("vramtrace")
        self._unit: Unit | None = None
        try:
            self._limit = parse_size(config.getoption("vramtrace_limit"))
            _process.require()
        except ValueError as error:
            raise pytest.UsageError(f"--vramtrace-limit: {error}") from None
        except Error as error:
            raise pytest.UsageError(f"vramtrace: {error}") from None

    def _limit_of(self, item: pytest.Item) -> int | None:
        mark = item.get_closest_marker("vramtrace")
        if mark is None:
            return self._limit if self._checks_all else None
        given = [*mark.args, *mark.kwargs.values()]
        if len(given) > 1 or set(mark.kwargs) - {"limit"}:
            raise ValueError("it takes one argument, `limit`")
        limit = given[0] if given else self._limit
        return None if limit is None else parse_size(limit)

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        for item in session.items:
            try:
                self._limit_of(item)
            except ValueError as error:
                raise pytest.UsageError(f"{item.nodeid}: the vramtrace marker: {error}") from None

    @pytest.hookimpl(hookwrapper=True)
    def pytest_fixture_setup(self, fixturedef: Any) -> Iterator[None]:
        if self._unit is None or fixturedef.scope == "function":
            yield
        else:
            with self._unit.exempt():
                yield

    def pytest_runtest_protocol(
        self, item: pytest.Item, nextitem: pytest.Item | None
    ) -> bool | None:
        """A leak shows only after the teardown, so the test's reports wait until then."""
        limit = self._limit_of(item)
        if limit is None:
            return None
        item.ihook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
        self._unit = unit = Unit(_fold_name(item))
        try:
            reports = runtestprotocol(item, log=False, nextitem=nextitem)
        finally:
            self._unit = None
        call = next((report for report in reports if report.when == "call"), None)
        # A failure keeps its frames, and has been reported for a better reason.
        if call is None or not all(report.passed for report in reports):
            unit.end()
        elif complaint := self._check(item, unit, limit):
            call.outcome = "failed"
            call.longrepr = complaint
        for report in reports:
            item.ihook.pytest_runtest_logreport(report=report)
        item.ihook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)
        return True

    @staticmethod
    def _check(item: pytest.Item, unit: Unit, limit: int) -> str | None:
        if unit.live_bytes() > limit:
            _drop_pytests_references(item)
        for _ in range(_MOST_COLLECTIONS):
            if unit.live_bytes() <= limit or not gc.collect():
                break
        if unit.live_bytes() <= limit:
            unit.end()
            return None
        try:
            report = unit.end_and_explain()
        except Error as error:
            return f"vramtrace: the test left memory behind, and the analysis failed: {error}"
        left = sum(
            finding.bytes
            for finding in report.findings
            if finding.verdict != "library" and not _is_state_of_older_model(finding)
        )
        if left <= limit:
            return None
        return (
            f"vramtrace: the test left {format_size(left)} behind, and its limit is "
            f"{format_size(limit)}.\n\n{report}"
        )

    def pytest_sessionfinish(self) -> None:
        # A recording that is kept is read from its last snapshot, which must have the holders.
        if _process.scratch is None:
            shim = _process.require()
            shim.py_fold_end(shim.fold_begin(b"end of the tests"), True)
