"""On a card, each part of PyTorch has the same results and the same memory under the tracker.

The tracker's totals equal the allocator's afterwards, and it calls nothing leaked that is not.
"""

import os
import signal
import time

import pytest

from support.copies import find_copy, has_device_open, is_live_copy
from support.jobs import start
from support.paths import SHIM
from support.torch_scenarios import check_scenarios
from support.tracking import MIB, execute, new_folder, python
from support.training_scenarios import check_training

pytestmark = pytest.mark.gpu

HELD = 4096 * MIB
SLACK = 64 * MIB  # Less than a context, which must come back too.


@pytest.mark.parametrize(
    "scenario",
    [
        "compiled",
        "compiled_with_graphs",
        "shared_between_processes",
        "graph_capture",
        "ddp",
        "fully_shard",
        "mixed_precision checkpointing data_loader",
        "mem_pool mem_pool_with_own_allocator",
        "pluggable_allocator",
        "memory_history profiler",
    ],
)
def test_pytorch_is_unchanged(scenario):
    check_scenarios("cuda:0", scenario.split())


def test_fsdp_is_unchanged_and_leaves_its_flat_parameter_in_a_cycle():
    check_scenarios("cuda:0", ["fsdp"], also="leaked")


@pytest.mark.parametrize("setting", ["expandable_segments:True", "backend:cudaMallocAsync"])
def test_a_capture_is_unchanged_under_the_other_allocators(setting):
    check_scenarios("cuda:0", ["graph_capture"], PYTORCH_CUDA_ALLOC_CONF=setting)


@pytest.mark.parametrize("library", ["cupy", "jax"])
def test_sharing_tensors_with_another_library(library, require):
    require(library)
    check_scenarios("cuda:0", [library], also="unknown")  # Their pools do not show who has what.


@pytest.mark.parametrize("scenario", ["ddp", "graph_replays", "data_loader", "registered_buffer"])
def test_training_on_while_snapshots_are_written_gives_the_same_bits(scenario):
    check_training("cuda:0", scenario)


# Its large Python heap keeps the copy at work for seconds.
ENDS_A_FOLD_AND_WAITS = f"""
    import ctypes, gc, sys, torch

    gc.disable()
    rows = [{{"tags": [i]}} for i in range(5_000_000)]
    shim = ctypes.PyDLL(None)
    fold = shim.vramtrace_fold_begin(b"")
    kept = torch.ones({HELD}, dtype=torch.uint8, device="cuda")
    torch.cuda.synchronize()
    print("ready", flush=True)
    sys.stdin.readline()
    shim.vramtrace_fold_end(fold)
    sys.stdin.readline()
"""


def free_on_card():
    """Asks in a new process, so that this one keeps no context on the card."""
    done = execute(python("import torch; print(torch.cuda.mem_get_info()[0])"))
    assert done.returncode == 0, done.stderr
    return int(done.stdout)


def wait_for(what, condition):
    deadline = time.monotonic() + 60  # Only so that a hang fails.
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.002)
    return result


@pytest.mark.alone
def test_a_killed_programs_memory_comes_back_although_its_copy_has_not_finished():
    before, folder, copy = free_on_card(), new_folder(), None
    tracking = {"LD_PRELOAD": SHIM, "VRAMTRACE_OUTPUT": folder}
    with start(python(ENDS_A_FOLD_AND_WAITS), tracking) as program:
        try:
            assert program.stdout.readline() == "ready\n", program.stderr.read()
            assert free_on_card() <= before - HELD + SLACK
            print(file=program.stdin, flush=True)
            copy = wait_for("the copy to start", lambda: find_copy(program.pid))
            # Stopped in its first instant, it could not have let go of the card.
            wait_for("the copy to close the driver's files", lambda: not has_device_open(copy))
            os.kill(copy, signal.SIGSTOP)
            assert is_live_copy(copy)

            program.kill()
            assert program.wait() == -signal.SIGKILL
            wait_for("the card's memory", lambda: free_on_card() >= before - SLACK)
        finally:
            program.kill()
            if copy and is_live_copy(copy):
                os.kill(copy, signal.SIGKILL)
