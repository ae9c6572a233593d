"""The subcommands, options, variables, exit statuses and JSON work as the docs of 0.1.0 said."""

import json
import os
import pickle
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from support.device import TORCH_HAS_CUDA
from support.paths import CLI, PREFIX, ROOT, SHIM
from support.stand_in import stand_in_environment
from support.tracking import MIB, execute, new_folder

PROGRAMS = Path(__file__).parent / "v0_1"
FIXTURES = ROOT / "tests/fixtures"
FOLD = ("--fold", "train_fold")
WRONG, LEAK = 2, 23

FRAME = "function file line module source user"
FIELDS = {
    "report": "schema processes merged unreadable gate notes",
    "process": """pid host program rank complete folds steps devices findings models ooms oom_count
        time retries budget_bytes live_at_end pytorch_snapshot notes""",
    "fold": "name snapshot peak_bytes time devices boundary ending",
    "device": """allocated reserved other_allocators growth_per_fold growth_per_step reclaimable
        forecast swing overlap ledger""",
    "ledger": """name nvidia_smi_index total used process tensors cache fragmentation graph_pools
        other_allocators context remainder other_processes elsewhere stray_context note""",
    "oom": """device requested_bytes stack fold seconds snapshot source survived limit total_bytes
        free_bytes needed_bytes working_bytes cause confidence fix remarks remedies needs_several
        expandable_segments_would_help findings pins working_set ledger""",
    "finding": """id verdict confidence device bytes blocks bytes_per_fold bytes_per_step folds
        owner what holders holder_details bytes_freed_by_cut remarks rule fix largest_blocks sites
        stack""",
    "roles": "other weight gradient buffer optimizer_state activation input",
    "live_at_end": "state failure seconds log_was_full open_folds devices owners sites",
    "imported device": """segments blocks requested expandable pending_free cache fragmentation
        private_pools largest_free_block pins bytes_without_stack common_frame timeline change""",
    "timeline": """events seconds start_bytes peak_bytes peak_seconds peak_sites peak_reserved
        points""",
    "time": """limit confidence remarks reason advice lines larger_batch wall_seconds
        warm_up_seconds steps cpu_seconds thread_cpu_seconds busy_share idle_shares thread_shares
        traced_share devices cores""",
    "gate": "outcome limit_bytes growth_per_fold leaked_bytes findings gaps notes",
}


def has(part, fields):
    """Returns the part, once it is seen to have the fields, or those of that entry of FIELDS."""
    assert set(FIELDS.get(fields, fields).split()) - part.keys() == set(), fields
    return part


def pick(part, fields):
    return tuple(part[field] for field in fields.split())


def vramtrace(*arguments, status=0, cwd=None, **variables):
    done = execute([CLI, *map(str, arguments)], {**stand_in_environment(), **variables}, cwd=cwd)
    assert done.returncode == status, done.stdout + done.stderr
    return done


def job(*words):
    return [sys.executable, "-S", str(PROGRAMS / "job.py"), *map(str, words)]


def train(*words):
    return [sys.executable, str(PROGRAMS / "train.py"), *words]


def record(command, *options, **keywords):
    folder = new_folder() / "run"
    vramtrace("run", "-o", folder, *options, "--", *command, **keywords)
    return folder


def preload(command, status=0, **variables):
    folder = new_folder() / "run"
    variables |= {"LD_PRELOAD": str(SHIM), "VRAMTRACE_OUTPUT": str(folder)}
    done = execute(command, {**stand_in_environment(), **variables})
    assert done.returncode == status, done.stderr
    return folder


def by_option_or_variable(test):
    """Gives the test a function like `record`, which takes options and their variables too."""

    def by_option(command, options, variables, status=0, **others):
        return record(command, *options, status=status, **others)

    def by_variable(command, options, variables, status=0, **others):
        return preload(command, status, **variables, **others)

    return pytest.mark.parametrize("start", [by_option, by_variable])(test)


def report(*arguments, status=0):
    return has(json.loads(vramtrace(*arguments, "--json", status=status).stdout), "report")


def process(path, *options):
    (only,) = report("report", path, *options)["processes"]
    return has(only, "process")


@pytest.fixture(scope="module")
def leaky():
    return record(job(4, 4, 4, 4), *FOLD)


# run


