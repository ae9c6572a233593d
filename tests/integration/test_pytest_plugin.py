"""The pytest plugin fails the tests that leak, and no others."""

import re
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

# Each class is a scope, so the tests in it are alone, first, in the middle or last.
POSITIONS = f"""
import gc, logging
import pytest, torch

gc.disable()
held_by_plugin = []
datasets = {{}}

def tensor():
    return torch.ones(1 << 20, device="{DEVICE}")

@pytest.fixture(scope="class")
def server():
    requests = []
    yield requests
    requests.clear()
    datasets["made in the teardown"] = tensor()

@pytest.fixture(scope="class")
def trainer():
    model = torch.nn.Linear(1024, 1024, device="{DEVICE}")
    return model, torch.optim.Adam(model.parameters())

@pytest.fixture
def batch():
    yield tensor()

def leaks(self, server, batch):
    server.append(batch)

def healthy(self, server, trainer, batch, caplog):
    self.kept = tensor()
    logging.warning("%s", batch)
    held_by_plugin.append(tensor())
    model, optimizer = trainer
    model(batch.view(1024, 1024)).sum().backward()
    optimizer.step()

class TestAlone:
    test_leaks_alone = leaks

class TestHealthy:
    test_healthy_alone = healthy

class TestSeveral:
    test_healthy_first = healthy
    test_leaks_in_the_middle = leaks
    test_healthy_last = healthy

def test_maps_a_dataset_once(tmp_path):
    torch.save(tensor().cpu(), tmp_path / "data")
    datasets["mapped"] = torch.load(tmp_path / "data", mmap=True)

def test_leaks_a_mapped_model(tmp_path):
    model = datasets["model"] = torch.nn.Linear(1024, 1024, bias=False)
    torch.save(model.state_dict(), tmp_path / "weights")
    model.load_state_dict(torch.load(tmp_path / "weights", mmap=True), assign=True)

def test_leaks_after_subtests(wider, subtests):
    with subtests.test():
        wider.append(tensor())

def test_leaks_last_of_all(wider):
    wider.append(tensor())
"""

CONFTEST = """
import pytest

@pytest.fixture(scope="session")
def wider():
    return []

@pytest.hookimpl(wrapper=True)
def pytest_runtest_teardown(item):
    yield
    item.module.held_by_plugin.clear()
"""

RERUNS = f"""
import collections
import pytest, torch

runs = collections.Counter()
cache = []

def run(name):
    runs[name] += 1
    local = torch.ones(1 << 20, device="{DEVICE}")
    assert runs[name] > 1
    return local

@pytest.mark.flaky(MARK)
def test_passes_the_second_time():
    run("healthy")

@pytest.mark.flaky(MARK)
def test_leaks_the_second_time():
    cache.append(run("leaks"))

class TestUnmarked:
    def test_keeps_on_its_instance(self):
        self.kept = run("healthy")

    def test_leaks_its_instance(self):
        self.kept = run("leaks")
        cache.append(self)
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


def run_pytest(source, *options, conftest="", rerun_with=None):
    """Returns the process, and each test's failure or else None."""
    options += tuple(f"-pno:{name}" for name in {"flaky", "rerunfailures"} - {rerun_with})
    folder = new_folder()
    (folder / "test_it.py").write_text(source)
    (folder / "conftest.py").write_text(conftest)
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


def test_a_verdict_does_not_depend_on_the_tests_position():
    done, failures = run_pytest(POSITIONS, "--vramtrace", conftest=CONFTEST)
    assert len(failures) == 9, done.stdout
    assert " 5 failed, 4 passed" in done.stdout, done.stdout
    for name, text in failures.items():
        assert bool(text) == ("leaks" in name), f"{name}: {text}"
        assert not text or text.startswith("vramtrace: the test left 4.0 MiB behind"), text


@pytest.mark.parametrize(
    ("module", "plugin", "mark"),
    [("pytest_rerunfailures", "rerunfailures", "reruns=2"), ("flaky", "flaky", "max_runs=3")],
)
def test_a_plugin_that_reruns_tests_still_does(module, plugin, mark):
    pytest.importorskip(module)
    done, _ = run_pytest(RERUNS.replace("MARK", mark), "--vramtrace", "-v", rerun_with=plugin)
    assert dict(re.findall(r"::(test_\w+) (PASSED|FAILED|ERROR)", done.stdout)) == {
        "test_passes_the_second_time": "PASSED",
        "test_leaks_the_second_time": "FAILED",
        "test_keeps_on_its_instance": "PASSED",
        "test_leaks_its_instance": "FAILED",
    }, done.stdout
    assert "2 failed, 2 passed" in done.stdout
    assert done.stdout.count("\nvramtrace: the test left 4.0 MiB behind") == 2, done.stdout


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
