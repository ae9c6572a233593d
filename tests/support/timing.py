"""What the tests of --timing share."""

from collections.abc import Mapping
from pathlib import Path

from support.paths import EXAMPLES, PACKAGE
from support.scripts import Script, track_scripts
from support.tracking import Json, Report

LIMITS = {
    "slow_loader": "input",
    "decoder": "launch",
    "item": "sync",
    "empty_cache": "allocator",
    "resnet": "gpu",
}


def times_of(report: Report) -> dict[str, Json]:
    return {fold["name"]: fold["time"] for fold in report.process["folds"]}


def costliest(time: Json) -> tuple[str, int]:
    line = time["lines"][0]
    return Path(line["file"]).name, line["line"]


def time_scripts(sources: Mapping[str, str], prelude: str = "") -> dict[str, Script]:
    prelude = "import runpy, time, torch, torch._dynamo, vramtrace\n" + prelude
    return track_scripts(prelude, sources, options=["--timing"], env=PACKAGE)


def example(name: str, *folds: str) -> str:
    """A script that runs the example once for each fold. "fixed" takes the advice."""
    return f"""
        train_fold = runpy.run_path({str(EXAMPLES / "timing" / f"{name}.py")!r})["train_fold"]
        for kind in {folds!r}:
            with vramtrace.fold("{name}, " + kind):
                train_fold(kind == "fixed")
    """
