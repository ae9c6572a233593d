"""Folds that nobody marked, in Python: where they begin, and what is held against them."""

import itertools
import textwrap
from pathlib import Path

import pytest

from support.device import DEVICE
from support.scripts import track_scripts
from support.tracking import MIB, line_of, track

# A Net is 1 MiB of weights, and as much again once it has gradients.
PRELUDE = """
import copy, ctypes, gc, os, sys, threading, torch
from torch import nn

DEVICE = "cuda" if torch.cuda.device_count() else "cpu"
gc.disable()

class Net(nn.Module):
    def __init__(self, width=512):
        super().__init__()
        self.layers = nn.ModuleList([nn.Linear(256, width, False), nn.Linear(width, 256, False)])

    def forward(self, x):
        return self.layers[1](self.layers[0](x).relu())

def batch():
    return torch.ones(4, 256, device=DEVICE)

def mebibyte():
    return torch.zeros(1 << 18, device=DEVICE)

def fit(model, loss_of=lambda y: y, steps=2):
    for _ in range(steps):
        model.to(DEVICE).zero_grad()
        loss = loss_of(model(batch())).mean()
        loss.backward()
        with torch.no_grad():
            for weight in model.parameters():
                weight -= 0.001 * weight.grad
    return loss
"""

# Three folds each, which leave nothing.
CLEAN = {
    "top_level": """
        for k in range(3):
            data = mebibyte().repeat(k + 1)
            model = Net(512 * (k + 1))
            loss = fit(model)
        after_the_loop = mebibyte()
        final = Net()
        fit(final)
    """,
    "parts_teacher_and_copies": """
        teacher = Net().to(DEVICE)
        fit(teacher)
        def train_fold():
            generator, discriminator = Net(), nn.Sequential(*[Net() for _ in range(2)])
            for epoch in range(2):
                fit(generator, lambda y: y - teacher(y))
                fit(discriminator, lambda y: nn.Linear(256, 1).to(DEVICE)(y))
                best = copy.deepcopy(generator)
                reloaded = Net().to(DEVICE)
                reloaded.load_state_dict(best.state_dict())
                reloaded(batch())
        for k in range(3):
            train_fold()
    """,
    "architectures": """
        def objective(trial):
            if trial == 1:
                model = nn.Sequential(nn.LayerNorm(256), nn.Linear(256, 8))
            else:
                layers = []
                for _ in range(trial + 1):
                    layers.append(nn.Linear(256, 256))
                model = nn.Sequential(*layers)
            return fit(model).item()
        scores = list(map(objective, range(3)))
    """,
    "pretrain_and_tune": """
        def run():
            encoder = Net()
            fit(encoder)
            fit(nn.Sequential(encoder, nn.Linear(256, 2)))
        k = 0
        while k < 3:
            run()
            k += 1
    """,
    "copies_that_train": """
        base = Net()
        for k in range(3):
            fit(copy.deepcopy(base))
    """,
    "gradients_by_hand": """
        for k in range(3):
            model = Net().to(DEVICE)
            gradients = torch.autograd.grad(model(batch()).mean(), list(model.parameters()))
    """,
    "from_a_generator": """
        def models():
            for k in range(3):
                model = Net()
                yield model
        def main():
            for model in models():
                try:
                    loss = fit(model)
                    raise ValueError("diverged")
                except ValueError:
                    spare = mebibyte()
        main()
    """,
    "in_a_coroutine": """
        def build():
            return Net()
        async def main():
            for k in range(3):
                model = build()
                loss = fit(model)
        try:
            main().send(None)
        except StopIteration:
            pass
    """,
    "data_of_an_outer_loop": """
        for dataset in range(1):
            data = mebibyte()
            for k in range(3):
                fit(Net())
                part = data[:8]
    """,
    "a_thread_each": """
        for k in range(3):
            thread = threading.Thread(target=lambda: fit(Net()))
            thread.start()
            thread.join()
    """,
}

