"""Makes PyTorch's memory snapshots without a card, from a small model of its caching allocator.

card = Allocator()
card.alloc(4 * MIB, stack("train.py:8"))
path = save(snapshot(card))
"""

import gzip
import json
import pickle
import random
import struct
from dataclasses import dataclass, field
from pathlib import Path

from support.tracking import MIB, Json, new_folder

START_TIME = 1_700_000_000_000_000
TICK = 1000  # Microseconds between events.
LAYOUTS = ("1.12", "1.13", "2.0", "2.1", "2.3", "2.14")
ENCODINGS = (*(f"protocol {n}" for n in range(6)), "libtorch", "json", "indented json")


def stack(*places: str) -> list[Json]:
    """Frames from places such as "train.py:8" or "train.py:8:fit", innermost first."""
    parts = ([*place.split(":", 2), "main"] for place in places)
    return [{"filename": file, "line": int(line), "name": name} for file, line, name, *_ in parts]


def round_up(size: int, unit: int) -> int:
    return -(-size // unit) * unit


@dataclass(eq=False)
class Block:
    address: int
    size: int
    requested: int = 0
    state: str = "inactive"
    frames: list[Json] = field(default_factory=list)


@dataclass(eq=False)
class Segment:
    address: int
    is_small: bool
    pool: tuple[int, int]
    blocks: list[Block]

    @property
    def size(self) -> int:
        return sum(block.size for block in self.blocks)


class Allocator:
    """One device. It keeps its own totals, which are the truth that reports are held against."""

    def __init__(self, device: int = 0, expandable: bool = False) -> None:
        self.device = device
        self.expandable = expandable
        self.segments: list[Segment] = []
        self.trace: list[Json] = []
        self.allocated = self.reserved = self.peak = self.peak_reserved = 0
        self._next_address = 0x7F00_0000_0000 + (device << 38)

    def alloc(self, requested: int, frames=(), pool: tuple[int, int] = (0, 0)) -> Block:
        size = round_up(requested, 512)
        is_small = size <= MIB
        fitting = [
            (segment, block)
            for segment in self.segments
            if (segment.is_small, segment.pool) == (is_small, pool)
            for block in segment.blocks
            if block.state == "inactive" and block.size >= size
        ]
        best = min(fitting, key=lambda pair: pair[1].size, default=None)
        segment, block = best or self._grow(size, pool, frames)
        rest = block.size - size
        if rest > (0 if is_small or self.expandable else MIB):
            segment.blocks.insert(
                segment.blocks.index(block) + 1, Block(block.address + size, rest)
            )
            block.size = size
        block.requested, block.state, block.frames = requested, "active_allocated", list(frames)
        self.allocated += block.size
        self.peak = max(self.peak, self.allocated)
        self._log("alloc", block.address, requested, frames)
        return block

    def request_free(self, block: Block) -> None:
        block.state = "active_pending_free"
        self.allocated -= block.size
        self._log("free_requested", block.address, block.requested, block.frames)

    def free(self, block: Block) -> None:
        self.request_free(block)
        self._log("free_completed", block.address, block.requested, block.frames)
        (segment,) = (segment for segment in self.segments if block in segment.blocks)
        segment.blocks[segment.blocks.index(block)] = Block(block.address, block.size)
        self._merge(segment)

    def empty_cache(self) -> int:
        """Returns what went back to the card."""
        before = self.reserved
        for segment in [segment for segment in self.segments if segment.pool == (0, 0)]:
            if self.expandable:
                self._unmap(segment)
            elif [block.state for block in segment.blocks] == ["inactive"]:
                self.segments.remove(segment)
                self.reserved -= segment.size
                self._log("segment_free", segment.address, segment.size)
        return before - self.reserved

    def oom(self, size: int, free: int, frames=()) -> None:
        self._log("oom", 0, size, frames)
        del self.trace[-1]["addr"]
        self.trace[-1]["device_free"] = free

    def _grow(self, size: int, pool: tuple[int, int], frames) -> tuple[Segment, Block]:
        is_small = size <= MIB
        is_paged = self.expandable or size < 10 * MIB
        total = round_up(size, 20 * MIB if is_paged and not is_small else 2 * MIB)
        alike = [s for s in self.segments if (s.is_small, s.pool) == (is_small, pool)]
        if self.expandable and alike:
            segment = max(alike, key=lambda segment: segment.address)
        else:
            segment = Segment(self._next_address, is_small, pool, [])
            self._next_address += 1 << 35 if self.expandable else total
            self.segments.append(segment)
        address = segment.address + segment.size
        segment.blocks.append(Block(address, total))
        self._merge(segment)
        self.reserved += total
        self.peak_reserved = max(self.peak_reserved, self.reserved)
        self._log("segment_map" if self.expandable else "segment_alloc", address, total, frames)
        return segment, segment.blocks[-1]

    def _unmap(self, segment: Segment) -> None:
        """Each mapped stretch that is left becomes a segment, as it does in a snapshot."""
        page = 2 * MIB if segment.is_small else 20 * MIB
        pieces: list[list[Block]] = [[]]
        for block in segment.blocks:
            end = block.address + block.size
            first = segment.address + round_up(block.address - segment.address, page)
            last = segment.address + (end - segment.address) // page * page
            if block.state != "inactive" or first >= last:
                pieces[-1].append(block)
                continue
            pieces[-1].append(Block(block.address, first - block.address))
            pieces.append([Block(last, end - last)])
            self.reserved -= last - first
            self._log("segment_unmap", first, last - first)
        self.segments.remove(segment)
        for piece in pieces:
            if blocks := [block for block in piece if block.size]:
                self.segments.append(Segment(blocks[0].address, segment.is_small, (0, 0), blocks))

    @staticmethod
    def _merge(segment: Segment) -> None:
        merged = segment.blocks[:1]
        for block in segment.blocks[1:]:
            if block.state == merged[-1].state == "inactive":
                merged[-1].size += block.size
            else:
                merged.append(block)
        segment.blocks = merged

    def _log(self, action: str, address: int, size: int, frames=()) -> None:
        time = START_TIME + len(self.trace) * TICK
        entry = {"action": action, "addr": address, "size": size, "stream": 0, "time_us": time}
        self.trace.append({**entry, "frames": list(frames)})


def churn(card: Allocator, seed: int, steps: int = 200) -> Allocator:
    """Allocates and frees at random, from a few lines."""
    rng = random.Random(seed)
    stacks = [stack(f"model.py:{line}:forward", "train.py:8") for line in range(10, 16)]
    live: list[Block] = []
    for _ in range(steps):
        if rng.random() < 0.03:
            card.empty_cache()
        elif live and rng.random() < 0.45:
            card.free(live.pop(rng.randrange(len(live))))
        else:
            size = rng.randint(1, rng.choice([4096, MIB, 30 * MIB]))
            live.append(card.alloc(size, rng.choice([*stacks, []])))
    return card


def _block(block: Block, version: tuple[int, ...]) -> Json:
    entry: Json = {"size": block.size, "state": block.state}
    if version >= (2, 0):
        entry["requested_size"] = block.requested
    if version >= (2, 1):
        return {"address": block.address, **entry, "frames": block.frames}
    if version >= (1, 13):  # A free block remembers what was last in it.
        frames = block.frames if block.requested else stack("freed.py:1")
        real_size = block.requested or 512
        entry["history"] = [{"addr": block.address, "real_size": real_size, "frames": frames}]
    return entry


def _segment(card: Allocator, segment: Segment, version: tuple[int, ...]) -> Json:
    entry = {
        "device": card.device,
        "address": segment.address,
        "total_size": segment.size,
        "allocated_size": sum(b.size for b in segment.blocks if b.state == "active_allocated"),
        "active_size": sum(b.size for b in segment.blocks if b.state != "inactive"),
        "stream": 0,
        "segment_type": "small" if segment.is_small else "large",
    }
    if version >= (2, 1):
        entry.update(segment_pool_id=segment.pool, is_expandable=card.expandable, frames=[])
    return {**entry, "blocks": [_block(block, version) for block in segment.blocks]}


def snapshot(*cards: Allocator, layout: str = "2.3", max_entries: int = 1 << 60):
    """What that version of PyTorch would write."""
    version = tuple(map(int, layout.split(".")))
    segments = [_segment(card, segment, version) for card in cards for segment in card.segments]
    if version < (2, 0):
        return segments
    traces: list[list[Json]] = [[] for _ in range(max(card.device for card in cards) + 1)]
    for card in cards:
        for event in card.trace[-max_entries:]:
            entry = {k: v for k, v in event.items() if k != "time_us" or version >= (2, 3)}
            if version >= (2, 14):
                entry.update(compile_context="N/A", user_metadata="", pool_id=(0, 0))
            traces[card.device].append(entry)
    top: Json = {"segments": segments, "device_traces": traces}
    if version >= (2, 3):
        top["allocator_settings"] = {
            "PYTORCH_CUDA_ALLOC_CONF": "expandable_segments:True" if cards[0].expandable else "",
            "max_split_size": -1,
            "garbage_collection_threshold": 0.0,
            "expandable_segments": cards[0].expandable,
        }
    if version >= (2, 14):
        traces[0].append({"action": "annotate", "addr": 1, "size": 0, "user_metadata": "note"})
        top.update(external_annotations=[], host_segments=[], host_traces=[])
    return top


def _as_libtorch_does(value) -> bytes:
    """Its pickler puts all of a list under one mark, even if that is one item or none."""
    if isinstance(value, dict):
        items = (part for item in value.items() for part in item)
        return b"}(" + b"".join(map(_as_libtorch_does, items)) + b"u"
    if isinstance(value, list):
        return b"](" + b"".join(map(_as_libtorch_does, value)) + b"e"
    if isinstance(value, str):
        return b"X" + struct.pack("<I", len(value.encode())) + value.encode()
    if isinstance(value, int) and not isinstance(value, bool):
        return b"\x8a\x08" + struct.pack("<q", value)
    return pickle.dumps(value, 2)[2:-1]


def encode(data, encoding: str = "protocol 4") -> bytes:
    if encoding == "libtorch":
        return b"\x80\x02" + _as_libtorch_does(data) + b"."
    if encoding.endswith("json"):
        return json.dumps(data, indent=2 if encoding == "indented json" else None).encode()
    return pickle.dumps(data, int(encoding.split()[1]))


def save(data, encoding: str = "protocol 4", name: str = "snapshot", packed: bool = False) -> Path:
    """Writes a snapshot, or bytes as they are. The default name does not hint at the format."""
    content = data if isinstance(data, bytes) else encode(data, encoding)
    path = new_folder() / name
    path.write_bytes(gzip.compress(content) if packed else content)
    return path
