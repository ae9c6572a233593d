"""The totals equal PyTorch's own, to the byte, under each of its allocators."""

import pytest

from support.tracking import MIB, track

pytestmark = pytest.mark.gpu

SOURCE = """
import gc, json, torch, torchvision

kept = []

def train_fold():
    net = torchvision.models.resnet50().cuda()
    optimizer = torch.optim.SGD(net.parameters(), lr=0.01, momentum=0.9)
    for _ in range(3):
        images = torch.randn(16, 3, 224, 224, device="cuda")
        labels = torch.randint(1000, (16,), device="cuda")
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(net(images), labels).backward()
        optimizer.step()
    kept.append(net.layer3)  # So that some segments are partly live.
    torch.cuda.synchronize()

gc.disable()  # Nothing may be freed between the last snapshot and the reading below.
for _ in range(2):
    train_fold()

stats = torch.cuda.memory_stats()
backend = torch.cuda.get_allocator_backend()
expandable = backend == "native" and any(s["is_expandable"] for s in torch.cuda.memory_snapshot())
torch.cuda.empty_cache()
print(json.dumps({
    "allocator": "expandable" if expandable else backend,
    "allocated": stats["allocated_bytes.all.current"],
    "reserved": stats["reserved_bytes.all.current"],
    "returned": stats["reserved_bytes.all.current"] - torch.cuda.memory_reserved(),
}))
"""

SETTINGS = {
    "native": "backend:native",
    "expandable": "expandable_segments:True",
    "cudaMallocAsync": "backend:cudaMallocAsync",
}


@pytest.mark.parametrize("allocator", SETTINGS)
def test_totals_equal_memory_stats_after_resnet50(allocator, require):
    require("torchvision")
    run = track(SOURCE, fold="train_fold", env={"PYTORCH_CUDA_ALLOC_CONF": SETTINGS[allocator]})
    truth = run.printed
    assert truth["allocator"] == allocator
    assert truth["reserved"] > truth["allocated"] > 50 * MIB

    device = run.report.process["devices"]["cuda:0"]
    reported = {
        "allocator": allocator,
        "allocated": device["allocated"],
        "reserved": device["reserved"],
        "returned": device["reclaimable"]["by_empty_cache"],
    }
    if allocator == "cudaMallocAsync":
        truth["returned"] = None  # What a trim returns is the driver's choice.
    assert reported == truth, run.report.text