# Three folds each, which leave 1 MiB apiece in `kept`.
LEAKY = {
    "variables_and_a_list": """
        kept = []
        for k in range(3):
            model = Net()
            loss = fit(model)
            kept.append(model.layers[0].weight)
    """,
    "before_the_model": """
        kept = {}
        def train_fold(k):
            kept[k] = mebibyte()
            fit(Net())
        for k in range(3):
            train_fold(k)
    """,
    "inside_main": """
        def main():
            kept = []
            for k in range(3):
                model = Net()
                fit(model)
                kept.append(mebibyte())
        main()
    """,
    "comprehension": """
        def train_fold():
            fit(Net())
            return mebibyte()
        def cross_validate():
            return [train_fold() for k in range(3)]
        kept = cross_validate()
    """,
    "reassigned_sum": """
        kept = torch.zeros(0, device=DEVICE)
        for k in range(3):
            fit(Net())
            kept = torch.cat([kept, mebibyte()])
    """,
    "inference": """
        kept = []
        for k in range(3):
            model = Net().to(DEVICE)
            model(batch())
            kept.append(mebibyte())
    """,
}

ONE_FOLD = {
    "ensemble": """
        members = []
        for _ in range(3):
            members.append(Net().to(DEVICE))
            members[-1](batch())
        for member in members:
            fit(member)
    """,
    "one_clean_model": """
        model = Net()
        for epoch in range(6):
            outputs = [fit(model, nn.Linear(256, 1).to(DEVICE)) for _ in range(2)]
            average = copy.deepcopy(model)
    """,
}

OTHERS = {
    "cycles": """
        for k in range(3):
            learner = {"model": Net()}
            learner["self"] = learner
            fit(learner["model"])
    """,
    "last_only": """
        class Runner:
            def run(self):
                self.data = mebibyte()
                self.model = Net()
                fit(self.model)
        runner = Runner()
        for k in range(3):
            runner.run()
    """,
    "steps": """
        model, kept = Net(), []
        for step in range(7):
            fit(model, steps=1)
            kept.append(mebibyte())
    """,
    "steps_inside_main": """
        def main():
            model, kept = Net(), []
            for step in range(10):
                fit(model, steps=1)
                kept.append(mebibyte())
        main()
    """,
    "serving": """
        model, kept = Net().to(DEVICE).requires_grad_(False), []
        for request in range(7):
            model(batch())
            kept.append(mebibyte())
    """,
    "marked_late": """
        for k in range(3):
            fit(Net())
        shim, kept = ctypes.CDLL(None), []
        for name in (b"first", b"second"):
            fold = shim.vramtrace_fold_begin(name)
            for k in range(2):
                fit(Net())
            kept.append(mebibyte())
            shim.vramtrace_fold_end(fold)
    """,
    "many": """
        kept = []
        for k in range(300):
            fit(nn.Linear(256, 1), steps=1)
            kept.append(torch.zeros(1024, device=DEVICE))
    """,
    "many_in_variables": """
        kept = []
        for k in range(30):
            data = mebibyte()
            model = Net()
            loss = fit(model).item()
            kept.append(torch.zeros(1024, device=DEVICE))
    """,
    "best_is_first": """
        best = None
        for k in range(3):
            model = Net()
            fit(model)
            if k == 0:
                best = model
    """,
    "best_is_last_but_one": """
        def main():
            for k in range(3):
                model = Net()
                fit(model)
                if k == 1:
                    best = model
        main()
    """,
    "five_leaky_folds": """
        kept = []
        for k in range(5):
            model = Net()
            print(f"fold {k} trains", file=sys.stderr, flush=True)
            fit(model)
            kept.append(mebibyte())
    """,
    "ever_larger_models": """
        for k in range(8):
            model = Net(512 * (k + 1))
            loss = fit(model)
    """,
    "two_best_models": """
        for k in range(8):
            model = Net()
            fit(model)
            if k <= 1:
                most_accurate = model
            if k <= 2:
                lowest_loss = model
    """,
    "made_after_the_loop": """
        for k in range(2):
            fit(Net())
        kept = [mebibyte() for _ in range(20)]
    """,
    "leak_after_the_loop_inside_main": """
        def main():
            for k in range(2):
                fit(Net())
            model, kept = Net(), []
            for step in range(22):
                fit(model, steps=1)
                kept.append(mebibyte())
        main()
    """,
    "watched": """
        def main():
            seen = []
            for k in range(2):
                fit(Net())
                frame = sys._getframe()
                seen.append((frame.f_trace, frame.f_trace_lines, sys.gettrace(), gc.isenabled()))
                del frame
            return seen
        assert main() == [(None, True, None, False)] * 2
    """,
}


