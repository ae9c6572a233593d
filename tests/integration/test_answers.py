"""Programs built from parts get the right answer, whatever their loop, holder and ending."""

import itertools
import random
import textwrap

import pytest

from support.device import DEVICE
from support.tracking import MIB, line_of, track, vramtrace

ITEMS = 12

PRELUDE = f"""
import collections, gc, os, signal, sys, torch
from torch import nn
DEVICE = {DEVICE!r}
def build():
    return nn.Linear(256, 1024).to(DEVICE)
def train(model, rows=8):
    output = model(torch.randn(rows, 256, device=DEVICE))
    output.sum().backward()
    return output.detach()
@torch.no_grad()
def predict(model, rows):
    return model(torch.randn(rows, 256, device=DEVICE))
"""

# Each makes an `item` of 4 KiB a row in every pass, and then runs KEEP.
LOOPS = {
    "folds": "for i, rows in enumerate(ROWS):\n    model = build()\n    item = train(model, rows)",
    "steps": "model = build()\nfor i, rows in enumerate(ROWS):\n    item = train(model, rows)",
    "requests": "model = build()\nfor i, rows in enumerate(ROWS):\n    item = predict(model, rows)",
    "epochs": "model = build()\nfor i, rows in enumerate(ROWS):\n"
    "    for _ in range(5):\n        train(model)\n    item = predict(model, rows)",
    "after_folds": "for _ in range(3):\n    model = build()\n    train(model)\n"
    "for i, rows in enumerate(ROWS):\n    item = predict(model, rows)",
}
# How it starts, how it keeps an item, and whether that leaks.
HOLDERS = {
    "list": ("kept = []", "kept.append(item)", True),
    "dict": ("kept = {}", "kept[f'n{i}'] = {'output': item}", True),
    "some": ("kept = []", "kept += [item] * (i % 2 == 0)", True),
    "latest": ("kept = None", "kept = item", False),
    "bounded": ("kept = collections.deque(maxlen=4)", "kept.append(item)", False),
    "emptied": ("kept = []", "kept = (kept if i % 4 else []) + [item]", False),
}
ENDINGS = {
    "returns": "pass",
    "exits": "sys.exit(0)",
    "interrupted": "raise KeyboardInterrupt",
    "terminated": "os.kill(os.getpid(), signal.SIGTERM)",
}


def cases(count=15):
    """Every loop with a leak and without one, and the other parts by chance."""
    chance = random.Random(17)
    for loop, leaks in itertools.islice(
        itertools.cycle(itertools.product(LOOPS, [True, False, True])), count
    ):
        holder = chance.choice([name for name, parts in HOLDERS.items() if parts[2] == leaks])
        rows = [chance.choice([128, 256, 512]) for _ in range(ITEMS)]
        ending, scope = chance.choice(list(ENDINGS)), chance.choice(["global", "local"])
        yield pytest.param(
            loop, holder, ending, scope, rows, id=f"{loop}-{holder}-{ending}-{scope}"
        )


def program(loop, holder, ending, scope, rows):
    start, keep, _ = HOLDERS[holder]
    body = f"{start}\n{LOOPS[loop]}\n    {keep}\n{ENDINGS[ending]}\n"
    if scope == "local":
        body = f"def main():\n{textwrap.indent(body, '    ')}main()\n"
    return f"{PRELUDE}ROWS = {rows}\n{body}"


@pytest.mark.parametrize(("loop", "holder", "ending", "scope", "rows"), list(cases()))
def test_the_answer_follows_from_the_holder_alone(loop, holder, ending, scope, rows):
    run = track(program(loop, holder, ending, scope, rows), check=False)
    process, text = run.report.process, run.report.text
    to_fix = [f for f in run.report.findings(DEVICE) if f["fix"] and f["bytes"] >= MIB]
    gate = vramtrace("report", run.folder, "--fail-on-leak").returncode
    if not HOLDERS[holder][2]:
        expected = ("unknown", 2) if ending == "terminated" else ("clean", 0)
        assert (process["answer"], gate, to_fix) == (*expected, []), text
        return
    assert (process["answer"], gate, len(to_fix)) == ("leak", 23, 1), text
    assert to_fix[0]["holders"][0][0].endswith("kept"), text
    # A program that is killed in a fold has no snapshot of that fold's item.
    kept = sum(rows[:: 2 if holder == "some" else 1]) * 4096
    assert kept - 512 * 4096 <= to_fix[0]["bytes"] <= kept * 1.5, text


