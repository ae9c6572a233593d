"""The peak, the smallest budget and what would lower it, held against real runs on the CPU."""

import pytest

from support.tracking import MIB, Report, line_of, python, track

ON_CPU = {"CUDA_VISIBLE_DEVICES": "", "OMP_NUM_THREADS": "1"}

TRAINING = """
import sys, torch
from torch import nn
from torch.utils.checkpoint import checkpoint

rows, change = int(sys.argv[2]), sys.argv[3]

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.blocks = nn.ModuleList(
            nn.Sequential(nn.Linear(128, 1024), nn.GELU(), nn.Linear(1024, 128)) for _ in range(8)
        )
        self.head = nn.Linear(128, 4096)

    def forward(self, x):
        for block in self.blocks:
            x = checkpoint(block, x, use_reentrant=False) if change == "checkpointing" else block(x)
        return self.head(x)

model, kept = Net(), []
optimizer = torch.optim.AdamW(model.parameters())
for step in range(6):
    logits = model(torch.ones(rows, 128))
    loss = logits.sum()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    if change == "old_gradients":
        optimizer.zero_grad()
    if change == "old_outputs":
        del logits
    if change == "leak":
        kept.append(torch.ones(1 << 20))
"""


def train(change="none", budget=1 << 30, rows=512, secret=()):
    command = [*python(TRAINING), "--batch-size", str(rows), change, *secret]
    return track(command, options=["--budget", str(budget)], env=ON_CPU, check=False)


def device_of(run):
    return run.report.process["devices"]["cpu"]


@pytest.fixture(scope="module")
def plain():
    return train()


def savings(run):
    return {one["change"]: one for one in device_of(run)["what_if"]}