def test_run_passes_on_the_streams_and_the_status_and_reports_on_standard_error():
    cwd = new_folder()
    done = vramtrace("run", *FOLD, "--", *job(4, 4, "wait", "fail"), status=7, cwd=cwd)
    assert done.stdout.strip().isdigit()
    assert "__main__.kept" in done.stderr
    assert len(list(cwd.glob("vramtrace-*-*-*/run.vrt"))) == 1
    record(job(4, "kill"), status=-signal.SIGKILL)


def test_a_runs_folder(leaky):
    (folder,) = leaky.glob("*-*")
    assert {path.name for path in folder.iterdir()} >= {"events.vrt", "fold-0000.vrt"}
    for path in (leaky, folder, folder / "fold-0003.vrt"):
        assert process(path)["findings"][0]["bytes"] == 16 * MIB


def test_an_option_overrides_its_variable():
    folder = new_folder() / "run"
    variables = {"VRAMTRACE_FOLD": "allocate", "VRAMTRACE_OUTPUT": str(new_folder())}
    vramtrace("run", "--output", folder, *FOLD, "--", *job(4, 4), **variables)
    assert len(process(folder)["folds"]) == 2


@by_option_or_variable
def test_fold_and_graph_every(start):
    variables = {"VRAMTRACE_FOLD": "train_fold", "VRAMTRACE_GRAPH_EVERY": "3"}
    folder = start(job(4, 4, 4, 4), [*FOLD, "--graph-every", "3"], variables)
    assert process(folder)["devices"]["cuda:0"]["growth_per_fold"] == 4 * MIB
    assert process(next(folder.glob("*/fold-0000.vrt")))["notes"] == []
    (note,) = process(next(folder.glob("*/fold-0001.vrt")))["notes"]
    assert "holder" in note, "a fold with no graph says whose it has taken"


@pytest.mark.skipif(not TORCH_HAS_CUDA, reason="this torch has no NVTX")
@by_option_or_variable
def test_fold_range(start):
    folder = start(train("nvtx"), ["--fold-range", "trial *"], {"VRAMTRACE_FOLD_RANGE": "trial *"})
    folds = process(folder)["folds"]
    assert [pick(fold, "name boundary") for fold in folds] == [
        (f"trial {k}", None) for k in range(3)
    ]


def test_folds_are_found_and_timed():
    found = process(record(train(), "--timing", LD_LIBRARY_PATH="", CUDA_VISIBLE_DEVICES=""))
    assert [fold["ending"] for fold in found["folds"]][:2] == ["next_model", "next_model"]
    assert "train.py" in found["folds"][1]["boundary"]
    assert found["devices"]["cpu"]["growth_per_fold"] == 4 * MIB
    has(found["devices"]["cpu"]["overlap"], "bytes peak_bytes peak_bytes_without")

    time = has(found["time"], "time")
    assert pick(time, "limit steps") == ("cpu", 12)
    has(time["thread_shares"], "input sync allocator cpu")
    has(time["cores"], "count busy_share waiting_share all_busy")
    has(found["folds"][0]["time"], "time")


@by_option_or_variable
def test_no_find_folds(start):
    whole = process(start(train(), ["--no-find-folds"], {"VRAMTRACE_FIND_FOLDS": "0"}))
    assert [fold["name"] for fold in whole["folds"]] == ["whole run"]
    (model,) = whole["models"]
    assert pick(model, "model device fold") == ("Linear", "cpu", 0)
    assert pick(has(model["bytes"], "roles"), "weight gradient") == (4 * MIB, 4 * MIB)


@pytest.mark.parametrize("value", ["1", "full"])
def test_the_variables_of_timing(value):
    variables = {"VRAMTRACE_TIMING": value, "VRAMTRACE_CUPTI": "/absent/libcupti.so"}
    folder = preload(job(4, 4), VRAMTRACE_FOLD="train_fold", **variables)
    assert len(list(folder.glob("*/timing.vrt"))) == 1
    assert has(process(folder)["time"], "time")["limit"] is None
    assert "/absent/libcupti.so" in vramtrace("report", folder, "--json").stdout


