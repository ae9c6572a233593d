"""`vramtrace attach`, on programs that were started without the tracker."""

import json
import os
import signal
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from support.paths import CLI, PACKAGE, PREFIX, ROOT, program
from support.running import attach, held_by, running, wait_until
from support.tracking import MIB, Report, execute, line_of, new_folder, python, refusal, vramtrace

# It evaluates each line of its input, while another thread trains.
TRAINING = """
import collections, sys, threading, time, torch

class App:
    def __init__(self):
        self.model = torch.nn.Sequential(*(torch.nn.Linear(256, 256) for _ in range(5)))
        self.history = {"loss": [], "outputs": []}
        self.recent = collections.deque(maxlen=6)

app = App()
optimizer = torch.optim.Adam(app.model.parameters())
is_leaking = True

def step():
    output = app.model(torch.ones(1024, 256))
    optimizer.zero_grad()
    output.sum().backward()
    optimizer.step()
    app.recent.append(torch.ones(1 << 18))
    if is_leaking:
        app.history["outputs"].append(output.detach())

def train():
    while threading.main_thread().is_alive():
        step()
        time.sleep(0.05)

for _ in range(8):
    step()
threading.Thread(target=train).start()
print("ready", flush=True)
for line in sys.stdin:
    print(eval(line), flush=True)
"""
STORE = line_of(TRAINING, '["outputs"].append')

IDLE = """
import sys, torch
kept = [torch.ones(1 << 18) for _ in range(5)]
print("ready", flush=True)
for line in sys.stdin:
    print(eval(line), flush=True)
"""


@pytest.fixture(scope="module")
def training():
    with running(TRAINING) as one:
        yield one


def watch_in_background(target, *options):
    """Returns once the watch has begun."""
    folder = new_folder()
    command = [CLI, "attach", target.pid, "--duration", "9999", "-o", folder, "--json", *options]
    watcher = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
    wait_until(lambda: list(folder.glob("*/first-look.vrt")))
    return watcher


def threads_of(target):
    return sorted(path.read_text() for path in Path(f"/proc/{target.pid}/task").glob("*/comm"))


def test_one_look_sets_a_collection_apart_and_gives_no_advice_on_the_model(training):
    (process,) = attach(training.pid)
    assert (process["answer"], process["attached"]["seconds"]) == ("unknown", 0)
    outputs = held_by(process, "['outputs']")
    assert outputs["bytes"] >= 8 * MIB
    assert outputs["change"]["line"] == STORE
    assert "app.history['outputs']" in outputs["release"]
    models = [one for one in process["findings"] if "weights" in one["what"]]
    assert models
    assert all((one["fix"], one["change"], one["release"]) == ("", None, None) for one in models)
    text = vramtrace("attach", training.pid).stdout
    assert text.startswith("Unknown: one look cannot tell what piles up.")
    assert f"vramtrace release {training.pid} {outputs['id']}" in text


def test_a_watch_names_what_grew_and_not_a_bounded_buffer(training):
    folder = new_folder() / "looks"
    (process,) = attach(training.pid, "--duration", "3", "-o", folder)
    assert process["answer"] == "leak"
    (finding,) = (one for one in process["findings"] if one["bytes_per_hour"])
    assert finding == process["findings"][0] == held_by(process, "['outputs']")
    assert finding["change"]["line"] == STORE
    assert line_of(TRAINING, "output = app.model") in [frame["line"] for frame in finding["stack"]]
    hours = process["attached"]["seconds"] / 3600
    assert finding["bytes_per_hour"] * hours == pytest.approx(finding["bytes_gained"], rel=0.01)
    assert finding["bytes_per_step"] == pytest.approx(MIB, rel=0.35)
    assert Report("report", folder).process == process
    assert "it was watched" in Report("report", folder).text
    assert vramtrace("report", folder, "--html", folder.parent / "page.html").returncode == 0
    assert "is not empty" in refusal("attach", training.pid, "-o", folder)


def test_a_healthy_program_is_never_called_clean_nor_leaking():
    with running(TRAINING.replace("is_leaking = True", "is_leaking = False")) as healthy:
        (process,) = attach(healthy.pid, "--duration", "2")
    assert process["answer"] == "unknown"


def test_a_pile_that_is_too_small_for_a_leak_is_not_denied():
    with running(TRAINING.replace("append(output.detach())", "append(torch.ones(16))")) as one:
        text = vramtrace("attach", one.pid, "--duration", "2").stdout
    assert "too little to call a leak" in " ".join(text.split())
    assert "no leak was seen" not in text


def test_a_local_variable_s_pile_says_why_it_has_no_release():
    source = "def main():\n" + textwrap.indent(IDLE, "    ") + "main()\n"
    with running(source) as one:
        (process,) = attach(one.pid)
    finding = held_by(process, "kept")
    assert finding["release"] is None
    assert "no statement reaches a function's local variable" in " ".join(finding["remarks"])


