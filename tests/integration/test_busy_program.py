"""A snapshot may come at any moment. What is being freed just then is not called leaked."""

import pytest

from support.scripts import track_scripts
from support.tracking import MIB, Report, track

PRELUDE = """
import ctypes, gc, threading, torch

shim = ctypes.CDLL(None)

def tensor():
    return torch.empty(1 << 20, dtype=torch.uint8)

class Snapshot:
    def __del__(self):
        shim.vramtrace_snapshot(b"")

class Slow:
    '''Has another thread take a snapshot while this one is destroying it.'''
    def __del__(self):
        other = threading.Thread(target=Snapshot)
        other.start()
        other.join()
"""

SCRIPTS = {
    "list": "items = [tensor(), Slow(), tensor()]; del items",
    "locals": """
        def step():
            first, slow, last = tensor(), Slow(), tensor()
        step()
    """,
    "garbage": """
        gc.disable()
        cycle = [tensor(), Snapshot()]
        cycle.append(cycle)
        del cycle
        gc.collect()
    """,
    "lost": """
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(tensor()))
        other = threading.Timer(0.2, shim.vramtrace_snapshot, [b""])  # By then this one waits.
        other.start()
        other.join()
    """,
}


@pytest.fixture(scope="module")
def finding_of():
    scripts = track_scripts(PRELUDE, SCRIPTS)

    def finding(name):
        (path,) = scripts[name].folder.glob("snapshot-*")
        (found,) = Report("report", path).findings("cpu")
        assert found["bytes"] == MIB
        return found

    return finding


@pytest.mark.parametrize("name", ["list", "locals", "garbage"])
def test_what_is_being_destroyed_is_not_leaked(name, finding_of):
    finding = finding_of(name)
    assert finding["verdict"] in ("unknown", "retained")
    assert finding["verdict"] == "retained" or "destroying objects" in finding["remarks"][0]


def test_a_lost_reference_is_still_leaked_while_other_threads_wait(finding_of):
    assert finding_of("lost")["verdict"] == "leaked"


def test_what_a_running_thread_drops_is_never_leaked():
    source = """
        import gc, threading, time, torch
        def work():
            while not done.is_set():
                batch = [torch.empty(1 << 18) for _ in range(16)]
                del batch
        def train_fold():
            gc.freeze()
            time.sleep(0.02)
        done = threading.Event()
        threading.Thread(target=work).start()
        for k in range(20):
            train_fold()
        done.set()
    """
    run = track(source, fold="train_fold", options=["--graph-every", "1"])
    reports = [Report("report", path) for path in run.folder.glob("*/fold-*.vrt")]
    verdicts = {finding["verdict"] for report in reports for finding in report.findings("cpu")}
    assert verdicts, "no snapshot caught the thread with a batch"
    assert "leaked" not in verdicts
