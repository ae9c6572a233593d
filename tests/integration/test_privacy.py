"""What docs/privacy.md promises. Secrets are made as the program runs, since source is quoted."""

import os
import re
import shutil
import stat
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

from support.jobs import finish, start
from support.paths import CLI, SHIM
from support.stand_in import PRELUDE, build_native, stand_in_environment
from support.tracking import MIB, TIMEOUT_SECONDS, execute, python, track, vramtrace

SECRET = "hush7Qz"
NOBODY = 65534

HOLDS_SECRETS = """
import os, sys, torch

secret = sys.argv[1]
kept, errors = {}, []

class Sample:
    def __init__(self, tensor):
        self.tensor, self.text, self.data = tensor, secret, secret.encode()
    def __repr__(self):
        return secret

class Text(str):
    pass

def tensor():
    return torch.tensor(list(secret.encode()) * 1024, dtype=torch.uint8)

def fail(prompt, batch):
    raise ValueError(prompt)

def train_fold(prompt):
    long = secret + " " * 42
    keys = ["short key", long, Text(long + "x"), secret.encode(), (secret, 1)]
    keys += [Sample(None), 7654321]
    for key in keys:
        kept.setdefault(key, []).append(Sample(tensor()))
    kept["short key"].append(lambda text=secret, batch=tensor(): text)
    setattr(kept["short key"][0], long, tensor())
    setattr(kept["short key"][0], secret * 9, tensor())
    try:
        fail(prompt, tensor())
    except ValueError as error:
        errors.append(error)
    try:
        torch.empty(1 << 40, dtype=torch.uint8)
    except RuntimeError:
        pass

train_fold(secret)
train_fold(secret)
"""

NATIVE = """
#include <map>
#include <string>
struct Entry { std::string text; char letters[32]; void* data; };
std::map<std::string, Entry> cache;
void Work() {
  const std::string secret = getenv("API_TOKEN");
  Entry& entry = cache[secret + std::to_string(cache.size())];
  entry.text = secret + secret + secret;
  secret.copy(entry.letters, 31);
  cuMemAlloc_v2(&entry.data, 2 << 20);
}
"""


def everything_in(folder):
    """The names and the bytes of its files."""
    paths = list(folder.rglob("*"))
    return b"".join(bytes(path) + (path.read_bytes() if path.is_file() else b"") for path in paths)


def test_python_gives_away_no_contents_strings_arguments_or_environment():
    env = dict.fromkeys(["API_TOKEN", "VRAMTRACE_OTHER", "CUDA_OTHER", "MASTER_ADDR"], SECRET)
    command = [*python(HOLDS_SECRETS), SECRET]
    run = track(command, fold="train_fold", options=["--budget", "1g"], env=env)
    recorded = everything_in(run.folder)
    assert sum(finding["blocks"] for finding in run.report.findings("cpu")) == 20
    assert run.report.process["oom_count"] == 2
    assert b"['short key']" in recorded  # So text would be found, if it were there.
    assert SECRET.encode() not in recorded
    assert b"7654321" not in recorded.replace(b"Sample(None), 7654321", b"")


def test_native_code_gives_away_no_strings(tmp_path):
    program = build_native(NATIVE, tmp_path / "serve.cc")
    run = track([program], env={**stand_in_environment(), "API_TOKEN": SECRET})
    assert run.report.surviving("cuda:0") == 6 * MIB
    assert b"cache" in everything_in(run.folder)
    assert SECRET.encode() not in everything_in(run.folder)


@contextmanager
def waiting(launcher, folder, **env):
    """Yields the launcher and the pid of a program that has ended a fold, and awaits its input."""
    source = "import os\nuse(0)\ndef train_fold(): return allocate(8)\nkept = train_fold()\n"
    script = python(PRELUDE + source + "print(os.getpid(), flush=True)\nos.read(0, 1)")[1]
    env |= {
        "VRAMTRACE_OUTPUT": f"{folder}/",
        "VRAMTRACE_FOLD": "train_fold",
        **stand_in_environment(),
    }
    lax = ["sh", "-c", 'umask 0; exec "$@"', "sh"]
    process = start([*lax, *launcher, sys.executable, "-S", script], env)
    try:
        yield process, process.stdout.readline().strip()
    finally:
        finish([process])


def open_to_others(folder):
    paths = [folder, *folder.rglob("*")]
    return [path for path in paths if stat.S_IMODE(path.stat().st_mode) & 0o077]


@pytest.mark.parametrize(
    ("launcher", "env"),
    [
        ([CLI, "run", "--"], {}),
        ([CLI, "run", "--"], {"VRAMTRACE_JOB": "sweep"}),
        (["env", f"LD_PRELOAD={SHIM}"], {}),
    ],
)
def test_only_the_owner_can_read_a_recording_whatever_the_umask(launcher, env, tmp_path):
    folder = tmp_path / "run"
    with waiting(launcher, folder, **env) as (_, pid):
        assert vramtrace("snapshot", pid).returncode == 0
        names = {path.name for path in folder.rglob("*")}
        assert names >= {"control", "events.vrt", "fold-0000.vrt", "snapshot-0000.vrt"}
        assert open_to_others(folder) == []
    assert vramtrace("report", folder).returncode == 0  # It saves the snapshots anew, with names.
    assert open_to_others(folder) == []


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can start a command as another user")
def test_another_user_can_neither_ask_for_a_snapshot_nor_read_one():
    with tempfile.TemporaryDirectory() as name:
        public = Path(name)
        folder = public / "run"
        folder.mkdir()
        for path in (public, folder):
            path.chmod(0o777)
        cli = shutil.copy(CLI, public)
        with waiting([CLI, "run", "--"], folder) as (run, pid):
            (own,) = folder.glob(f"*-{pid}")
            for arguments, cause in [
                (["snapshot", pid], "belongs to another user"),
                (["snapshot", str(run.pid)], "belongs to another user"),
                (["report", own / "fold-0000.vrt"], "Permission denied"),
            ]:
                done = subprocess.run(
                    [cli, *arguments],
                    user=NOBODY,
                    group=NOBODY,
                    extra_groups=[],
                    cwd=public,
                    capture_output=True,
                    text=True,
                    timeout=TIMEOUT_SECONDS,
                )
                assert (done.returncode, done.stdout) == (2, "")
                assert cause in done.stderr
            assert list(own.glob("snapshot-*")) == []


def sockets_of(pid):
    links = [os.readlink(path) for path in Path(f"/proc/{pid}/fd").iterdir()]
    return {link[8:-1] for link in links if link.startswith("socket:[")}


def test_nothing_listens(tmp_path):
    with waiting([CLI, "run", "--"], tmp_path / "run") as (run, pid):
        assert sockets_of(pid) == set()
        # `run` has a connected pair with no name, to the process that watches for signals.
        table = [line.split() for line in Path("/proc/net/unix").read_text().splitlines()]
        assert sockets_of(run.pid) <= {row[6] for row in table if len(row) == 7 and row[5] == "03"}


@pytest.mark.parametrize("binary", [CLI, SHIM])
def test_no_binary_has_a_way_to_the_network(binary):
    imported = set(re.findall(r" U (\w+)", execute(["nm", "-D", binary]).stdout))
    assert "open" in imported or "open64" in imported
    assert not imported & {
        "socket",
        "bind",
        "listen",
        "accept",
        "accept4",
        "connect",
        "getaddrinfo",
    }
