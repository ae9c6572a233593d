"""The parts of PyTorch that work differently on a card."""

import pytest

from support.tracking import MIB, line_of, lines_in, track

pytestmark = pytest.mark.gpu


def test_gradients_have_the_stack_of_backward_and_workspaces_are_library():
    source = """
        import torch

        inputs = torch.randn(64, 1024, device="cuda")
        weight = torch.randn(1024, 1024, device="cuda", requires_grad=True)
        kept = []

        def train_fold():
            loss = (inputs @ weight).square().sum()
            loss.backward()
            kept.append(weight.grad)
            weight.grad = None

        for _ in range(3):
            train_fold()

        with_workspaces = torch.cuda.memory_allocated()
        torch._C._cuda_clearCublasWorkspaces()
        print(with_workspaces - torch.cuda.memory_allocated())
    """
    run = track(source, fold="train_fold")
    report = run.report
    workspaces = run.printed
    assert sum(f["bytes"] for f in report.library("cuda:0")) >= workspaces > 0, report.text
    assert (report.surviving("cuda:0"), report.growth("cuda:0")) == (12 * MIB, 4 * MIB), report.text
    lines = lines_in(report.findings("cuda:0")[0], "script.py")
    assert lines[:1] == [line_of(source, "loss.backward()")], report.text


def test_torch_compile_works_inside_a_fold():
    source = """
        import torch

        kept = []

        @torch.compile(fullgraph=True)
        def activation(x):
            return x.relu() * 2 + 1

        def train_fold():
            x = torch.randn(1 << 20, device="cuda")
            kept.append(activation(x))
            assert torch.allclose(kept[-1], x.relu() * 2 + 1)

        for _ in range(3):
            train_fold()
        print(torch._dynamo.utils.counters["stats"]["unique_graphs"])
    """
    run = track(source, fold="train_fold", env={"TORCHINDUCTOR_COMPILE_THREADS": "1"})
    assert run.printed == 1, "it compiles once, and marking a fold forces no recompilation"
    assert len(run.report.process["folds"]) == 3
    # By site, because the compiler's garbage may hold the first input for a while.
    line = line_of(source, "kept.append")
    kept = [f for f in run.report.findings("cuda:0") if line in lines_in(f, "script.py")]
    assert sum(finding["bytes_per_fold"] for finding in kept) == 4 * MIB, run.report.text


def test_torch_profiler_works_inside_a_fold():
    source = """
        import json, torch
        from torch.profiler import ProfilerActivity, profile

        x = torch.ones(1 << 20, device="cuda")
        kept, seen = [], []

        def train_fold():
            activities = [ProfilerActivity.CPU, ProfilerActivity.CUDA]
            with profile(activities=activities, profile_memory=True) as profiler:
                kept.append(x * 2)
                torch.cuda.synchronize()
            events = profiler.events()
            seen.append({
                "kernels": any(e.device_type == torch.autograd.DeviceType.CUDA for e in events),
                "bytes": max(e.device_memory_usage for e in events if e.name == "aten::mul"),
            })

        for _ in range(2):
            train_fold()
        print(json.dumps(seen))
    """
    run = track(source, fold="train_fold")
    assert run.printed == [{"kernels": True, "bytes": 4 * MIB}] * 2
    line = line_of(source, "kept.append")
    kept = [f for f in run.report.findings("cuda:0") if line in lines_in(f, "script.py")]
    assert sum(finding["bytes"] for finding in kept) == 8 * MIB, run.report.text
