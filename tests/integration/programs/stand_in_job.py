"""One rank of a job on the stand-in driver, which starts in a fraction of torch's time.

stand_in_job.py DRIVER [NAME=VALUE...]

Each fold allocates 8 MiB for its work, and prints its number once it has ended.

  folds=N    how many; 0 marks none          leak=MIB   what each fold leaves
  device=N   the card                        once=MIB   what the first fold leaves besides
  churn=N    more blocks that come and go    stop=HOW   kill, fail or wait, inside the last fold
"""

import ctypes
import os
import signal
import sys

options = dict(word.split("=") for word in sys.argv[2:])
driver = ctypes.CDLL(sys.argv[1])
tracker = ctypes.CDLL(None)
leaked, cached = [], []


def number(name, default=0):
    return int(options.get(name, default))


def allocate(mib):
    address = ctypes.c_uint64()
    assert driver.cuMemAlloc_v2(ctypes.byref(address), ctypes.c_size_t(mib << 20)) == 0
    return address


def stop(how):
    if how == "kill":
        os.kill(os.getpid(), signal.SIGKILL)
    elif how == "fail":
        sys.exit(1)
    elif how == "wait":
        os.write(1, b"waiting\n")
        sys.stdin.readline()


def work(k, is_last):
    if number("leak"):
        leaked.append(allocate(number("leak")))
        tracker.vramtrace_own(b"history", leaked[-1])
    if k == 0 and number("once"):
        cached.append(allocate(number("once")))
    scratch = allocate(8)
    for _ in range(number("churn")):
        driver.cuMemFree_v2(allocate(1))
    if is_last:
        stop(options.get("stop"))
    driver.cuMemFree_v2(scratch)


context = ctypes.c_void_p()
assert driver.cuInit(0) == 0
assert driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), number("device")) == 0
assert driver.cuCtxSetCurrent(context) == 0
folds = number("folds", 3)
for k in range(folds):
    fold = tracker.vramtrace_fold_begin(None)
    work(k, k == folds - 1)
    tracker.vramtrace_fold_end(fold)
    os.write(1, b"%d\n" % k)
if folds == 0:
    work(0, True)
