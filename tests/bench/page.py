"""The size of the HTML report on a run of ten million events, and how soon it can be used.

The program frees and allocates blocks of random sizes from 1,024 stacks, with 10,000 live, which
leaves little for the page's compression. Each opening is in a new browser. The page counts as
usable once its chart is drawn and has answered a key with what was live at the peak.
"""

import argparse
import resource
import statistics
import sys
import tempfile
import time
from pathlib import Path

from playwright.sync_api import Page, sync_playwright

from cost_processes import Process, preloaded
from cost_programs import program
from cost_results import MIB
from harness import HERE, describe_machine, print_table, product

sys.path.append(str(HERE.parent))
from support.browser import IS_READY, find_browser, watch

# Presses a key, and returns the page's own clock before that and after the next paint, in ms.
PAINTED = "await new Promise(done => requestAnimationFrame(() => setTimeout(done)))"
PRESS = f"""async (key) => {{
  const start = performance.now();
  document.getElementById("chart").dispatchEvent(new KeyboardEvent("keydown", {{ key }}));
  {PAINTED};
  return [start, performance.now()];
}}"""


def children_cpu() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def use(page: Page, file: Path) -> list[float]:
    """Seconds until it is usable, for a zoom, for a click, and of the page's own CPU time."""
    faults = watch(page, file)
    counters = page.context.new_cdp_session(page)
    counters.send("Performance.enable", {"timeDomain": "threadTicks"})
    page.goto(file.as_uri())
    page.wait_for_selector(f"{IS_READY} #chart .stripe", state="attached")
    _, usable = page.evaluate(PRESS, "p")
    metrics = counters.send("Performance.getMetrics")["metrics"]
    (cpu,) = (metric["value"] for metric in metrics if metric["name"] == "TaskDuration")
    answers = [page.evaluate(PRESS, key) for key in ("+", "ArrowLeft")]
    if faults or not page.locator("#live tbody tr").count():
        sys.exit(f"the page does not work: {faults}")
    return [usable / 1000, cpu, *((end - start) / 1000 for start, end in answers)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=10_000_000)
    parser.add_argument("--openings", type=int, default=5)
    options = parser.parse_args()
    browser_path = find_browser() or sys.exit("this needs Chromium")
    with tempfile.TemporaryDirectory() as scratch, sync_playwright() as playwright:
        folder = Path(scratch)
        command = [program("events"), "vary", str(options.events), "exit"]
        Process(command, folder, preloaded(max_log="1TiB")).finish()
        file = folder / "page.html"
        command = [str(product("bin/vramtrace")), "report", "run", "--html", str(file)]
        start, cpu = time.monotonic(), children_cpu()
        writer = Process(command, folder).finish()
        seconds, cpu = time.monotonic() - start, children_cpu() - cpu
        size = file.stat().st_size / MIB
        openings = []
        for _ in range(options.openings):
            with playwright.chromium.launch(executable_path=browser_path) as browser:
                openings.append(use(browser.new_page(), file))
                version = browser.version

    print(f"{describe_machine()[1]}; Chromium {version}")
    print(f"{options.events:,} events: a page of {size:.2f} MiB, where the target is under 10")
    print(f"writing it: {seconds:.1f} s, {cpu:.1f} s of CPU, {writer.peak_bytes / MIB:.0f} MiB")
    names = ["usable, where the target is 2", "its thread's CPU until then", "a zoom", "a click"]
    rows = [
        [name, *(f"{of(samples):.2f}" for of in (statistics.median, max))]
        for name, samples in zip(names, zip(*openings, strict=True), strict=True)
    ]
    print_table([["seconds", "median", "slowest"], *rows])


if __name__ == "__main__":
    main()