def test_the_peak_has_its_moment_its_parts_and_its_dead_weight(plain):
    peak = device_of(plain)["peak"]
    assert (peak["step"], peak["phase"]) == (1, "forward")
    assert peak["site"]["line"] == line_of(TRAINING, "return self.head(x)")
    assert {(one["layer"], one["bytes"]) for one in peak["dominant"]} == {("head", 8 * MIB)}
    assert ("blocks.*.1", 16 * MIB) in {(one["layer"], one["bytes"]) for one in peak["layers"]}
    dead = {one["kind"]: one["bytes"] // MIB for one in peak["dead_weight"]}
    assert dead == {"old_gradients": 10, "old_outputs": 8}
    assert "by layer" in Report("report", plain.folder, "--all").text


def test_the_smallest_budget_is_exact(plain):
    smallest = device_of(plain)["smallest_budget"]
    assert (train(budget=smallest).status, train(budget=smallest - 1).status) == (0, 1)


@pytest.mark.parametrize(
    ("change", "basis", "error"),
    [
        ("old_gradients", "replayed", 0.01),
        ("old_outputs", "replayed", 0.01),
        ("checkpointing", "estimated", 0.25),
    ],
)
def test_a_change_saves_what_was_said(plain, change, basis, error):
    saving = savings(plain)[change]
    real = device_of(plain)["smallest_budget"] - device_of(train(change))["smallest_budget"]
    assert (saving["basis"], saving["bytes"]) == (basis, pytest.approx(real, rel=error))


def test_fixing_a_finding_saves_what_it_had_gathered_by_the_peak(plain):
    leaking = train("leak")
    real = device_of(leaking)["smallest_budget"] - device_of(plain)["smallest_budget"]
    assert savings(leaking)["finding"]["bytes"] == real == 20 * MIB
    assert "dead weight   20.0 MiB   what the findings keep" in leaking.report.text


def test_a_first_step_that_runs_out_says_what_was_to_come_and_how_to_find_a_batch():
    token = "hf_" + "aB3dE6gH9jK2mN5pQ8sT1vW4yZ7bC0dF3h"
    run = train(budget=64 * MIB, rows=2048, secret=[token, "--password", "hunter2", "--lr=0.1"])
    (oom,) = run.report.process["ooms"]
    ahead = oom["still_to_come"]
    assert (ahead["phase"], ahead["optimizer"]) == ("forward", "AdamW")
    assert ahead["optimizer_state"] == 2 * ahead["gradients"] == pytest.approx(20 * MIB, rel=0.01)
    assert ahead["activations"] == 4 * 17 * MIB
    assert "short for this request alone" in run.stderr
    assert "vramtrace fit --budget 64MiB -- " in run.stderr
    assert " --batch-size {} none ... --password ... --lr=0.1\n" in run.stderr
    assert oom["fit_command"] == "vramtrace fit --budget 64MiB -- python script.py --batch-size {}"
    assert (device_of(run)["smallest_budget"], device_of(run)["what_if"]) == (None, [])


def test_no_batch_is_offered_where_the_model_and_its_state_cannot_fit():
    (oom,) = train(budget=30 * MIB, rows=2048).report.process["ooms"]
    assert (oom["fit_command"], "no batch will fit" in oom["fix"]) == (None, True)


WIDE = """
import sys, torch
model = torch.nn.Linear(2048, 2048, bias=False)
optimizer = torch.optim.Adam(model.parameters(), fused="--fused" in sys.argv or None)
for step in range(12):
    optimizer.zero_grad()
    model(torch.ones(64, 2048)).sum().backward()
    optimizer.step()
if "--seq-len=9000" in sys.argv:
    with torch.no_grad():
        model(torch.ones(9000, 2048))
"""


def train_wide(mebibytes, *arguments):
    options = ["--budget", str(mebibytes * MIB)]
    return track([*python(WIDE), *arguments], options=options, env=ON_CPU, check=False)


def test_an_optimizers_temporaries_are_not_its_state_and_fusing_saves_them():
    plain, fused = train_wide(128), train_wide(128, "--fused")
    assert "optimizer state 32.0 MiB" in " ".join(plain.report.text.split())
    real = device_of(plain)["smallest_budget"] - device_of(fused)["smallest_budget"]
    assert savings(plain)["fused_optimizer"]["bytes"] == pytest.approx(real, rel=0.05)
    (oom,) = train_wide(84).report.process["ooms"]
    assert ("fused=True" in oom["fix"], train_wide(84, "--fused").status) == (True, 0)


def test_the_command_for_a_late_failure_reaches_it_and_varies_the_size_that_was_given():
    run = train_wide(160, "--seq-len=9000", "--fused")
    assert " --min-steps 52 -- " in run.stderr
    assert " --seq-len={} --fused\n" in run.stderr


def test_a_smaller_batch_is_offered_where_it_would_make_room_beside_a_larger_model():
    source = """
        import torch
        model = torch.nn.Sequential(torch.nn.Linear(1, 256), *[torch.nn.Tanh()] * 8)
        model.table = torch.nn.Parameter(torch.ones(16 << 20))
        for rows in [64] * 4 + [4096]:
            model(torch.ones(rows, 1)).sum().backward()
    """
    budget = ["--budget", "90MiB"]
    (oom,) = track(source, options=budget, env=ON_CPU, check=False).report.process["ooms"]
    assert ("try a smaller one" in oom["fix"], bool(oom["fit_command"])) == (True, True), oom["fix"]


@pytest.mark.parametrize("mebibytes", [75, 200])
def test_graphs_that_pile_up_after_the_training_are_the_cause_and_not_the_batch(mebibytes):
    source = """
        import torch
        model = torch.nn.Sequential(torch.nn.Linear(256, 256), *[torch.nn.Tanh()] * 8)
        for _ in range(10):
            model(torch.ones(2048, 256)).mean().backward()
        losses = []
        for _ in range(40):
            losses.append(model(torch.ones(2048, 256)).mean())
    """
    run = track(source, options=["--budget", f"{mebibytes}MiB"], env=ON_CPU, check=False)
    (oom,) = run.report.process["ooms"]
    assert (".detach()" in oom["fix"], oom["fit_command"]) == (True, None), run.report.text
    assert oom["findings"][0]["change"]["line"] == line_of(source, "losses.append")


def test_a_failure_after_one_whole_step_is_in_the_second():
    source = """
        import torch
        model = torch.nn.Linear(256, 4096)
        for rows in [8, 8192]:
            model(torch.ones(rows, 256)).mean().backward()
    """
    run = track(source, options=["--budget", "64MiB"], env=ON_CPU, check=False)
    assert run.report.text.startswith("cpu ran out of memory in the second step")
