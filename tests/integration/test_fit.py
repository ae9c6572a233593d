"""`vramtrace fit` finds the largest number that fits, and stops each run between two steps."""

import json
import re
import signal
import subprocess
import sys
import time

import pytest

from support.paths import CLI
from support.tracking import execute, new_folder, python, refusal, track

ON_CPU = {"CUDA_VISIBLE_DEVICES": "", "OMP_NUM_THREADS": "1"}
BUDGET = ["--budget", "32MiB"]

# It never ends, and applies its gradients only in every tenth pass.
TRAINING = """
    import atexit, itertools, pathlib, signal, sys, torch
    rows, passes = int(sys.argv[1].partition("=")[2]), int(sys.argv[2])
    save = pathlib.Path("checkpoint").touch
    atexit.register(save)
    signal.signal(signal.SIGTERM, lambda *_: save())
    model = torch.nn.Sequential(
        torch.nn.Linear(256, 2048), torch.nn.Tanh(), torch.nn.Linear(2048, 1)
    )
    optimizer = torch.optim.Adam(model.parameters())
    try:
        for step in range(passes):
            model(torch.ones(rows, 256)).mean().backward()
            if step % 10 == 9:
                optimizer.step()
                optimizer.zero_grad()
    finally:
        save()
"""


def fit(*arguments, folder=None):
    return execute([CLI, "fit", *arguments], ON_CPU, cwd=folder)


def test_the_answer_fits_and_a_little_more_does_not():
    command, folder = python(TRAINING), new_folder()
    done = fit(*BUDGET, "--json", "--", *command, "--rows={}", "1000000000", folder=folder)
    assert done.returncode == 0, done.stderr
    answer = json.loads(done.stdout)
    assert (answer["confirmed"], answer["device"]) == (True, "cpu")
    assert len(answer["runs"]) == done.stderr.count("vramtrace: run ") <= 5
    assert all(run["stopped"] and run["steps"] > 10 for run in answer["runs"] if run["fits"])
    assert "validation pass" in answer["notes"][0]
    assert list(folder.iterdir()) == [], "no handler of the program may run, and nothing is left"

    def status(rows):
        whole = [*command, f"--rows={rows}", "25"]
        return track(whole, options=BUDGET, env=ON_CPU, check=False).status

    assert (status(answer["largest"]), status(int(answer["largest"] * 1.05) + 1)) == (0, 1)


def test_old_files_are_put_back_and_a_wrapper_does_not_go_on():
    saves = """
    import os, shutil, sys, torch
    model = torch.nn.Linear(256, 2048)
    for step in range(1000):
        model(torch.ones(int(sys.argv[1]), 256)).mean().backward()
        model.zero_grad()
        if step == 1:
            shutil.rmtree("rotated", ignore_errors=True)
            torch.save(model.state_dict(), "best.pt")
            open("new", "w").write("new")
            os.replace("new", "replaced")
    """
    folder = new_folder()
    (folder / "rotated").mkdir()
    old = ["rotated/model.pt", "best.pt", "replaced", "log"]
    for name in old:
        (folder / name).write_text(name)
    prepare = "import torch; torch.ones(20 << 18)"
    script = f'"$0" -c "{prepare}"; "$0" "$1" {{}} > log; touch uploaded'
    done = fit(*BUDGET, "--json", "--", "sh", "-ec", script, *python(saves), folder=folder)
    assert done.returncode == 0, done.stderr
    assert [(folder / name).read_text() for name in old] == old
    assert [done.stderr.count(f"  {folder / name}\n") for name in old] == [1] * len(old)
    assert not (folder / "uploaded").exists()
    assert all(run["steps"] >= 8 for run in json.loads(done.stdout)["runs"] if run["fits"])


CLOBBERS = """
    import ctypes, os, shutil, subprocess, sys, torch
    from safetensors.torch import save_file
    torch.ones(int(sys.argv[1]), 1 << 18)
    save_file({"weight": torch.ones(4)}, "model.safetensors")
    ctypes.CDLL(None).syscall(87, b"unlinked by a system call")
    subprocess.run(["/bin/sh", "-c", "echo new > by_a_child_with_no_shim"], env={}, check=True)
    os.unlink("latest")
    os.symlink("new", "latest")
    os.unlink("done")
    os.replace("best", "best.bak")
    open("best.bak", "w").write("new")
    shutil.rmtree("out.old", ignore_errors=True)
    os.rename("out", "out.old")
    open("linked", "w").write("new")
    os.unlink("storage")
    os.makedirs("storage/new")
    shutil.rmtree("private")
    open("private", "w").close()
"""


