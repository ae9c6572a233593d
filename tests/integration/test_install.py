"""The install tree, used as another project would use it."""

import json
import shutil
import sys

import pytest

from support.paths import EXAMPLES, PREFIX
from support.tracking import Report, execute

PROJECT = """
cmake_minimum_required(VERSION 3.22)
project(user LANGUAGES CXX)
set(CMAKE_CXX_STANDARD 17)
find_package(vramtrace 0.1 REQUIRED)
add_executable(user user.cc)
target_link_libraries(user PRIVATE vramtrace::vramtrace)
"""

PROGRAM = """
#include <vramtrace/vramtrace.h>
#include <iostream>

int main() {
  { vramtrace::Fold fold("only"); }
  const vramtrace::Report report = vramtrace::Analyze();
  std::cerr << report.error();
  return report.ok() ? 0 : 1;
}
"""


def succeed(*command, env=None):
    done = execute(command, env)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    if not (PREFIX / "cmake_install.cmake").exists():
        return PREFIX
    folder = tmp_path_factory.mktemp("install")
    succeed("cmake", "--install", PREFIX, "--strip", "--prefix", folder / "staged")
    return shutil.move(folder / "staged", folder / "moved")


def test_the_installed_cli_preloads_the_installed_shim(prefix):
    mapped = succeed(prefix / "bin/vramtrace", "run", "--", "cat", "/proc/self/maps")
    assert str(prefix / "lib/libvramtrace.so") in mapped


def test_the_schema_is_installed(prefix):
    schema = json.loads((prefix / "share/vramtrace/report.schema.json").read_text())
    assert schema["title"] == "vramtrace report"


def test_find_package_gives_a_target_that_is_enough(prefix, tmp_path):
    (tmp_path / "CMakeLists.txt").write_text(PROJECT)
    (tmp_path / "user.cc").write_text(PROGRAM)
    build = tmp_path / "build"
    succeed("cmake", "-GNinja", "-S", tmp_path, "-B", build, f"-DCMAKE_PREFIX_PATH={prefix}")
    succeed("cmake", "--build", build)

    # With no PATH, Analyze() can find the CLI only beside the shim.
    succeed(build / "user", env={"VRAMTRACE_OUTPUT": str(tmp_path / "run"), "PATH": ""})
    folds = Report("report", tmp_path / "run").process["folds"]
    assert [fold["name"] for fold in folds] == ["only"]


def test_the_examples_configure_as_a_project_of_their_own(prefix, tmp_path):
    places = [f"-DCMAKE_PREFIX_PATH={prefix}", f"-DVRAMTRACE_PYTHON={sys.executable}"]
    succeed("cmake", "-GNinja", "-S", EXAMPLES, "-B", tmp_path, *places)
    commands = succeed("ninja", "-C", tmp_path, "-t", "commands", "kfold")
    assert str(prefix / "include") in commands
    assert str(prefix / "lib/libvramtrace.so") in commands
