"""Python and native frames, merged in call order."""

from pathlib import Path

from support.stand_in import build_native, stand_in_environment
from support.tracking import execute, line_of, lines_in, track

# Python calls LibTorch, which calls Python, which calls LibTorch.
SOURCE = """
import threading
import torch

kept, kept_by_thread = [], []

class Keep(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        kept.append(torch.empty(3 << 20, dtype=torch.uint8))
        return x

def layer():
    x = torch.ones(1)
    Keep.apply(x)

def on_a_thread():
    kept_by_thread.append(torch.empty(1 << 20, dtype=torch.uint8))

def train_fold():
    layer()  # In the fold.
    thread = threading.Thread(target=on_a_thread)
    thread.start()
    thread.join()

for _ in range(2):
    train_fold()  # At the top.
"""


def is_python(frame):
    return (frame["file"] or "").endswith(".py")


def test_frames_of_both_languages_are_in_call_order():
    report = track(SOURCE, fold="train_fold").report
    by_innermost_line = {lines_in(f, "script.py")[0]: f for f in report.findings("cpu")}

    nested = by_innermost_line[line_of(SOURCE, "3 << 20")]
    calls = ["3 << 20", "Keep.apply", "In the fold", "At the top"]
    assert lines_in(nested, "script.py") == [line_of(SOURCE, call) for call in calls]

    stack = nested["stack"]
    own = [i for i, frame in enumerate(stack) if Path(frame["file"] or "").name == "script.py"]
    names = [stack[i]["function"].split(".")[-1] for i in own]
    assert names == ["forward", "layer", "train_fold", "<module>"]

    def native(frames):
        return " ".join(frame["function"] or "" for frame in frames if not is_python(frame))

    assert "empty_cpu" in native(stack[: own[0]])
    assert "THPFunction_apply" in native(stack[own[0] : own[1]])

    # Another thread's block has that thread's frames, and none of the main thread's.
    line = line_of(SOURCE, "1 << 20")
    assert lines_in(by_innermost_line[line], "script.py") == [line]


def test_a_library_at_an_unloaded_ones_address_gets_its_own_lines(tmp_path):
    plugin = """
        extern "C" int cuMemAlloc_v2(void**, unsigned long);
        extern "C" void* Make() { void* data; cuMemAlloc_v2(&data, 2 << 20); return data; }
    """
    for name in "ab":
        (tmp_path / f"{name}.cc").write_text(plugin)
        flags = ["-g", "-shared", "-fPIC", "-o", tmp_path / f"{name}.so"]
        assert execute(["c++", *flags, tmp_path / f"{name}.cc"]).returncode == 0
    source = f"""
        #include <dlfcn.h>
        void* volatile kept;
        void Work() {{
          static int fold = 0;
          void* library = dlopen(fold ? "{tmp_path}/b.so" : "{tmp_path}/a.so", RTLD_NOW);
          kept = reinterpret_cast<void* (*)()>(dlsym(library, "Make"))();
          if (fold++ == 0) dlclose(library);
        }}
    """
    command = [build_native(source, tmp_path / "host.cc"), "2"]
    findings = track(command, env=stand_in_environment()).report.findings("cuda:0")
    (last,) = (finding for finding in findings if finding["folds"] == [1])
    assert (lines_in(last, "b.cc"), lines_in(last, "a.cc")) == ([3], [])