@pytest.mark.parametrize("scratch", ["beside them", "on another file system"])
def test_files_are_put_back_however_they_were_replaced(scratch):
    folder = new_folder()
    (folder / "out/deep").mkdir(parents=True)
    (folder / "private/empty").mkdir(parents=True)
    (folder / "private").chmod(0o700)
    names = ["model.safetensors", "unlinked by a system call", "by_a_child_with_no_shim", "best"]
    old = {name: name for name in [*names, "out/deep/model", "linked", "private/key"]} | {
        "done": ""
    }
    for name, text in old.items():
        (folder / name).write_text(text)
    (folder / "latest").symlink_to("best")
    (folder / "storage").symlink_to("out")
    (folder / "other name").hardlink_to(folder / "linked")
    time.sleep(0.02)  # A file's time is only as fine as the kernel's tick.
    variables = ON_CPU | {"TMPDIR": str(new_folder()) if scratch == "beside them" else "/dev/shm"}
    command = [CLI, "fit", *BUDGET, "--max", "16", "--", *python(CLOBBERS), "{}"]
    done = execute(command, variables, cwd=folder)
    assert (done.returncode, done.stderr.count("vramtrace: run ")) == (0, 2), done.stderr
    assert {name: (folder / name).read_text() for name in old} == old
    assert [(folder / name).readlink().name for name in ("latest", "storage")] == ["best", "out"]
    assert (folder / "other name").samefile(folder / "linked")
    assert (folder / "private").stat().st_mode & 0o777 == 0o700
    assert (folder / "private/empty").is_dir()
    assert not (folder / "out.old").exists()


def test_no_run_resumes_from_another_and_downloads_and_logs_stay():
    source = """
        import os, sys, torch
        assert os.listdir("out") == ["checkpoint-1"]
        torch.save([], "download.pth")
        for step in range(2, 5):
            torch.ones(int(sys.argv[1]), 1024, requires_grad=True).sum().backward()
            os.mkdir("out/tmp")
            torch.save([], "out/tmp/model.pt")
            os.rename("out/tmp", f"out/checkpoint-{step}")
            os.mkdir(f"out/epoch-{step}")
            open(f"out/epoch-{step}/config.json", "w").close()
            torch.save([], f"out/epoch-{step}/model.bin")
            torch.save([], f"step-{step}.ckpt")
            print(step, file=open("log", "a"))
    """
    folder = new_folder()
    (folder / "out/checkpoint-1").mkdir(parents=True)
    done = fit(*BUDGET, "--max", "16", "--", *python(source), "{}", folder=folder)
    assert (done.returncode, done.stderr.count("vramtrace: run ")) == (0, 2), done.stderr
    assert sorted(path.name for path in folder.iterdir()) == ["download.pth", "log", "out"]
    assert f"  {folder}/out/checkpoint-4\n" in done.stderr


def test_untraced_runs_still_put_back_what_libc_replaces():
    folder = new_folder()
    (folder / "old").write_text("old")
    time.sleep(0.02)
    script = "echo new > old; grep TracerPid /proc/self/status # {}"
    done = fit(*BUDGET, "--no-trace", "--", "sh", "-c", script, folder=folder)
    assert ((folder / "old").read_text(), done.stderr.count("TracerPid:")) == ("old", 1)
    assert re.search(r"TracerPid:\D+0\b", done.stderr), done.stderr


def test_a_command_that_cannot_be_traced_is_not_run():
    folder = new_folder()
    # The outer one traces all under it, and a process has only one tracer.
    inner = f"{CLI} fit --budget 1GB -- touch ran $(printf '{{%s}}') # {{}}"
    done = fit(*BUDGET, "--", "sh", "-c", inner, folder=folder)
    assert "cannot be traced" in done.stderr
    assert list(folder.iterdir()) == []


