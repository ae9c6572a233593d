"""The Python API says the same after a late import as under `vramtrace run`."""

import json
import shutil
import sys
from pathlib import Path

import pytest

from support.device import DEVICE
from support.paths import CLI, PACKAGE, PREFIX, program
from support.tracking import KIB, MIB, Report, execute, new_folder, python

TENSOR = 256 * KIB


@pytest.fixture(scope="module", params=["late", "preloaded"])
def said(request):
    command = [sys.executable, Path(__file__).parent / "programs/python_api.py", DEVICE]
    if request.param == "preloaded":
        command = [CLI, "run", "-o", new_folder(), "--", *command]
    here, temporary = new_folder(), new_folder()
    done = execute(command, {**PACKAGE, "TMPDIR": str(temporary)}, cwd=here)
    assert done.returncode == 0, done.stderr
    litter = [*here.iterdir(), *temporary.glob("vramtrace*")]
    return {**json.loads(done.stdout), "is_late": request.param == "late", "litter": litter}


def summary(report):
    """Each finding's verdict, size in tensors, and first step."""
    print(report["text"])
    assert all(finding["confidence"] != "weak" for finding in report["findings"])
    return {(f["verdict"], f["bytes"] // TENSOR, f["holders"][0][0]) for f in report["findings"]}


def test_blocks_from_before_the_import_have_holders_and_no_stack(said):
    assert summary(said["before"]) == {
        ("retained", 2, "__main__.losses"),
        ("retained", 1, "__main__.model"),
        ("collectable", 1, "Net.me"),
    }
    assert {not finding["stack"] for finding in said["before"]["findings"]} == {said["is_late"]}
    assert ("so it has no stack" in said["before"]["text"]) == said["is_late"]
    assert any("imported after" in note for note in said["before"]["notes"]) == said["is_late"]


def test_folds_get_growth_holders_and_stacks(said):
    kinds = {(verdict, step) for verdict, _, step in summary(said["folds"])}
    assert kinds == {("retained", "__main__.losses"), ("leaked", "AccumulateGrad.variable")}
    (kept,) = (f for f in said["folds"]["findings"] if f["verdict"] == "retained")
    assert (kept["bytes_per_fold"] // TENSOR, kept["owner"]) == (2, "Net")
    assert "trained_loss" in [frame["function"] for frame in kept["stack"]]
    assert said["folds"]["folds"] == ["leaky", "leaky"]


def test_one_fold_is_analysed_without_what_earlier_ones_left(said):
    report = said["one fold"]
    print(report["text"])
    findings = {f["owner"]: f for f in report["findings"]}
    assert said["own"] == [True, False]
    assert [finding["bytes"] for finding in findings.values()] == [TENSOR, TENSOR]
    assert findings["lookup"]["holders"][0][0] == "__main__.table"
    # An old word may happen to point at the lost tensor, and must not be believed.
    assert findings[None]["verdict"] == "leaked" or findings[None]["confidence"] == "weak"
    assert report["folds"] == ["named"]


def test_a_decorated_fold_ends_once_its_locals_and_a_dropped_result_are_released(said):
    before, dropped, raised, awaited, kept = said["live"]
    assert [dropped, raised, awaited, kept] == [before, before, before, before + TENSOR]
    assert said["trace"]


def test_why_gives_each_holder_of_a_model_and_then_those_of_its_memory(said):
    answer = said["why model"]
    assert answer["paths"][:2] == [["__main__.model"], ["__main__.registry", "['best']"]]
    assert [path[0] for path in answer["paths"][2:]] == ["__main__.optimizer"]
    assert answer["text"].startswith(f"This Net, with 256.0 KiB on {DEVICE}, has 2 holders.")


def test_why_does_not_count_its_own_references(said):
    assert said["why item"]["paths"] == [["__main__.losses", "[1]"]]
    assert said["why temporary"]["paths"] == []
    assert "held by nothing but this call" in said["why temporary"]["text"]
    assert said["why garbage"]["paths"] == [["Net.me", "[*]"]]
    assert "gc.collect() frees" in said["why garbage"]["text"]


def test_wrong_calls_name_their_cause(said):
    causes = ["inside another", "has not begun", "not int", "generator", "can hold no tensor"]
    assert len(said["errors"]) == len(causes)
    assert all(cause in error for cause, error in zip(causes, said["errors"], strict=True))


def test_reclaim_returns_the_garbage(said):
    assert said["reclaimed"] == 2 * TENSOR or DEVICE != "cpu"


def test_there_is_one_shim_and_no_litter(said):
    assert (said["shims"], said["litter"]) == (1, [])
    assert (said["output"] is None) == said["is_late"]


def test_an_import_before_torch_sees_stacks_workers_and_an_oom():
    source = """
        import vramtrace
        import torch

        kept = [torch.ones(1000)]
        forked = {"num_workers": 1, "multiprocessing_context": "fork"}
        loader = torch.utils.data.DataLoader(range(4), **forked)
        assert sum(map(len, loader)) == 4
        (finding,) = vramtrace.analyze().findings
        assert (finding.holders[0][0], finding.site.line) == ("__main__.kept", 5), finding
        try:
            torch.empty(1 << 60, dtype=torch.uint8)
        except RuntimeError:
            pass
    """
    done = execute(python(source), {**PACKAGE, "TMPDIR": str(new_folder())})
    assert done.returncode == 0, done.stderr
    folder = Path(done.stderr.split()[-1])
    assert list(folder.glob("*/oom-*.vrt")), done.stderr


def test_folds_that_nobody_has_read_are_kept():
    source = "import vramtrace\nwith vramtrace.fold('only'): pass"
    done = execute(python(source), {**PACKAGE, "TMPDIR": str(new_folder())})
    *_, subcommand, folder = done.stderr.split()
    assert [fold["name"] for fold in Report(subcommand, folder).process["folds"]] == ["only"]


def test_a_shim_that_cannot_be_loaded_costs_the_reports_and_not_the_run(tmp_path):
    shutil.copytree(PREFIX / "lib/python", tmp_path / "lib/python")
    source = """
        import vramtrace

        with vramtrace.fold():
            print(vramtrace.fold(lambda: 7)(), vramtrace.own("name", 1))
        vramtrace.analyze()
    """
    done = execute(python(source), {"PYTHONPATH": str(tmp_path / "lib/python")})
    assert done.stdout == "7 False\n"
    assert "RuntimeWarning: vramtrace: nothing is tracked" in done.stderr
    assert "libvramtrace.so" in done.stderr.splitlines()[-1]


def test_pytorchs_account_of_a_card_is_taken_over_and_kept_up():
    source = f"""
        import ctypes, json, sys, types

        ctypes.CDLL("{program("tests/fake_cuda/libcuda.so.1")}")
        MIB = 1 << 20

        def segment(start, *blocks, **fields):
            states = ["inactive", "active_allocated"]  # A free block's size is given as negative.
            blocks = [dict(size=abs(size) * MIB, state=states[size > 0]) for size in blocks]
            return dict(address=(1 << 40) + start * MIB, total_size=sum(b["size"] for b in blocks),
                        device=0, segment_type="large", blocks=blocks, **fields)

        segments = [segment(0, -4, 6), segment(100, -30)]
        segments.append(segment(200, -25, 5, -30, is_expandable=True))
        sys.modules["torch"] = types.SimpleNamespace(cuda=types.SimpleNamespace(
            is_initialized=lambda: True, get_allocator_backend=lambda: "native",
            memory_snapshot=lambda: segments))
        import vramtrace

        def figures():
            card = vramtrace.analyze().devices["cuda:0"]
            return [card.allocated, card.reserved, card.reclaimable_by_empty_cache]

        first = figures()
        segments[1] = segment(100, -12)
        second = figures()
        segments.append(segment(400, -2, segment_pool_id=(1, 0)))
        print(json.dumps([first, second, figures(), vramtrace.analyze().notes]))
    """
    done = execute(python(source), PACKAGE)
    assert done.returncode == 0, done.stderr
    first, second, with_private_pool, notes = json.loads(done.stdout)
    assert first == [11 * MIB, 100 * MIB, 70 * MIB]
    assert second == [11 * MIB, 82 * MIB, 52 * MIB]
    assert with_private_pool == [11 * MIB, 84 * MIB, None]
    assert "CUDA had started" in notes[0]
