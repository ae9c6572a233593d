"""--timing on real PyTorch and LibTorch, with or without a card. The loaders take their time
asleep, so that a loaded machine gives the same answers."""

import pytest

from support.device import HAS_GPU
from support.paths import ROOT, program
from support.timing import LIMITS, costliest, example, time_scripts, times_of
from support.tracking import line_of, track

PRELUDE = f"""
DEVICE = "{"cuda" if HAS_GPU else "cpu"}"

class Files(torch.utils.data.Dataset):
    def __init__(self, delay):
        self.delay = delay
    def __len__(self):
        return 24
    def __getitem__(self, index):
        time.sleep(self.delay)
        return torch.ones(16)
"""

LOADERS = """
    weight = torch.ones(16, device=DEVICE, requires_grad=True)

    def train(name, workers, reading, thinking):
        with vramtrace.fold(name):
            loader = torch.utils.data.DataLoader(Files(reading), 2, num_workers=workers)
            for batch in loader:  # The loop.
                time.sleep(thinking)  # The thought.
                (batch.to(DEVICE) * weight).sum().backward()

    train("first", 0, 0, 0)
    train("loads", 0, 0.03, 0)
    train("awaits", 1, 0.06, 0)
    train("thinks", 0, 0, 0.06)
"""
SMALL_EXAMPLES = [name for name in LIMITS if name != "resnet"]


@pytest.fixture(scope="module")
def scripts():
    examples = {name: example(name, "plain", "fixed") for name in SMALL_EXAMPLES if not HAS_GPU}
    return time_scripts({"loaders": LOADERS, **examples}, PRELUDE)


def test_a_loader_without_workers_is_told_to_have_some(scripts):
    script = scripts["loaders"]
    time = times_of(script.report)["loads"]
    assert (time["limit"], time["steps"]) == ("input", 12), script.report.text
    is_crowded = time["cores"]["all_busy"]
    assert ("no free core" if is_crowded else "Give the DataLoader workers") in time["advice"]
    assert time["wall_seconds"] >= 24 * 0.03
    assert 0 < time["thread_cpu_seconds"] < time["wall_seconds"] - 0.5


def test_a_wait_for_workers_is_put_down_to_the_loop(scripts):
    script = scripts["loaders"]
    time = times_of(script.report)["awaits"]
    assert time["limit"] == "input", script.report.text
    assert "waits for its data loader's workers" in time["reason"]
    assert costliest(time) == ("loaders.py", line_of(script.source, "# The loop."))


def test_slow_work_beside_a_fast_loader_is_not_input(scripts):
    script = scripts["loaders"]
    time = times_of(script.report)["thinks"]
    assert time["limit"] == "cpu", script.report.text
    assert costliest(time) == ("loaders.py", line_of(script.source, "# The thought."))
    assert (time["busy_share"] is not None) == HAS_GPU


@pytest.mark.skipif(HAS_GPU, reason="tests/gpu runs them")
@pytest.mark.parametrize("name", SMALL_EXAMPLES)
def test_the_examples_run_without_a_card(scripts, name):
    times = times_of(scripts[name].report)
    assert times[f"{name}, plain"]["steps"] >= times[f"{name}, fixed"]["steps"] > 0
    assert {time["limit"] for time in times.values()} <= {"input", "cpu"}


def test_libtorch_loaders_are_told_from_other_work():
    report = track([program("tests/native_loader")], options=["--timing"]).report
    times = times_of(report)
    assert [time["limit"] for time in times.values()] == ["input", "input", "cpu"], report.text
    advice = "no free core" if times["loads"]["cores"]["all_busy"] else "DataLoaderOptions()"
    assert advice in times["loads"]["advice"]
    assert "waits for its data loader's workers" in times["awaits"]["reason"]
    loop = line_of(ROOT / "tests/integration/programs/native_loader.cc", "// The loop.")
    assert costliest(times["awaits"]) == ("native_loader.cc", loop)
