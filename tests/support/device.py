"""Whether there is a card, found without the seconds that importing torch takes."""

import ctypes
import importlib.util
from pathlib import Path


def _driver_has_device() -> bool:
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return False
    count = ctypes.c_int(0)
    if driver.cuInit(0) != 0 or driver.cuDeviceGetCount(ctypes.byref(count)) != 0:
        return False
    return count.value > 0


def _torch_has_cuda() -> bool:
    spec = importlib.util.find_spec("torch")
    if spec is None or spec.origin is None:
        return False
    return (Path(spec.origin).parent / "lib/libtorch_cuda.so").exists()


TORCH_HAS_CUDA = _torch_has_cuda()
HAS_GPU = TORCH_HAS_CUDA and _driver_has_device()

# Where a program that prefers the GPU puts its tensors, as reports name it.
DEVICE = "cuda:0" if HAS_GPU else "cpu"
