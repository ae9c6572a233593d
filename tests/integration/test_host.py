"""A native program behaves under the tracker as it does without it. See tests/host/."""

import re
import shutil
import signal
import subprocess

import pytest

from support.glibcs import OWN_GLIBC, each_glibc
from support.paths import ROOT, SHIM, program
from support.tracking import MIB, Report, execute, new_folder, track, vramtrace
from support.unchanged import compare

SCENARIOS = [
    name
    for source in sorted((ROOT / "tests/host").glob("*.cc"))
    for name in re.findall(r"^SCENARIO\((\w+)\)", source.read_text(), re.MULTILINE)
]


def host_program(glibc=OWN_GLIBC):
    return glibc.program(program("tests/host_scenarios"))


def stand_in_env(glibc):
    return {"LD_LIBRARY_PATH": str(program("tests/fake_cuda/libcuda.so.1").parent), **glibc.env}


def on_stand_in(command, glibc=OWN_GLIBC, **env):
    return compare(command, **stand_in_env(glibc), **env)


def verdicts_of_kept_block(folder):
    processes = Report("report", folder).json["processes"]
    return [f["verdict"] for p in processes for f in p["findings"] if f["bytes"] == MIB]


@each_glibc
def test_the_program_refuses_a_glibc_that_was_not_asked_for(glibc):
    done = execute([host_program(glibc), "nothing"], {"HOST_GLIBC": "2.0"})
    assert done.returncode == -signal.SIGABRT
    assert done.stderr == f"this is glibc {glibc.version}, not 2.0\n"


@each_glibc
@pytest.mark.parametrize("scenario", SCENARIOS)
def test_the_program_is_unchanged_and_its_block_is_found(scenario, glibc):
    env = {"HOST_STATICS": "1"} if scenario.startswith("static") else {}
    folder = on_stand_in([host_program(glibc), scenario], glibc, **env)
    assert verdicts_of_kept_block(folder) == ["retained"]


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_the_program_is_unchanged_by_timing(scenario):
    env = {"HOST_STATICS": "1"} if scenario.startswith("static") else {}
    folder = on_stand_in([host_program(), scenario], VRAMTRACE_TIMING="1", **env)
    assert verdicts_of_kept_block(folder) == ["retained"]


@each_glibc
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
        "ld.so",
    ],
)
def test_a_holder_in_a_threads_heap_is_found_however_the_program_starts(launcher, glibc):
    words = [glibc.loader] if launcher == "ld.so" else launcher.split()
    command = [*words, host_program(glibc), "held_in_a_threads_heap"]
    findings = Report("report", on_stand_in(command, glibc)).findings("cpu")
    assert {finding["verdict"] for finding in findings} == {"retained"}
    assert sum(finding["bytes"] for finding in findings) == 7 * MIB


@each_glibc
@pytest.mark.parametrize("setting", ["hugetlb=2", "mmap_threshold=0"])
def test_with_no_main_heap_the_verdict_is_unknown_at_worst(setting, glibc):
    command = [host_program(glibc), "held_in_a_threads_heap"]
    folder = on_stand_in(command, glibc, GLIBC_TUNABLES=f"glibc.malloc.{setting}")
    assert verdicts_of_kept_block(folder) in (["retained"], ["unknown"])


@pytest.mark.skipif(shutil.which("strip") is None, reason="strip is not installed")
def test_a_stripped_program():
    stripped = new_folder() / "host"
    subprocess.run(["strip", "-o", stripped, host_program()], check=True)
    assert verdicts_of_kept_block(on_stand_in([stripped, "many_threads"])) == ["retained"]


@each_glibc
@pytest.mark.parametrize("scenario", ["static_constructors_and_destructors", "namespaces"])
def test_requests_for_a_snapshot_are_still_answered(scenario, glibc):
    with subprocess.Popen(
        [host_program(glibc), scenario, "--wait"],
        env={
            "LD_PRELOAD": str(SHIM),
            "VRAMTRACE_OUTPUT": str(new_folder() / "run"),
            "HOST_STATICS": "1",
            **glibc.env,
        },
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as host:
        assert "done\n" in iter(host.stdout.readline, "")
        done = vramtrace("snapshot", str(host.pid))
        assert done.returncode == 0, done.stderr
        assert Report("report", done.stdout.strip()).surviving("cpu") >= MIB


@each_glibc
def test_a_library_at_an_unloaded_ones_address_has_whole_stacks(glibc):
    run = track([host_program(glibc), "one_plugin_takes_anothers_address"], env=glibc.env)
    assert run.stdout.startswith("same address 1")
    findings = [f for f in run.report.findings("cpu") if f["bytes"] > MIB]
    assert sorted(f["bytes"] for f in findings) == [2 * MIB, 3 * MIB]
    for finding in findings:
        assert "main" in [frame["function"] for frame in finding["stack"]]
        (frame,) = (f for f in finding["stack"] if f["function"] == "AllocateInLibrary")
        assert ("other_plugin" in frame["module"]) == (finding["bytes"] == 3 * MIB)


@each_glibc
def test_a_fiber_in_the_heap_is_not_taken_for_an_unlimited_stack(glibc):
    command = ["prlimit", "--stack=unlimited", host_program(glibc)]
    folder = on_stand_in([*command, "small_fiber_in_the_heap"], glibc)
    assert verdicts_of_kept_block(folder) == ["retained"]


@each_glibc
def test_a_jump_out_of_the_tracker_ends_the_tracking_and_not_the_program(glibc):
    run = track([host_program(glibc), "handler_jumps"], env=stand_in_env(glibc))
    assert run.stdout == "done\n"
    assert run.stderr.count("tracking has stopped") == 1
    assert run.report.text.startswith("This report is incomplete.")
    assert "longjmp" in run.report.process["live_at_end"]["failure"]
