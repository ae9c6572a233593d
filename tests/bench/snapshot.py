"""What snapshots cost a program: its pauses, its memory, and the length of its whole run."""

import argparse
import os
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import snapshot_host
import snapshot_pause
import snapshot_run
from cost_processes import Setting, kill_all
from cost_results import Failure
from harness import describe_machine, print_table, product

PARTS = {
    "host": snapshot_host.measure,
    "pause": snapshot_pause.measure,
    "run": snapshot_run.measure,
}


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("parts", nargs="*", metavar="PART", help=f"any of {', '.join(PARTS)} (all)")
    add("--quick", action="store_true", help="a tiny scale that only shows that it works")
    add("--folds", choices=["marked", "found"], help="host, run: only this kind (both)")
    add("--rows", type=positive, nargs="+", default=[], metavar="N", help="host: only these")
    add("--tensors", type=positive, nargs="+", default=[], metavar="N", help="host: only these")
    add("--large", action="store_true", help="host: also 30 million rows and a million tensors")
    add("--program", type=Path, help="host: run this in place of snapshot_host_worker.py")
    add("--by-clock", action="store_true", help="end each fold of `run` after 3 s")
    add("--repeats", type=positive, help="pause: snapshots (10); run: runs of each arm (5)")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"no part '{unknown.pop()}'; there are: {', '.join(PARTS)}")
    if options.program and not options.program.is_file():
        parser.error(f"--program: there is no file {options.program}")
    options.folds = [options.folds] if options.folds else ["marked", "found"]
    return options


def main() -> int:
    options = parse_options()
    product("bin/vramtrace")
    # If this process had torch loaded, it would take a share of the workers' PSS.
    with ProcessPoolExecutor(1) as pool:
        has_gpu, machine = pool.submit(describe_machine).result()
    print(machine, flush=True)

    status = 0
    with tempfile.TemporaryDirectory(prefix="vramtrace-bench-") as scratch:
        setting = Setting(Path(scratch), sorted(os.sched_getaffinity(0)), has_gpu, options.quick)
        try:
            for part in options.parts or PARTS:
                try:
                    for title, rows in PARTS[part](setting, options):
                        print_table([[f"{part}: {title}", "measured", "target", "verdict"], *rows])
                except Failure as failure:
                    print(f"\nFAILED: {part}: {failure}", flush=True)
                    status = 1
        finally:
            kill_all()
    return status


if __name__ == "__main__":
    sys.exit(main())
