"""What vramtrace costs in time, memory and disk, beside other tools and against its targets."""

import argparse
import math
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cost_events
import cost_runs
import cost_time
from cost_jobs import Jobs
from cost_processes import Setting, kill_all
from cost_results import Results
from harness import HERE, product

SIZE_ROWS: dict[str, Callable[[Jobs, Results], None]] = {
    "short-folds": cost_runs.short_folds,  # The longest, so it gets its cores first.
    "report-resnet": cost_runs.report_resnet,
    "report-events": cost_events.report_events,
    "memory": cost_events.memory,
    "disk": cost_events.disk,
}
GROUPS = {
    "time": list(cost_time.ROWS),
    "gpu": [name for name, row in cost_time.ROWS.items() if row.device == "cuda"],
    "cpu": [name for name, row in cost_time.ROWS.items() if row.device != "cuda"],
    "size": list(SIZE_ROWS),
}


def parse_options(default_rows: Sequence[str]) -> argparse.Namespace:
    rows = [*cost_time.ROWS, *SIZE_ROWS]
    parser = argparse.ArgumentParser(
        description=__doc__,
        epilog=f"Rows: {', '.join(rows)}. Groups of rows: time (which is gpu and cpu), and size.",
    )
    parser.add_argument(
        "--only",
        nargs="+",
        metavar="ROW",
        choices=[*rows, *GROUPS],
        default=default_rows,
        help="these rows or groups alone",
    )
    usual = sum(row.seconds for row in cost_time.ROWS.values())
    parser.add_argument(
        "--seconds", type=float, help=f"of measuring, shared by the time rows ({usual} for all)"
    )
    parser.add_argument("--workers", type=int, help="Python processes, tracked and untracked (8)")
    parser.add_argument(
        "--against", type=Path, metavar="PREFIX", help="compare with this install, not other tools"
    )
    parser.add_argument("--quick", action="store_true", help="a tiny scale, to see that it works")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write every sample here")
    options = parser.parse_args()

    if options.workers is not None and options.workers < 1:
        parser.error("--workers must be at least 1")
    if options.seconds is not None and not 0 < options.seconds < math.inf:
        parser.error("--seconds must be a positive number")
    if options.against and not (options.against / "bin/vramtrace").exists():
        parser.error(f"--against: there is no bin/vramtrace in {options.against}")
    if options.json:
        try:
            options.json.write_text("{}\n")
        except OSError as error:
            parser.error(f"cannot write {options.json}: {error.strerror}")
    options.only = [row for name in options.only for row in GROUPS.get(name, [name])]
    options.workers = options.workers or (2 if options.quick else 8)
    options.seconds = options.seconds or (1 if options.quick else None)
    return options


def ask_python(code: str) -> str:
    """In another process: this one stays small, as a child's peak memory starts from its own."""
    done = subprocess.run([sys.executable, "-c", code], cwd=HERE, capture_output=True, text=True)
    return done.stdout.strip()


def has_gpu() -> bool:
    """Asks the driver, since the workers should not wait for an import of torch."""
    return ask_python("import ctypes; print(ctypes.CDLL('libcuda.so.1').cuInit(0))") == "0"


def measure(options: argparse.Namespace, setting: Setting, results: Results) -> None:
    pool = ThreadPoolExecutor(len(SIZE_ROWS) + 1)
    describe = "import harness; print(harness.describe_machine()[1])"
    described = pool.submit(lambda: results.note(ask_python(describe) or "torch does not load"))

    if rows := cost_time.possible_rows(options.only, setting, results):
        crews = cost_time.start_crews(rows, options.workers, setting, results)
        described.result()
        results.note(
            "The workers are ready. n counts an arm's processes. Times are means of the middle "
            "three fifths of the turns; untrimmed has every pause."
        )
        cost_time.measure_times(crews, options.seconds, results)

    jobs = Jobs(setting)

    def measure_size(name: str) -> None:
        with results.attempt(name):
            SIZE_ROWS[name](jobs, results)

    list(pool.map(measure_size, [name for name in SIZE_ROWS if name in options.only]))
    described.result()


def main(default_rows: Sequence[str] = ("time", "size")) -> None:
    options = parse_options(default_rows)
    product("bin/vramtrace")
    product("lib/libvramtrace.so")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    results = Results(options.only, options.json)
    cores = sorted(os.sched_getaffinity(0))
    with tempfile.TemporaryDirectory(prefix="vramtrace-bench-") as scratch:
        try:
            other = options.against and options.against.resolve()
            measure(
                options, Setting(Path(scratch), cores, has_gpu(), options.quick, other), results
            )
        except KeyboardInterrupt:
            results.has_failed = True
            results.note("Interrupted.")
        finally:
            kill_all()
    results.print_targets()
    if options.quick:
        print("\nWith --quick, the figures and the verdicts mean nothing.")
    sys.exit(results.has_failed)


if __name__ == "__main__":
    main()
