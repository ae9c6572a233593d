"""`training_scenarios.py DEVICE NAME` ends folds in the middle of its work, and works straight on.

So it trains while the folds' snapshots are searched and written, which a requested snapshot would
wait for. It prints a digest of its results, and then the number of folds. `kept` has 3 MiB.
"""

import ctypes
import hashlib
import os
import sys

import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

from glibc_check import require_expected_glibc
from torch_scenarios import DEVICE, is_tracked, new_model, with_one_rank

STEPS = 90
STEPS_IN_A_FOLD = 30
SCENARIOS = {}
shim = ctypes.PyDLL(None)
kept = []


def scenario(function):
    SCENARIOS[function.__name__] = function
    return function


class Folds:
    def __init__(self):
        self.ended = 0
        self._begin()

    def _begin(self):
        self._open = is_tracked and shim.vramtrace_fold_begin(b"")

    def end(self):
        self.ended += 1
        if is_tracked:
            shim.vramtrace_fold_end(self._open)

    def start_next(self):
        self.end()
        self._begin()

    def over(self, steps):
        for index, step in enumerate(steps, 1):
            yield step
            if index % STEPS_IN_A_FOLD == STEPS_IN_A_FOLD // 2:
                self.start_next()


def train(model, batches):
    optimizer = torch.optim.AdamW(model.parameters())
    losses = []
    for batch in batches:
        optimizer.zero_grad()
        loss = model(batch.to(DEVICE, non_blocking=True)).square().mean()
        loss.backward()
        optimizer.step()
        losses.append(loss.detach())
    return [*losses, *model.parameters()]


@scenario
def ddp(folds):
    batches = folds.over(torch.randn(STEPS, 32, 64))
    return with_one_rank(lambda: train(nn.parallel.DistributedDataParallel(new_model()), batches))


@scenario
def data_loader(folds):
    """The second epoch's workers are forked just after a fold has ended."""
    data = TensorDataset(torch.randn(STEPS // 2 * 32, 64))
    loader = DataLoader(data, 32, shuffle=True, num_workers=2, pin_memory=DEVICE == "cuda")
    return train(new_model(), folds.over(batch for _ in range(2) for (batch,) in loader))


@scenario
def registered_buffer(folds):
    """If a write moved one of the buffer's pages, the card would go on reading the old one."""
    buffer, runtime = torch.zeros(1 << 14, 64), torch.cuda.cudart()
    torch.cuda.check_error(runtime.cudaHostRegister(buffer.data_ptr(), buffer.nbytes, 0))
    assert buffer.is_pinned()

    def refill():
        torch.cuda.synchronize()  # The last copy may still be reading it.
        return buffer.normal_()

    results = train(new_model(), folds.over(refill() for _ in range(STEPS)))
    torch.cuda.synchronize()
    torch.cuda.check_error(runtime.cudaHostUnregister(buffer.data_ptr()))
    return results


@scenario
def graph_replays(folds):
    """The first fold ends during the capture, and the next ones between replays."""
    model, batch = new_model(), torch.randn(32, 64, device=DEVICE)
    optimizer = torch.optim.AdamW(model.parameters(), capturable=True)

    def step(after_backward):
        optimizer.zero_grad()
        loss = model(batch).square().mean()
        loss.backward()
        after_backward()
        optimizer.step()
        return loss.detach()

    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda.synchronize()
        step(lambda: None)
        torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        loss = step(folds.start_next)
    losses = []
    for data in folds.over(torch.randn(STEPS, 32, 64).pin_memory()):
        batch.copy_(data, non_blocking=True)
        graph.replay()
        losses.append(loss.clone())
    return [tensor.cpu() for tensor in (*losses, *model.parameters())]


def main():
    require_expected_glibc()
    os.environ["CUBLAS_WORKSPACE_CONFIG"] = ":4096:8"
    os.environ["GLOO_SOCKET_IFNAME"] = os.environ["NCCL_SOCKET_IFNAME"] = "lo"
    torch.manual_seed(0)
    folds = Folds()
    kept.append(torch.empty(3 << 20, dtype=torch.uint8, device=DEVICE))
    digest = hashlib.sha256()
    for tensor in SCENARIOS[sys.argv[2]](folds):
        digest.update(tensor.detach().cpu().numpy().tobytes())
    folds.end()
    print(digest.hexdigest(), folds.ended)


if __name__ == "__main__":
    main()
