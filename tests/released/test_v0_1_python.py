"""The Python API, the magics and the pytest plugin work as the docs of release 0.1.0 said."""

import json
import re
import sys
from pathlib import Path

import pytest

from support.paths import PACKAGE
from support.tracking import MIB, Report, execute, new_folder

PROGRAMS = Path(__file__).parent / "v0_1"


def python(*arguments, status=0):
    places = dict.fromkeys(["IPYTHONDIR", "TMPDIR"], str(new_folder()))
    done = execute([sys.executable, *arguments], {**PACKAGE, **places})
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout


def test_every_function_and_attribute():
    before, after = json.loads(python(PROGRAMS / "api.py"))
    assert Report("diff", before, after).surviving("cpu") == 4 * MIB


def test_every_magic():
    python(PROGRAMS / "notebook.py")


OVER_THEIR_OWN_LIMITS = {"test_over_its_limit", "test_in_a_class"}


@pytest.mark.parametrize(
    ("options", "failures"),
    [
        ([], {"test_marked"}),
        (["--vramtrace", "--vramtrace-limit", "8MiB"], {"test_unmarked_and_large"}),
    ],
    ids=["markers", "options"],
)
def test_the_pytest_plugin(options, failures):
    suite = new_folder() / "test_suite.py"
    suite.write_text((PROGRAMS / "suite.py").read_text())
    printed = python("-m", "pytest", "-rfE", *options, suite, status=1)
    failed = set(re.findall(r"^(?:FAILED|ERROR) \S*::(\w+)", printed, re.MULTILINE))
    assert failed == failures | OVER_THEIR_OWN_LIMITS, printed
    assert "test_suite.cache" in printed
