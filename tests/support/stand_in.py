"""Tracks a Python script that drives the stand-in driver and NVML, with no torch to import.

The script starts with the helpers in PRELUDE. Sizes are in MiB, and a context takes 100.
"""

import sys
import textwrap
from pathlib import Path

from support.paths import SHIM, program
from support.tracking import Run, execute, python, track

PRELUDE = """\
import ctypes, json
cuda = ctypes.CDLL("libcuda.so.1")
cuda.cuInit(0)

def use(device):
    context = ctypes.c_void_p()
    error = cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), device)
    return error or cuda.cuCtxSetCurrent(context)

def allocate(mib):
    address = ctypes.c_uint64()
    error = cuda.cuMemAlloc_v2(ctypes.byref(address), ctypes.c_size_t(mib << 20))
    assert error in (0, 2), error
    return None if error else address

def free(address):
    assert cuda.cuMemFree_v2(address) == 0

def launch(kernel):
    kernel = ctypes.c_void_p(kernel)
    return cuda.cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, None, None, kernel)
"""


_NATIVE = """\
#include <stddef.h>
#include <stdlib.h>
#include <vector>
extern "C" int cuInit(unsigned), cuDevicePrimaryCtxRetain(void**, int), cuCtxSetCurrent(void*),
    cuMemAlloc_v2(void**, size_t), cuMemFree_v2(void*), vramtrace_fold_begin(const char*);
extern "C" void vramtrace_fold_end(int);
%s
int main(int argc, char** argv) {
  void* context = nullptr;
  cuInit(0);
  cuDevicePrimaryCtxRetain(&context, argc > 2 ? atoi(argv[2]) : 0);
  cuCtxSetCurrent(context);
  for (int k = 0; k < (argc > 1 ? atoi(argv[1]) : 3); ++k) {
    const int fold = vramtrace_fold_begin("");
    Work();
    vramtrace_fold_end(fold);
  }
}
"""


def driver_folder() -> Path:
    return program("tests/fake_cuda/libnvidia-ml.so.1").parent


def stand_in_environment() -> dict[str, str]:
    return {"LD_LIBRARY_PATH": str(driver_folder())}


def build_native(source: str, path: Path, *flags: str) -> Path:
    """Compiles C++ that defines Work(), one fold. The program takes [FOLDS [DEVICE]]."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(_NATIVE % textwrap.dedent(source))
    libraries = [driver_folder() / "libcuda.so.1", SHIM, f"-Wl,-rpath,{SHIM.parent}"]
    done = execute(["c++", "-g", *flags, path, *libraries, "-o", path.with_suffix("")])
    assert done.returncode == 0, done.stderr
    return path.with_suffix("")


def on_stand_in(source: str, *options: str, **env: object) -> Run:
    """Each call of train_fold is a fold. Keywords are variables, such as FAKE_CARD_MIB=1000."""
    script = python(PRELUDE + textwrap.dedent(source))[1]
    return track(
        [sys.executable, "-S", script],
        fold="train_fold" if "def train_fold" in source else None,
        options=options,
        env={**stand_in_environment(), **{name: str(value) for name, value in env.items()}},
    )
