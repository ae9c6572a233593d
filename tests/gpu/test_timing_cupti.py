"""--timing with the real CUPTI: exact counts, graphs, forks, and torch.profiler beside it."""

import json

import pytest

from support.paths import PACKAGE
from support.timing import time_scripts, times_of
from support.tracking import MIB, execute, python

pytestmark = pytest.mark.gpu

PRELUDE = """
import json, os, sys
from torch.profiler import profile

def work(name):
    x = torch.ones(1 << 20, device="cuda")
    x.mul_(1)
    torch.cuda.synchronize()
    with vramtrace.fold(name):
        for _ in range(100):
            x.mul_(1)
        torch.cuda.synchronize()

def profiled():
    with profile() as profiler:
        work("profiled")
    events = profiler.events()
    kernels = [e for e in events if e.device_type.name == "CUDA" and "Mul" in e.name]
    calls = [e for e in events if e.name == "aten::mul_"]
    lags = [k.time_range.start - c.time_range.start for k, c in zip(kernels, calls)]
    lengths = [kernel.time_range.elapsed_us() for kernel in kernels]
    print(json.dumps([len(kernels), min(lags or [0]), min(lengths or [0])]), file=sys.stderr)
"""

SOURCES = {
    "counts": """
        work("first")
        work("kernels")
        pageable, pinned = torch.ones(1 << 18), torch.ones(1 << 19).pin_memory()
        with vramtrace.fold("copies"):
            pageable.cuda().cpu()
            pinned.copy_(pinned.cuda())
            torch.cuda.synchronize()
            time.sleep(0.03)
    """,
    "before": """
        profiled()
        work("after")
    """,
    "after": """
        work("before")
        profiled()
        profiled()
    """,
    "graph": """
        weight = torch.ones(64, device="cuda", requires_grad=True)
        with vramtrace.fold("eager"):
            for _ in range(300):
                sum(weight.sin().sum() for _ in range(20)).backward()
        x = torch.zeros(1024, device="cuda")
        x.add_(0)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            for _ in range(10):
                x.add_(1)
                time.sleep(0.03)
        with vramtrace.fold("replays"):
            for _ in range(50):
                graph.replay()
            torch.cuda.synchronize()
            time.sleep(0.03)
        assert x[0].item() == 500
    """,
    "nccl": """
        import torch.distributed as dist
        dist.init_process_group("nccl", store=dist.HashStore(), rank=0, world_size=1)
        net = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(64, 64, device="cuda"))
        with vramtrace.fold("ddp"):
            for _ in range(50):
                net(torch.ones(8, 64, device="cuda")).sum().backward()
        dist.destroy_process_group()
    """,
}


@pytest.fixture(scope="module")
def scripts():
    return time_scripts(SOURCES, PRELUDE)


def launches(script, fold):
    return times_of(script.report)[fold]["devices"]["cuda:0"]["launches"]


def test_kernels_and_copies_are_counted_exactly(scripts):
    assert launches(scripts["counts"], "kernels") == 100
    assert times_of(scripts["counts"].report)["copies"]["devices"]["cuda:0"]["copied_bytes"] == {
        "pageable_to_device": MIB,
        "pinned_to_device": 2 * MIB,
        "pageable_to_host": MIB,
        "pinned_to_host": 2 * MIB,
        "on_device": 0,
    }


@pytest.mark.parametrize(("name", "sessions"), [("before", 1), ("after", 2)])
def test_torch_profiler_sees_every_kernel_at_its_time(scripts, name, sessions):
    script = scripts[name]
    seen = [json.loads(line) for line in script.stderr.splitlines() if line[:2] in ("[0", "[1")]
    assert len(seen) == sessions, script.stderr
    for count, least_lag, shortest in seen:
        assert count == 101
        assert -1000 < least_lag < 100_000, "its two clocks agree"
        assert 0.5 < shortest < 100
    assert any("another profiler" in note for note in script.report.process["notes"])


def test_folds_before_the_profiler_keep_their_figures(scripts):
    assert launches(scripts["after"], "before") == 100


def test_a_capture_works_and_its_replays_are_counted(scripts):
    assert launches(scripts["graph"], "replays") == 500


def test_it_works_under_nccl(scripts):
    assert times_of(scripts["nccl"].report)["ddp"]["steps"] == 50
    assert launches(scripts["nccl"], "ddp") >= 150


LATE = """
    import contextlib, json, sys, torch

    x = torch.ones(1 << 20, device="cuda")
    torch.cuda.synchronize()
    with torch.profiler.profile() if sys.argv[1] == "1" else contextlib.nullcontext() as profiler:
        import vramtrace

        with vramtrace.fold("work"):
            for _ in range(100):
                x.mul_(1)
            torch.cuda.synchronize()
    events = profiler.events() if profiler else []
    seen = sum(event.device_type.name == "CUDA" and "Mul" in event.name for event in events)
    devices = vramtrace.analyze().json["processes"][0]["folds"][0]["time"]["devices"]
    print(json.dumps([seen, [device["launches"] for device in devices.values()]]))
"""


@pytest.mark.parametrize(("has_profiler", "expected"), [("0", [0, [100]]), ("1", [100, []])])
def test_a_late_import_takes_cupti_only_if_it_is_free(has_profiler, expected):
    done = execute([*python(LATE), has_profiler], {**PACKAGE, "VRAMTRACE_TIMING": "1"})
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout) == expected


def test_forks_end_either_way_and_so_does_their_parent_with_work_in_flight():
    source = """
        import ctypes, signal
        work("first")
        for k in range(6):
            torch.cuda._sleep(10**7)
            if (pid := os.fork()) == 0:
                signal.alarm(60)
                (os._exit if k % 2 else ctypes.CDLL(None).exit)(7)
            assert os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) == 7
        work("last")
        torch.cuda._sleep(10**8)
    """
    assert launches(time_scripts({"fork": source}, PRELUDE)["fork"], "last") == 100
