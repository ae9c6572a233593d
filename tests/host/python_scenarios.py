"""`python_scenarios.py DRIVER NAME` does one awkward thing, and prints only what must be the same
under the tracker. It then keeps 1 MiB in `kept`, to show that the tracker is still at work.

The stand-in driver's memory takes the place of tensors, so that any CPython can run it.
"""

import atexit
import contextlib
import ctypes
import functools
import gc
import os
import signal
import sys
import threading
import warnings

from glibc_check import require_expected_glibc

require_expected_glibc()

M_MMAP_THRESHOLD = -3
SCENARIOS = {}
kept = []

driver = ctypes.CDLL(sys.argv[1])
with_gil, without_gil = ctypes.PyDLL(None), ctypes.CDLL(None)
for library in (with_gil, without_gil):
    library.take_snapshot = getattr(library, "vramtrace_snapshot", library.strlen)
context = ctypes.c_void_p()
driver.cuInit(0)
driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0)
use_context, allocate, free = driver.cuCtxSetCurrent, driver.cuMemAlloc_v2, driver.cuMemFree_v2


def scenario(function):
    SCENARIOS[function.__name__] = function
    return function


class Buffer:
    def __init__(self, size=256):
        address = ctypes.c_uint64()
        use_context(context)
        assert allocate(ctypes.byref(address), ctypes.c_size_t(size)) == 0
        self.address = address.value


def churn():
    free(ctypes.c_uint64(Buffer().address))


def snapshot(library=with_gil):
    held = Buffer()  # With no block, there would be no search for holders.
    library.take_snapshot(b"")
    free(ctypes.c_uint64(held.address))


@contextlib.contextmanager
def crowd(*works):
    """Each of `works` is repeated on a thread of its own meanwhile."""
    stop = threading.Event()

    def repeat(work):
        while not stop.wait(0.001):
            work()

    threads = [threading.Thread(target=repeat, args=(work,)) for work in works]
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        stop.set()
        for thread in threads:
            thread.join()


def on_thread(work):
    thread = threading.Thread(target=work)
    thread.start()
    thread.join()


def status_of_child(work):
    sys.stdout.flush()
    child = os.fork()
    if child == 0:
        work()
        sys.stdout.flush()
        os._exit(0)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


def square(number):
    churn()
    if number == 3:
        snapshot()
    return number * number


@scenario
def threads_come_and_go_during_snapshots():
    with crowd(*[lambda: on_thread(churn)] * 3, lambda: snapshot(without_gil)):
        for _ in range(10):
            snapshot()


@scenario
def smallest_thread_stack():
    threading.stack_size((32 if sys.version_info < (3, 14) else 52) << 10)
    on_thread(snapshot)
    on_thread(lambda: snapshot(without_gil))


@scenario
def fork_during_snapshots():
    warnings.simplefilter("ignore", DeprecationWarning)
    with crowd(churn, lambda: snapshot(without_gil)):
        print([status_of_child(snapshot) for _ in range(10)])


@scenario
def fork_warns_of_no_thread():
    warnings.simplefilter("error")
    snapshot()
    print([status_of_child(churn) for _ in range(3)], threading.active_count())


def use_pool(method):
    import multiprocessing

    churn()
    with multiprocessing.get_context(method).Pool(2) as pool:
        print(pool.map(square, range(8)))
        pool.close()
        pool.join()


for method in ("fork", "spawn", "forkserver"):
    SCENARIOS[f"multiprocessing_{method}"] = functools.partial(use_pool, method)


@scenario
def exec_after_a_snapshot():
    snapshot()
    os.execv(sys.executable, [sys.executable, *sys.argv[:2], "nothing"])


@scenario
def nothing():
    pass


@scenario
def close_every_descriptor_and_change_directory():
    snapshot()
    os.closerange(3, 1024)
    with open("results", "w+") as results:
        os.chdir("/")
        snapshot()
        print(results.fileno(), repr(results.read()))


@scenario
def ctrl_c_is_never_swallowed():
    """No bytecode runs between the two calls, so the signal is pending as the tracker starts."""
    interrupt = functools.partial(with_gil.kill, os.getpid(), signal.SIGINT)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    address = ctypes.c_uint64()
    use_context(context)
    first_block = functools.partial(allocate, ctypes.byref(address), ctypes.c_size_t(256))
    search = functools.partial(with_gil.take_snapshot, b"")
    for work in (first_block, search):
        try:
            list(map(functools.partial.__call__, [interrupt, work]))
            churn()
        except KeyboardInterrupt:
            print("interrupted")
    free(address)


@scenario
def ways_to_end():
    import subprocess

    for name in ENDINGS:
        done = subprocess.run([sys.executable, *sys.argv[:2], name], capture_output=True)
        print(name, done.returncode, done.stdout, done.stderr)


def die_of(number):
    signal.signal(number, signal.default_int_handler if number == signal.SIGINT else signal.SIG_DFL)
    signal.raise_signal(number)


