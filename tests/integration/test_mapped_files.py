"""A file that tensors map is one CPU block, until the last of them is gone."""

import pytest

from support.paths import PACKAGE
from support.scripts import track_scripts
from support.tracking import KIB, MIB, execute, line_of, lines_in, python

pytest.importorskip("safetensors")

WEIGHTS = 16 * MIB
EXTRA = 16 * KIB  # The bias and the file's headers are less than this.

PRELUDE = """
import safetensors.torch, torch
from torch import nn

torch.set_num_threads(1)  # A fork must find no thread pool.
pickled, safe, large = "pickled", "safe", "large"
state = nn.Linear(2048, 2048).state_dict()
torch.save(state, pickled)
safetensors.torch.save_file(state, safe)
del state
with open(large, "wb") as file:
    file.truncate(1 << 30)

def from_safe_open():
    with safetensors.safe_open(safe, "pt") as file:
        return {name: file.get_tensor(name) for name in file.keys()}

def from_file(shared):
    flat = torch.from_file(safe, shared, 2049 * 2048)
    return {"weight": flat[2048:].view(2048, 2048), "bias": flat[:2048]}
"""

MODELS = """
models = []
for seed in range(4):
    model = nn.Linear(2048, 2048)
    model.load_state_dict({load}, assign=True)
    with torch.no_grad():
        model(torch.randn(2, 2048))
    {keep}
"""

LOADS = {
    "load": "torch.load(pickled, mmap=True)",
    "load_file": "safetensors.torch.load_file(safe)",
    "safe_open": "from_safe_open()",
    "from_file": "from_file(False)",
    "from_shared_file": "from_file(True)",
}

TRAINING = """
kept = []
{before}
for seed in range(4):
    model = nn.Linear(8, 8)
    {inside}
    model(torch.ones(8)).sum().backward()
"""

SOURCES = {
    **{name: MODELS.format(load=load, keep="models.append(model)") for name, load in LOADS.items()},
    "released": MODELS.format(load=LOADS["load"], keep=""),
    "one_slice": MODELS.format(load=LOADS["load"], keep="models.append(model.bias.detach())"),
    "dataset": TRAINING.format(before="data = torch.from_file(large, size=1 << 28)", inside=""),
    "lazy_dataset": TRAINING.format(
        before="", inside="kept = kept or [torch.from_file(large, size=1 << 28)]"
    ),
    "leak_beside_a_dataset": TRAINING.format(
        before="", inside="torch.from_file(large, size=1 << 28); kept.append(torch.empty(1 << 20))"
    ),
    "workers": TRAINING.format(
        before="loader = torch.utils.data.DataLoader(range(8), num_workers=1, "
        "collate_fn=lambda _: torch.empty(1 << 22))",
        inside="batches = list(loader)",
    ),
    "profiled": """
        with torch.profiler.profile(profile_memory=True) as profile:
            kept = [torch.load(pickled, mmap=True), torch.ones(1 << 20)]
            torch.load(pickled, mmap=True), torch.ones(1 << 20)
        print(sum(e.self_cpu_memory_usage for e in profile.events()), file=sys.stderr)
    """,
}


@pytest.fixture(scope="module")
def scripts():
    # Less than four models, the dataset or the workers' batches.
    options = ["--budget", "60MiB"]
    return track_scripts(PRELUDE, SOURCES, options, env={"CUDA_VISIBLE_DEVICES": ""})


@pytest.mark.parametrize("name", LOADS)
def test_kept_models_are_counted_once_with_their_holder_and_name(scripts, name):
    report = scripts[name].report
    (finding,) = report.findings("cpu")
    assert 4 * WEIGHTS < finding["bytes"] < 4 * (WEIGHTS + EXTRA), report.text
    assert WEIGHTS < finding["bytes_per_fold"] < WEIGHTS + EXTRA, report.text
    assert finding["holders"][0][0] == "__main__.models", report.text
    assert (finding["verdict"], finding["confidence"]) == ("retained", "certain"), report.text
    assert finding["what"] == "weights of Linear", report.text
    assert lines_in(finding, f"{name}.py") == [line_of(scripts[name].source, "load_state_dict")]
    assert "will run out" not in scripts[name].stderr


def test_the_report_does_not_forecast_that_mapped_files_use_up_the_budget(scripts):
    assert "will run out" not in scripts["load"].report.text


def test_one_slice_keeps_the_whole_file(scripts):
    report = scripts["one_slice"].report
    assert report.findings("cpu")[0]["holders"][0][0] == "__main__.models", report.text
    assert WEIGHTS < report.growth("cpu") < WEIGHTS + EXTRA, report.text


@pytest.mark.parametrize("name", ["released", "dataset", "workers"])
def test_these_leave_nothing(scripts, name):
    assert len(scripts[name].folds) == 4
    assert scripts[name].report.findings("cpu") == [], scripts[name].report.text


def test_a_dataset_that_the_first_fold_maps_is_no_growth(scripts):
    assert scripts["lazy_dataset"].report.growth("cpu") == 0, scripts["lazy_dataset"].report.text


def test_a_mapped_file_does_not_bring_the_forecast_forward(scripts):
    forecast = scripts["leak_beside_a_dataset"].report.process["devices"]["cpu"]["forecast"]
    assert (forecast["capacity_bytes"], forecast["oom_fold"]) == (60 * MIB, 14)


def test_the_total_is_libtorchs_own(scripts):
    script = scripts["profiled"]
    assert script.report.surviving("cpu") == int(script.stderr.split()[-1]), script.report.text


def test_a_late_import_finds_a_mapping_and_its_slices_lead_to_it():
    source = """
        import os, torch

        torch.save({"a": torch.ones(1 << 20), "b": torch.ones(1 << 20)}, "state")
        kept = torch.load("state", mmap=True)["b"]
        import vramtrace

        assert vramtrace.own("the file", kept)
        (finding,) = vramtrace.analyze(now=True).findings
        assert (finding.bytes, finding.owner) == (os.path.getsize("state"), "the file"), finding
        assert vramtrace.why(kept).bytes == finding.bytes
        del kept
        later = torch.from_file("state", size=1 << 10)
        assert vramtrace.analyze(now=True).surviving_bytes == 4 << 10
    """
    done = execute(python(source), PACKAGE)
    assert done.returncode == 0, done.stderr
