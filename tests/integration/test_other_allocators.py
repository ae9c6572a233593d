"""Under jemalloc and tcmalloc, Python's holders are still found, and the rest is `unknown`."""

import ctypes.util
import json
import sys

import pytest

from support.device import DEVICE
from support.paths import ROOT, SHIM, program
from support.tracking import KIB, MIB, Report, execute, new_folder, track
from support.unchanged import compare

CRUMBS = 8 * KIB

# Of python_leaks.py. shape: verdict, and the root of its path.
FOUND = {
    "kept_graph": ("retained", "__main__.losses"),
    "weights_on_device": ("retained", "__main__.checkpoints"),
    "last_optimizer": ("retained", "__main__.optimizer"),
    "small_view": ("retained", "__main__.rows"),
    "stored_exception": ("retained", "__main__.errors"),
    "cache_on_self": ("retained", "__main__.Metric.size"),
    "unremoved_hook": ("retained", "__main__.backbone"),
    "two_holders": ("retained", "__main__.first_owner"),
    "slot_in_class_attribute": ("retained", "__main__.Slotted.history"),
    "default_argument": ("retained", "__main__.tasks"),
    "suspended_generator": ("retained", "__main__.loaders"),
    "object_array": ("retained", "__main__.boxes"),
    "thread_local": ("retained", "__main__.local"),
    "context_variable": ("retained", "contextvars['context']"),
    "exit_callback": ("retained", "atexit"),
    "parked_thread": ("retained", "prefetch(): batch"),
    "callback_cycle": ("collectable", "Trainer.progress"),
}


@pytest.fixture(scope="module", params=["jemalloc", "tcmalloc_minimal"])
def allocator(request):
    return ctypes.util.find_library(request.param) or pytest.skip(f"no lib{request.param}")


@pytest.fixture(scope="module")
def findings_of(allocator):
    command = [sys.executable, ROOT / "tests/integration/programs/python_leaks.py", DEVICE]
    run = track(command, options=["--graph-every", "1"], env={"LD_PRELOAD": allocator})

    def findings(shape):
        snapshots = [fold["snapshot"] for fold in run.report.process["folds"]]
        last = run.printed[f"{shape} False"] - 1
        report = Report("diff", snapshots[last - 2], snapshots[last])
        return [finding for finding in report.findings(DEVICE) if finding["bytes"] > CRUMBS]

    return findings


@pytest.mark.parametrize("shape", FOUND)
def test_pythons_holders_are_found(shape, findings_of):
    verdict, root = FOUND[shape]
    (finding,) = findings_of(shape)
    assert (finding["verdict"], finding["holders"][0][0][: len(root)]) == (verdict, root)


@pytest.mark.parametrize("shape", ["create_graph", "output_on_ctx", "lost_reference"])
def test_nothing_is_called_leaked_from_half_a_heap(shape, findings_of):
    findings = findings_of(shape)
    assert {finding["verdict"] for finding in findings} == {"unknown"}
    assert "tcmalloc or jemalloc" in findings[0]["remarks"][0]


def test_what_autograd_saved_is_unknown_at_worst(findings_of):
    verdicts = {finding["verdict"] for finding in findings_of("missing_no_grad")}
    assert verdicts in ({"unknown"}, {"retained", "unknown"})


@pytest.mark.parametrize("shape", ["function_static", "cycle"])
def test_native_holders_are_unknown(shape, allocator):
    done = execute([program("tests/native_leaks"), DEVICE, shape], {"LD_PRELOAD": allocator})
    findings = json.loads(done.stdout)["processes"][0]["findings"]
    assert {finding["verdict"] for finding in findings} - {"library"} == {"unknown"}


@pytest.mark.parametrize(
    "scenario", ["many_threads", "fork_while_threads_allocate", "exceptions_and_errno"]
)
def test_a_native_program_is_unchanged(scenario, allocator):
    folder = compare([program("tests/host_scenarios"), scenario], LD_PRELOAD=allocator)
    assert MIB in [p["devices"]["cpu"]["allocated"] for p in processes_in(folder) if p["complete"]]


def test_the_allocator_may_come_before_the_shim(allocator):
    folder = new_folder() / "run"
    script = ROOT / "tests/host/python_scenarios.py"
    command = [sys.executable, script, program("tests/fake_cuda/libcuda.so.1"), "coroutines"]
    done = execute(command, {"LD_PRELOAD": f"{allocator} {SHIM}", "VRAMTRACE_OUTPUT": str(folder)})
    assert (done.returncode, done.stderr) == (0, "")
    (finding,) = Report("report", folder).findings("cuda:0")
    assert (finding["bytes"], finding["holders"][0][0]) == (MIB, "__main__.kept")


def processes_in(folder):
    return Report("report", folder).json["processes"]
