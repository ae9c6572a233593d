"""--timing on the stand-in driver and CUPTI. Each cause outweighs the rest many times over, and
takes its time asleep, so that a loaded machine gives the same answers."""

import os
import re
import sys
import textwrap

import pytest

from support.jobs import finish, start
from support.paths import CLI, PACKAGE, program
from support.stand_in import PRELUDE
from support.timing import costliest, times_of
from support.trace_processor import query
from support.tracking import MIB, Report, execute, line_of, new_folder, python, track, vramtrace

PYTHONS = [sys.executable, *filter(None, os.environ.get("VRAMTRACE_TEST_PYTHONS", "").split(":"))]

HELPERS = """
import contextlib, os, sys, time
card = ctypes.CDLL(os.environ["STAND_IN"])
tracker = ctypes.PyDLL(None)
synchronize, read_back, trim = card.cuStreamSynchronize, card.cuMemcpyDtoH_v2, card.cuMemPoolTrimTo

def kernel(ms, name=b"gemm", device=0):
    card.cuFakeKernel(name, int(ms * 1000), device)

@contextlib.contextmanager
def fold(name):
    number = tracker.vramtrace_fold_begin(name.encode())
    yield
    synchronize(None)
    tracker.vramtrace_fold_end(number)

def start():
    use(0)
    with fold("start"):
        kernel(1)
        allocate(100)

def work(name="work"):
    with fold(name):
        for _ in range(8):
            kernel(50)
"""

# Another user of CUPTI, which counts the bytes of records that it is handed.
PROFILER = """
Pointer = ctypes.POINTER(ctypes.c_size_t)
space, received = ctypes.create_string_buffer(1 << 16), []

@ctypes.CFUNCTYPE(None, Pointer, Pointer, Pointer)
def on_request(buffer, size, most):
    buffer[0], size[0], most[0] = ctypes.addressof(space), len(space), 0

@ctypes.CFUNCTYPE(None, *[ctypes.c_size_t] * 5)
def on_complete(context, stream, buffer, size, used):
    received.append([buffer == ctypes.addressof(space), used // 256])

def start_profiler():
    assert card.cuptiSubscribe(None, None, None) == 0
    assert card.cuptiActivityRegisterCallbacks(on_request, on_complete) == 0
    assert card.cuptiActivityEnable(10) == 0

def stop_profiler():
    card.cuptiActivityFlushAll(1)
    print(json.dumps(received))
"""


def whole(source):
    return PRELUDE + HELPERS + PROFILER + textwrap.dedent(source)


def variables_with(env):
    stand_in = program("tests/fake_cupti/stand_in.so")
    variables = {
        "LD_LIBRARY_PATH": program("tests/fake_cuda/libnvidia-ml.so.1").parent,
        "STAND_IN": stand_in,
        "VRAMTRACE_CUPTI": stand_in,
        **env,
    }
    return {name: str(value) for name, value in variables.items()}


def timed(source, *, options=("--timing",), interpreter=sys.executable, check=True, **env):
    return track(
        [interpreter, "-S", "-W", "error", python(whole(source))[1]],
        options=options,
        env=variables_with(env),
        check=check,
    )


CAUSES = """
    start()
    work("gpu")
    with fold("sync"):
        for _ in range(5):
            kernel(120)
            read_back(None, None, 4)  # waits
            time.sleep(0.06)
    with fold("allocator"):
        for _ in range(10):
            kernel(1)
            trim(None, 0)  # frees
    with fold("cpu"):
        for _ in range(8):
            kernel(1)
            time.sleep(0.05)  # thinks
    with fold("copies"):
        time.sleep(0.15)
        for k in range(3000):
            kernel(0.004 if k % 3 else 0.1, device=k % 2)
        for k, (is_upload, is_pinned) in enumerate([(1, 0), (1, 1), (0, 0), (0, 1)]):
            card.cuFakeCopy((k + 1) << 20, is_upload, is_pinned)
        time.sleep(0.05)
"""


@pytest.fixture(scope="module", params=PYTHONS)
def causes(request):
    return timed(CAUSES, interpreter=request.param, FAKE_CARD_MIB=1100).report


