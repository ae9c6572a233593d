"""Each image is resized by the training thread, and the GPU waits meanwhile. The limit is `input`.

vramtrace run --timing --fold train_fold -- python examples/timing/slow_loader.py [--fixed]
"""

import sys

import torch
from torch import nn
from torch.utils.data import DataLoader, Dataset

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


class Photos(Dataset[tuple[torch.Tensor, int]]):
    def __len__(self) -> int:
        return 192

    def __getitem__(self, index: int) -> tuple[torch.Tensor, int]:
        photo = torch.rand(1, 3, 512, 512)  # As if decoded from a file.
        return nn.functional.interpolate(photo, size=32, mode="area")[0], index % 10


def train_fold(fixed: bool) -> None:
    workers = 4 if fixed else 0  # The fix: other processes make the batches.
    loader = DataLoader(Photos(), batch_size=16, num_workers=workers)
    net = nn.Sequential(nn.Flatten(), nn.Linear(3072, 128), nn.ReLU(), nn.Linear(128, 10))
    optimizer = torch.optim.SGD(net.to(DEVICE).parameters(), lr=0.01)
    for images, labels in loader:
        optimizer.zero_grad()
        nn.functional.cross_entropy(net(images.to(DEVICE)), labels.to(DEVICE)).backward()
        optimizer.step()


if __name__ == "__main__":
    for _ in range(3):
        train_fold("--fixed" in sys.argv)
