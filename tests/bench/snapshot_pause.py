"""The part `pause` of snapshot.py: what a fold's snapshot costs a ResNet-50 that trains on."""

import argparse
import importlib.util
import statistics
import sys

from cost_processes import PATIENCE, Process, Setting, preloaded
from cost_results import Failure, Interval, met_if
from harness import HERE
from snapshot_common import Tables, untargeted

TARGET_MILLISECONDS = 50


def measure(setting: Setting, options: argparse.Namespace) -> Tables:
    if not importlib.util.find_spec("torchvision"):
        raise Failure(f"it needs torchvision: {sys.executable} -m pip install torchvision")
    folds = options.repeats or (2 if setting.is_quick else 10)
    scale = "full" if setting.has_gpu and not setting.is_quick else "tiny"
    command = [sys.executable, str(HERE / "snapshot_pause_worker.py"), str(folds), scale]
    worker = Process(command, setting.new_folder(), preloaded(graph_every="1"))
    worker.has_ended(within=folds * PATIENCE)
    samples = worker.finish().lines()

    pauses = [sample["pause"] * 1e3 for sample in samples]
    median = statistics.median(pauses)
    added = Interval.of_mean([sample["after"] - sample["before"] for sample in samples])
    steps = statistics.median(sample["before"] for sample in samples)
    on_disk = statistics.median(sample["on_disk"] for sample in samples)
    rows = [
        [
            "pause, ms: median [least, most]",
            f"{median:.1f} [{min(pauses):.1f}, {max(pauses):.1f}]",
            f"under {TARGET_MILLISECONDS} on a GPU",
            met_if(median < TARGET_MILLISECONDS) if scale == "full" else "",
        ],
        untargeted("first pause, ms", f"{pauses[0]:.1f}"),
        untargeted("ten steps before it, ms: median", f"{steps * 1e3:.1f}"),
        untargeted("added to the next ten, ms: mean [95%]", f"{added.times(1e3):.1f}"),
        untargeted("until on disk, s: median", f"{on_disk:.2f}"),
    ]
    yield f"ResNet-50, {folds} folds{'' if scale == 'full' else ', tiny batches'}", rows
