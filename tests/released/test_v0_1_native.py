"""The C and C++ callers of release 0.1.0 still build and run."""

import pytest

from support.paths import program
from support.stand_in import stand_in_environment
from support.tracking import MIB, execute, new_folder


def succeed(name, env=None):
    output = {"VRAMTRACE_OUTPUT": str(new_folder())}
    done = execute([program(f"tests/released/{name}")], {**output, **(env or {})})
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize("name", ["v0_1_c", "v0_1_cc"])
def test_a_caller_that_checks_its_own_results(name):
    assert "failed" not in succeed(name, stand_in_environment()).lower()


def test_the_libtorch_caller_names_what_it_keeps():
    owners = sorted(succeed("v0_1_torch_cc").splitlines())
    assert owners == [f"held {MIB}", f"plain {MIB}", f"table {2 * MIB}"]
