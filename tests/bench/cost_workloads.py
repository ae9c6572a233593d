"""The PyTorch workloads of cost.py. Each step ends when the card has finished it."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import nn

TIME_STEPS = 200
ALLOCATIONS = 3000


@dataclass(frozen=True)
class Workload:
    warm: Callable[[], object]  # Not timed: another worker has just filled the caches.
    work: Callable[[], object]
    units: int  # The steps or allocations in one call of `work`.
    fewest_allocations: int


def descend(loss: torch.Tensor, optimizer: torch.optim.Optimizer) -> None:
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    if loss.is_cuda:
        torch.cuda.synchronize()


def allocation(device: torch.device) -> Workload:
    def allocate_and_free(count: int) -> None:
        for _ in range(count):
            torch.empty(256, device=device)

    return Workload(
        lambda: allocate_and_free(200),
        lambda: allocate_and_free(ALLOCATIONS),
        ALLOCATIONS,
        ALLOCATIONS,
    )


def lstm(device: torch.device) -> Workload:
    hidden, batch = (256, 32) if device.type == "cuda" else (64, 4)
    cell = nn.LSTMCell(hidden, hidden).to(device)
    optimizer = torch.optim.SGD(cell.parameters(), lr=0.01)
    sequence = torch.randn(TIME_STEPS, batch, hidden, device=device)

    def step(length: int) -> None:
        state = cell(sequence[0])
        for inputs in sequence[1:length]:
            state = cell(inputs, state)
        descend(state[0].square().mean(), optimizer)

    return Workload(lambda: step(20), lambda: step(TIME_STEPS), 1, 10 * TIME_STEPS)


def classifier(
    net: nn.Module, optimizer: torch.optim.Optimizer, inputs: torch.Tensor, labels: torch.Tensor
) -> Workload:
    def steps(count: int) -> None:
        for _ in range(count):
            descend(nn.functional.cross_entropy(net(inputs).flatten(0, -2), labels), optimizer)

    return Workload(lambda: steps(1), lambda: steps(2), 2, 2 * len(list(net.parameters())))


def resnet_and_batch(device: torch.device) -> tuple[nn.Module, torch.Tensor, torch.Tensor]:
    import torchvision

    batch, side = (32, 224) if device.type == "cuda" else (2, 64)
    images = torch.randn(batch, 3, side, side, device=device)
    labels = torch.randint(1000, (batch,), device=device)
    return torchvision.models.resnet50().to(device), images, labels


def resnet(device: torch.device) -> Workload:
    net, images, labels = resnet_and_batch(device)
    optimizer = torch.optim.SGD(net.parameters(), lr=0.001, momentum=0.9)
    return classifier(net, optimizer, images, labels)


def transformer(device: torch.device) -> Workload:
    width, batch, length = (512, 32, 128) if device.type == "cuda" else (64, 4, 32)
    words = 1000
    layer = nn.TransformerEncoderLayer(width, 8, 4 * width, batch_first=True)
    net = nn.Sequential(
        nn.Embedding(words, width), nn.TransformerEncoder(layer, 6), nn.Linear(width, words)
    ).to(device)
    tokens = torch.randint(words, (batch, length), device=device)
    optimizer = torch.optim.AdamW(net.parameters(), lr=1e-4)
    return classifier(net, optimizer, tokens, tokens.roll(1, 1).flatten())


WORKLOADS = {"allocation": allocation, "lstm": lstm, "resnet": resnet, "transformer": transformer}
