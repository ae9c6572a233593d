"""The rank that ranks.py records: ranks_worker.py LEAK_KIB exit|kill

It trains a transformer with as many tensors as a ResNet-50 has, though far smaller ones. Every fold
leaks its model through the autograd graph, and LEAK_KIB more.
"""

import os
import signal
import sys

import torch

FOLDS = 3
STEPS = 20
losses: list[torch.Tensor] = []
samples: list[torch.Tensor] = []


def train_fold(is_last: bool) -> None:
    layer = torch.nn.TransformerEncoderLayer(32, 4, 64, batch_first=True)
    net = torch.nn.TransformerEncoder(layer, 14)
    optimizer = torch.optim.Adam(net.parameters())
    for step in range(STEPS):
        optimizer.zero_grad()
        loss = net(torch.randn(4, 16, 32)).square().mean()
        if is_last and step == STEPS - 1 and sys.argv[2] == "kill":
            os.kill(os.getpid(), signal.SIGKILL)
        loss.backward()
        optimizer.step()
    losses.append(loss)
    samples.append(torch.empty(int(sys.argv[1]) << 10, dtype=torch.uint8))


for fold in range(FOLDS):
    train_fold(fold == FOLDS - 1)
