"""`import vramtrace` after CUDA has started, and the wheel on a machine with a card."""

import json
import os

import pytest

from support import wheel as wheels
from support.paths import PACKAGE
from support.tracking import MIB, Report, execute, new_folder, python

pytestmark = pytest.mark.gpu

SOURCE = """
import gc, json
{early}
import torch

gc.disable()
kept = []

def train_fold():
    net = torch.nn.Sequential(*[torch.nn.Linear(2048, 2048, bias=False) for _ in range(2)]).cuda()
    loss = net(torch.ones(512, 2048, device="cuda")).sum()
    loss.backward()
    kept.append(loss)
    cycle = [torch.ones((60 + 40 * len(kept)) << 20, dtype=torch.uint8, device="cuda")]
    cycle.append(cycle)
    torch.ones(300 << 20, dtype=torch.uint8, device="cuda")

train_fold()
import vramtrace

def figures(report):
    device = report.devices["cuda:0"]
    findings = [f for f in report.findings if f.device == "cuda:0" and f.verdict != "library"]
    return dict(
        ours=[device.allocated, device.reserved],
        torchs=[torch.cuda.memory_allocated(), torch.cuda.memory_reserved()],
        reclaimable=[device.reclaimable_by_empty_cache, device.reclaimable_by_gc_and_empty_cache],
        findings=[[f.verdict, f.bytes, f.holders[:1], bool(f.stack)] for f in findings],
        notes=report.notes,
        text=report.text,
    )

before = figures(vramtrace.analyze())
torch.cuda.empty_cache()
for _ in range(2):
    with vramtrace.fold():
        train_fold()
after = figures(vramtrace.analyze())
torch.cuda.empty_cache()
by_cache = after["torchs"][1] - torch.cuda.memory_reserved()
reclaimed = vramtrace.reclaim()
by_gc = after["torchs"][1] - torch.cuda.memory_reserved()
print(json.dumps([before, after, by_cache, by_gc, reclaimed]))
"""


def run(source, env=None):
    done = execute(python(source), {**PACKAGE, **(env or {})})
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout.splitlines()[-1])


@pytest.mark.parametrize("settings", ["backend:native", "expandable_segments:True"])
@pytest.mark.parametrize("early", ["", "import vramtrace"], ids=["late", "before_torch"])
def test_figures_equal_pytorchs_and_holders_are_found(early, settings):
    printed = run(SOURCE.format(early=early), {"PYTORCH_CUDA_ALLOC_CONF": settings})
    before, after, by_cache, by_gc, reclaimed = printed
    print(before["text"], after["text"], sep="\n\n")
    for state, folds, garbage in ((before, 1, 100), (after, 2, 320)):
        assert state["ours"] == state["torchs"]
        assert any("CUDA had started" in note for note in state["notes"]) == (not early)
        by_verdict = {}
        for verdict, size, holders, has_stack in state["findings"]:
            by_verdict.setdefault(verdict, (size // MIB, holders, has_stack))
        assert by_verdict["retained"][0] == 64 * folds
        assert by_verdict["retained"][1][0][0] == "__main__.kept"
        assert by_verdict["retained"][2] == bool(early or state is after)
        assert by_verdict["collectable"][0] == garbage
        assert "leaked" not in by_verdict
        assert all(size != 32 * MIB for _, size, _, _ in state["findings"])  # cuBLAS's workspace.
    assert after["reclaimable"] == [by_cache, by_gc]
    assert reclaimed == by_gc - by_cache > 0


def test_a_graphs_private_pool_is_not_called_reclaimable():
    ours, returned = run(
        """
        import json, torch

        graph, x = torch.cuda.CUDAGraph(), torch.ones(1 << 20, device="cuda")
        with torch.cuda.graph(graph):
            y = x.repeat(16).sin()[:8] + 1
        import vramtrace

        ours = vramtrace.analyze().devices["cuda:0"]
        torch.cuda.empty_cache()
        returned = ours.reserved - torch.cuda.memory_reserved()
        print(json.dumps([ours.reclaimable_by_empty_cache, returned]))
        """
    )
    assert ours in (None, returned)


def test_an_allocator_that_cannot_be_seen_is_named():
    notes = run(
        """
        import json, torch

        x = torch.ones(1 << 20, device="cuda")
        import vramtrace

        print(json.dumps(vramtrace.analyze().notes))
        """,
        {"PYTORCH_CUDA_ALLOC_CONF": "backend:cudaMallocAsync"},
    )
    assert any("backend" in note for note in notes)


def test_an_oom_is_recorded():
    folder = new_folder()
    run(
        """
        import gc, torch

        gc.disable()
        torch.cuda.set_per_process_memory_fraction((1 << 30) / torch.cuda.mem_get_info()[1])
        torch.ones(1, device="cuda")
        import vramtrace

        cycle = [torch.empty(700 << 20, dtype=torch.uint8, device="cuda")]
        cycle.append(cycle)
        del cycle
        try:
            torch.empty(700 << 20, dtype=torch.uint8, device="cuda")
        except torch.OutOfMemoryError:
            print(1)
        """,
        {"VRAMTRACE_OUTPUT": str(folder)},
    )
    (oom,) = Report("report", folder).process["ooms"]
    assert (oom["requested_bytes"], oom["cause"]) == (700 * MIB, "collectable")


@pytest.mark.skipif("VRAMTRACE_TEST_WHEEL" not in os.environ, reason="no wheel was given")
def test_the_wheel_finds_a_leak_both_ways(tmp_path):
    programs = wheels.install(tmp_path / "venv", "--no-index", wheels.make_wheel(tmp_path))
    wheels.check_the_command_finds_a_leak(programs, tmp_path / "run")
    wheels.check_a_late_import_finds_a_leak(programs)
