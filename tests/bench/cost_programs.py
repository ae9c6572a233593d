"""Compiles the programs of cost.py against the running Python's torch, and keeps them for later."""

import hashlib
import importlib.metadata
import importlib.util
import os
import shutil
import subprocess
import threading
from collections import defaultdict
from pathlib import Path

from cost_results import Failure
from harness import HERE

SOURCES = HERE / "programs"
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "vramtrace-bench"
_locks: defaultdict[str, threading.Lock] = defaultdict(threading.Lock)


def torch_folder() -> Path:
    spec = importlib.util.find_spec("torch")
    if not spec or not spec.origin:
        raise Failure("this Python has no torch")
    return Path(spec.origin).parent


def cuda_tool(name: str) -> str:
    path = shutil.which(name) or shutil.which(name, path="/usr/local/cuda/bin")
    if not path:
        raise Failure(f"{name} is not installed")
    return path


def _against_torch(source: str, *libraries: str) -> list[str]:
    folder = torch_folder()
    has_new_abi = b"__cxx11" in (folder / "lib/libc10.so").read_bytes()
    return [
        *(os.environ.get("CXX", "c++"), "-std=c++20", "-O1", "-pthread", str(SOURCES / source)),
        *(f"-D_GLIBCXX_USE_CXX11_ABI={has_new_abi:d}", "-isystem", str(folder / "include")),
        *(f"-L{folder}/lib", f"-Wl,-rpath,{folder}/lib", "-Wl,--allow-shlib-undefined"),
        # Nothing refers to libtorch_cuda: it registers the CUDA backend as it loads.
        *("-Wl,--no-as-needed", *(f"-l{name}" for name in libraries), "-ldl"),
    ]


def _command(name: str) -> list[str]:
    if name == "events":
        return _against_torch("events.cc", "c10")
    if name == "recorder":
        return [*_against_torch("recorder.cc", "torch_cuda"), "-shared", "-fPIC"]
    if name == "libtorch":
        cuda = ["torch_cuda"] if (torch_folder() / "lib/libtorch_cuda.so").exists() else []
        return _against_torch("libtorch.cc", *cuda, "torch_cpu", "c10")
    return [cuda_tool("nvcc"), "-std=c++17", "-O2", str(SOURCES / f"{name}.cu"), "-ldl"]


def program(name: str) -> str:
    """The path of a compiled program. Threads that ask for the same one share the work."""
    command = _command(name)
    sources = [path.read_text() for path in (*SOURCES.glob(f"{name}.*"), SOURCES / "serve.h")]
    key = repr((command, sources, importlib.metadata.version("torch")))
    path = CACHE / f"{name}-{hashlib.sha256(key.encode()).hexdigest()[:16]}"
    with _locks[name]:
        if not path.exists():
            CACHE.mkdir(parents=True, exist_ok=True)
            unfinished = f"{path}-{os.getpid()}"
            done = subprocess.run([*command, "-o", unfinished], capture_output=True, text=True)
            if done.returncode != 0:
                raise Failure(f"{name} does not compile:\n{done.stderr[-1500:]}")
            os.replace(unfinished, path)
    return str(path)