@by_option_or_variable
def test_budget(start):
    variables = {"VRAMTRACE_FOLD": "train_fold", "VRAMTRACE_BUDGET": "1g"}
    folder = start(job(*[300] * 4), [*FOLD, "--budget", "1GB"], variables, status=1)
    failed = process(folder)
    assert pick(failed, "budget_bytes oom_count retries") == (1024 * MIB, 1, 0)

    oom = has(failed["ooms"][0], "oom")
    assert pick(oom, "device requested_bytes fold") == ("cuda:0", 300 * MIB, 3)
    assert pick(oom, "cause source limit survived") == ("retained", "driver", "budget", False)
    assert Path(oom["snapshot"]).name == "oom-0000.vrt"
    assert oom["findings"][0]["holders"][0][0] == "__main__.kept"
    remedies = [pick(remedy, "cause bytes would_fit") for remedy in oom["remedies"]]
    assert ("retained", 900 * MIB, True) in remedies
    has(oom["ledger"], "ledger")


@by_option_or_variable
def test_max_log(start):
    variables = {"VRAMTRACE_FOLD": "train_fold", "VRAMTRACE_MAX_LOG": "64k"}
    folder = start(job(4, 4), [*FOLD, "--max-log", "64KiB"], variables, STEPS="10000")
    (log,) = folder.glob("*/events.vrt")
    assert log.stat().st_size <= 64 << 10
    assert process(folder)["findings"][0]["bytes"] == 8 * MIB


# report and diff


def test_the_json_report(leaky):
    whole = report("report", leaky)
    assert pick(whole, "schema merged unreadable gate") == (1, None, [], None)
    only = process(leaky)
    assert pick(only, "complete rank live_at_end time") == (True, None, None, None)
    assert "python" in only["program"]

    fold = has(only["folds"][-1], "fold")
    assert pick(fold["devices"]["cuda:0"], "live_bytes peak_bytes") == (16 * MIB, 24 * MIB)
    assert Path(fold["snapshot"]).name == "fold-0003.vrt"

    device = has(only["devices"]["cuda:0"], "device")
    assert pick(device, "allocated other_allocators growth_per_fold") == (0, 16 * MIB, 4 * MIB)
    has(device["reclaimable"], "by_empty_cache by_gc_and_empty_cache")
    assert has(device["forecast"], "capacity_bytes oom_fold")["bytes_per_fold"] == 4 * MIB
    assert has(has(device["ledger"], "ledger")["other_allocators"][0], "name")["bytes"] == 16 * MIB

    (finding,) = only["findings"]
    has(finding, "finding")
    assert pick(finding, "verdict rule device") == ("retained", "kept-pointer", "cuda:0")
    assert pick(finding, "bytes blocks bytes_per_fold") == (16 * MIB, 4, 4 * MIB)
    assert pick(finding, "folds bytes_freed_by_cut") == ([0, 1, 2, 3], 16 * MIB)
    assert finding["holders"][0][:2] == ["__main__.kept", "[*]"]
    assert pick(has(finding["holder_details"][0], "leads_to"), "kind cut branch") == (
        "root",
        1,
        False,
    )
    has(finding["largest_blocks"][0], "bytes role name shape fold")
    has(finding["stack"][0], FRAME)
    assert pick(has(finding["sites"][0], FRAME), "function bytes") == ("allocate", 16 * MIB)


def test_the_schema_is_installed():
    assert "processes" in (PREFIX / "share/vramtrace/report.schema.json").read_text()


def test_growth_that_swings():
    device = process(record(job(4, 8, -1, 8, -1, 8), *FOLD))["devices"]["cuda:0"]
    swing = has(device["swing"], "folds rises")
    assert pick(swing, "lowest_bytes highest_bytes") == (4 * MIB, 12 * MIB)


def test_what_was_live_at_a_kill():
    killed = process(record(job(4, 4, "kill"), *FOLD, status=-signal.SIGKILL))
    live = has(killed["live_at_end"], "live_at_end")
    assert (killed["complete"], live["state"], live["failure"]) == (False, "killed", None)
    assert not live["log_was_full"]
    assert has(live["devices"]["cuda:0"], "blocks new_bytes reserved")["bytes"] == 8 * MIB
    for group in (live["owners"][0], live["sites"][0]):
        has(group, "device bytes blocks new_bytes owner site roles")
    has(process(FIXTURES / "thinned")["live_at_end"]["open_folds"][0], "fold name")