@pytest.mark.parametrize(
    ("limit", "mark", "advice"),
    [
        ("sync", "# waits", ".item()"),
        ("allocator", "# frees", "empty_cache"),
        ("cpu", "# thinks", ""),
    ],
)
def test_each_cause_is_named_with_its_line(causes, limit, mark, advice):
    time = times_of(causes)[limit]
    assert time["limit"] == limit, causes.text
    assert costliest(time) == ("script.py", line_of(whole(CAUSES), mark))
    assert advice in time["advice"]
    assert time["busy_share"] + sum(time["idle_shares"].values()) == pytest.approx(1, abs=0.001)


def test_a_gpu_with_work_queued_is_the_limit(causes):
    time = times_of(causes)["gpu"]
    assert (time["limit"], time["lines"]) == ("gpu", [])
    assert time["busy_share"] * time["wall_seconds"] == pytest.approx(0.4, abs=0.005)
    assert time["larger_batch"]["fits"]
    assert time["larger_batch"]["peak_bytes"] == 100 * MIB
    assert time["larger_batch"]["factor"] == pytest.approx(9)


def test_launches_and_copies_are_counted_for_each_device(causes):
    devices = times_of(causes)["copies"]["devices"]
    assert [devices[name]["launches"] for name in ("cuda:0", "cuda:1")] == [1500, 1500]
    assert devices["cuda:0"]["median_kernel_seconds"] == pytest.approx(4e-6, rel=0.1)
    assert devices["cuda:0"]["copied_bytes"] == {
        "pageable_to_device": 1 * MIB,
        "pinned_to_device": 2 * MIB,
        "pageable_to_host": 3 * MIB,
        "pinned_to_host": 4 * MIB,
        "on_device": 0,
    }


def test_when_off_it_touches_nothing():
    source = """
        start()
        work()
        threads = len(os.listdir("/proc/self/task"))
        info = (ctypes.c_char_p * 4)()
        tracker.dladdr(synchronize, info)
        print(json.dumps([card.cuFakeTraced(), os.path.basename(info[0].decode()), threads]))
    """
    off, on = timed(source, options=()), timed(source)
    assert off.printed[:2] == [0, "stand_in.so"]
    assert on.printed == [9, "libvramtrace.so", off.printed[2] + 2]
    assert not list(off.folder.glob("*/timing.vrt"))
    assert set(times_of(off.report).values()) == {None}
    assert "limit" not in off.stderr


@pytest.mark.parametrize(
    ("env", "why"),
    [
        ({"VRAMTRACE_CUPTI": "/no/libcupti.so"}, "VRAMTRACE_CUPTI=/no/libcupti.so could not be"),
        ({"VRAMTRACE_CUPTI": "libm.so.6"}, "this CUPTI has no cupti"),
        ({"FAKE_CUPTI_VERSION": 17}, "(version 17) is not that of CUDA 12 or 13"),
        ({"FAKE_CUPTI_ERROR": 35}, "CUPTI answered CUPTI_ERROR_OF_THE_STAND_IN"),
        ({"FAKE_CUPTI_ERROR": 39}, "another profiler has CUPTI"),
        ({"NSYS_PROFILING_SESSION_ID": 1}, "Nsight Systems has CUPTI"),
    ],
)
def test_without_cupti_it_says_why_names_no_limit_and_gives_the_rest(env, why):
    run = timed("start()\nwork()\nprint(card.cuFakeTraced())", **env)
    assert run.printed == 0
    assert any(why in note for note in run.report.process["notes"]), run.report.text
    time = times_of(run.report)["work"]
    assert (time["limit"], time["busy_share"], time["devices"]) == (None, None, {})
    assert time["wall_seconds"] >= 0.39
    assert max(time["thread_shares"], key=time["thread_shares"].get) == "sync"


def test_a_profiler_that_came_first_keeps_cupti():
    run = timed("start_profiler()\nstart()\nwork()\nstop_profiler()")
    assert run.printed == [[True, 9]]
    assert "not timed: another profiler" in run.stderr
    assert times_of(run.report)["work"]["busy_share"] is None


def test_a_profiler_that_comes_later_gets_its_own_records_and_no_others():
    run = timed(
        """
        start()
        work("before")
        kernel(200)
        start_profiler()
        work("after")
        stop_profiler()
        """
    )
    assert run.printed == [[True, 8]]
    assert "timed only until another profiler" in run.stderr
    times = times_of(run.report)
    assert (times["before"]["limit"], times["after"]["limit"]) == ("gpu", None)