def test_a_graph_from_the_middle_of_a_step_does_not_say_what_a_cut_frees():
    source = PRELUDE + textwrap.dedent("""
        def evaluate(model):
            total = 0
            for _ in range(30):
                total += model(torch.randn(256, 256, device=DEVICE)).tanh().sum()
        evaluate(build())
    """)
    report = track(source).report
    (finding,) = (f for f in report.findings(DEVICE) if f["fix"])
    assert finding["holders"][0][0] == "evaluate(): total"
    assert finding["bytes_freed_by_cut"] is None
    assert "frees nothing" not in report.text


TRAINER = """
class Trainer:
    def __init__(self, model):
        self.model = model
"""


def test_a_deleted_model_that_a_trainer_keeps_is_held():
    source = (
        PRELUDE
        + TRAINER
        + textwrap.dedent("""
        model = nn.Sequential(
            nn.Linear(256, 4096),
        ).to(DEVICE)
        trainer = Trainer(model)
        train(model)
        del model
        other = build()
        train(other)
    """)
    )
    run = track(source)

    (finding,) = (f for f in run.report.findings(DEVICE) if f["fix"])
    assert run.report.process["answer"] == "held"
    assert (finding["let_go"]["variable"], finding["holders"][0][0]) == (
        "model",
        "__main__.trainer",
    )
    assert finding["let_go"]["deleted_at"] == line_of(source, "del model")
    assert run.report.text.startswith("Held: you deleted `model` at ")
    assert vramtrace("report", run.folder, "--fail-on-leak").returncode == 0


@pytest.mark.parametrize(
    ("body", "holder"),
    [
        (
            "class App: pass\napp = App()\napp.model = build()\ntrainer = Trainer(app.model)\n"
            "train(app.model)\napp.model = None\ntrain(build())",
            "__main__.trainer",
        ),
        (
            "def main():\n    model = build()\n    trainer = Trainer(model)\n    train(model)\n"
            "    del model\n    other = build()\n    train(other)\nmain()",
            "main(): trainer",
        ),
        (
            "def pretrain():\n    model = build()\n"
            "    return model(torch.ones(256, device=DEVICE))\n"
            "output = pretrain()\nother = build()\ntrain(other)",
            "__main__.output",
        ),
    ],
    ids=["attribute", "local", "graph"],
)
def test_other_ways_to_let_go_of_a_model(body, holder):
    report = track(PRELUDE + TRAINER + body).report
    assert report.process["answer"] == "held", report.text
    assert [f["holders"][0][0] for f in report.findings(DEVICE) if f["let_go"]] == [holder]


def test_marked_folds_that_ctrl_c_ends_are_judged_whole():
    source = """
        import torch
        kept = []
        def fold(k):
            if k == 3:
                raise KeyboardInterrupt
            kept.append(torch.ones(1 << 20))
        for k in range(5):
            fold(k)
    """
    process = track(source, fold="fold", check=False).report.process
    assert (process["answer"], process["complete"]) == ("leak", True)
    assert process["devices"]["cpu"]["growth_per_fold"] == 4 << 20


@pytest.mark.parametrize(
    "body",
    [
        "for _ in range(3):\n    trainer = Trainer(build())\n    train(trainer.model)",
        "base = build()\nmodel = nn.Sequential(base, nn.Linear(1024, 512).to(DEVICE))\n"
        "del base\ntrain(model)",
        "models = {}\ndef load():\n    model = build()\n    models['a'] = model\n"
        "load()\nother = build()\ntrain(other)\ntrain(models['a'])",
        "for k in range(3):\n    model = build()\n    train(model)\n"
        "    if k == 0:\n        best = model",
    ],
    ids=["replaced", "wrapped", "stored", "best"],
)
def test_a_model_that_is_in_use_is_not_held(body):
    report = track(PRELUDE + TRAINER + body).report
    assert report.process["answer"] == "clean", report.text
    assert report.text.startswith("No leak. ")


