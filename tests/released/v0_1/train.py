"""Three trials, each of which builds a model, trains it and keeps 4 MiB. No fold is marked."""

import contextlib
import sys

import torch

kept = []
for k in range(3):
    with torch.cuda.nvtx.range(f"trial {k}") if "nvtx" in sys.argv else contextlib.nullcontext():
        model = torch.nn.Linear(1024, 1024, bias=False)
        for _ in range(4):
            model(torch.ones(1024)).sum().backward()
            kept.append(torch.ones(1 << 18))
