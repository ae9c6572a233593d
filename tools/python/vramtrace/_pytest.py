"""Fails a test that leaves memory behind. pytest_vramtrace.py registers it.

It only wraps pytest's hooks, so each run of a test is checked, whichever plugin makes it.
"""

import gc
from collections.abc import Callable, Generator, Iterator
from typing import Any

import pytest
from _pytest.logging import caplog_records_key

from vramtrace import _process
from vramtrace._report import Finding
from vramtrace._shim import Error, encode
from vramtrace._unit import Unit, format_size, parse_size

_MOST_COLLECTIONS = 4  # Freeing one cycle may turn another into garbage.


def _drop_pytests_references(item: pytest.Item) -> None:
    """What pytest keeps of a finished test: its instance, its arguments and the caught logs."""
    if vars(item).get("_instance") is not None:
        del vars(item)["_instance"]
        vars(item)["_obj"] = None  # pytest makes both again if they are needed.
    arguments = getattr(item, "funcargs", None) or {}
    arguments.update(dict.fromkeys(arguments))
    for records in item.stash.get(caplog_records_key, {}).values():
        records.clear()
    logging = item.config.pluginmanager.get_plugin("logging-plugin")
    for name in ("caplog_handler", "report_handler"):
        if handler := getattr(logging, name, None):
            handler.records = []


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


def _is_kept_by_runner(finding: Finding, item: pytest.Item) -> bool:
    """A plugin that runs the test, as flaky does, may have the test's instance in a variable."""
    test_class = getattr(item, "cls", None)
    if test_class is None or not finding.holders:
        return False
    return all(
        "pytest_runtest_protocol(): " in path[0]
        and any(step.startswith(f"{test_class.__name__}.") for step in path[1:2])
        for path in finding.holders
    )


class _Run:
    """One run of a test, from its setup to its teardown.

    It is measured once its own fixtures are torn down, and before any wider ones are. Those would
    free what the test has leaked into them, but only if it happens to be the last in their scope.
    """

    def __init__(self, item: pytest.Item, limit: int) -> None:
        self.unit = Unit(_fold_name(item))
        # A failure keeps its frames, and has been reported for a better reason.
        self.call: pytest.TestReport | None = None  # Only if it passed.
        self.has_passed = True  # In its setup and teardown.
        self._item = item
        self._limit = limit
        self._is_measured = False
        self._left = 0
        self._explanation = ""
        self._live_after_fixtures: int | None = None

    def _collect(self, enough: int) -> int:
        """Returns the live bytes, having freed garbage until they are few enough."""
        if self.unit.live_bytes() > enough:
            _drop_pytests_references(self._item)
        for _ in range(_MOST_COLLECTIONS):
            if self.unit.live_bytes() <= enough or not gc.collect():
                break
        return self.unit.live_bytes()

    def measure(self) -> None:
        """Only the first call counts."""
        if self._is_measured:
            return
        self._is_measured = True
        if self.call is None or not self.has_passed or self._collect(self._limit) <= self._limit:
            self.unit.end()
            return
        try:
            report = self.unit.end_and_explain()
        except Error as error:
            self._left = self.unit.live_bytes()
            self._explanation = f"The analysis failed: {error}"
            return
        self._explanation = str(report)
        self._left = sum(
            finding.bytes
            for finding in report.findings
            if finding.verdict != "library"
            and not _is_state_of_older_model(finding)
            and not _is_kept_by_runner(finding, self._item)
        )
        self._left -= self.unit.data_mapped_once()

    def note_end_of_fixtures(self) -> None:
        """What other plugins free after this is no leak, even if it has been measured."""
        if self._left > self._limit:
            self._live_after_fixtures = self._collect(0)

    def judge(self) -> None:
        self.measure()
        if self.call is None or not self.has_passed:
            return
        if self._live_after_fixtures is not None:
            self._left -= max(self._live_after_fixtures - self._collect(0), 0)
        if self._left > self._limit:
            self.call.outcome = "failed"
            self.call.longrepr = (
                f"vramtrace: the test left {format_size(self._left)} behind, and its limit is "
                f"{format_size(self._limit)}.\n\n{self._explanation}"
            )

    def abandon(self) -> None:
        self.has_passed = False
        self.measure()


class _HooksWithLog:
    """A node's hooks, but for the one that logs reports."""

    def __init__(self, hooks: Any, log: Callable[[Any, pytest.TestReport], None]) -> None:
        self._hooks = hooks
        self._log = log

    def __getattr__(self, name: str) -> Any:
        return getattr(self._hooks, name)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._log(self._hooks, report)


class LeakCheck:
    def __init__(self, config: pytest.Config) -> None:
        self._checks_all = config.getoption("vramtrace")
        self._run: _Run | None = None
        self._held: list[tuple[Any, pytest.TestReport]] = []  # With the hooks that will log each.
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

    def _log(self, hooks: Any, report: pytest.TestReport) -> None:
        self._held.append((hooks, report))
        run = self._run
        if run is None or self._held[0][1] is not run.call:
            self._log_held()

    def _log_held(self) -> None:
        while self._held:
            hooks, report = self._held.pop(0)
            hooks.pytest_runtest_logreport(report=report)

    def _abandon_run(self) -> None:
        run, self._run = self._run, None
        if run is not None:
            run.abandon()

    @pytest.hookimpl(hookwrapper=True, trylast=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Iterator[None]:
        """A leak shows only after the teardown, so the report of a pass must wait until then.

        No hook can delay a report, so the test is given hooks that do.
        """
        if self._limit_of(item) is None:
            yield
            return
        hooks_for = item.session.gethookproxy
        with pytest.MonkeyPatch.context() as patch:
            patch.setitem(
                vars(item.session),
                "gethookproxy",
                lambda path: _HooksWithLog(hooks_for(path), self._log),
            )
            yield
        self._abandon_run()
        self._log_held()

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> Iterator[None]:
        self._abandon_run()
        if (limit := self._limit_of(item)) is not None:
            self._run = _Run(item, limit)
        yield

    @pytest.hookimpl(hookwrapper=True)
    def pytest_fixture_setup(self, fixturedef: Any) -> Iterator[None]:
        if self._run is None or fixturedef.scope == "function":
            yield
        else:
            with self._run.unit.exempt():
                yield

    @pytest.hookimpl(hookwrapper=True, trylast=True)
    def pytest_runtest_teardown(
        self, item: pytest.Item, nextitem: pytest.Item | None
    ) -> Iterator[None]:
        run, parent = self._run, item.parent
        is_last = nextitem is None or parent not in nextitem.listchain()
        if run is not None and run.call is not None and parent is not None and is_last:
            parent.addfinalizer(run.measure)  # The last to be added runs first.
        yield
        if run is not None:
            run.note_end_of_fixtures()

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self) -> Generator[None, Any, None]:
        outcome = yield
        run = self._run
        if run is None or outcome.excinfo is not None:
            return
        report = outcome.get_result()
        if report.when == "call":
            self._log_held()  # That was a subtest's.
            run.call = report if report.passed else None
        else:
            run.has_passed &= report.passed
        if report.when == "teardown":
            self._run = None
            run.judge()

    def pytest_sessionfinish(self) -> None:
        # A recording that is kept is read from its last snapshot, which must have the holders.
        if _process.scratch is None:
            shim = _process.require()
            shim.py_fold_end(shim.fold_begin(b"end of the tests"), True)