def test_a_deque_that_is_still_filling_is_no_leak():
    source = TRAINING.replace("is_leaking = True", "is_leaking = False")
    with running(source.replace("maxlen=6", "maxlen=200").replace("range(8)", "range(20)")) as one:
        (process,) = attach(one.pid, "--duration", "1")
    assert (process["answer"], held_by(process, "recent")["fix"]) == ("unknown", "")


def test_hooks_that_pile_up_are_found_though_each_replaces_its_tensor():
    source = TRAINING.replace(
        'app.history["outputs"].append(output.detach())',
        "app.model[0].register_forward_hook(lambda _, x, y, got={}: got.update(y=y.detach() + 1))",
    )
    with running(source) as one:
        (process,) = attach(one.pid, "--duration", "1")
    assert process["answer"] == "leak"
    assert "handle.remove()" in process["findings"][0]["fix"]
    assert process["findings"][0]["change"]["line"] == STORE


def test_two_attaches_at_once_both_answer(training):
    command = [CLI, "attach", training.pid, "--json"]
    both = [subprocess.Popen(command, stdout=subprocess.PIPE) for _ in range(2)]
    for one in both:
        assert held_by(json.loads(one.communicate()[0])["processes"][0], "['outputs']")


def test_no_thread_file_or_patch_is_left():
    source = IDLE.replace("sys, torch", "ctypes, sys, torch")
    # The shim's dlsym gives its own hooks, and libc's gives the real ones.
    address = "ctypes.cast(ctypes.CDLL(None)['exit'], ctypes.c_void_p).value"
    litter = new_folder()
    with running(source, {"TMPDIR": str(litter)}) as idle:
        before = (threads_of(idle), idle.ask(address), os.listdir(f"/proc/{idle.pid}/fd"))
        watcher = watch_in_background(idle)
        assert idle.ask(address) != before[1]
        watcher.kill()
        watcher.communicate()
        wait_until(lambda: threads_of(idle) == before[0])
        assert (idle.ask(address), os.listdir(f"/proc/{idle.pid}/fd")) == before[1:]
        assert list(litter.glob("vramtrace*")) == []
        assert "vramtrace-attach" not in Path(f"/proc/{idle.pid}/maps").read_text()
        idle.ask("kept.pop() is None")  # The next visit must not remember it.
        assert held_by(attach(idle.pid)[0], "kept")["bytes"] == 4 * MIB


def test_ctrl_c_ends_a_watch_with_its_report(training):
    watcher = watch_in_background(training)
    watcher.send_signal(signal.SIGINT)
    assert json.loads(watcher.communicate()[0])["processes"][0]["attached"]["seconds"] > 0
    assert training.ask("1 + 1") == "2"


def test_a_process_that_dies_in_a_watch_is_reported_from_its_log():
    litter = new_folder()
    with running(IDLE, {"TMPDIR": str(litter)}, status=-signal.SIGKILL) as idle:
        watcher = watch_in_background(idle)
        idle.process.kill()
        (process,) = json.loads(watcher.communicate()[0])["processes"]
    assert process["live_at_end"]["devices"]["cpu"]["bytes"] >= 5 * MIB
    assert list(litter.glob("vramtrace*")) == []


@pytest.mark.parametrize("listens", ["1", "0"])
def test_a_tracked_process_is_only_asked_and_stays_tracked(listens):
    folder = new_folder() / "run"
    with running(IDLE, {"VRAMTRACE_LISTEN": listens}, [CLI, "run", "-o", folder, "--"]) as idle:
        (process,) = attach(idle.pid)
        assert held_by(process, "kept")["stack"]
        idle.ask("kept.append(torch.ones(1 << 18))")
    assert Report("report", folder).surviving("cpu") == 6 * MIB


def test_the_package_can_be_imported_after_a_visit():
    with running(IDLE, PACKAGE) as idle:
        attach(idle.pid)
        wait_until(lambda: not any("vramtrace" in name for name in threads_of(idle)))
        assert idle.ask("__import__('vramtrace').analyze(now=True).surviving_bytes") == str(5 * MIB)


def test_a_launchers_pid_stands_for_its_ranks():
    rank = IDLE.replace("range(5)", "range(5 + int(sys.argv[1]))")
    launcher = f"""
        import os, subprocess, sys, torch
        ranks = [
            subprocess.Popen([*{list(map(str, python(rank)))}, rank],
                             stdout=subprocess.PIPE, env=os.environ | {{"RANK": rank}})
            for rank in "01"
        ]
        print([rank.stdout.readline() for rank in ranks], flush=True)
        sys.exit(sum(rank.wait() for rank in ranks))
    """
    with running(launcher) as job:
        found = {one["rank"]: held_by(one, "kept")["bytes"] for one in attach(job.pid)}
    assert found == {0: 5 * MIB, 1: 6 * MIB}


def test_a_file_that_changed_since_the_launch_gets_no_line():
    command = python(IDLE)
    with running(command) as idle:
        assert held_by(attach(idle.pid)[0], "kept")["change"]["line"] == line_of(IDLE, "kept =")
        command[1].write_text("\n\n" + IDLE)
        assert held_by(attach(idle.pid)[0], "kept")["change"] is None


