"""A job on the stand-in driver, which starts in a fraction of the time that torch takes.

job.py [MIB...] [wait | kill | fail]

There is a fold for each MIB, which keeps that much and works with 8 MiB more.
"""

import ctypes
import os
import signal
import sys

cuda = ctypes.CDLL("libcuda.so.1")
context = ctypes.c_void_p()
cuda.cuInit(0)
cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0)
cuda.cuCtxSetCurrent(context)
kept = []


def allocate(mib):
    address = ctypes.c_uint64()
    if cuda.cuMemAlloc_v2(ctypes.byref(address), ctypes.c_size_t(mib << 20)) != 0:
        sys.exit("out of memory")
    return address


def train_fold(mib):
    if mib > 0:
        kept.append(allocate(mib))
    elif mib < 0:
        cuda.cuMemFree_v2(kept.pop())
    for _ in range(int(os.environ.get("STEPS", "1"))):
        cuda.cuMemFree_v2(allocate(8))


for word in sys.argv[1:]:
    if word == "wait":
        print(os.getpid(), flush=True)
        sys.stdin.readline()
    elif word == "kill":
        os.kill(os.getpid(), signal.SIGKILL)
    elif word == "fail":
        sys.exit(7)
    else:
        train_fold(int(word))
    continue  # A fold ends at its caller's next line.