@pytest.fixture(scope="module")
def scripts():
    return track_scripts(PRELUDE, CLEAN | LEAKY | ONE_FOLD | OTHERS)


def rises_of(script):
    levels = [fold["devices"][DEVICE]["live_bytes"] for fold in script.folds]
    return [after - before for before, after in itertools.pairwise(levels)]


@pytest.mark.parametrize("name", CLEAN)
def test_a_clean_loop_has_its_folds_and_leaves_nothing(scripts, name):
    script = scripts[name]
    assert len(script.folds) == 3, script.report.text
    assert script.report.findings(DEVICE) == [], script.report.text
    assert len({fold["devices"][DEVICE]["live_bytes"] for fold in script.folds}) == 1
    assert "each fold leaves" not in script.stderr
    assert "after the last fold" not in " ".join(script.report.process["notes"])


@pytest.mark.parametrize("name", LEAKY)
def test_a_leak_is_held_against_its_container_alone(scripts, name):
    script = scripts[name]
    assert len(script.folds) == 3, script.report.text
    (finding,) = script.report.findings(DEVICE)
    assert (finding["bytes"], finding["bytes_per_fold"]) == (3 * MIB, MIB), script.report.text
    assert [path[0] for path in finding["holders"] if "kept" not in path[0]] == []
    assert rises_of(script) == [MIB, MIB]


def test_a_leak_is_told_while_the_program_runs(scripts):
    before, after = scripts["five_leaky_folds"].stderr.split("fold 4 trains")
    assert "each fold leaves 1.0 MiB more" in before
    assert "each fold leaves" not in after


@pytest.mark.parametrize("name", ["ever_larger_models", "two_best_models"])
def test_a_healthy_loop_gets_no_warning_however_its_memory_rises(scripts, name):
    script = scripts[name]
    assert len(script.folds) == 8
    assert "each fold leaves" not in script.stderr
    assert script.report.process["devices"][DEVICE]["growth_per_fold"] == 0, script.report.text


def test_a_long_loops_levels_leave_out_its_variables(scripts):
    assert rises_of(scripts["ever_larger_models"]) == [0] * 7
    assert rises_of(scripts["many_in_variables"]) == [4096] * 29


def test_the_report_names_the_boundaries(scripts):
    script = scripts["top_level"]
    boundary = f"Net is built at top_level.py:{line_of(script.source, 'model = Net')}"
    assert [fold["boundary"] for fold in script.folds] == [boundary] * 3
    assert [fold["ending"] for fold in script.folds] == ["next_model"] * 2 + ["end_of_loop"]
    assert f"3 found, one each time that {boundary}." in " ".join(script.report.text.split())


def test_a_second_holder_that_is_the_loops_own_is_explained(scripts):
    for name, count in (("variables_and_a_list", 1), ("before_the_model", 0)):
        (finding,) = scripts[name].report.findings(DEVICE)
        assert sum("loop's own variables" in remark for remark in finding["remarks"]) == count


def test_the_model_that_is_still_bound_overlaps_with_the_next(scripts):
    assert "of the previous fold is still alive" in scripts["top_level"].report.text
    assert "of the previous fold" not in scripts["pretrain_and_tune"].report.text


def test_garbage_counts_once_its_variable_has_let_go(scripts):
    (finding,) = scripts["cycles"].report.findings(DEVICE)
    assert finding["verdict"] == "collectable"
    assert (finding["bytes"], finding["bytes_per_fold"]) == (4 * MIB, 2 * MIB)


def test_what_an_object_keeps_of_the_last_fold_is_reported_and_does_not_grow(scripts):
    report = scripts["last_only"].report
    assert (report.surviving(DEVICE), report.growth(DEVICE)) == (3 * MIB, 0), report.text
    assert report.process["devices"][DEVICE]["growth_per_fold"] == 0


@pytest.mark.parametrize("name", ONE_FOLD)
def test_these_start_no_fold_and_do_not_grow(scripts, name):
    script = scripts[name]
    assert [fold["name"] for fold in script.folds] == ["whole run"], script.report.text
    assert script.report.process["devices"][DEVICE]["growth_per_step"] is None, script.report.text


