"""Leaks before `import vramtrace` and after it, and prints what each part of the API said."""

import asyncio
import contextlib
import ctypes
import dataclasses
import gc
import io
import json
import os
import sys
import weakref

import numpy as np
import torch
from torch import nn

DEVICE = sys.argv[1]
gc.disable()


def tensor():
    return torch.ones(256, 256, device=DEVICE)


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.head = nn.Linear(256, 256, bias=False, device=DEVICE)

    def forward(self, x):
        return self.head(x)


def trained_loss():
    loss = Net()(tensor()).sum()
    loss.backward()
    return loss


def cycle():
    net = Net()
    net.me = [net]
    return weakref.ref(net)


def tied_to_its_gradient():
    Net()(tensor()).square().sum().backward(create_graph=True)


losses = [trained_loss()]
model = Net()
borrowed = torch.from_numpy(np.ones(1 << 20))  # Not LibTorch's memory.
doomed = tensor()
cycle()

import vramtrace  # noqa: E402

said = {}


def note(name, report):
    findings = [f for f in report.findings if f.device == DEVICE and f.verdict != "library"]
    said[name] = {
        "findings": [dataclasses.asdict(finding) for finding in findings],
        "text": str(report),
        "folds": report.folds,
        "notes": report.notes,
    }


def ask_why(name, get):
    with contextlib.redirect_stdout(io.StringIO()) as text:
        holders = vramtrace.why(get())
    said[name] = {"paths": holders.paths, "bytes": holders.bytes, "text": text.getvalue()}


del doomed
note("before", vramtrace.analyze())

for _ in range(2):
    with vramtrace.fold("leaky"):
        losses.append(trained_loss())
        tied_to_its_gradient()
note("folds", vramtrace.analyze())

with vramtrace.fold("named") as named:
    table = tensor()[3:]
    said["own"] = [vramtrace.own("lookup", {"a": [table]}), vramtrace.own("none", "text")]
    with vramtrace.fold("inner") as inner:
        lost = ctypes.py_object(tensor())
        ctypes.pythonapi.Py_IncRef(lost)
        del lost
note("one fold", vramtrace.analyze(named))


@vramtrace.fold
def returns(argument, fails=False):
    local = tensor()
    if fails:
        raise ValueError
    return local + argument


@vramtrace.fold("awaited")
async def awaited():
    local = tensor()
    return len(local)


returns(tensor())
with contextlib.suppress(ValueError):
    returns(tensor(), fails=True)
asyncio.run(awaited())
result = returns(1)
said["live"] = [
    fold["devices"][DEVICE]["live_bytes"]
    for fold in vramtrace.analyze().json["processes"][0]["folds"][-5:]
]
said["trace"] = sys.gettrace() is None

registry = {"best": model}
optimizer = torch.optim.SGD(model.parameters())
ask_why("why model", lambda: model)
ask_why("why item", lambda: losses[1])
ask_why("why temporary", tensor)
ask_why("why garbage", cycle())

said["errors"] = []
for call in (
    lambda: vramtrace.analyze(inner),
    lambda: vramtrace.analyze(vramtrace.fold()),
    lambda: vramtrace.fold(3),
    lambda: vramtrace.fold(lambda: (yield)),
    lambda: vramtrace.why("text"),
):
    try:
        call()
    except (vramtrace.Error, TypeError) as error:
        said["errors"].append(str(error))

said["reclaimed"] = vramtrace.reclaim()
said["shims"] = len({line.split()[4] for line in open("/proc/self/maps") if "libvramtrace" in line})  # noqa: SIM115
said["output"] = os.environ.get("VRAMTRACE_OUTPUT")
print(json.dumps(said))
