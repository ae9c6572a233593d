"""Writes the pickle fuzzer's seeds: PYTHONPATH=tests python tests/fuzz/pickle_seeds.py"""

import gzip
from pathlib import Path

from support.torch_snapshots import START_TIME, Allocator, encode, snapshot, stack

MIB = 1 << 20


def card(device: int = 0, expandable: bool = False) -> Allocator:
    made = Allocator(device, expandable)
    first = made.alloc(22 * MIB, stack("torch/nn/a.py:1:to", "b.py:2"))
    made.alloc(4, stack("c.cpp:0:at::cuda::getCurrentCUDABlasHandle"), pool=(device, 0))
    made.alloc(2 * MIB)
    made.free(first)
    made.empty_cache()
    made.oom(19 * MIB, free=MIB)
    return made


def main() -> None:
    newest = snapshot(card(expandable=True), layout="2.14")
    newest["external_annotations"] = [
        {"stage": stage, "name": "step", "time_us": START_TIME + time}
        for stage, time in (("START", 5), ("END", 900))
    ]
    seeds = {
        "newest.json": encode(newest, "json").replace(b" ", b""),
        "newest.pickle": encode(newest, "protocol 5"),
        "two-cards.pickle": encode(snapshot(card(), card(1), max_entries=6), "protocol 2"),
        "no-clock.pickle": encode(snapshot(card(), layout="2.0"), "protocol 0"),
        "oldest.pickle.gz": gzip.compress(encode(snapshot(card(), layout="1.13")), mtime=0),
    }
    folder = Path(__file__).parent / "seeds/pickle"
    folder.mkdir(exist_ok=True)
    for name, content in seeds.items():
        (folder / name).write_bytes(content)


if __name__ == "__main__":
    main()