def test_a_held_model_is_why_the_next_does_not_fit():
    source = """
        import torch
        def load():
            return torch.nn.Sequential(*[torch.nn.Linear(1024, 1024) for _ in range(8)])
        model = load()
        pipeline = {"model": model}
        del model
        model = load()
    """
    process = track(source, options=["--budget", "48MiB"], check=False).report.process
    (oom,) = process["ooms"]
    assert (process["answer"], oom["cause"]) == ("oom", "retained")
    assert oom["findings"][0]["let_go"]["variable"] == "model"


def test_the_gate_can_limit_the_peak():
    run = track(PRELUDE + "train(build(), 2048)")
    peak = run.report.process["devices"][DEVICE]["peak"]
    assert "Linear" in [part["owner"] for part in peak["parts"]]
    over = vramtrace("report", run.folder, "--max-peak", "8MiB")
    assert (over.returncode, f"{DEVICE} peaked at " in over.stderr) == (23, True)
    assert vramtrace("report", run.folder, "--max-peak", str(peak["bytes"])).returncode == 0


def test_a_run_that_dies_of_an_error_says_that_it_covers_only_the_work_before():
    process = track(PRELUDE + "train(build())\nraise KeyError", check=False).report.process
    assert process["answer"] == "clean"
    assert any("ended with an exception" in note for note in process["notes"])


def test_a_pile_gets_its_own_advice_wherever_its_list_is_kept():
    body = """
        import atexit
        class Log:
            def close(self):
                pass
        def main():
            model, log = build(), Log()
            log.outputs = []
            atexit.register(log.close)
            for _ in range(8):
                log.outputs.append(predict(model, 256))
        main()
    """
    (finding,) = (
        f for f in track(PRELUDE + textwrap.dedent(body)).report.findings(DEVICE) if f["fix"]
    )
    assert finding["rule"] == "growing"


def test_a_killed_run_whose_items_differ_in_size_has_no_small_views():
    body = """
        model, kept = build(), []
        for step in range(40):
            train(model)
            kept.append(predict(model, 16 if step < 30 else 1024))
        os.kill(os.getpid(), 9)
    """
    report = track(PRELUDE + textwrap.dedent(body), check=False).report
    assert [f["rule"] for f in report.findings(DEVICE) if f["fix"]] == ["growing"], report.text
    assert report.process["steps"]["count"] == 40


def test_hooks_that_pile_up_are_a_leak_though_each_replaces_its_tensor():
    source = PRELUDE + textwrap.dedent("""
        model = build()
        def features():
            got = {}
            model.register_forward_hook(lambda _, x, y: got.update(y=y.clone()))
            predict(model, 64)
            return got["y"].mean().item()
        for _ in range(30):
            features()
    """)
    run = track(source)
    (finding,) = (f for f in run.report.findings(DEVICE) if f["fix"])
    assert (run.report.process["answer"], finding["rule"]) == ("leak", "unremoved-hook")
    assert finding["change"]["line"] == line_of(source, "register_forward_hook")
    assert finding["bytes_per_step"] == pytest.approx(MIB / 4, rel=0.1)


@pytest.mark.parametrize(("most", "answer"), [(40, "clean"), (4000, "leak")])
def test_a_deque_that_is_not_yet_full_is_a_leak_only_if_its_bound_is_far_off(most, answer):
    source = PRELUDE + textwrap.dedent(f"""
        model, recent = build(), collections.deque(maxlen={most})
        for _ in range(20):
            recent.append(train(model, 256))
    """)
    report = track(source).report
    assert report.process["answer"] == answer
    assert ("stops at 4000 items, which is about 3.9 GiB" in report.text) == (answer == "leak")


@pytest.mark.parametrize(
    ("most", "budget", "answer"),
    [(8, "1GiB", "clean"), (40, "64MiB", "leak"), (80, "1GiB", "leak")],
)
def test_a_deque_that_folds_fill_is_no_leak_if_its_bound_is_near_and_fits(most, budget, answer):
    source = PRELUDE + textwrap.dedent(f"""
        recent = collections.deque(maxlen={most})
        def fold():
            recent.append(torch.zeros(1 << 20, device=DEVICE))
        for _ in range(5):
            fold()
    """)
    report = track(source, fold="fold", options=["--budget", budget]).report
    assert report.process["answer"] == answer, report.text
