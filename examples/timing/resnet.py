"""ResNet-50 on batches that are already on the card, so nothing holds the GPU up. The limit is
`gpu`. It needs torchvision, and 15 GiB on the card.

    vramtrace run --timing --fold train_fold -- python examples/timing/resnet.py [--fixed]
"""

import sys

import torch
import torchvision
from torch import nn

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
BATCH, SIDE, STEPS = (160, 224, 12) if DEVICE == "cuda" else (2, 32, 2)


def train_fold(fixed: bool) -> float:
    with torch.device(DEVICE):
        net = torchvision.models.resnet50()
        images, labels = torch.randn(BATCH, 3, SIDE, SIDE), torch.randint(1000, (BATCH,))
    optimizer = torch.optim.SGD(net.parameters(), lr=0.001, momentum=0.9)
    for _ in range(STEPS):
        # All that is left is to give the GPU less to do, here with mixed precision.
        with torch.autocast(DEVICE, torch.bfloat16, enabled=fixed):
            loss = nn.functional.cross_entropy(net(images), labels)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    return loss.item()


if __name__ == "__main__":
    for _ in range(3):
        print(f"last loss {train_fold('--fixed' in sys.argv):.4f}")