@pytest.mark.parametrize("subcommand", ["report", "diff"])
def test_each_format(leaky, subcommand):
    snapshots = sorted(leaky.glob("*/fold-*.vrt"))
    arguments = [subcommand, *([leaky] if subcommand == "report" else snapshots[1::2])]
    (finding,) = report(*arguments)["processes"][0]["findings"]
    assert pick(finding, "bytes bytes_per_fold") == (
        (16 if subcommand == "report" else 8) * MIB,
        4 * MIB,
    )
    for options in ([], ["--all"], ["--markdown"]):
        assert "__main__.kept" in vramtrace(*arguments, *options).stdout

    page = new_folder() / "page.html"
    assert vramtrace(*arguments, "--html", page).stdout == ""
    for html in (page.read_text(), vramtrace(*arguments, "--html", "-").stdout):
        assert html.lower().startswith("<!doctype html")


def test_colour(leaky):
    def has_colour(**variables):
        return "\x1b[" in vramtrace("report", leaky, **variables).stdout

    assert not has_colour(FORCE_COLOR="", NO_COLOR="")
    assert has_colour(FORCE_COLOR="1", NO_COLOR="", TERM="xterm")
    assert not has_colour(FORCE_COLOR="1", NO_COLOR="1")


def test_wrong_calls(leaky):
    vramtrace("report", leaky, "--no-such-option", status=WRONG)
    vramtrace("report", new_folder() / "absent", status=WRONG)
    vramtrace("run", "--budget", "much", "--", "true", status=WRONG)
    vramtrace("run", "--", "/absent/program", status=WRONG)
    vramtrace("run", "-o", leaky, "--", "true", status=WRONG)


# The gate


def test_the_gate(leaky):
    gate = has(report("report", leaky, "--fail-on-leak", status=LEAK)["gate"], "gate")
    assert pick(gate, "outcome limit_bytes growth_per_fold") == ("failed", MIB, 4 * MIB)
    (finding,) = gate["findings"]
    has(finding, "id suppression growth_per_fold leaked_bytes processes pid rank")
    assert finding["state"] == "counted"

    # As the changelog says, the limit is now on the whole pile.
    for size in ("16777216", "16384k", "16M", "16mb", "16Mi", "16MiB", "1G", "1t"):
        assert report("report", leaky, f"--fail-on-leak={size}")["gate"]["outcome"] == "passed"
    record(job(4, 4), *FOLD, "--fail-on-leak=3MiB", status=LEAK)
    record(job(4, 4, "fail"), *FOLD, "--fail-on-leak", status=7)


def test_suppressions_and_baselines(leaky):
    first, second = new_folder() / "first", new_folder() / "second"
    first.write_text("holder:nothing\n")
    second.write_text("# Known.\nholder:kept  # On purpose.\n")
    options = ["--suppressions", first, "--suppressions", second]
    (finding,) = report("report", leaky, *options)["gate"]["findings"]
    assert pick(finding, "state suppression") == ("suppressed", f"{second}:2")
    record(job(4, 4), *FOLD, *options)

    saved = new_folder() / "main.json"
    saved.write_text(vramtrace("report", leaky, "--json").stdout)
    larger = record(job(8, 8), *FOLD, "--baseline", saved, status=LEAK)
    for baseline in (saved, leaky, max(leaky.glob("*/fold-*.vrt"))):
        assert report("report", leaky, "--baseline", baseline)["gate"]["outcome"] == "passed"
        (finding,) = report("report", larger, "--baseline", baseline, status=LEAK)["gate"][
            "findings"
        ]
        assert pick(finding, "state growth_per_fold") == ("larger", 4 * MIB)
    gate = report("report", leaky, "--baseline", FIXTURES / "missing_free", status=LEAK)["gate"]
    assert gate["findings"][0]["state"] == "new"


def test_incomplete_runs():
    killed = record(job(0, 0, "kill"), *FOLD, status=-signal.SIGKILL)
    gate = report("report", killed, "--fail-on-leak", status=WRONG)["gate"]
    assert gate["outcome"] == "incomplete"
    assert gate["gaps"]
    vramtrace("report", killed, "--if-incomplete", "warn")
    record(["true"], "--fail-on-leak", "--if-incomplete", "warn")  # The changelog's step.
    record(["true"], "--if-incomplete", "fail", status=WRONG)
    record(job(0), "--fold", "misspelt", "--if-incomplete", "warn", status=WRONG)


# Ranks


