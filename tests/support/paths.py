"""Where the things under test are. Both variables default to the checkout's build/.

VRAMTRACE_TEST_PREFIX    has bin/vramtrace and lib/libvramtrace.so: a build or an install tree
VRAMTRACE_TEST_PROGRAMS  has examples/ and tests/, with the compiled programs that the tests track
"""

import os
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
EXAMPLES = ROOT / "examples"
PREFIX = Path(os.environ.get("VRAMTRACE_TEST_PREFIX", ROOT / "build")).resolve()
PROGRAMS = Path(os.environ.get("VRAMTRACE_TEST_PROGRAMS", ROOT / "build")).resolve()
CLI = PREFIX / "bin/vramtrace"
SHIM = PREFIX / "lib/libvramtrace.so"
PACKAGE = {"PYTHONPATH": str(PREFIX / "lib/python")}  # The environment for `import vramtrace`.


def program(name: str) -> Path:
    """A compiled program, such as "examples/kfold". Skips the test if CMake left it out."""
    path = PROGRAMS / name
    if not path.exists():
        pytest.skip(f"{path} is not built")
    return path
