"""Ledgers, forecasts and failures on a real card. A budget keeps each test to a part of it."""

import re

import pytest

from support.paths import EXAMPLES, program
from support.tracking import MIB, line_of, lines_in, track

pytestmark = pytest.mark.gpu

GIB = 1024 * MIB
TENSOR = """
import torch
def tensor(mib):
    return torch.empty(mib << 20, dtype=torch.uint8, device="cuda")
"""
ALLOCATORS = ["", "expandable_segments:True", "backend:cudaMallocAsync"]


def run_out(source, allocator="", budget="4GiB", **env):
    return track(
        TENSOR + source,
        fold="train_fold" if "train_fold" in source else None,
        options=["--budget", budget] if budget else [],
        env={"PYTORCH_CUDA_ALLOC_CONF": allocator, **env},
        check=False,
    )


def only_oom(run):
    assert len(run.report.process["ooms"]) == 1, run.stderr
    return run.report.process["ooms"][0]


@pytest.mark.parametrize("allocator", ALLOCATORS)
def test_the_ledger_explains_a_resnet_training(allocator, require):
    require("torchvision")
    source = """
        import torch, torchvision

        def train_fold():
            model = torchvision.models.resnet50().cuda()
            optimizer = torch.optim.SGD(model.parameters(), 0.1, momentum=0.9)
            for _ in range(3):
                optimizer.zero_grad()
                model(torch.randn(32, 3, 224, 224, device="cuda")).sum().backward()
                optimizer.step()
            torch.cuda.synchronize()
            return model

        model = train_fold()
        print(torch.cuda.memory_reserved())
    """
    run = track(source, fold="train_fold", env={"PYTORCH_CUDA_ALLOC_CONF": allocator})
    ledger = run.report.process["devices"]["cuda:0"]["ledger"]
    assert ledger["tensors"] + ledger["cache"] + ledger["fragmentation"] == run.printed
    if ledger["process"] is None:
        pytest.skip(ledger["note"])
    print(f"remainder {ledger['remainder']} of {ledger['process']}")
    assert abs(ledger["remainder"]) < 0.02 * ledger["process"], run.report.text
    assert any("cuBLAS" in row["name"] for row in ledger["other_allocators"])


@pytest.mark.parametrize(("leak", "work"), [(256, 100), (256, 384), (100, 1000)])
@pytest.mark.parametrize("allocator", ALLOCATORS)
def test_the_forecast_is_right_to_within_one_fold(allocator, leak, work):
    source = f"""
kept = []
def train_fold():
    kept.append(tensor({leak}))
    tensor({work})
while True:
    train_fold()
"""
    run = run_out(source, allocator)
    oom = only_oom(run)
    foretold = int(re.search(r"will run out in fold (\d+)", run.stderr)[1])
    assert oom["cause"] == "retained"
    assert abs(foretold - oom["fold"]) <= 1
    assert "torch.OutOfMemoryError" in run.stderr


def test_the_card_reports_the_budget_and_emptying_the_cache_is_a_retry():
    run = run_out(
        """
tensor(2000)
tensor(2500)
total = torch.cuda.get_device_properties(0).total_memory
print([torch.cuda.mem_get_info()[1], total, torch.cuda.memory_stats()["num_alloc_retries"]])
"""
    )
    assert run.printed == [4 * GIB, 4 * GIB, 1]
    assert (run.report.process["ooms"], run.report.process["retries"]) == ([], 1)


def test_fragmentation_names_what_pins_and_its_advice_works():
    source = """
tensor(2500)
small = tensor(30)
tensor(2800)
"""
    oom = only_oom(run_out(source))
    assert (oom["cause"], oom["expandable_segments_would_help"]) == ("fragmentation", True)
    (pin,) = oom["pins"]
    assert (pin["bytes"], pin["pinned_bytes"]) == (30 * MIB, 2470 * MIB)
    assert line_of(TENSOR + source, "small =") in lines_in(pin, "script.py")
    assert run_out(source, "expandable_segments:True").status == 0


def test_expandable_segments_is_not_advised_where_it_would_not_help():
    source = """
tensor(3000)
blocks = [tensor(10) for _ in range(300)]
del blocks[::2]
tensor(1000)
"""
    oom = only_oom(run_out(source))
    assert (oom["cause"], oom["expandable_segments_would_help"]) == ("fragmentation", False)
    assert "expandable" not in oom["fix"]
    assert run_out(source, "expandable_segments:True").status == 1


def test_a_memory_fraction_is_the_limit_where_it_refused():
    source = """
torch.cuda.set_per_process_memory_fraction((1 << 30) / torch.cuda.mem_get_info()[1])
kept = []
def train_fold():
    kept.append(tensor(300))
while True:
    train_fold()
"""
    oom = only_oom(run_out(source, budget=None))
    assert (oom["cause"], oom["limit"], oom["fold"]) == ("retained", "fraction", 3)
    assert oom["total_bytes"] == pytest.approx(GIB, rel=0.01)


def test_cublas_failing_for_want_of_what_the_cache_keeps():
    source = """
a = torch.ones(64, 64, device="cuda")
tensor((torch.cuda.mem_get_info()[0] >> 20) - 4)
a @ a
"""
    run = run_out(source)
    assert "CUBLAS_STATUS" in run.stderr
    oom = run.report.process["ooms"][-1]
    assert (oom["cause"], oom["source"]) == ("other_allocator", "driver")
    assert "empty_cache" in oom["fix"]
    assert line_of(TENSOR + source, "a @ a") in lines_in(oom, "script.py")


def test_cupy_is_named_when_it_has_the_memory_and_its_own_retry_is_no_failure(require):
    require("cupy")
    source = """
import cupy
tensor(1)
cupy.empty(2000 << 20, "uint8")
cupy.empty(2500 << 20, "uint8")
tensor(2000)
"""
    run = run_out(source)
    oom = only_oom(run)
    assert (oom["cause"], run.report.process["retries"]) == ("other_allocator", 1)
    assert oom["ledger"]["other_allocators"][0] == {"name": "CuPy", "bytes": 2500 * MIB}
    assert "free_all_blocks" in oom["fix"]


def test_a_plain_cuda_program_that_loses_its_buffers():
    command = [program("examples/missing_free")]
    process = track(command, fold_range="fold *").report.process
    room = process["devices"]["cuda:0"]["ledger"]["context"] + 56 * MIB
    run = track(command, fold_range="fold *", options=["--budget", str(room)], check=False)
    assert "missing_free: out of memory" in run.stderr
    oom = only_oom(run)
    assert (oom["cause"], oom["fold"], oom["requested_bytes"]) == ("leaked", 2, 16 * MIB)
    line = line_of(EXAMPLES / "missing_free.cu", "cudaMalloc(&scratch")
    assert lines_in(oom["findings"][0], "missing_free.cu")[0] == line
