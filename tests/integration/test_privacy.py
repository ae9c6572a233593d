"""What docs/privacy.md promises. Every secret here is made up."""

import base64
import os
import re
import shutil
import stat
import subprocess
import sys
import tempfile
import zlib
from contextlib import contextmanager
from pathlib import Path

import pytest

from support.jobs import finish, start
from support.paths import CLI, PACKAGE, ROOT, SHIM
from support.stand_in import PRELUDE, build_native, on_stand_in, stand_in_environment
from support.torch_snapshots import START_TIME, Allocator, churn, save, snapshot
from support.tracking import MIB, TIMEOUT_SECONDS, execute, new_folder, python, track, vramtrace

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


def outputs_of(path):
    """Every report and export of a recording, with the HTML report's data unpacked."""
    folder = new_folder()
    calls = [["report", path, form] for form in ("--all", "--json", "--markdown")]
    calls += [["report", path, "--html", folder / "page"]]
    calls += [["export", path, "--to", to, "-o", folder / to] for to in ("pytorch", "perfetto")]
    printed = b""
    for arguments in calls:
        done = vramtrace(*arguments)
        assert done.returncode == 0, done.stderr
        printed += done.stdout.encode()
    packed = re.findall(r'octet-stream" id="[^"]*">(.*?)</script>', (folder / "page").read_text())
    assert packed
    unpacked = b"".join(zlib.decompress(base64.b64decode(data)) for data in packed)
    return printed + unpacked + everything_in(folder)


def found_in(data, *texts):
    return [text for text in texts if text.encode() in data]


DATA_AS_KEYS = """
import collections, contextvars, types, torch

DATA = ["ann@example.com", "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", "+1 202 555 0100",
        "/home/ann/scan", "please summarise my notes", "Zq8xK2vB7nW4pJ9sT3"]
NAMES = ["val_loss", "train/loss", "fold 3", "cuda:0", "Conv2d_1a_3x3", "损失"]
variables = [contextvars.ContextVar(key) for key in DATA + NAMES]
Row = collections.namedtuple("Row", DATA[-1])
items, attributes, others = {}, types.SimpleNamespace(), []

class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        keys = [key.replace(".", "_") for key in DATA] + ["shared"]
        self.heads = torch.nn.ModuleDict({key: torch.nn.Linear(256, 256) for key in keys})
        self.register_buffer(DATA[1], torch.ones(1 << 16))

    def forward(self, x):
        return [head(x) for head in self.heads.values()]

def train_fold():
    for key, variable in zip(DATA + NAMES, variables):
        items.setdefault(key, []).append(torch.ones(1 << 16))
        vars(attributes).setdefault(key, []).append(torch.ones(1 << 16))
        variable.set([*variable.get([]), torch.ones(1 << 16)])
    net = Net()
    net(torch.ones(256))
    others.extend([net, net(torch.ones(256)), Row(torch.ones(1 << 16))])

train_fold()
train_fold()
"""


def test_keys_are_recorded_only_if_they_look_like_names():
    run = track(DATA_AS_KEYS, fold="train_fold")
    recorded = everything_in(run.folder)
    names = ["['val_loss']", "['train/loss']", "['fold 3']", "['损失']", ".Conv2d_1a_3x3"]
    names += ["heads.shared.weight", "heads.*.weight"]
    assert found_in(recorded, *names) == names
    data = ["ann@", "madeUp", "555 0100", "/home/ann", "summarise", "Zq8xK2"]
    assert found_in(recorded + outputs_of(run.folder), *data) == []


