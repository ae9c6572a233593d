"""Builds random graphs of Python objects around tensors, and really frees them on request.

It reads one command a line, and answers each. tests/integration/test_predictions.py has them.
"""

import collections
import ctypes
import functools
import gc
import itertools
import random
import string
import sys
import types

import numpy as np
import torch
from torch.multiprocessing.reductions import StorageWeakRef

UNIT, TENSORS = 512, 10
gc.disable()
shim = ctypes.PyDLL(None)
shim.vramtrace_snapshot.restype = ctypes.c_char_p
names = ("edge" + "".join(n) for n in itertools.product(string.ascii_lowercase, repeat=3))
storages = []
roots = []


class Node:
    pass


def in_closure(target):
    return lambda: target


def in_generator(target):
    def suspended(kept):
        yield
        yield kept

    generator = suspended(target)
    next(generator)
    return generator


def in_array(target):
    array = np.empty(1, dtype=object)
    array[0] = target
    return array


WRAPPERS = [
    lambda target: target,
    lambda target: target,
    lambda target: [target],
    lambda target: (1, target),
    lambda target: {"key": target},
    lambda target: {target},
    lambda target: collections.deque([target]),
    lambda target: collections.OrderedDict({target: 1}),
    lambda target: functools.partial(print, target),
    lambda target: types.MethodType(print, target),
    lambda target: lambda default=target: default,
    in_closure,
    in_generator,
    in_array,
]


def build(seed):
    chance = random.Random(seed)
    tensors = []
    storages.clear()
    for bit in range(TENSORS):
        whole = torch.zeros((UNIT // 4) << bit, device=sys.argv[1])
        storages.append(StorageWeakRef(whole.untyped_storage()))
        tensors.append(whole[:1].detach() if chance.random() < 0.5 else whole[:1])
    for _ in range(3):  # Edges inside LibTorch, which the collector cannot see.
        holder, gradient = chance.sample(tensors, 2)
        holder.grad = gradient
    objects = [Node() for _ in range(8)] + tensors
    for _ in range(chance.randint(10, 22)):
        holder = chance.choice(objects[:8] if chance.random() < 0.8 else objects)
        setattr(holder, next(names), chance.choice(WRAPPERS)(chance.choice(objects)))
    for _ in range(chance.randint(0, 3)):
        roots.append(next(names))
        globals()[roots[-1]] = chance.choice(WRAPPERS)(chance.choice(objects))
    if chance.random() < 0.2:
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(chance.choice(tensors)))


def cut(name):
    """Every edge has a name of its own, so the name is enough to find it."""
    globals().pop(name, None)
    for holder in gc.get_objects():
        if type(holder) in (Node, torch.Tensor):
            vars(holder).pop(name, None)


def answer(command, *arguments):
    if command == "snapshot":
        return shim.vramtrace_snapshot(b"").decode()
    if command == "build":
        build(int(arguments[0]))
    elif command == "collect":
        gc.collect()
    elif command == "cut":
        cut([word for step in arguments for word in step.split(".") if "edge" in word][-1])
    elif command == "clear":
        while roots:
            globals().pop(roots.pop(), None)
    return sum(UNIT << bit for bit, storage in enumerate(storages) if not storage.expired())


for line in sys.stdin:
    print(answer(*line.rstrip("\n").split("\t")), flush=True)
