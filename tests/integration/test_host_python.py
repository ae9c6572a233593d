"""A Python program behaves under the tracker as it does without it. See tests/host/."""

import re

import pytest

from support.glibcs import each_glibc
from support.paths import ROOT, program
from support.tracking import MIB, Report, python
from support.unchanged import PYTHONS, compare

SCRIPT = ROOT / "tests/host/python_scenarios.py"
SCENARIOS = re.findall(r"^@scenario\ndef (\w+)", SCRIPT.read_text(), re.MULTILINE)
SCENARIOS += [f"multiprocessing_{method}" for method in ("fork", "spawn", "forkserver")]

pytestmark = each_glibc


def driver():
    return program("tests/fake_cuda/libcuda.so.1")


def kept_block(folder):
    processes = Report("report", folder).json["processes"]
    findings = [f for p in processes for f in p["findings"] if f["bytes"] == MIB]
    return [(finding["verdict"], finding["holders"][0][0]) for finding in findings]


@pytest.mark.parametrize("interpreter", PYTHONS)
@pytest.mark.parametrize("scenario", SCENARIOS)
def test_the_program_is_unchanged_and_its_block_is_found(scenario, interpreter, glibc):
    folder = compare([glibc.python(interpreter), SCRIPT, driver(), scenario], **glibc.env)
    assert kept_block(folder) == [("retained", "__main__.kept")]


@pytest.mark.parametrize("interpreter", PYTHONS)
@pytest.mark.parametrize(
    "scenario", ["very_deep_stack", "at_the_recursion_limit", "ways_to_end", "coroutines"]
)
def test_watching_for_a_fold_changes_nothing_either(scenario, interpreter, glibc):
    command = [glibc.python(interpreter), SCRIPT, driver(), scenario]
    assert any(compare(command, VRAMTRACE_FOLD="snapshot", **glibc.env).glob("*/fold*"))


@pytest.mark.parametrize("interpreter", PYTHONS)
@pytest.mark.parametrize("allocator", ["malloc", "malloc_debug", "debug"])
def test_pythons_own_allocator_may_be_another(allocator, interpreter, glibc):
    scenario = "half_made_and_half_destroyed_objects"
    command = [glibc.python(interpreter), "-Xdev", SCRIPT, driver(), scenario]
    folder = compare(command, PYTHONMALLOC=allocator, **glibc.env)
    assert kept_block(folder) == [("retained", "__main__.kept")]


def test_a_suspended_greenlet_holds_its_variables(glibc):
    pytest.importorskip("greenlet")
    source = f"""
        import runpy, greenlet

        scenarios = runpy.run_path({str(SCRIPT)!r})

        def serve(size):
            request = scenarios["Buffer"](size)
            wait()

        def wait():
            scenarios["snapshot"]()
            greenlet.getcurrent().parent.switch()

        tasks = [greenlet.greenlet(serve), greenlet.greenlet(wait), greenlet.greenlet(print)]
        tasks[0].switch(1 << 20)
        tasks[1].switch()
        tasks[1].switch()
    """
    _, script = python(source)
    folder = compare([glibc.python(), script, driver()], PYTHONPATH=str(SCRIPT.parent), **glibc.env)
    assert kept_block(folder) == [("retained", "serve(): request")]
