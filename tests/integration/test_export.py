"""`export` writes what PyTorch's memory viewer and Perfetto's trace processor accept."""

import pickle
import pickletools
import shutil
import stat
import subprocess
from pathlib import Path

import pytest

from support.hostile import hostile_run
from support.jobs import finish, stand_in_job, start_ranks
from support.paths import CLI, ROOT
from support.stand_in import on_stand_in
from support.torch_snapshots import START_TIME, Allocator, churn, save, snapshot, stack
from support.trace_processor import query
from support.tracking import MIB, Json, Report, execute, new_folder, refusal, track, vramtrace

FIXTURES = ROOT / "tests/fixtures"
# The viewer has an unpickler of its own, in JavaScript, which knows these.
VIEWER_OPCODES = (
    "APPEND APPENDS BINFLOAT BINGET BININT BININT1 BININT2 BINPUT BINUNICODE EMPTY_DICT EMPTY_LIST "
    "FRAME LONG1 LONG_BINGET MARK MEMOIZE NEWFALSE NEWTRUE NONE PROTO SETITEMS STOP TUPLE2"
)
COUNTERS = """select t.name, max(value), (select value from counter where track_id = t.id
              order by ts desc, id desc limit 1) as last, count(*)
              from counter join counter_track t on t.id = track_id group by t.id order by t.name"""
SLICES = """select t.name as track, s.name, dur from slice s join track t on t.id = track_id
            order by ts"""


def export(path: Path, to: str, *options: str) -> Path:
    output = new_folder() / "écrit ici"
    done = vramtrace("export", path, "--to", to, "-o", output, *options)
    assert (done.returncode, done.stdout) == (0, ""), done.stderr
    return output


def for_viewer(path: Path, *options: str) -> Json:
    """Exports, and puts the file through all that torch.cuda._memory_viz does with one."""
    from torch.cuda import _memory_viz as viz

    content = export(path, "pytorch", *options).read_bytes()
    assert {op.name for op, _, _ in pickletools.genops(content)} <= set(VIEWER_OPCODES.split())
    data = pickle.loads(content)
    for segment in data["segments"]:
        assert segment["device"] < len(data["device_traces"])
        address = segment["address"]
        for block in segment["blocks"]:
            assert block["address"] == address
            address += block["size"]
        assert address == segment["address"] + segment["total_size"]
    assert f"segments: {len(data['segments'])}\n" in viz.segsum(data)
    assert ("Device" in viz.trace(data)) == any(data["device_traces"])
    for folded in (viz.memory(data, str), viz.segments(data, str)):
        drawn = sum(int(line.rpartition(" ")[2]) for line in folded.splitlines())
        assert drawn == sum(segment["total_size"] for segment in data["segments"])
    assert "add_local_files" in viz.trace_plot(data) + viz.segment_plot(data)
    return data


def live_blocks(data: Json) -> list[Json]:
    blocks = (block for segment in data["segments"] for block in segment["blocks"])
    return [block for block in blocks if block["state"] == "active_allocated"]


@pytest.fixture(scope="module")
def leak():
    return on_stand_in(
        """
        def train_fold():
            allocate(8)
            free(allocate(32))

        use(1)
        for _ in range(3):
            train_fold()
        allocate(5000)
        """,
        FAKE_CARD_MIB=1000,
    )


@pytest.fixture(scope="module")
def job():
    folder = new_folder() / "job"
    finish(start_ranks(folder, [stand_in_job(), stand_in_job()]))
    return folder


def test_a_log_is_exported_without_its_binaries():
    done = vramtrace("export", FIXTURES / "kfold_cc", "--to", "pytorch", "-o", new_folder() / "out")
    thinned, *others = done.stderr.splitlines()
    assert "outgrew --max-log" in thinned
    assert len(others) <= 6  # Not a line for each binary that is missing.
    assert for_viewer(FIXTURES / "kfold_cc")["device_traces"][0]


@pytest.mark.parametrize("name", ["missing_free", "short_folds"])
def test_a_run_keeps_its_totals(name):
    device = Report("report", FIXTURES / name).process["devices"]["cuda:0"]
    exported = Report("report", save(for_viewer(FIXTURES / name))).process["devices"]["cuda:0"]
    assert exported["allocated"] == device["allocated"] + device["other_allocators"]