@pytest.mark.parametrize("has_profiler", [False, True])
def test_a_late_import_takes_cupti_only_if_it_is_free(has_profiler):
    source = f"""
        if {has_profiler}:
            start_profiler()
        import vramtrace
        with vramtrace.fold("work"):
            use(0)
            kernel(50)
            synchronize(None)
        stop_profiler()
    """
    folder = new_folder() / "run"
    env = {**PACKAGE, "VRAMTRACE_TIMING": 1, "VRAMTRACE_OUTPUT": folder}
    done = execute(python(whole(source)), variables_with(env))
    assert done.stdout == ("[[true, 1]]\n" if has_profiler else "[]\n"), done.stderr
    assert bool(times_of(Report("report", folder))["work"]["devices"]) != has_profiler


def test_a_job_is_answered_for_by_its_worst_fed_rank():
    source = """
        start()
        with fold("work"):
            for _ in range(8):
                kernel(50)
                time.sleep(0.2 * (os.environ["RANK"] == "1"))
    """
    folder = new_folder() / "run"
    command = [CLI, "run", "-o", folder, "--timing", "--", *python(whole(source))]
    finish([start(command, variables_with({"RANK": k, "WORLD_SIZE": 2})) for k in range(2)])
    text = Report("report", folder).text
    assert "Rank 1 is the worst fed." in text
    assert re.findall(r"^  (\d) +(\w+)\?? +[\d.]+ m?s ", text, re.M) == [("1", "cpu"), ("0", "gpu")]


def test_the_export_has_each_folds_limit_and_the_shares_over_time():
    run = timed(CAUSES)
    trace = new_folder() / "trace"
    assert vramtrace("export", run.folder, "--to", "perfetto", "-o", trace).returncode == 0
    limits, counters = query(
        trace,
        """select s.name, extract_arg(arg_set_id, 'debug.most_at') as place
           from slice s join track t on t.id = track_id where t.name = 'limit' order by ts""",
        """select t.name, max(value) as most, min(value) as least
           from counter join counter_track t on t.id = track_id group by t.id""",
    )
    assert [name.rstrip("?") for name, _ in limits[1:5]] == ["gpu", "sync", "allocator", "cpu"]
    assert limits[2][1] == f"script.py:{line_of(whole(CAUSES), '# waits')}"
    assert ("cuda:0 busy, %", 100, 0) in counters
    assert {"cuda:1 busy, %", "GPU idle for sync, %"} <= {name for name, _, _ in counters}


@pytest.mark.parametrize("interpreter", PYTHONS)
def test_children_and_their_parent_run_on_across_forks(interpreter):
    source = """
        import warnings
        use(0) if os.environ["HAS_CONTEXT"] == "1" else tracker.vramtrace_snapshot(b"start")
        if os.environ["HAS_CONTEXT"] == "1":
            warnings.simplefilter("ignore")  # A real driver has threads of its own.
        else:
            warnings.simplefilter("always")
        for k in range(30):
            kernel(1)
            if (pid := os.fork()) == 0:
                tracker.vramtrace_fold_end(tracker.vramtrace_fold_begin(b"child")) if k < 2 else 0
                (os._exit if k % 2 else sys.exit)(7)
            assert os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) == 7
        work()
        work("last")
    """
    for has_context in (0, 1):
        run = timed(source, interpreter=interpreter, HAS_CONTEXT=has_context)
        assert "Warning" not in run.stderr
        time = times_of(run.report)["last"]
        assert time["wall_seconds"] >= 0.39
        assert time["thread_shares"]["sync"] > 0.5
        assert not has_context or time["devices"]["cuda:0"]["launches"] == 8


@pytest.mark.parametrize(
    ("ending", "status"),
    [
        ("sys.exit(3)", 3),
        ("os._exit(4)", 4),
        ("os.kill(os.getpid(), 9)", -9),
        ("os.execv('/bin/true', ['true'])", 0),
    ],
)
def test_the_folds_so_far_survive_any_ending_with_work_in_flight(ending, status):
    run = timed(f"start()\nwork()\nkernel(600_000)\n{ending}", check=False)
    assert run.status in (status, 128 - status)
    assert times_of(run.report)["work"]["devices"]["cuda:0"]["launches"] == 8