def test_a_number_at_which_nothing_trains_is_no_answer():
    source = """
        import sys, torch
        rows, model = int(sys.argv[1]), torch.nn.Linear(64, 1024)
        for _ in range(100 // rows):
            model(torch.ones(rows, 64)).sum().backward()
        with torch.no_grad():
            model(torch.ones(rows, 64))
    """
    done = fit(*BUDGET, "--multiple-of", "32", "--max", "256", "--", *python(source), "{}")
    assert done.stdout.startswith("96 fits in 32.0 MiB. With 128 the program does not train"), done


SKIPS_WHAT_FAILS = """
    import sys, torch
    try:
        torch.ones(int(sys.argv[1]), 1 << 20)
    except RuntimeError:
        print("skipped")
    torch.ones(1)
"""


def test_a_failure_that_the_program_catches_is_no_fit():
    done = fit("--budget", "24MiB", "--multiple-of", "2", "--", *python(SKIPS_WHAT_FAILS), "{}")
    assert (
        done.stdout
        == "6 is the largest that fits in 24.0 MiB. A real run confirmed that it does.\n"
    )


def test_it_says_when_nothing_fits():
    done = fit("--budget", "1MiB", "--min", "8", "--", *python(SKIPS_WHAT_FAILS), "{}")
    assert (done.returncode, done.stdout[:41]) == (1, "Nothing fits in 1.0 MiB: even 8 ran out o")


def test_a_budget_beyond_this_machine_is_only_predicted():
    source = "import sys, torch; torch.empty(int(sys.argv[1]), 1 << 20)"
    done = fit("--budget", "64TiB", "--", *python(source), "{}")
    assert done.stdout.startswith(f"Predicted, and not confirmed: {1 << 24} is the largest"), done


def test_a_command_that_ignores_the_number_is_an_error():
    done = fit(*BUDGET, "--max", "16", "--", *python("import torch; torch.ones(1000)"), "{}")
    assert (done.returncode, done.stdout) == (2, "")
    assert (
        "memory does not grow with the number: 8 peaks at 3.9 KiB and 16 at 3.9 KiB" in done.stderr
    )


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ([sys.executable, "-c", "exit('odd: {}')"], "with 8, the command exited with 1 without"),
        ([sys.executable, "-c", "exit('odd: {}')"], "\n  | odd: 8"),
        (["true", "{}"], "allocated no tensor"),
        (["no-such-program", "{}"], "command not found"),
    ],
)
def test_a_command_that_fails_for_another_reason_is_an_error(command, words):
    done = fit(*BUDGET, "--", *command)
    assert (done.returncode, done.stdout, words in done.stderr) == (2, "", True), done.stderr


def test_wrong_calls_are_refused_before_anything_runs():
    assert "{} where the number goes" in refusal("fit", "--", "python", "train.py")
    assert "is not a size" in refusal("fit", "--budget", "much", "--", "true", "{}")
    assert "give a unit" in refusal("fit", "--budget", "100", "--", "true", "{}")
    assert "not a whole number" in refusal("fit", "--multiple-of", "0", "--", "true", "{}")
    assert "leave no number" in refusal("fit", "--min", "9", "--max", "8", "--", "true", "{}")


@pytest.mark.parametrize("interrupt", [signal.SIGTERM, signal.SIGQUIT])
def test_an_interrupt_ends_the_program_and_leaves_nothing(interrupt):
    folder = new_folder()
    script = f"sleep 1000 & echo $! > {folder}/new; mv {folder}/new {folder}/pid; wait # {{}}"
    command = ["env", f"TMPDIR={folder}", CLI, "fit", *BUDGET, "--", "sh", "-c", script]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL, cwd=new_folder()) as process:
        while not (folder / "pid").exists():
            time.sleep(0.01)
        process.send_signal(interrupt)
        assert process.wait() == -interrupt
    assert [path.name for path in folder.iterdir()] == ["pid"]
    pid = (folder / "pid").read_text().strip()
    ended = f"while grep -qs 'State:.[^Z]' /proc/{pid}/status; do sleep 0.01; done"
    assert execute(["sh", "-c", ended]).returncode == 0