def test_what_a_program_does_after_its_last_fold_is_kept_but_for_its_last_frees():
    run = on_stand_in(
        """
        def train_fold():
            kept.append(allocate(8))

        use(0)
        kept = []
        train_fold()
        free(allocate(16))
        kept.append(allocate(4))
        for address in kept:
            free(address)
        """
    )
    data = for_viewer(run.folder)
    assert [e["size"] for e in data["device_traces"][0] if e["action"] == "free_completed"] == [
        16 * MIB
    ]
    assert sorted(block["size"] for block in live_blocks(data)) == [4 * MIB, 8 * MIB]


def test_a_snapshot_keeps_its_totals_stacks_and_names():
    path = max(FIXTURES.glob("kfold_py/*/fold-*.vrt"))
    device = Report("report", path).process["devices"]["cuda:0"]
    data = for_viewer(path)
    data["segments"] = [segment for segment in data["segments"] if segment["device"] == 0]
    blocks = live_blocks(data)

    assert sum(b["size"] for b in blocks) == device["allocated"] + device["other_allocators"]
    reserved = sum(segment["total_size"] for segment in data["segments"])
    assert reserved == device["reserved"] + device["other_allocators"]
    assert any(f["filename"].endswith("kfold.py") for block in blocks for f in block["frames"])
    assert any(block.get("user_metadata", "").endswith("weight (weight)") for block in blocks)