def test_the_names_in_pytorch_look_like_names():
    import torch

    models = [torch.nn.Transformer(8, 2, 12, 12, 8, batch_first=True), torch.nn.LSTM(2, 2, 2)]
    names = {key for model in models for key in model.state_dict()}
    for path in Path(torch.__file__).parent.rglob("*.py"):
        names.update(re.findall(r"self\.(\w+) =", path.read_text(errors="ignore")))
    source = """
        import ctypes, sys
        looks_like_name = ctypes.CDLL(sys.argv[1]).vramtrace_py_looks_like_name
        print(*(name for name in input().split() if not looks_like_name(name.encode())))
    """
    done = execute([*python(source), SHIM], stdin=" ".join(["ann@example.com", *names]))
    assert len(names) > 2000
    assert done.stdout.split() == ["ann@example.com"], done.stderr


def test_python_lines_are_masked_before_they_are_stored():
    run = on_stand_in('''
        kept = []
        def fetch(*arguments, **keywords):
            return allocate(2)  # It's for ann@example.com.
        def train_fold():
            kept.append(fetch("train", f"https://example.test/{1}", token="swordfish"))
            len("""Dear Bob,
            all is well""" + str(kept.append(fetch("val"))))
        use(0)
        train_fold()
        train_fold()
    ''')
    recorded = everything_in(run.folder)
    lines = [
        "return allocate(2)  # It's for ***",
        'kept.append(fetch("train", f"***", token="***"))',
        '"***" + str(kept.append(fetch("val"))))',
    ]
    assert found_in(recorded, *lines) == lines
    data = ["ann@", "example.test", "swordfish", "Dear Bob", "is well"]
    assert found_in(recorded + outputs_of(run.folder), *data) == []


def test_native_lines_are_masked_before_they_are_stored(tmp_path):
    source = """
        void* kept;
        void Fetch(const char*, char, const char*) { cuMemAlloc_v2(&kept, 2'097'152); }
        void Work() {
          const char* password = "swordfish"; Fetch("train", '"', R"(ann@example.com)");
        }
    """
    run = track([build_native(source, tmp_path / "serve.cc")], env=stand_in_environment())
    recorded = everything_in(run.folder)
    assert b"""password = "***"; Fetch("train", '"', R"***");""" in recorded
    assert found_in(recorded + outputs_of(run.folder), "swordfish", "ann@") == []


def test_reports_do_not_repeat_what_an_older_release_recorded():
    folder = ROOT / "tests/fixtures/unmasked"
    data = ["ann@", "bob@", "eve@", "swordfish"]
    assert found_in(everything_in(folder), *data) == data
    shown = outputs_of(folder)
    assert found_in(shown, *data, "['val_loss']") == ["['val_loss']"]
    assert b"Net.heads.*.weight" in shown


def test_a_pytorch_snapshots_annotations_are_masked():
    data = snapshot(churn(Allocator(), seed=1))
    data["external_annotations"] = [
        {"stage": stage, "name": "serve ann@example.com", "time_us": START_TIME + time}
        for stage, time in [("START", 10), ("END", 20)]
    ]
    exported = new_folder() / "trace"
    assert vramtrace("export", save(data), "--to", "perfetto", "-o", exported).returncode == 0
    assert found_in(exported.read_bytes(), "serve ***", "ann@") == ["serve ***"]


def test_a_tests_parameters_are_recorded_only_if_they_look_like_names(tmp_path):
    (tmp_path / "test_it.py").write_text(
        "import pytest, torch\n"
        "@pytest.mark.parametrize('user', ['guest', 'ann@example.com'])\n"
        "def test_greet(user): torch.ones(8)\n"
    )
    command = [sys.executable, "-m", "pytest", "--vramtrace", tmp_path]
    recorded = everything_in(track(command, env=PACKAGE).folder)
    names = ["test_greet[guest]", "test_greet[***]"]
    assert found_in(recorded, *names, "ann@") == names


def test_a_notebooks_lines_are_masked():
    pytest.importorskip("ipykernel")
    from support.kernel import kernel

    with kernel(new_folder()) as run:
        run("import torch\n%load_ext vramtrace")
        run("def embed(user, token): return torch.ones(1 << 20)")
        run("\nkept = embed('ann@example.com', token='swordfish')")
        assert "kept = embed('***', token='***')" in run("%vramtrace")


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
