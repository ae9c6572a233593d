"""`empty_cache()` gives the activations' memory to the driver on every step, and the next step asks
for it again. The limit is `allocator`.

    vramtrace run --timing --fold train_fold -- python examples/timing/empty_cache.py [--fixed]
"""

import sys

import torch
from torch import nn

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
BATCH, WIDTH = (16384, 1024) if DEVICE == "cuda" else (64, 64)


def train_fold(fixed: bool) -> None:
    with torch.device(DEVICE):
        layers = [layer for _ in range(12) for layer in (nn.Linear(WIDTH, WIDTH), nn.GELU())]
    net = nn.Sequential(*layers).bfloat16()
    optimizer = torch.optim.SGD(net.parameters(), lr=0.1)
    for _ in range(25):
        inputs = torch.randn(BATCH, WIDTH, device=DEVICE, dtype=torch.bfloat16)
        optimizer.zero_grad()
        nn.functional.mse_loss(net(inputs), inputs).backward()
        optimizer.step()
        if not fixed:  # The fix: leave it out. The next step reuses what is cached.
            torch.cuda.empty_cache()


if __name__ == "__main__":
    for _ in range(3):
        train_fold("--fixed" in sys.argv)
