"""`doctor`, a killed run and `watch`, with a real driver and caching allocator."""

import sys

import pytest

from support.tracking import MIB, track, vramtrace

pytestmark = pytest.mark.gpu


def test_doctor_sees_the_card():
    done = vramtrace("doctor", "--python", sys.executable)
    assert done.returncode == 0, done.stdout
    seen = " ".join(done.stdout.split()).partition("Seen:")[2].partition("Not seen:")[0]
    for what in ("GPU memory from any library", "CUDA tensors", "the models that own them"):
        assert what in seen, done.stdout


def test_a_killed_process_had_what_torch_counted():
    source = """
        import json, os, signal, torch

        class Net(torch.nn.Linear):
            pass

        net = Net(2048, 2048).cuda()
        net(torch.ones(8, 2048, device="cuda")).sum().backward()
        print(json.dumps([torch.cuda.memory_allocated(), torch.cuda.memory_reserved()]), flush=True)
        os.kill(os.getpid(), signal.SIGKILL)
    """
    run = track(source, check=False)
    allocated, reserved = run.printed
    end = run.report.process["live_at_end"]
    # Beside the tensors, cuBLAS has a few allocations of its own.
    assert allocated <= end["devices"]["cuda:0"]["bytes"] <= allocated + 256 * MIB
    assert end["devices"]["cuda:0"]["reserved"] == reserved
    (net,) = (group for group in end["owners"] if group["owner"] == "Net")
    assert net["roles"]["weight"] >= 16 * MIB
    assert "Net: weight 16.0 MiB" in vramtrace("watch", run.folder).stdout
