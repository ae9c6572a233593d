"""Calls all of the Python API, after a late import, and checks each result."""

import asyncio
import gc
import io
import json
import os
import weakref

import torch

MIB = 1 << 20
gc.disable()
early = torch.ones(3 * MIB // 4)

import vramtrace  # noqa: E402

kept = []


def keep():
    kept.append(torch.ones(MIB))


# Folds, in each spelling.
@vramtrace.fold
def plain():
    keep()
    return torch.ones(MIB)  # The caller drops it.


@vramtrace.fold("named")
def named():
    keep()


@vramtrace.fold("coroutine")
async def coroutine():
    keep()


with vramtrace.fold("first"), vramtrace.fold("part of the first"):
    keep()
with vramtrace.fold():
    keep()
plain()
named()
asyncio.run(coroutine())
with vramtrace.fold(name="last") as last:
    keep()
    assert vramtrace.own("features", kept) is True
    assert vramtrace.own("nothing", []) is False

try:
    vramtrace.fold(lambda: (yield))
except (TypeError, vramtrace.Error):
    pass
else:
    raise AssertionError("a generator must be refused")

# The report.
report = vramtrace.analyze()
assert len(report.folds) == 6, report.folds
assert [report.folds[k] for k in (0, 3, 4, 5)] == ["first", "named", "coroutine", "last"]
assert (report.surviving_bytes, report.growth_per_fold) == (24 * MIB, 4 * MIB), report
assert str(report) == report.text
assert "kept" in report.text
assert all(isinstance(note, str) for note in report.notes)
assert report.json["schema"] == 1

device = report.devices["cpu"]
assert device.allocated >= 24 * MIB
assert isinstance(device.reserved, int)
assert device.reclaimable_by_empty_cache in (0, None)
assert device.reclaimable_by_gc_and_empty_cache in (0, None)

(finding,) = report.findings
assert (finding.verdict, finding.confidence, finding.rule) == ("retained", "certain", "growing")
assert (finding.device, finding.bytes, finding.bytes_per_fold) == ("cpu", 24 * MIB, 4 * MIB)
assert finding.owner == "features"
assert [list(path) for path in finding.holders] == [["__main__.kept", "[*]"]]
assert (finding.site.function, os.path.basename(finding.site.file)) == ("keep", "api.py")
assert finding.site.line == keep.__code__.co_firstlineno + 1
assert finding.site in finding.stack
(as_json,) = report.json["processes"][0]["findings"]
for name in ("id", "what", "fix"):
    assert getattr(finding, name) == as_json[name] != ""

assert vramtrace.analyze(last).surviving_bytes == 4 * MIB
assert vramtrace.analyze(now=True).surviving_bytes == 27 * MIB

try:
    with vramtrace.fold() as unfinished:
        vramtrace.analyze(unfinished)
except vramtrace.Error:
    pass
else:
    raise AssertionError("a fold that is open has no report")

# why
model = torch.nn.Linear(512, 512, bias=False)
models = {"best": model}
optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
model.weight.grad = torch.ones(512, 512)
optimizer.step()
model.weight.grad = None
reference = weakref.ref(model)
del model
printed = io.StringIO()
answer = vramtrace.why(reference(), file=printed)
assert answer.bytes == MIB
assert ["__main__.models", "['best']"] in [list(path) for path in answer.paths], answer.paths
assert "__main__.optimizer" in answer.text
assert printed.getvalue().strip() == answer.text.strip()
assert vramtrace.own("best", reference())
assert vramtrace.own("best", optimizer)
assert vramtrace.own("early", early)

# snapshot and reclaim
before = vramtrace.snapshot()
keep()
after = vramtrace.snapshot(name="after")

cycle = [torch.ones(MIB)]
cycle.append(cycle)
garbage = weakref.ref(cycle[0])
del cycle
assert garbage() is not None
assert vramtrace.reclaim() >= 0
assert garbage() is None

print(json.dumps([str(before), str(after)]))
