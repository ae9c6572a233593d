"""The pytest plugin. Every pytest run imports it, so it loads the tracker only when asked."""

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("vramtrace")
    group.addoption(
        "--vramtrace", action="store_true", help="fail each test that leaves tensors behind"
    )
    group.addoption(
        "--vramtrace-limit",
        metavar="SIZE",
        default="1MiB",
        help="how much a test may leave behind, unless its marker says (1MiB)",
    )


def _start(config: pytest.Config) -> None:
    from vramtrace._pytest import LeakCheck

    config.pluginmanager.register(LeakCheck(config), "vramtrace-check")


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        "vramtrace(limit): fail if the test leaves more than this behind; None turns the check off",
    )
    if config.getoption("vramtrace"):
        _start(config)


@pytest.hookimpl(trylast=True)  # After any have been deselected.
def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    if config.getoption("vramtrace") or config.getoption("collectonly"):
        return
    marks = filter(None, (item.get_closest_marker("vramtrace") for item in items))
    if any(mark.args != (None,) and mark.kwargs != {"limit": None} for mark in marks):
        _start(config)