def test_a_libtorch_program_gets_its_holder_and_line():
    source = ROOT / "tests/integration/programs/native_server.cc"
    with running([program("tests/native_server"), "cpu"]) as server:
        (process,) = attach(server.pid, "--duration", "2")
    assert process["answer"] == "leak"
    finding = held_by(process, "answers")
    assert finding["bytes"] >= 8 * MIB + finding["bytes_gained"]
    assert finding["change"]["line"] == line_of(source, "push_back")


def skip_unless_it_runs(command, reason):
    if execute([*command, "true"]).returncode != 0:
        pytest.skip(reason)


def test_a_process_in_a_container_needs_nothing_installed():
    """It has its own pids, its own copy of its script, and no sight of the shim."""
    enter = ["unshare", "--mount", "--pid", "--fork", "--mount-proc", "--kill-child"]
    skip_unless_it_runs(enter, "this machine allows no private mounts")
    folder, script = new_folder(), python(IDLE)[1]
    inside = (
        f"mount -t tmpfs none {PREFIX}/lib && mount -t tmpfs none {folder} && "
        f"cp -p {script} {folder}/serve.py && "
        f"TMPDIR={folder} exec {sys.executable} {folder}/serve.py"
    )
    with running([*enter, "sh", "-c", inside]) as container:
        (process,) = attach(container.pid)
        finding = held_by(process, "kept")
        assert (process["pid"], finding["change"]["file"]) == (1, f"{folder}/serve.py")
        assert finding["change"]["source"].startswith("kept = [")
        assert (
            vramtrace("release", str(process["attached"]["pid"]), finding["id"], "--yes").returncode
            == 0
        )
        assert container.ask("len(kept)") == "0"


def test_a_missing_right_is_named():
    as_nobody = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]
    skip_unless_it_runs(as_nobody, "only root can start a command as another user")
    # That user may not be able to reach the build.
    with open(CLI, "rb") as command, running(IDLE) as idle:

        def call(*arguments):
            words = [*as_nobody, f"/proc/self/fd/{command.fileno()}", *arguments]
            return subprocess.run(
                words, pass_fds=[command.fileno()], capture_output=True, text=True
            ).stderr

        assert "another user (uid 0), so entering it needs the SYS_PTRACE" in call(
            "attach", idle.pid
        )
        assert "only its owner" in call("release", idle.pid, "0" * 16, "--yes")
        done = execute(["setpriv", "--bounding-set=-sys_ptrace", CLI, "attach", idle.pid])
        assert "--cap-add SYS_PTRACE" in done.stderr
        assert "vramtrace" not in Path(f"/proc/{idle.pid}/maps").read_text()


def test_a_process_with_no_safe_point_is_left_as_it_was():
    """Its only thread waits inside a callback of the loader's."""
    source = """
        import ctypes, sys
        def wait(*_):
            print("ready", flush=True)
            return len(sys.stdin.read()) + 1
        ctypes.CDLL(None).dl_iterate_phdr(ctypes.CFUNCTYPE(ctypes.c_int)(wait), None)
    """
    litter = new_folder()
    with running(source, {"TMPDIR": str(litter)}) as stuck:
        assert "no thread at a safe point" in refusal("attach", stuck.pid)
        assert "vramtrace" not in Path(f"/proc/{stuck.pid}/maps").read_text()
        assert (len(threads_of(stuck)), list(litter.iterdir())) == (1, [])


def test_wrong_calls_are_refused(training):
    assert "not a process id" in refusal("attach", "python")
    assert "is not running" in refusal("attach", "4194305")
    assert "--duration" in refusal("attach", training.pid, "--duration", "0")
    thread = max(os.listdir(f"/proc/{training.pid}/task"), key=lambda one: one != training.pid)
    assert f"a thread of process {training.pid}" in refusal("attach", thread)
    with running(["sh", "-c", "echo ready; cat"]) as shell:
        assert "neither Python nor LibTorch" in refusal("attach", shell.pid)
    training.process.send_signal(signal.SIGSTOP)
    try:
        wait_until(lambda: ") T " in Path(f"/proc/{training.pid}/stat").read_text())
        assert "kill -CONT" in refusal("attach", training.pid)
    finally:
        training.process.send_signal(signal.SIGCONT)


def test_attaches_at_random_moments_change_no_result():
    done = execute(
        [sys.executable, ROOT / "tests/host/attach_soak.py", "--attaches=24", "--seed=1"]
    )
    assert (done.returncode, "answered" in done.stdout) == (0, True), done.stdout + done.stderr


@pytest.mark.parametrize(("count", "answer"), [(1, "unknown"), (6, "leak")])
def test_one_tensor_with_no_holder_may_be_in_a_threads_hands(count, answer):
    lose = "ctypes.pythonapi.Py_IncRef(ctypes.py_object(torch.ones(1 << 20)))"
    source = f"import ctypes, torch\n(lambda: [{lose} for _ in range({count})])(){IDLE}"
    with running(source) as one:
        assert attach(one.pid)[0]["answer"] == answer
