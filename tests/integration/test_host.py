"""A native program behaves under the tracker as it does without it. See tests/host/."""

import re
import shutil
import subprocess

import pytest

from support.paths import ROOT, SHIM, program
from support.tracking import MIB, Report, new_folder, track, vramtrace
from support.unchanged import compare

SCENARIOS = [
    name
    for source in sorted((ROOT / "tests/host").glob("*.cc"))
    for name in re.findall(r"^SCENARIO\((\w+)\)", source.read_text(), re.MULTILINE)
]


def on_stand_in(command, **env):
    driver = program("tests/fake_cuda/libcuda.so.1")
    return compare(command, LD_LIBRARY_PATH=str(driver.parent), **env)


def verdicts_of_kept_block(folder):
    processes = Report("report", folder).json["processes"]
    return [f["verdict"] for p in processes for f in p["findings"] if f["bytes"] == MIB]


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_the_program_is_unchanged_and_its_block_is_found(scenario):
    env = {"HOST_STATICS": "1"} if scenario.startswith("static") else {}
    folder = on_stand_in([program("tests/host_scenarios"), scenario], **env)
    assert verdicts_of_kept_block(folder) == ["retained"]


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_the_program_is_unchanged_by_timing(scenario):
    env = {"HOST_STATICS": "1"} if scenario.startswith("static") else {}
    folder = on_stand_in([program("tests/host_scenarios"), scenario], VRAMTRACE_TIMING="1", **env)
    assert verdicts_of_kept_block(folder) == ["retained"]


@pytest.mark.parametrize(
    "launcher",
    [
        "env MALLOC_ARENA_MAX=1",
        "env MALLOC_MMAP_THRESHOLD_=4096",
        "env MALLOC_PERTURB_=165",
        "env MALLOC_TRIM_THRESHOLD_=0 MALLOC_TOP_PAD_=0",
        "env GLIBC_TUNABLES=glibc.malloc.tcache_count=0:glibc.malloc.mxfast=0",
        "env GLIBC_TUNABLES=glibc.malloc.hugetlb=1",
        "env LD_BIND_NOW=1",
        "prlimit --stack=unlimited",
        "/lib64/ld-linux-x86-64.so.2",
    ],
)
def test_a_holder_in_a_threads_heap_is_found_however_the_program_starts(launcher):
    command = [*launcher.split(), program("tests/host_scenarios"), "held_in_a_threads_heap"]
    findings = Report("report", on_stand_in(command)).findings("cpu")
    assert {finding["verdict"] for finding in findings} == {"retained"}
    assert sum(finding["bytes"] for finding in findings) == 7 * MIB


@pytest.mark.parametrize("setting", ["hugetlb=2", "mmap_threshold=0"])
def test_with_no_main_heap_the_verdict_is_unknown_at_worst(setting):
    command = [program("tests/host_scenarios"), "held_in_a_threads_heap"]
    folder = on_stand_in(command, GLIBC_TUNABLES=f"glibc.malloc.{setting}")
    assert verdicts_of_kept_block(folder) in (["retained"], ["unknown"])


@pytest.mark.skipif(shutil.which("strip") is None, reason="strip is not installed")
def test_a_stripped_program():
    stripped = new_folder() / "host"
    subprocess.run(["strip", "-o", stripped, program("tests/host_scenarios")], check=True)
    assert verdicts_of_kept_block(on_stand_in([stripped, "many_threads"])) == ["retained"]


@pytest.mark.parametrize("scenario", ["static_constructors_and_destructors", "namespaces"])
def test_requests_for_a_snapshot_are_still_answered(scenario):
    with subprocess.Popen(
        [program("tests/host_scenarios"), scenario, "--wait"],
        env={
            "LD_PRELOAD": str(SHIM),
            "VRAMTRACE_OUTPUT": str(new_folder() / "run"),
            "HOST_STATICS": "1",
        },
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as host:
        assert "done\n" in iter(host.stdout.readline, "")
        done = vramtrace("snapshot", str(host.pid))
        assert done.returncode == 0, done.stderr
        assert Report("report", done.stdout.strip()).surviving("cpu") >= MIB


def test_a_library_at_an_unloaded_ones_address_has_whole_stacks():
    run = track([program("tests/host_scenarios"), "one_plugin_takes_anothers_address"])
    assert run.stdout.startswith("same address 1")
    findings = [f for f in run.report.findings("cpu") if f["bytes"] > MIB]
    assert sorted(f["bytes"] for f in findings) == [2 * MIB, 3 * MIB]
    for finding in findings:
        assert "main" in [frame["function"] for frame in finding["stack"]]
        (frame,) = (f for f in finding["stack"] if f["function"] == "AllocateInLibrary")
        assert ("other_plugin" in frame["module"]) == (finding["bytes"] == 3 * MIB)


def test_a_fiber_in_the_heap_is_not_taken_for_an_unlimited_stack():
    command = ["prlimit", "--stack=unlimited", program("tests/host_scenarios")]
    folder = on_stand_in([*command, "small_fiber_in_the_heap"])
    assert verdicts_of_kept_block(folder) == ["retained"]


def test_a_jump_out_of_the_tracker_ends_the_tracking_and_not_the_program():
    driver = program("tests/fake_cuda/libcuda.so.1")
    command = [program("tests/host_scenarios"), "handler_jumps"]
    run = track(command, env={"LD_LIBRARY_PATH": str(driver.parent)})
    assert run.stdout == "done\n"
    assert run.stderr.count("tracking has stopped") == 1
    assert run.report.text.startswith("This report is incomplete.")
    assert "longjmp" in run.report.process["live_at_end"]["failure"]
