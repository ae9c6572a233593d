"""In CI, a test that lacks something fails. Elsewhere it is skipped, with the reason."""

import shutil
import sys

import pytest

from support.paths import ROOT
from support.tracking import execute

PASSING = "import pytest\ndef test_that_passes(): pass\n"
LACKS = {
    "a package, for a whole file": "pytest.importorskip('absent_package')",
    "a test program": "from support.paths import program\ndef test(): program('tests/absent')",
    "a browser, in a fixture": (
        "@pytest.fixture\ndef browser(): pytest.skip('absent')\ndef test(browser): pass"
    ),
    "a tool, by a mark": "@pytest.mark.skipif(True, reason='absent')\ndef test(): pass",
}


def run_suite(folder, source, ci):
    shutil.copy(ROOT / "tests/conftest.py", folder)
    (folder / "test_suite.py").write_text(PASSING + source)
    (folder / "test_other.py").write_text(PASSING)
    env = {"CI": ci, "PYTHONPATH": str(ROOT / "tests"), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    return execute([sys.executable, "-m", "pytest", "-ra"], env, cwd=folder)


@pytest.mark.parametrize("ci", ["true", ""])
@pytest.mark.parametrize("lack", LACKS)
def test_what_is_missing_fails_only_in_ci(tmp_path, lack, ci):
    done = run_suite(tmp_path, LACKS[lack], ci)
    assert (done.returncode != 0) == bool(ci), done.stdout
    assert ("CI may not skip this" if ci else "SKIPPED") in done.stdout
    assert "absent" in done.stdout


def test_ci_may_skip_what_needs_another_machine(tmp_path):
    source = (
        "@pytest.mark.gpu\ndef test_card(): pytest.skip('one card')\n"
        "def test_mounts(): pytest.skip('this machine allows no private mounts')\n"
        "@pytest.mark.xfail\ndef test_known(): assert False"
    )
    done = run_suite(tmp_path, source, "true")
    assert done.returncode == 0, done.stdout
    assert "2 skipped, 1 xfailed" in done.stdout
