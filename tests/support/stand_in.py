"""Tracks a Python script that drives the stand-in driver and NVML, with no torch to import.

The script starts with the helpers in PRELUDE. Sizes are in MiB, and a context takes 100.
"""

import sys
import textwrap

from support.paths import program
from support.tracking import Run, python, track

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


def on_stand_in(source: str, *options: str, **env: object) -> Run:
    """Each call of train_fold is a fold. Keywords are variables, such as FAKE_CARD_MIB=1000."""
    folder = program("tests/fake_cuda/libnvidia-ml.so.1").parent
    script = python(PRELUDE + textwrap.dedent(source))[1]
    return track(
        [sys.executable, "-S", script],
        fold="train_fold" if "def train_fold" in source else None,
        options=options,
        env={"LD_LIBRARY_PATH": str(folder), **{name: str(value) for name, value in env.items()}},
    )
