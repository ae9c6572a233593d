"""The pytest plugin fails the tests that leak, and no others."""

import sys
import xml.etree.ElementTree as ElementTree

import pytest

from support.device import DEVICE
from support.paths import PACKAGE
from support.tracking import execute, new_folder

SUITE = f"""
import gc, logging, unittest
import pytest, torch

gc.disable()
cache = []

def tensor():
    return torch.ones(1 << 20, device="{DEVICE}")

@pytest.fixture(scope="session")
def model():
    return torch.nn.Linear(1024, 1024, device="{DEVICE}")

@pytest.fixture(scope="module")
def dataset():
    return [tensor()]

@pytest.fixture(scope="module")
def lazy():
    return tensor()

@pytest.fixture
def batch():
    yield tensor()

@pytest.fixture
def leaky_fixture():
    cache.append(tensor())

def test_leaks_into_a_global():
    cache.append(tensor())

def test_after_a_leak():
    tensor()

def test_wider_fixtures(dataset, batch, request):
    request.getfixturevalue("lazy")

def test_trains_a_shared_model(model, batch):
    model(batch.view(1024, 1024)).sum().backward()

def test_leaks_into_a_wider_fixture(dataset):
    dataset.append(tensor())

def test_leaks_in_its_own_fixture(leaky_fixture):
    pass

def test_catches_and_logs(caplog):
    local = tensor()
    logging.warning("%s", local)
    with pytest.raises(ValueError) as caught:
        raise ValueError(local)

def test_fails_by_itself():
    local = tensor()
    assert len(local) == 0

@pytest.mark.vramtrace("4MiB")
def test_within_its_limit():
    cache.append(tensor())

@pytest.mark.vramtrace(limit=0)
def test_leaks_over_its_limit():
    cache.append(torch.ones(10, device="{DEVICE}"))

@pytest.mark.vramtrace(limit=None)
def test_not_checked():
    cache.append(tensor())

class TestClass:
    def setup_method(self):
        self.weights = tensor()

    def test_instance(self):
        self.more = tensor()

class TestCase(unittest.TestCase):
    def test_case(self):
        self.weights = tensor()
"""

PLAIN = """
import sys, pytest

def test_nothing_is_loaded():
    assert "vramtrace" not in sys.modules
    assert "libvramtrace" not in open("/proc/self/maps").read()

@pytest.mark.vramtrace(None)
def test_off():
    pass
"""


def run_pytest(source, *options):
    """Returns the process, and each test's failure or else None."""
    folder = new_folder()
    (folder / "test_it.py").write_text(source)
    command = [sys.executable, "-m", "pytest", "--strict-markers", "--junitxml=out.xml", *options]
    done = execute(command, PACKAGE, cwd=folder)
    if not (folder / "out.xml").exists():
        return done, {}
    cases = ElementTree.parse(folder / "out.xml").iter("testcase")
    assert not list(folder.glob("vramtrace*"))
    return done, {c.get("name"): c.findtext("failure") or c.findtext("error") for c in cases}


@pytest.fixture(scope="module")
def failures():
    done, failures = run_pytest(SUITE, "--vramtrace")
    assert (done.returncode, len(failures)) == (1, SUITE.count("def test_")), done.stdout
    return {name: text for name, text in failures.items() if text}


def test_only_the_tests_that_leak_fail(failures):
    assert set(failures) == {
        "test_leaks_into_a_global",
        "test_leaks_into_a_wider_fixture",
        "test_leaks_in_its_own_fixture",
        "test_leaks_over_its_limit",
        "test_fails_by_itself",
    }, "\n".join(failures.values())
    assert "vramtrace" not in failures["test_fails_by_itself"]


def test_a_failure_shows_the_holder_and_that_tests_bytes_alone(failures):
    for name in ("test_leaks_into_a_global", "test_leaks_in_its_own_fixture"):
        assert failures[name].startswith("vramtrace: the test left 4.0 MiB behind")
        assert "held by  test_it.cache" in failures[name]
        assert "cache.append(tensor())" in failures[name]


def test_the_marker_alone_checks_its_test_alone():
    _, failures = run_pytest(SUITE, "-k", "global or over_its")
    assert failures["test_leaks_into_a_global"] is None
    assert "its limit is 0 B" in failures["test_leaks_over_its_limit"]


def test_unless_it_is_asked_the_plugin_loads_nothing():
    done, _ = run_pytest(PLAIN)
    assert done.returncode == 0, done.stdout


@pytest.mark.parametrize(
    ("source", "options"),
    [(PLAIN, ["--vramtrace", "--vramtrace-limit=lots"]), (PLAIN.replace("None", "'lots'"), [])],
    ids=["option", "marker"],
)
def test_a_wrong_limit_is_a_usage_error(source, options):
    done, _ = run_pytest(source, *options)
    assert done.returncode == pytest.ExitCode.USAGE_ERROR
    assert "'lots' is not a size" in done.stderr
