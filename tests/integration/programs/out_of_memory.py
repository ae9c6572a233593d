"""Ways to run out of memory under a budget, on the card if there is one.

out_of_memory.py WAY UNIT_MIB

Each way is a function, which is called for each of five folds. The budget is to leave room for 9.5
units, and sizes are in those.
"""

import gc
import sys
import threading

import torch
from torch import nn

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
UNIT = int(sys.argv[2]) << 20
history = []


def tensor(units):
    return torch.empty(int(units * UNIT), dtype=torch.uint8, device=DEVICE)


def retained():
    history.append(tensor(2))
    tensor(3)  # the request


def collectable():
    gc.disable()
    learner = {"weights": tensor(2)}
    learner["callbacks"] = [learner]
    tensor(3)


def several():
    gc.disable()
    if history:
        tensor(8)
    history.append(tensor(3))
    garbage = [tensor(4)]
    garbage.append(garbage)


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Linear(16, 256)
        self.blocks = nn.Sequential(*(nn.Tanh() for _ in range(7)))

    def forward(self, batch):
        return self.blocks(self.stem(batch)).sum()


def step(net, units):
    net(torch.zeros(int(units * UNIT) // 1024, 16, device=DEVICE)).backward()


def forward():
    net = Net().to(DEVICE)
    step(net, 0.01)
    step(net, 2)


class Greedy(torch.autograd.Function):
    @staticmethod
    def forward(ctx, value):
        return value.clone()

    @staticmethod
    def backward(ctx, gradient):
        return gradient + tensor(8).sum()


def backward():
    net = Net().to(DEVICE)
    Greedy.apply(net(torch.zeros(UNIT // 2048, 16, device=DEVICE))).backward()


def beside_a_busy_thread():
    def spin():
        while not done.is_set():
            tensor(0.001)

    done = threading.Event()
    thread = threading.Thread(target=spin)
    thread.start()
    try:
        history.append(tensor(4))
        tensor(4)
    finally:
        done.set()
        thread.join()


def search():
    net, failures = Net().to(DEVICE), 0
    for units in range(130, 10, -1):
        try:
            tensor(units + 0.5)
        except RuntimeError:
            failures += 1
    step(net, 0.01)
    print(failures)


def train_fold():
    globals()[sys.argv[1]]()


for _ in range(1 if sys.argv[1] == "search" else 5):
    train_fold()
