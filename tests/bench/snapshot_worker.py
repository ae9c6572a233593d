"""One process of snapshot.py. It builds a heap, takes snapshots, and prints what they cost."""

import contextlib
import ctypes
import json
import os
import sys
import time
from pathlib import Path

import torch

ON_GPU = torch.cuda.is_available()
DEVICE = "cuda" if ON_GPU else "cpu"
SNAPSHOTS = 5
CHAIN = 20  # Objects for each tensor.


class Link:
    def __init__(self, held: object) -> None:
        self.held = held


def python_objects(count: int) -> object:
    chains = []
    for _ in range(count // CHAIN):
        chain: object = torch.empty(4, device=DEVICE)
        for _ in range(CHAIN):
            chain = Link(chain)
        chains.append(chain)
    return chains


def autograd_nodes(count: int) -> object:
    chains = []
    for _ in range(count // CHAIN):
        chain = torch.empty(4, device=DEVICE, requires_grad=True)
        for _ in range(CHAIN - 1):  # The leaf has a node too.
            chain = chain.clone()
        chains.append(chain)
    return chains


def resnet50(steps: int) -> object:
    """Stops between a forward and a backward pass, when the most is live."""
    import torchvision

    net = torchvision.models.resnet50().to(DEVICE)
    optimizer = torch.optim.Adam(net.parameters())
    images = torch.randn(32 if ON_GPU else 2, 3, 224, 224, device=DEVICE)
    labels = torch.randint(1000, (len(images),), device=DEVICE)
    for _ in range(steps):
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(net(images), labels).backward()
        optimizer.step()
    return net, optimizer, torch.nn.functional.cross_entropy(net(images), labels)


HEAPS = {"python": python_objects, "autograd": autograd_nodes, "resnet50": resnet50}


def memory_status(field: str) -> int:
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) << 10 for line in lines if line.startswith(field))


def measure_snapshots(kind: str, count: int) -> None:
    """A call of this function is the fold."""
    # PyDLL holds the GIL through the call, as the end of a fold does.
    snapshot = ctypes.PyDLL(None).vramtrace_snapshot
    snapshot.restype = ctypes.c_char_p
    _held = torch.ones(4, device=DEVICE), HEAPS[kind](count)
    if ON_GPU:
        torch.cuda.synchronize()

    # Resets the peak. Where a kernel cannot, an earlier peak only makes the figure larger.
    with contextlib.suppress(OSError):
        Path("/proc/self/clear_refs").write_text("5")
    resident = memory_status("VmRSS")
    pauses = []
    for _ in range(SNAPSHOTS):
        start = time.perf_counter()
        path = snapshot(b"benchmark")
        pauses.append(time.perf_counter() - start)
        if not path:
            sys.exit("no snapshot was written")
    peak = memory_status("VmHWM") - resident

    print(json.dumps({"pauses": pauses, "peak": peak, "file": os.path.getsize(path)}), flush=True)
    os._exit(0)  # Spares the wait for one more snapshot, and for the heap to be taken down.


if __name__ == "__main__":
    measure_snapshots(sys.argv[1], int(sys.argv[2]))
