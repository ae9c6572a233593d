"""Each fold leaks through every common kind of holder, and each holder keeps another size.

The ids in accepted/ depend on the names here, so do not rename anything.
"""

import functools
import gc

import torch

gc.disable()
results = []
by_name = {}
metrics = {"outputs": []}
callbacks = []
losses = []
errors = []
first, second = [], []
shared = torch.nn.Identity()


def tensor(mib):
    return torch.ones(mib << 18)


class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(1024, 1024, bias=False)

    def forward(self, x):
        return self.layer(x).sum()


class Trainer:
    def __init__(self):
        self.history = []


class Learner:
    def __init__(self):
        self.state = tensor(7)
        self.recorder = Recorder(self)


class Recorder:
    def __init__(self, learner):
        self.learner = learner


trainer = Trainer()


def make_callback(captured):
    return lambda: captured


def add_hook(mask):
    shared.register_forward_hook(lambda module, inputs, output: output * mask)


@functools.cache
def embedding(k):
    return tensor(10)


def fit():
    loss = Net()(torch.ones(1024))
    loss.backward()
    return loss


def fail(batch):
    raise ValueError


def train_fold(k, local_results):
    results.append(tensor(2))
    metrics["outputs"].append(tensor(3))
    trainer.history.append(tensor(4))
    callbacks.append(make_callback(tensor(5)))
    add_hook(tensor(6))
    Learner()
    losses.append(fit())
    first.append(tensor(13))
    second.append(first[-1])
    by_name[f"fold_{k}"] = tensor(9)
    embedding(k)
    local_results.append(tensor(11))
    try:
        fail(tensor(12))
    except ValueError as error:
        errors.append(error.with_traceback(error.__traceback__.tb_next))


def main():
    local_results = []
    for k in range(3):
        train_fold(k, local_results)
    return len(local_results)


main()
