"""What the benchmarks share: where the tracker is, and how figures and the machine are shown."""

import os
import platform
import statistics
import sys
from collections.abc import Sequence
from pathlib import Path

HERE = Path(__file__).resolve().parent
PREFIX = Path(os.environ.get("VRAMTRACE_TEST_PREFIX", HERE.parents[1] / "build")).resolve()


def product(name: str) -> Path:
    """A file of the build or install tree, such as "bin/vramtrace"."""
    path = PREFIX / name
    if not path.exists():
        sys.exit(f"{path} is missing: run tools/dev build, or set VRAMTRACE_TEST_PREFIX")
    return path


def describe_machine() -> tuple[bool, str]:
    """Whether there is a GPU, and the hardware and versions in one line."""
    import torch  # Slow, so not before the arguments are known to be good.

    lines = Path("/proc/cpuinfo").read_text().splitlines()
    models = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    has_gpu = torch.cuda.is_available()
    parts = [
        f"{torch.cuda.get_device_name()}, CUDA {torch.version.cuda}" if has_gpu else "no GPU",
        f"{next(models, 'unknown CPU')}, {os.cpu_count()} cores",
        f"Linux {platform.release()}",
        f"Python {platform.python_version()}",
        f"torch {torch.__version__}",
    ]
    return has_gpu, "; ".join(parts)


def with_quartiles(values: Sequence[float]) -> str:
    low, median, high = statistics.quantiles(values, n=4, method="inclusive")
    return f"{median:.2f} [{low:.2f}, {high:.2f}]"


def print_table(rows: Sequence[Sequence[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    print()
    for name, *cells in rows:
        line = "   ".join([name.ljust(widths[0]), *map(str.rjust, cells, widths[1:])])
        print(line.rstrip(), flush=True)
