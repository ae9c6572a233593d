"""Snapshots that are cut, damaged, too large or not snapshots at all. Nothing is ever executed."""

import collections
import gzip
import io
import json
import os
import pickle
import pickletools
import struct
import zipfile

import pytest

from support.paths import CLI
from support.torch_snapshots import ENCODINGS, Allocator, churn, encode, save, snapshot, stack
from support.tracking import MIB, Report, execute, new_folder, refusal, vramtrace

CUT_EVERY = int(os.environ.get("VRAMTRACE_TEST_CUT_EVERY", "37"))
CODE_OPCODES = (
    "GLOBAL STACK_GLOBAL REDUCE BUILD INST OBJ NEWOBJ NEWOBJ_EX EXT1 EXT2 EXT4 PERSID BINPERSID "
    "NEXT_BUFFER READONLY_BUFFER"
)


def refused(content, **options) -> str:
    path = save(content, **options)
    message = refusal("report", path)
    assert str(path) in message
    return message


def frugally(path):
    """Reports within 256 MiB of address space, so that a blow-up fails."""
    limit = "" if "ASAN_OPTIONS" in os.environ else "ulimit -v 262144;"
    return execute(["sh", "-c", f'{limit} exec "$@"', "sh", CLI, "report", path, "--json"])


def small_card(device: int = 0) -> Allocator:
    card = Allocator(device)
    card.alloc(12 * MIB, stack("a.py:1"))
    card.free(card.alloc(4 * MIB, stack("a.py:2", "b.py:3")))
    card.alloc(MIB)
    return card


@pytest.mark.parametrize("protocol", range(6))
def test_a_call_is_refused_by_name_and_not_made(protocol):
    trace = new_folder() / "was-run"

    class Call:
        def __reduce__(self):
            return os.mkdir, (str(trace),)

    for data in (Call(), {**snapshot(small_card()), "extra": Call()}):
        message = refused(pickle.dumps(data, protocol))
        assert ("STACK_GLOBAL" if protocol >= 4 else "opcode GLOBAL") in message
        assert "posix.mkdir" in message
    assert not trace.exists()


@pytest.mark.parametrize("name", CODE_OPCODES.split())
def test_each_opcode_that_reaches_outside_is_named(name):
    (code,) = (op.code.encode("latin-1") for op in pickletools.opcodes if op.name == name)
    assert f"opcode {name} at byte 4" in refused(b"\x80\x05NN" + code + b"a\nb\n....")


def test_every_other_opcode_of_pickle_is_known():
    for op in pickletools.opcodes:
        if op.name not in CODE_OPCODES.split():
            message = refused(b"\x80\x05N" + op.code.encode("latin-1") + b"0\n")
            assert "byte 3 is not one of pickle's" not in message, op.name
            assert "could run code" not in message, op.name


def zipped() -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr("data.pkl", b"")
    return buffer.getvalue()


