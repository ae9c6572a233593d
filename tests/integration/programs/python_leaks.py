"""Leaks of many shapes. Each runs twice as written, and once with the report's advice taken.

Prints, for each shape and form, the number of its last fold.
"""

import atexit
import collections
import contextlib
import contextvars
import ctypes
import functools
import gc
import json
import sys
import threading
import traceback
import warnings
import weakref

import numpy as np
import torch
import torch._dynamo  # Or the first optimizer would import it, and tie its frames into a cycle.
from torch import nn

DEVICE = sys.argv[1]
SHAPES = {}
warnings.simplefilter("ignore")
gc.disable()


def shape(function):
    SHAPES[function.__name__] = function
    return function


def tensor():
    return torch.ones(256, 256, device=DEVICE)


class Tagger(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(nn.Linear(256, 256), nn.Tanh())
        self.register_buffer("scale", torch.ones(256, 256))
        self.to(DEVICE)

    def forward(self, x):
        return self.body(x) + self.scale


def trained_loss(model):
    loss = model(tensor()).sum()
    loss.backward()
    return loss


losses, outputs, checkpoints, rows, errors, loaders, tasks = [], [], [], [], [], [], []
first_owner, second_owner, boxes = [], {}, []
optimizer = None
backbone = Tagger()
local = threading.local()
context = contextvars.ContextVar("context")
done = threading.Event()


@shape
def kept_graph(fixed):
    loss = trained_loss(Tagger())
    losses.append(loss.item() if fixed else loss)


@shape
def missing_no_grad(fixed):
    with torch.no_grad() if fixed else contextlib.nullcontext():
        outputs.append(backbone(tensor()).mean())


@shape
def weights_on_device(fixed):
    weights = Tagger().state_dict()
    checkpoints.append(
        {k: v.cpu().numpy().copy() for k, v in weights.items()} if fixed else weights
    )


@shape
def last_optimizer(fixed):
    global optimizer
    model = Tagger()
    optimizer = torch.optim.Adam(model.parameters())
    trained_loss(model)
    optimizer.step()
    if fixed:
        optimizer = None


@shape
def small_view(fixed):
    row = tensor()[0]
    rows.append(row.clone() if fixed else row)


def diverge():
    activations = tensor()
    raise ValueError(len(activations))


@shape
def stored_exception(fixed):
    try:
        diverge()
    except ValueError as error:
        if fixed:
            traceback.clear_frames(error.__traceback__)
        errors.append(error)


class Metric:
    def __init__(self):
        self.table = tensor()

    @functools.lru_cache(maxsize=8)  # noqa: B019
    def size(self):
        return len(self.table)


@shape
def cache_on_self(fixed):
    Metric().size()
    if fixed:
        Metric.size.cache_clear()


@shape
def unremoved_hook(fixed):
    captured = tensor()
    handle = backbone.body.register_forward_pre_hook(lambda *_: captured.sum() and None)
    if fixed:
        handle.remove()


@shape
def two_holders(fixed):
    kept = tensor()
    if not fixed:
        first_owner.append(kept)
        second_owner[len(second_owner)] = kept


class Slotted:
    __slots__ = ("payload",)
    history = collections.deque()  # noqa: RUF012


@shape
def slot_in_class_attribute(fixed):
    entry = Slotted()
    entry.payload = None if fixed else tensor()
    Slotted.history.append(entry)


@shape
def default_argument(fixed):
    kept = None if fixed else tensor()
    tasks.append(lambda step, target=kept: target)


@shape
def suspended_generator(fixed):
    def batches():
        dataset = tensor()
        yield from range(len(dataset))

    loaders.append(batches())
    next(loaders[-1])
    if fixed:
        loaders.pop()


@shape
def object_array(fixed):
    box = np.empty(2, dtype=object)
    box[1] = None if fixed else tensor()
    boxes.append(box)


@shape
def thread_local(fixed):
    local.scratch = None if fixed else tensor()


@shape
def context_variable(fixed):
    context.set(None if fixed else tensor())


@shape
def exit_callback(fixed):
    save = functools.partial(len, tensor())
    atexit.register(save)
    if fixed:
        atexit.unregister(save)


def prefetch(ready, stop):
    batch = tensor()
    ready.set()
    stop.wait()
    return batch


@shape
def parked_thread(fixed):
    ready, stop = threading.Event(), threading.Event() if fixed else done
    thread = threading.Thread(target=prefetch, args=(ready, stop), daemon=True)
    thread.start()
    ready.wait()
    if fixed:
        stop.set()
        thread.join()


class Progress:
    def __init__(self, trainer):
        self.trainer = trainer


class Trainer:
    def __init__(self, fixed):
        self.model = Tagger()
        self.progress = Progress(weakref.ref(self) if fixed else self)


@shape
def callback_cycle(fixed):
    Trainer(fixed)


@shape
def create_graph(fixed):
    model = Tagger()
    model(tensor()).square().sum().backward(create_graph=True)
    if fixed:
        model.zero_grad(set_to_none=True)


class Double(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, fixed):
        y = x * 2
        if fixed:
            ctx.save_for_backward(y)
        else:
            ctx.output = y
        return y


@shape
def output_on_ctx(fixed):
    # The product's graph holds the ctx from C++, where the collector cannot see.
    y = Double.apply(tensor().requires_grad_(), fixed)
    if not fixed:
        y.grad_fn.product = y * 3


@shape
def lost_reference(fixed):
    lost = ctypes.py_object(tensor())
    ctypes.pythonapi.Py_IncRef(lost)
    if fixed:
        ctypes.pythonapi.Py_DecRef(lost)


def main():
    shim = ctypes.PyDLL(None)
    trained_loss(Tagger())
    shim.vramtrace_fold_end(shim.vramtrace_fold_begin(b"start"))
    runs = {}
    for name, function in SHAPES.items():
        for fixed in (False, True):
            for _ in range(1 if fixed else 2):
                fold = shim.vramtrace_fold_begin(name.encode())
                function(fixed)
                shim.vramtrace_fold_end(fold)
            runs[f"{name} {fixed}"] = fold
    print(json.dumps(runs))


main()