@pytest.mark.parametrize(
    ("rank", "size"),
    [
        ("RANK", "WORLD_SIZE"),
        ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
        ("PMI_RANK", "PMI_SIZE"),
        ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS"),
    ],
)
def test_ranks_share_a_folder(rank, size):
    cwd = new_folder()
    for number, mib in enumerate([0, 4]):
        variables = {rank: str(number), size: "2", "VRAMTRACE_JOB": "nightly"}
        vramtrace("run", *FOLD, "--", *job(mib, mib), cwd=cwd, **variables)
    folder = cwd / "vramtrace-job-nightly"

    merged = report("report", folder)["merged"]
    assert pick(merged, "world_size ranks") == (2, [0, 1])
    (finding,) = merged["findings"]
    has(finding, "verdict owner what holders fix")
    assert pick(finding, "ranks bytes bytes_per_fold largest_rank") == (
        [1],
        [8 * MIB],
        [4 * MIB],
        1,
    )
    (difference,) = merged["differences"]
    assert pick(difference, "kind ranks finding") == ("leaks_alone", [1], finding["id"])
    assert process(folder, "--rank", "0")["findings"] == []


# export, and PyTorch's snapshots


def export(path, *options):
    file = new_folder() / "export"
    vramtrace("export", path, *options, "-o", file)
    return file


def test_export(leaky):
    whole = pickle.loads(export(leaky, "--to", "pytorch").read_bytes())
    assert sum(segment["total_size"] for segment in whole["segments"]) == 16 * MIB
    short = pickle.loads(export(leaky, "--to", "pytorch", "--max-events", "4").read_bytes())
    assert 0 < len(short["device_traces"][0]) < len(whole["device_traces"][0])
    assert b"other allocators" in export(leaky, "--to", "perfetto").read_bytes()

    ranks = FIXTURES / "killed_job"
    vramtrace("export", ranks, "--to", "pytorch", "-o", new_folder() / "export", status=WRONG)
    command = [CLI, "export", ranks, "--to", "pytorch", "--rank", "1", "-o", "-"]
    segments = pickle.loads(subprocess.check_output(command))["segments"]
    assert {segment["device"] for segment in segments} == {1}


def test_pytorchs_snapshots(leaky):
    file = export(leaky, "--to", "pytorch")
    imported = process(file)
    assert pick(imported, "pid host program folds models") == (None, None, None, [], [])
    assert [pick(f, "verdict bytes") for f in imported["findings"]] == [("unknown", 16 * MIB)]
    devices = has(imported["pytorch_snapshot"], "allocator_settings")["devices"]
    timeline = has(has(devices["cuda:0"], "imported device")["timeline"], "timeline")
    assert timeline["peak_bytes"] == 24 * MIB
    has(timeline["points"][0], "seconds lowest highest reserved")

    earlier = export(min(leaky.glob("*/fold-*.vrt")), "--to", "pytorch")
    (changed,) = report("diff", earlier, file)["processes"]
    change = changed["pytorch_snapshot"]["devices"]["cuda:0"]["change"]
    assert has(change, "reserved_before released")["allocated_before"] == 4 * MIB
    vramtrace("report", file, "--fail-on-leak", status=WRONG)


# snapshot, watch and doctor


@pytest.mark.parametrize("listen", ["1", "0"])
def test_snapshot_and_watch_a_running_program(listen):
    folder = new_folder() / "run"
    with subprocess.Popen(
        [CLI, "run", "-o", folder, *FOLD, "--", *job(4, 4, "wait")],
        env={**os.environ, **stand_in_environment(), "VRAMTRACE_LISTEN": listen},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as run:
        pid = run.stdout.readline().strip()
        assert "8.0 MiB" in vramtrace("watch", folder, "--once").stdout
        assert process(folder)["live_at_end"]["state"] == "running"
        if listen == "0":
            vramtrace("snapshot", pid, status=WRONG)
        else:
            for number, target in enumerate([pid, run.pid]):
                path = Path(vramtrace("snapshot", target).stdout.strip())
                assert path.name == f"snapshot-000{number}.vrt"
            assert process(path)["findings"][0]["bytes"] == 8 * MIB
    assert pid in vramtrace("watch", folder, "--interval", "0.1").stdout


def test_watch_one_rank():
    frame = vramtrace("watch", FIXTURES / "killed_job", "--once", "--rank", "0").stdout
    assert "cuda:0" in frame
    assert "cuda:1" not in frame


def test_doctor():
    assert "ok" in vramtrace("doctor", "--python", sys.executable, LD_LIBRARY_PATH="").stdout
    assert "FAILED" in vramtrace("doctor", "--python", "/bin/false", status=1).stdout