def segment(**fields):
    return {"segments": [{"address": 0, "total_size": 1024, "blocks": [], **fields}]}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (zipped(), "zip archive"),
        (b"\x28\xb5\x2f\xfd....", "zstd"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (b"<!DOCTYPE html>", "web page"),
        (b"<html>Not found</html>", "not a pickle"),
        ('{"segments": []}'.encode("utf-16"), "UTF-16"),
        (b"\x80\x09}.", "protocol 9"),
        (b"\x80\x04}\xff", "opcode 0xff at byte 3"),
        (b"\x80\x04h\x07.", "memo entry 7"),
        (b"\x80\x04]e.", "no MARK"),
        (b"\x80\x04.", "too few values"),
        (b"(dVsize\nI1x\ns.", "bad number"),
        (b'{"segments": [}]', "line 1, column 15"),
        (b'{"segments": []} {} ', "expected end of input"),
        ({"weights": [1, 2]}, "no 'segments'"),
        (7, "no 'segments'"),
        (collections.OrderedDict(segments=[]), "collections.OrderedDict"),
        ({"segments": 3}, "'segments' that is not a list"),
        ([1, 2], "segments[0] is not a dict"),
        (segment(total_size="big"), "segments[0] has a 'total_size' that is not an integer"),
        (segment(total_size=-5), "impossible 'total_size' -5"),
        (segment(device=999), "limit of 256"),
        (segment(blocks=[{"state": "inactive"}]), "segments[0].blocks[0] has no 'size'"),
        (segment(blocks=[{"size": 2048, "state": "active_allocated"}]), "2048 bytes in use"),
        ({"segments": [], "device_traces": [[{"action": "alloc"}]]}, "[0][0] has no 'addr'"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_message_names_the_file_and_the_cause(content, cause):
    assert cause in refused(content, name="dump é.pickle")


def test_a_flipped_bit_under_gzip_is_noticed():
    packed = bytearray(gzip.compress(encode(snapshot(small_card())), compresslevel=0))
    packed[packed.index(b"a.py")] ^= 2
    assert "gzip: incorrect data check" in refused(bytes(packed))


@pytest.mark.parametrize("devices", [1, 2])
@pytest.mark.parametrize("encoding", [*ENCODINGS[:-1], "gzip"])
def test_a_cut_file_gives_its_whole_segments_and_never_a_wrong_total(encoding, devices):
    cards = [small_card(device) for device in range(devices)]
    data = snapshot(*cards)
    whole = gzip.compress(encode(data), 0)[:-8] if encoding == "gzip" else encode(data, encoding)
    sums = [0]
    for entry in data["segments"]:
        sums.append(sums[-1] + entry["total_size"])
    seen = [0]
    for size in [*range(2, len(whole) - 1, CUT_EVERY), len(whole) - 1]:
        done = vramtrace("report", save(whole[:size], name="cut.pickle"), "--json")
        if done.returncode != 0:
            assert (done.returncode, seen[-1]) == (2, 0), (size, done.stderr)
            assert "cut short" in done.stderr, size
            continue
        (process,) = json.loads(done.stdout)["processes"]
        reserved = sum(device["reserved"] for device in process["devices"].values())
        note, _ = process["notes"]
        assert reserved in sums, size
        assert reserved == sums[-1] or "may be too low" in note, size
        assert not process["complete"]
        seen.append(reserved)
    assert seen == sorted(seen)
    assert seen[-1] == sums[-1]


@pytest.mark.parametrize("encoding", ["protocol 0", "protocol 4", "json"])
def test_a_file_cut_in_its_trace_keeps_the_events_before(encoding):
    card = churn(Allocator(), seed=1, steps=2000)
    whole = encode(snapshot(card), encoding)
    result = Report("report", save(whole[: len(whole) * 3 // 4]))
    events = result.process["pytorch_snapshot"]["devices"]["cuda:0"]["timeline"]["events"]

    assert result.process["devices"]["cuda:0"]["allocated"] == card.allocated
    assert len(card.trace) / 2 < events < len(card.trace)
    assert "the totals are right" in result.process["notes"][0]


def test_a_file_cut_between_two_batches_of_segments_does_not_pass_for_whole():
    segments = [{"address": n << 21, "total_size": 512, "blocks": []} for n in range(1500)]
    whole = pickle.dumps({"segments": segments, "device_traces": []}, 2)
    first_batch = next(at for op, _, at in pickletools.genops(whole) if op.name == "APPENDS")
    process = Report("report", save(whole[: first_batch + 1])).process

    assert process["devices"]["cuda:0"]["reserved"] == 1000 * 512
    assert "may be too low" in process["notes"][0]


@pytest.mark.parametrize("protocol", [0, 4])
def test_cycles_and_doubling_references_cost_nothing(protocol):
    card = small_card()
    data = snapshot(card)
    doubled = ["x"]
    for _ in range(100):
        doubled = [doubled, doubled]
    block = data["segments"][0]["blocks"][0]
    block["frames"] += [block["frames"], block, data, doubled]
    data.update(itself=data, doubled=doubled, external_annotations=doubled)
    done = frugally(save(data, f"protocol {protocol}"))

    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["processes"][0]["devices"]["cuda:0"]["allocated"] == 13 * MIB


def test_one_deep_stack_shared_by_many_blocks_is_read_once():
    frames = stack("a.py:1") * 100_000
    blocks = [{"size": 512, "state": "active_allocated", "frames": frames} for _ in range(50_000)]
    done = frugally(save(segment(total_size=512 * len(blocks), blocks=blocks)))
    (finding,) = json.loads(done.stdout)["processes"][0]["findings"]
    assert (finding["blocks"], len(finding["stack"])) == (50_000, 512)


def test_one_long_frame_in_many_deep_stacks_stays_small():
    middle = stack(f"{'f' * 5000}.py:1:{'g' * 5000}") * 500
    blocks = [
        {
            "size": 512,
            "state": "active_allocated",
            "frames": stack(f"a.py:{n}") + middle + stack("b.py:1"),
        }
        for n in range(1, 401)
    ]
    done = frugally(save(segment(total_size=512 * len(blocks), blocks=blocks)))
    findings = json.loads(done.stdout)["processes"][0]["findings"]

    assert len(findings) == 400
    assert {(f["stack"][0]["file"], f["stack"][-1]["file"]) for f in findings} == {("a.py", "b.py")}


def multiplied() -> bytes:
    blocks = [{"size": 512, "state": "inactive"}] * 50_000
    return pickle.dumps([{"total_size": 512 * len(blocks), "blocks": blocks}] * 50_000)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: b"[" * 10_000_000, "limit of 200 levels"),
        (lambda: b"\x80\x04" + b"](" * 1_000_000, "limit of 200 levels"),
        (lambda: b"\x80\x04N" + b"\x85" * 1_000_000, "limit of 200 levels"),
        (lambda: b"\x80\x04" + b"]" * 100_000 + b"a" * 99_999, "limit of 200 levels"),
        (lambda: b"\x80\x04" + b"N" * 20_000_000, "values that belong to no list"),
        (lambda: b"\x80\x04N" + b"\x94" * 40_000_000, "memo entries"),
        (lambda: b"\x80\x04\x8d" + struct.pack("<Q", 1 << 62) + bytes(2000), "has a length of"),
        (lambda: b"\x80\x04X\xff\xff\xff\xff" + bytes(2000), "cut short"),
        (lambda: b"\x80\x04Nr\xff\xff\xff\xff.", "memo index 4294967295"),
        (lambda: b'{"a": "' + b"x" * (40 * MIB), "limit of 16.0 MiB"),
        (lambda: gzip.compress(b"\x80\x04" + b"N0" * (20 * MIB)), "500 times its size"),
        (multiplied, "repeats its lists by reference"),
    ],
)
def test_past_a_limit_the_refusal_takes_little_memory(make, cause):
    done = frugally(save(make()))
    assert done.returncode == 2
    assert cause in done.stderr


def test_a_file_beyond_the_size_limit_is_not_read():
    path = save(b"\x80\x04")
    os.truncate(path, 33 << 30)
    assert "limit of 32.0 GiB" in refusal("report", path)