@pytest.mark.parametrize(
    ("name", "steps"),
    [
        ("steps", {"count": 7, "kind": "backward_pass"}),
        ("steps_inside_main", {"count": 10, "kind": "backward_pass"}),
        ("serving", {"count": 7, "kind": "model_call"}),
    ],
)
def test_with_one_model_what_grows_has_a_rate(scripts, name, steps):
    report = scripts[name].report
    (finding,) = (f for f in report.findings(DEVICE) if f["bytes_per_step"])
    assert (finding["bytes_per_step"], report.process["steps"]) == (MIB, steps), report.text
    assert "kept" in finding["holders"][0][0]
    assert ("each step" if steps["kind"] == "backward_pass" else "each model call") in finding[
        "fix"
    ]
    unit = "model call" if steps["kind"] == "model_call" else "step"
    assert report.text.startswith(f"Leak: {DEVICE} gains 1.0 MiB with each {unit}")


def test_marked_folds_replace_those_found_before_them(scripts):
    script = scripts["marked_late"]
    assert [(f["name"], f["boundary"]) for f in script.folds] == [("first", None), ("second", None)]
    assert (script.report.surviving(DEVICE), script.report.growth(DEVICE)) == (2 * MIB, MIB)
    folder = Path(script.folds[0]["snapshot"]).parent
    assert sorted(path.name for path in folder.glob("fold-*")) == ["fold-0000.vrt", "fold-0001.vrt"]


def test_hundreds_of_folds_are_counted_and_only_some_have_snapshots(scripts):
    script = scripts["many"]
    assert len(script.folds) == 300
    assert script.folds[-1]["snapshot"] is not None
    assert sum(fold["snapshot"] is not None for fold in script.folds) < 100
    assert (script.report.surviving(DEVICE), script.report.growth(DEVICE)) == (300 * 4096, 4096)


def test_a_fold_with_no_snapshot_ends_before_the_next_ones_data_and_model(scripts):
    script = scripts["many_in_variables"]
    assert script.folds[-2]["snapshot"] is None or script.folds[-3]["snapshot"] is None
    (finding,) = script.report.findings(DEVICE)
    assert (finding["bytes"], finding["bytes_per_fold"]) == (30 * 4096, 4096), script.report.text


@pytest.mark.parametrize("name", ["best_is_first", "best_is_last_but_one"])
def test_an_earlier_folds_model_is_retained_once(scripts, name):
    report = scripts[name].report
    (finding,) = report.findings(DEVICE)
    assert (finding["verdict"], finding["bytes"]) == ("retained", 2 * MIB), report.text
    assert "best" in finding["holders"][0][0]
    assert finding["bytes_per_fold"] == report.process["devices"][DEVICE]["growth_per_fold"] == 0
    assert "each fold leaves" not in scripts[name].stderr


def test_what_is_made_once_after_the_loop_is_no_leak(scripts):
    assert scripts["made_after_the_loop"].report.process["answer"] == "clean"


def test_a_rise_over_the_steps_after_the_loop_is_a_leak(scripts):
    report = scripts["leak_after_the_loop_inside_main"].report
    assert report.process["answer"] == "leak", report.text
    (finding,) = (f for f in report.findings(DEVICE) if f["fix"])
    assert (finding["bytes_per_step"], "kept" in finding["holders"][0][0]) == (MIB, True)


def test_the_program_sees_nothing_of_the_search(scripts):
    assert len(scripts["watched"].folds) == 2


def test_a_run_that_is_killed_keeps_its_growth_per_step():
    source = PRELUDE + textwrap.dedent("""
        model, kept = Net(), []
        for step in range(9):
            fit(model, steps=1)
            kept.append(mebibyte())
        os.kill(os.getpid(), 9)
    """)
    report = track(source, check=False).report
    (finding,) = report.findings(DEVICE)
    assert (finding["bytes_per_step"], finding["holders"][0][0]) == (MIB, "__main__.kept")
    assert f"Leak: {DEVICE} gains 1.0 MiB with each step" in report.text


@pytest.mark.parametrize(
    "how",
    [{"options": ["--no-find-folds"]}, {"fold": "never_called"}],
    ids=["turned off", "marks asked for"],
)
def test_no_search(how):
    process = track(PRELUDE + "for k in range(2): fit(Net())", **how).report.process
    assert ([fold["name"] for fold in process["folds"]], process["steps"]) == (["whole run"], None)