def test_driver_memory_and_its_failure_reach_pytorchs_viewer(leak):
    data = for_viewer(leak.folder)
    first, trace = data["device_traces"]

    assert first == []
    assert [block["size"] for block in live_blocks(data)] == [8 * MIB] * 3
    assert [e["size"] // MIB for e in trace if e["action"] == "alloc"] == [8, 32] * 3
    assert (trace[-1]["action"], trace[-1]["size"]) == ("oom", 5000 * MIB)
    assert "train_fold" in [frame["name"] for frame in trace[0]["frames"]]


def test_cpu_tensors_become_a_device_and_read_back_as_cpu():
    run = track(
        "import os, torch\nkept = [torch.empty(1 << 18) for _ in range(3)]\nos._exit(0)",
        env={"CUDA_VISIBLE_DEVICES": ""},
    )
    assert [block["size"] for block in live_blocks(for_viewer(run.folder))].count(MIB) == 3
    finding = Report("report", export(run.folder, "pytorch")).findings("cpu")[0]
    assert (finding["bytes"], finding["sites"][0]["line"]) == (3 * MIB, 2)


@pytest.mark.parametrize("expandable", [False, True], ids=["native", "expandable"])
@pytest.mark.parametrize("most", ["1000000", "50", "0"])
def test_pytorchs_own_snapshot_survives_a_round_trip(expandable, most):
    cards = [churn(Allocator(device, expandable), seed=device, steps=900) for device in (0, 2)]
    original = save(snapshot(*cards), "json", packed=True)
    data = for_viewer(original, "--max-events", most)
    process = Report("report", save(data)).process

    assert max(map(len, data["device_traces"])) <= int(most)
    assert Report("diff", original, save(data)).process["findings"] == []
    assert len(process["notes"]) == 1, process["notes"]
    for card in cards:
        device = process["devices"][f"cuda:{card.device}"]
        assert (device["allocated"], device["reserved"]) == (card.allocated, card.reserved)
        assert device["reclaimable"]["by_empty_cache"] == card.empty_cache()


def test_perfetto_gets_counters_fold_slices_and_the_failure(leak):
    counters, slices, requested = query(
        export(leak.folder, "perfetto"),
        COUNTERS,
        SLICES,
        "select int_value from args where key = 'debug.requested_bytes'",
    )
    folds = [fold["name"] for fold in leak.report.process["folds"]]

    assert [row[:3] for row in counters] == [("cuda:1 other allocators", 56 * MIB, 24 * MIB)]
    assert [name for track, name, length in slices if track == "folds" and length > 0] == folds
    assert slices[-1] == ("failed allocations", "out of memory", 0)
    assert requested == [(5000 * MIB,)]


def test_perfetto_gets_a_snapshots_annotations_and_thinning_keeps_the_peak():
    card = churn(Allocator(), seed=1, steps=1000)
    data = snapshot(card)
    marks = [("START", "a", 10), ("START", "b", 20), ("END", "a", 30), ("END", "b", 50)]
    data["external_annotations"] = [
        {"stage": stage, "name": name, "time_us": START_TIME + time} for stage, name, time in marks
    ]
    counters, slices = query(export(save(data), "perfetto", "--max-events", "30"), COUNTERS, SLICES)

    assert [row[:3] for row in counters] == [
        ("cuda:0 allocated", card.peak, card.allocated),
        ("cuda:0 reserved", card.peak_reserved, card.reserved),
    ]
    assert counters[0][3] <= 32
    assert slices == [("annotations", "a", 20_000), ("annotations", "b", 30_000)]


def test_perfetto_accepts_a_recording_from_a_card():
    (slices,) = query(export(FIXTURES / "kfold_py", "perfetto"), SLICES)
    assert [track for track, _, _ in slices] == ["folds"] * 5


def test_perfetto_holds_a_whole_job_and_pytorch_one_rank(job):
    (names,) = query(export(job, "perfetto"), "select name from process where pid > 0 order by 1")

    assert [name.partition(":")[0] for (name,) in names] == ["rank 0", "rank 1"]
    assert "give --rank N" in refusal("export", job, "--to", "pytorch", "-o", new_folder() / "out")
    assert any(for_viewer(job, "--rank", "1")["device_traces"])


def test_hostile_names_and_a_fold_that_never_ended():
    folder = hostile_run().folder
    (slices,) = query(export(folder, "perfetto"), SLICES)

    assert len(slices) == 4
    assert len(live_blocks(for_viewer(folder))) == 4


def test_the_output_is_private_and_may_be_a_pipe(leak):
    path = export(leak.folder, "pytorch")
    command = [CLI, "export", leak.folder, "--to", "pytorch", "-o", "-"]

    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert subprocess.run(command, capture_output=True, check=True).stdout == path.read_bytes()


def test_wrong_calls_lose_nothing():
    card = Allocator()
    card.alloc(MIB, stack("a.py:1"))
    source = save(snapshot(card))
    content = source.read_bytes()
    kept = save(b"kept")

    def fails(path, to, output, *options):
        return refusal("export", path, "--to", to, "-o", output, *options)

    assert "pytorch and perfetto" in fails(source, "chrome", kept)
    assert "cannot be negative" in fails(source, "pytorch", kept, "--max-events=-1")
    assert "No such file" in fails(source.with_name("missing"), "pytorch", kept)
    assert "opcode" in fails(save(b"\x80\x04R"), "perfetto", kept)
    assert "another name" in fails(source, "pytorch", source)
    assert "cannot be written" in fails(source, "pytorch", new_folder() / "no/folder")
    assert "No space left" in fails(source, "perfetto", "/dev/full")
    assert (source.read_bytes(), kept.read_bytes()) == (content, b"kept")
    assert list(kept.parent.iterdir()) == [kept]


def test_a_damaged_process_is_not_left_out_in_silence(tmp_path):
    folder = shutil.copytree(FIXTURES / "killed_job", tmp_path / "run")
    damaged, whole = sorted(folder.glob("*/events.vrt"))
    damaged.write_bytes(b"not a log")
    message = refusal("export", folder, "--to", "perfetto", "-o", tmp_path / "trace")
    assert str(damaged) in message
    assert f"such as {whole.parent}" in message


def test_a_cut_log_is_said_to_be(tmp_path):
    folder = shutil.copytree(FIXTURES / "missing_free", tmp_path / "run")
    (log,) = folder.glob("*/events.vrt")
    log.write_bytes(log.read_bytes()[: log.stat().st_size * 3 // 4])
    done = vramtrace("export", folder, "--to", "perfetto", "-o", tmp_path / "trace")
    assert (done.returncode, "cut short" in done.stderr) == (0, True), done.stderr


@pytest.mark.parametrize("command", ["export --to perfetto -o", "report --html"])
def test_a_failure_to_write_keeps_the_old_file_even_behind_a_link(command, tmp_path):
    old, link = tmp_path / "old.html", tmp_path / "link.html"
    old.write_text("old")
    link.symlink_to(old)
    script = f'trap "" XFSZ; ulimit -f 0; "$0" {command} "$1" "$2" 2>&1'
    done = execute(["sh", "-c", script, CLI, link, FIXTURES / "missing_free"])
    assert (done.returncode, "cannot be written" in done.stdout) == (2, True), done
    assert (link.is_symlink(), old.read_text()) == (True, "old")
