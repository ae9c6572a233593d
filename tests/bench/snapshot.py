"""How long a snapshot pauses the program, and how that and its memory grow with the heap."""

import argparse
import importlib.util
import json
import os
import statistics
import subprocess
import sys
import tempfile
from dataclasses import dataclass

from harness import HERE, describe_machine, print_table, product

MIB = 1 << 20
KINDS = {"python": "Python objects", "autograd": "autograd nodes"}


@dataclass(frozen=True)
class Cost:
    pauses: list[float]  # Seconds, for successive snapshots of one process.
    peak: int  # Resident bytes added.
    file: int

    @property
    def pause(self) -> float:
        return statistics.median(self.pauses)

    def row(self, name: str) -> list[str]:
        spread = f"{self.pause:.3f} [{min(self.pauses):.3f}, {max(self.pauses):.3f}]"
        return [name, spread, f"{self.peak / MIB:.1f}", f"{self.file / MIB:.1f}"]


def measure(kind: str, count: int) -> Cost:
    # By preload, because `vramtrace run` would go on to analyze every snapshot.
    with tempfile.TemporaryDirectory(prefix="vramtrace-bench-") as folder:
        environment = os.environ | {
            "LD_PRELOAD": str(product("lib/libvramtrace.so")),
            "VRAMTRACE_OUTPUT": folder,
            "VRAMTRACE_FOLD": "measure_snapshots",
        }
        command = [sys.executable, str(HERE / "snapshot_worker.py"), kind, str(count)]
        return Cost(**json.loads(subprocess.check_output(command, env=environment)))


def growth(baseline: float, small: float, large: float) -> list[str]:
    def ratio(numerator: float, denominator: float) -> str:
        return f"{numerator / denominator:.1f}x" if denominator > 0 else "too small to tell"

    return [ratio(large, small), ratio(large - baseline, small - baseline)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--objects", type=int, default=20_000, help="N (%(default)s)")
    count = parser.parse_args().objects
    print(describe_machine()[1], flush=True)

    costs = [["heap", "pause, s: median [least, most]", "added peak, MiB", "file, MiB"]]
    if importlib.util.find_spec("torchvision"):
        costs.append(measure("resnet50", 2).row("training ResNet-50"))
    else:
        print(f"ResNet-50 is left out. It needs: {sys.executable} -m pip install torchvision")

    baseline = measure("python", 0)
    costs.append(baseline.row("baseline: torch and one tensor"))
    ratios = [["ten times as many", "pause", "less the baseline", "peak", "less the baseline"]]
    for kind, name in KINDS.items():
        small, large = measure(kind, count), measure(kind, 10 * count)
        costs += [small.row(f"{count:,} {name}"), large.row(f"{10 * count:,} {name}")]
        in_time = growth(baseline.pause, small.pause, large.pause)
        ratios.append([name, *in_time, *growth(baseline.peak, small.peak, large.peak)])
    print_table(costs)
    print_table(ratios)


if __name__ == "__main__":
    main()
