"""`.item()` waits for the GPU on every step, so the next batch is made while the GPU has nothing to
do, and not while it works. The limit is `sync`.

    vramtrace run --timing --fold train_fold -- python examples/timing/item.py [--fixed]
"""

import sys

import torch
from torch import nn

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
BATCH, FEATURES, WIDTH = (1024, 1024, 8192) if DEVICE == "cuda" else (64, 64, 64)
STEPS = 40


def train_fold(fixed: bool) -> float:
    with torch.device(DEVICE):
        layers = nn.Linear(FEATURES, WIDTH), nn.Linear(WIDTH, WIDTH), nn.Linear(WIDTH, FEATURES)
    net = nn.Sequential(layers[0], nn.ReLU(), layers[1], nn.ReLU(), layers[2])
    optimizer = torch.optim.SGD(net.parameters(), lr=0.1)
    total: torch.Tensor | float = 0.0
    for _ in range(STEPS):
        batch = torch.randn(BATCH, FEATURES, pin_memory=DEVICE == "cuda")
        inputs = batch.to(DEVICE, non_blocking=True)
        loss = nn.functional.mse_loss(net(inputs), inputs)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if fixed:
            total += loss.detach()  # The fix: sum on the GPU, and read the sum once.
        else:
            total += loss.item()
    return float(total) / STEPS


if __name__ == "__main__":
    for _ in range(3):
        print(f"mean loss {train_fold('--fixed' in sys.argv):.4f}")
