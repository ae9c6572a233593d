"""A finding keeps its id from run to run, on another machine, and through edits elsewhere."""

import sys

import pytest

from support.paths import ROOT
from support.stand_in import build_native, stand_in_environment
from support.tracking import python, track

NATIVE = """
#include <functional>
#include <map>
#include <memory>
struct Buffer {
  Buffer() { cuMemAlloc_v2(&data, 1 << 20); }
  virtual ~Buffer() { cuMemFree_v2(data); }
  void* data = nullptr;
};
struct Node {
  virtual ~Node() = default;
  /* fields */
  std::shared_ptr<Node> peer;
  Buffer buffer;
};
/* globals */
std::vector<void*> kept;
std::map<int, std::shared_ptr<Buffer>> cache;
std::vector<std::function<void()>> callbacks;
void Lose() {
  /* statements */
  void* volatile scratch = nullptr;
  cuMemAlloc_v2(const_cast<void**>(&scratch), 2 << 20);
  scratch = nullptr;
}
void Work() {
  /* statements */
  cuMemAlloc_v2(&kept.emplace_back(), 4 << 20);
  cache[cache.size()] = std::make_shared<Buffer>();
  callbacks.push_back([held = std::make_shared<Buffer>()] {});
  auto node = std::make_shared<Node>();
  node->peer = node;
  Lose();
}
"""

EDITS = {
    "/* fields */": "long count = 0;\nstd::vector<int> sizes;",
    "/* globals */": "char padding[5000];\n\n\nint Helper() { return padding[7]; }",
    "/* statements */": "[] { free(malloc(100)); }();\n\n",
}


def ids(run, device):
    """What each finding is, by its id."""
    findings = run.report.findings(device)
    found = {finding["id"]: (finding["verdict"], finding["rule"]) for finding in findings}
    assert len(found) == len(findings)
    return found


@pytest.fixture(scope="module")
def native(tmp_path_factory):
    program = build_native(NATIVE, tmp_path_factory.mktemp("first") / "train.cc")
    found = ids(track([program], env=stand_in_environment()), "cuda:0")
    assert sorted(verdict for verdict, _ in found.values()) == ["leaked"] * 2 + ["retained"] * 3
    return program, found


def test_a_run_with_more_folds_on_another_card(native):
    program, expected = native
    assert ids(track([program, "6", "1"], env=stand_in_environment()), "cuda:1") == expected


@pytest.mark.parametrize("flags", [["-O0", "-no-pie", "-gdwarf-4"], ["-O2"]])
def test_edited_source_that_is_built_elsewhere_with_other_flags(native, flags, tmp_path):
    source = NATIVE
    for place, text in EDITS.items():
        source = source.replace(place, text)
    program = build_native(source, tmp_path / "runner 7" / "train.cc", *flags)
    assert ids(track([program], env=stand_in_environment()), "cuda:0") == native[1]


def test_every_shape_of_python_leak(tmp_path):
    shapes = (ROOT / "tests/integration/programs/python_leaks.py").read_text()
    shapes = "SIZE = 256\n" + shapes.removesuffix("main()\n").replace("256", "SIZE")
    loop = "def train_fold():\n for leak in SHAPES.values(): leak(False)\n"
    loop += "trained_loss(Tagger())\nfor _ in range({}): train_fold()\n"
    edited = shapes.replace("\n@shape\n", "\n# A comment.\nunused = [lambda: 0, {}]\n@shape\n")
    edited = edited.replace("256", "128").replace("import gc", "import decimal, gc")
    found = []
    for seed, source in enumerate([shapes + loop.format(2), edited + loop.format(3)]):
        script = tmp_path / f"checkout {seed}" / "train.py"
        script.parent.mkdir()
        script.write_text(source)
        env = {"PYTHONHASHSEED": str(seed)}
        run = track([sys.executable, script, "cpu"], fold="train_fold", env=env)
        found.append({one["id"]: one["holders"][0][0] for one in run.report.findings("cpu")})
    assert len(found[0]) >= 20
    assert found[0] == found[1]


def test_digits_tell_lasting_holders_apart_and_not_one_folds_from_anothers():
    source = """
        import torch
        cache_fp16, cache_fp32 = [], []
        def train_fold(k):
            cache_fp16.append(torch.ones(1 << 16))
            cache_fp32.append(torch.ones(1 << 18))
            globals()[f"model_{k}"] = torch.ones(1 << 20)
        for k in range(3):
            train_fold(k)
    """
    findings = track(python(source), fold="train_fold").report.findings("cpu")
    assert [finding["bytes"] for finding in findings] == [3 << 22, 3 << 20, 3 << 18]
    assert len({finding["id"] for finding in findings}) == 3