def test_a_thread_that_ends_as_it_is_sampled_does_no_harm():
    run = timed(
        """
        import threading
        start()
        def deep(n):
            return deep(n - 1) if n else eval(compile("time.sleep(0.002)", f"<{n}>", "eval"))
        def train():
            with fold("thread"):
                for n in range(20):
                    deep(n * 20)
        for _ in range(6):
            thread = threading.Thread(target=train)
            thread.start()
            thread.join()
            time.sleep(0.01)
        work()
        """
    )
    assert times_of(run.report)["work"]["limit"] == "gpu"


def test_a_wrong_value_of_the_variable_is_named():
    run = timed("start()", options=(), VRAMTRACE_TIMING="yes")
    assert "VRAMTRACE_TIMING is not 0, 1 or full" in run.stderr
    assert times_of(run.report) == {"start": None}


@pytest.mark.parametrize(
    "trouble",
    [
        "resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))",
        "shutil.rmtree(os.environ['VRAMTRACE_OUTPUT'])",
    ],
)
def test_a_failure_to_write_the_times_stops_only_the_tracker(trouble):
    source = f"""
        import resource, shutil
        with fold("first"):
            {trouble}
            time.sleep(0.03)
        print(1)
    """
    done = execute([CLI, "run", "--timing", "--", *python(whole(source))], variables_with({}))
    assert (done.returncode, done.stdout) == (0, "1\n"), done.stderr


def test_under_seccomp_one_high_descriptor_is_kept_and_no_child_has_it():
    run = timed(
        """
        import struct
        word = ctypes.c_ulong
        allow = ctypes.create_string_buffer(struct.pack("HBBI", 6, 0, 0, 0x7FFF0000))
        rules = struct.pack("HP", 1, ctypes.addressof(allow))
        assert tracker.prctl(38, word(1), word(0), word(0), word(0)) == 0
        assert tracker.prctl(22, word(2), rules, word(0), word(0)) == 0

        def is_open():
            return os.path.exists("/proc/self/fd/900")
        start()
        work()
        states = [is_open(), tracker.fork() or os._exit(is_open())]
        states[1] = os.waitpid(states[1], 0)[1]
        os.dup2(os.open(__file__, os.O_RDONLY), 900)
        with fold("after"):
            time.sleep(0.3)  # sleeps
        print(json.dumps([*states, os.readlink("/proc/self/fd/900") == __file__]))
        """
    )
    assert run.printed == [True, 0, True]
    assert costliest(times_of(run.report)["after"])[0] == "script.py"


AWKWARD = """
    import subprocess, threading
    start()
    with fold("one wait"):
        kernel(600)
        read_back(None, None, 4)
        time.sleep(0.9)  # after
        kernel(1)
    with fold("stopped"):
        script = f"kill -STOP {os.getpid()}; sleep 2; kill -CONT {os.getpid()}"
        kernel(300)
        subprocess.run(["/bin/sh", "-c", script], env={"PATH": os.defpath})
        kernel(900)
    with fold("out of memory"):
        kernel(200)
        assert allocate(5000) is None
    with fold("outer"):
        (thread := threading.Thread(target=work, args=["thread"])).start()
        thread.join()
    number = tracker.vramtrace_fold_begin(b"in flight")
    for _ in range(10):
        kernel(50)
        time.sleep(0.04)
    tracker.vramtrace_fold_end(number)
    kernel(600_000)
"""


@pytest.fixture(scope="module")
def awkward():
    return times_of(timed(AWKWARD, FAKE_CARD_MIB=1100).report)


def test_one_wait_does_not_answer_for_a_long_stretch_after_it(awkward):
    time = awkward["one wait"]
    assert time["limit"] == "cpu"
    assert costliest(time) == ("script.py", line_of(whole(AWKWARD), "# after"))
    assert "sleeps or waits" in time["reason"]


def test_time_in_which_the_process_was_stopped_counts_nowhere(awkward):
    assert awkward["stopped"]["limit"] == "gpu"


def test_no_larger_batch_fits_where_memory_ran_out(awkward):
    assert not awkward["out of memory"]["larger_batch"]["fits"]
    assert awkward["one wait"]["larger_batch"]["fits"]


def test_folds_that_overlap_get_no_firm_answer(awkward):
    for name in ("outer", "thread"):
        assert awkward[name]["confidence"] == "weak"
        assert any("at the same time" in remark for remark in awkward[name]["remarks"])


def test_work_in_flight_at_the_exit_does_not_cost_what_had_finished(awkward):
    assert awkward["in flight"]["devices"]["cuda:0"]["launches"] >= 7