ENDINGS = {
    "ctrl_c": lambda: die_of(signal.SIGINT),
    "terminated": lambda: die_of(signal.SIGTERM),
    "exception": lambda: 1 / 0,
    "status": lambda: sys.exit(3),
    "abruptly": lambda: os._exit(4),
    "through_libc": lambda: without_gil.exit(5),
    "on_a_thread": lambda: on_thread(lambda: with_gil.exit(6)),
}


@scenario
def exit_callbacks_allocate():
    atexit.register(lambda: print("last", churn()))
    churn()
    atexit.register(lambda: print("first", snapshot()))


@scenario
def daemon_threads_outlive_the_interpreter():
    def repeat(work):
        started.release()
        while True:
            work()

    started = threading.Semaphore(0)
    for work in (churn, churn, lambda: snapshot(without_gil)):
        threading.Thread(target=repeat, args=(work,), daemon=True).start()
        started.acquire()


@scenario
def hooks_and_debuggers_see_nothing():
    events = []
    modules = set(sys.modules)
    sys.addaudithook(lambda event, _: events.append(event))
    sys.setprofile(lambda frame, event, _: event == "call" and events.append(frame.f_code.co_name))
    snapshot()
    snapshot(without_gil)
    sys.setprofile(None)
    print(events, set(sys.modules) - modules)


@scenario
def standard_modules_are_replaced():
    class Nosy:
        def __getattr__(self, name):
            print("asked for", name)

    for name in ("gc", "atexit", "_signal"):
        sys.modules[name] = Nosy()
    snapshot()


@scenario
def snapshots_inside_the_collector():
    import weakref

    class Garbage:
        def __del__(self):
            snapshot()

    for _ in range(2):
        cycle = Garbage()
        cycle.me = cycle
        weakref.finalize(cycle, snapshot, without_gil)
    del cycle
    gc.callbacks.append(lambda *_: snapshot())
    gc.collect()
    gc.callbacks.clear()
    print(gc.garbage, gc.isenabled())


@scenario
def half_made_and_half_destroyed_objects():
    class Last:
        def __del__(self):
            snapshot()

    def items():
        yield Buffer
        snapshot()
        yield Last()

    class Key:
        def __hash__(self):
            snapshot()
            return 1

    class Subclass(functools.partial):
        pass

    print(
        len(tuple(items())), len({Key(): Last()}), len(sorted([2, 1], key=lambda _: [snapshot()]))
    )
    Subclass(print, Last())
    nested = [Last()]
    for depth in range(200):  # Deep enough for the interpreter to put off destroying some.
        nested = [nested, (Last(),)] if depth % 100 == 0 else [nested]
    del nested


@scenario
def bytearray_shrinks_and_grows():
    """Its buffer is mapped at first, and realloc keeps it so when it is cut down."""
    without_gil.mallopt(M_MMAP_THRESHOLD, 128 << 10)
    text = bytes(range(1, 256)) * 1200
    for size in [pages * 4096 + step for pages in (1, 2, 3) for step in range(-48, 16)]:
        data = bytearray(2 << 20)
        del data[size:]
        data[:] = text[:size]
        while len(data) < len(text):
            data += text[len(data) : len(data) * 3 // 2]
        assert data == text, size


@scenario
def frozen_collector():
    gc.freeze()
    snapshot()
    gc.disable()
    snapshot()
    print(gc.isenabled())


@scenario
def very_deep_stack():
    def descend(depth):
        return descend(depth - 1) if depth else snapshot()

    sys.setrecursionlimit(100_000)
    descend(50_000 if sys.version_info >= (3, 11) else 5_000)


@scenario
def at_the_recursion_limit():
    def descend():
        try:
            return descend() + 1
        except RecursionError:
            snapshot()
            return 0

    print(descend())


@scenario
def coroutines():
    import asyncio

    async def task(number):
        await asyncio.sleep(0)
        return await asyncio.to_thread(square, number)

    async def main():
        print(await asyncio.gather(*map(task, range(6))))

    asyncio.run(main())


@scenario
def subinterpreter():
    name = "_interpreters" if sys.version_info >= (3, 13) else "_xxsubinterpreters"
    interpreters = __import__(name)
    other = interpreters.create()
    with crowd(lambda: snapshot(without_gil)):
        for _ in range(20):
            interpreters.run_string(other, "import time; [[] for _ in range(9999)]; time.sleep(0)")
    interpreters.destroy(other)


@scenario
def tracemalloc_and_faulthandler():
    import faulthandler
    import tracemalloc

    faulthandler.enable()
    tracemalloc.start(10)
    snapshot()
    snapshot(without_gil)
    print(tracemalloc.is_tracing())


if __name__ == "__main__":
    if sys.argv[2] in ENDINGS:
        snapshot()
        ENDINGS[sys.argv[2]]()
    else:
        SCENARIOS[sys.argv[2]]()
        kept.append(Buffer(1 << 20))
        print("done")
