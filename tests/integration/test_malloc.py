"""The malloc hooks clear new chunks, and otherwise leave the heap to glibc."""

import signal

import pytest

from support.paths import SHIM
from support.tracking import execute, new_folder, python

LIBC = """
import ctypes, threading
libc = ctypes.PyDLL(None)
libc.malloc.restype = libc.realloc.restype = ctypes.c_void_p
libc.free.argtypes = libc.malloc_usable_size.argtypes = [ctypes.c_void_p]
libc.realloc.argtypes = [ctypes.c_void_p, ctypes.c_size_t]
"""


def preloaded(source):
    env = {"LD_PRELOAD": str(SHIM), "VRAMTRACE_OUTPUT": str(new_folder())}
    return execute(python(LIBC + source), env)


def test_chunks_are_large_enough_cleared_and_never_shared():
    done = preloaded("""
import random
chance = random.Random(6)
live = {}

def work():
    for _ in range(10_000):
        if live and chance.random() < 0.5:
            chunk, (size, byte) = live.popitem()  # Perhaps another thread's.
            assert ctypes.string_at(chunk, size) == bytes([byte]) * size
            libc.free(chunk)
            continue
        size, byte = chance.randrange(600), chance.randrange(1, 256)
        chunk = libc.malloc(size)
        assert chunk % 16 == 0 and chunk not in live and libc.malloc_usable_size(chunk) >= size
        assert ctypes.string_at(chunk, size) == bytes(size)
        if chance.random() < 0.1:
            chunk = libc.realloc(chunk, size := size + 100)
        ctypes.memset(chunk, byte, size)
        live[chunk] = size, byte

for _ in range(4):
    (thread := threading.Thread(target=work)).start()
    thread.join()
print("done")
""")
    assert (done.returncode, done.stdout, done.stderr) == (0, "done\n", "")


@pytest.mark.parametrize("between", ["", "libc.free(other)"], ids=["at once", "later"])
def test_a_second_free_still_ends_the_program(between):
    source = f"""
chunk, other = libc.malloc(400), libc.malloc(400)
libc.free(chunk)
{between}
libc.free(chunk)
"""
    for done in (execute(python(LIBC + source)), preloaded(source)):
        assert done.returncode == -signal.SIGABRT
        assert "double free" in done.stderr


def test_a_write_after_free_that_glibc_survives_is_survived():
    source = """
for _ in range(1000):
    chunks = [libc.malloc(488) for _ in range(20)]
    libc.free(chunks[0])
    ctypes.memset(chunks[0], 0, 8)  # The last link of its list.
    for chunk in chunks[1:]:
        libc.free(chunk)
"""
    done = preloaded(source)
    assert done.returncode == 0, done.stderr
