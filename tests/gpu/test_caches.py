"""Leaks that only a card has: the report's figures are held against what its advice returns."""

import pytest

from support.tracking import MIB, track

pytestmark = pytest.mark.gpu

PROGRAM = """
import gc, json, torch

gc.disable()
kept = []
shared_stream = torch.cuda.Stream()

def train_fold(k):
    {fold}

for k in range(3):
    train_fold(k)

def returned():
    before = torch.cuda.memory_reserved()
    torch.cuda.empty_cache()
    return before - torch.cuda.memory_reserved()

figures = [returned()]
gc.collect()
figures.append(figures[0] + returned())
{advice}
figures.append(returned())
print(json.dumps(figures))
"""

MULTIPLY = "x = torch.ones(64, 64, device='cuda'); x @ x"
CAPTURE = """graph, x = torch.cuda.CUDAGraph(), torch.ones(1 << 20, device="cuda")
    with torch.cuda.graph(graph):
        y = x.repeat(16).sin()[: 1 << 20] + 1"""


def run_folds(fold, advice="kept.clear()"):
    run = track(PROGRAM.format(fold=fold, advice=advice), fold="train_fold")
    by_cache, by_gc, by_advice = run.printed
    reclaimable = run.report.process["devices"]["cuda:0"]["reclaimable"]
    assert reclaimable == {"by_empty_cache": by_cache, "by_gc_and_empty_cache": by_gc}
    return run.report, by_advice


def test_a_stream_for_each_fold_grows_and_one_stream_does_not():
    each = f"with torch.cuda.stream(torch.cuda.Stream()): {MULTIPLY}"
    report, returned = run_folds(each, "torch._C._cuda_clearCublasWorkspaces()")
    (workspaces,) = (f for f in report.library("cuda:0") if f["rule"] == "library-per-fold")
    assert returned >= workspaces["bytes"] > 0
    report, _ = run_folds(f"with torch.cuda.stream(shared_stream): {MULTIPLY}")
    assert report.growth("cuda:0") == 0


def test_a_small_block_pins_a_large_segment():
    fold = """torch.empty(512 << 20, dtype=torch.uint8, device="cuda")
    kept.append(torch.empty(24 << 20, dtype=torch.uint8, device="cuda"))
    torch.cuda.empty_cache()"""
    report, returned = run_folds(fold)
    (finding,) = report.findings("cuda:0")
    assert finding["rule"] == "pinned-segment"
    assert f"can return {returned / MIB:.1f} MiB more" in finding["remarks"][0]


def test_a_kept_graph_keeps_its_pool():
    report, returned = run_folds(f"{CAPTURE}\n    kept.append((graph, x, y))")
    assert report.findings("cuda:0")[0]["rule"] == "kept-cuda-graph"
    assert returned > 3 * 128 * MIB


def test_a_graph_that_is_garbage_gives_its_pool_to_the_collector():
    fold = f"{CAPTURE}\n    cycle = [graph, x, y]\n    cycle.append(cycle)"
    report, _ = run_folds(fold)
    assert report.findings("cuda:0")[0]["verdict"] == "collectable"
