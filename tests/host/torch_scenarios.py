"""`torch_scenarios.py DEVICE NAME...` uses parts of PyTorch, and prints a digest of each result.

Under the tracker each scenario is a fold, run twice, with snapshots taken at its awkward moments.
The last line has the allocator's totals, and is followed by a snapshot.
"""

import ctypes
import gc
import hashlib
import json
import os
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

import torch
from torch import distributed, nn
from torch.utils.checkpoint import checkpoint
from torch.utils.data import DataLoader, TensorDataset

DEVICE = sys.argv[1]
SCENARIOS = {}
shim = ctypes.CDLL(None)
is_tracked = hasattr(shim, "vramtrace_snapshot")
kept = []


def scenario(function):
    SCENARIOS[function.__name__] = function
    return function


def snapshot(*_):
    """On this thread, and then on another, as `vramtrace snapshot` would take it."""
    if is_tracked:
        shim.vramtrace_snapshot(b"")
        other = threading.Thread(target=shim.vramtrace_snapshot, args=(b"",))
        other.start()
        other.join()


def new_model():
    layers = [nn.Linear(64, 256), nn.GELU(), nn.Dropout(0.1), nn.Linear(256, 64)]
    return nn.Sequential(*layers).to(DEVICE)


def compile_repeatably(model, **options):
    # Otherwise Inductor picks each sum's order by timing, which differs from run to run.
    # TORCHINDUCTOR_DETERMINISTIC would not do: torch 2.11 resets it after the first frame.
    torch.use_deterministic_algorithms(True)
    return torch.compile(model, **options)


def train(model, loss_of=None, scaler=None):
    optimizer = torch.optim.AdamW(model.parameters())
    scaler = scaler or torch.amp.GradScaler(DEVICE, enabled=False)
    losses = []
    for step in range(4):
        batch = torch.randn(32, 64, device=DEVICE)
        loss = loss_of(batch) if loss_of else model(batch).square().mean()
        if step == 2:
            loss.register_hook(snapshot)  # On a card, one of autograd's threads runs it.
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()
        optimizer.zero_grad()
        losses.append(loss.detach())
    return losses


@scenario
def training():
    model = new_model()
    return [*train(model), *model.parameters()]


@scenario
def mixed_precision():
    model = new_model()

    def loss_of(batch):
        with torch.autocast(DEVICE):
            return model(batch).float().square().mean()

    return train(model, loss_of, torch.amp.GradScaler(DEVICE))


@scenario
def checkpointing():
    model = new_model()

    def loss_of(batch):
        hidden = checkpoint(model, batch.requires_grad_(), use_reentrant=True)
        return checkpoint(model, hidden, use_reentrant=False).square().mean()

    return train(model, loss_of)


@scenario
def compiled():
    return train(compile_repeatably(new_model()))


@scenario
def compiled_with_graphs():
    model = compile_repeatably(new_model().eval(), mode="reduce-overhead")
    with torch.no_grad():
        outputs = [model(torch.randn(32, 64, device=DEVICE)).clone() for _ in range(4)]
    snapshot()
    return outputs


@scenario
def graph_capture():
    model, batch = new_model(), torch.randn(32, 64, device=DEVICE)
    optimizer = torch.optim.AdamW(model.parameters(), capturable=True)

    def step():
        optimizer.zero_grad()
        model(batch).square().mean().backward()
        snapshot()  # A call that is not allowed during a capture would spoil it.
        optimizer.step()

    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda.synchronize()
        step()
        torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        step()
    for _ in range(3):
        graph.replay()
        snapshot()
    return list(model.parameters())


def with_one_rank(work):
    backend = "nccl" if DEVICE == "cuda" else "gloo"
    distributed.init_process_group(backend, store=distributed.HashStore(), rank=0, world_size=1)
    try:
        total = torch.ones(1000, device=DEVICE)
        distributed.all_reduce(total)
        return [total, *work()]
    finally:
        distributed.destroy_process_group()


@scenario
def ddp():
    return with_one_rank(lambda: train(nn.parallel.DistributedDataParallel(new_model())))


@scenario
def fsdp():
    from torch.distributed.fsdp import FullyShardedDataParallel

    return with_one_rank(lambda: train(FullyShardedDataParallel(new_model(), device_id=0)))


@scenario
def fully_shard():
    from torch.distributed.device_mesh import init_device_mesh
    from torch.distributed.fsdp import fully_shard

    return with_one_rank(
        lambda: train(fully_shard(new_model(), mesh=init_device_mesh(DEVICE, (1,))))
    )


def in_pool(pool):
    with torch.cuda.use_mem_pool(pool):
        squares = torch.randn(1 << 20, device=DEVICE).square()
        snapshot()
    return [squares.cpu(), torch.tensor(len(pool.snapshot()))]


@scenario
def mem_pool():
    return in_pool(torch.cuda.MemPool())


def own_allocator(made=[]):  # noqa: B006  It must outlive its pools.
    source = """
        int cudaMalloc(void**, unsigned long), cudaFree(void*);
        void* take(unsigned long size) { void* data = 0; cudaMalloc(&data, size); return data; }
        void give(void* data) { cudaFree(data); }
    """
    if not made:
        runtime = next(w for w in Path("/proc/self/maps").read_text().split() if "libcudart." in w)
        with tempfile.TemporaryDirectory() as folder:
            command = ["cc", "-shared", "-fPIC", "-o", f"{folder}/own.so", "-xc", "-", "-xnone"]
            subprocess.run([*command, runtime], input=source, text=True, check=True)
            made.append(torch.cuda.CUDAPluggableAllocator(f"{folder}/own.so", "take", "give"))
    return made[0]


@scenario
def mem_pool_with_own_allocator():
    return in_pool(torch.cuda.MemPool(own_allocator().allocator()))


@scenario
def pluggable_allocator():
    if not torch.cuda.is_initialized():
        torch.cuda.change_current_allocator(own_allocator())
    return training()


def double(inbox, outbox):
    shared = inbox.get()
    outbox.put(float(shared.mul_(2).sum()))
    snapshot()


@scenario
def shared_between_processes():
    context = torch.multiprocessing.get_context("spawn")
    shared, inbox, outbox = torch.randn(1 << 20, device=DEVICE), context.Queue(), context.Queue()
    child = context.Process(target=double, args=(inbox, outbox))
    child.start()
    inbox.put(shared)
    total = outbox.get(timeout=200)
    snapshot()
    child.join()
    return [shared, torch.tensor([total, child.exitcode])]


@scenario
def data_loader():
    data = TensorDataset(torch.randn(256, 64))
    loader = DataLoader(data, 32, shuffle=True, num_workers=2, pin_memory=DEVICE == "cuda")
    batches = []
    for (batch,) in loader:
        batches.append(batch.to(DEVICE, non_blocking=True).sum())
        if len(batches) == 2:
            snapshot()
    return batches


@scenario
def profiler():
    with torch.profiler.profile(profile_memory=True, with_stack=True) as profile:
        losses = train(new_model())
    events = [event for event in profile.events() if event.name == "aten::addmm"]
    figures = [(e.cpu_memory_usage, e.device_memory_usage, len(e.kernels)) for e in events]
    return [*losses, torch.tensor(figures)]


@scenario
def memory_history():
    torch.cuda.memory._record_memory_history()
    losses = train(new_model())
    trace = torch.cuda.memory._snapshot()["device_traces"][0]
    torch.cuda.memory._record_memory_history(None)
    return [*losses, torch.tensor([entry["size"] for entry in trace if entry["action"] == "alloc"])]


@scenario
def cupy():
    import cupy

    array = cupy.from_dlpack(torch.randn(256, 256, device=DEVICE))
    result = cupy.fft.fft2(array @ array).real.copy()
    snapshot()
    return [torch.from_dlpack(result)]


@scenario
def jax():
    import jax

    array = jax.dlpack.from_dlpack(torch.randn(1 << 16, device=DEVICE))
    result = jax.jit(jax.vmap(jax.grad(jax.numpy.tanh)))(array).block_until_ready()
    snapshot()
    return [torch.from_dlpack(result)]


def run_scenario(name):
    torch.manual_seed(0)
    digest = hashlib.sha256()
    for tensor in SCENARIOS[name]():
        digest.update(tensor.detach().cpu().numpy().tobytes())
    print(name, digest.hexdigest())
    kept.append(torch.empty(3 << 20, dtype=torch.uint8, device=DEVICE))


if __name__ == "__main__":
    os.environ["CUBLAS_WORKSPACE_CONFIG"] = ":4096:8"
    os.environ["GLOO_SOCKET_IFNAME"] = os.environ["NCCL_SOCKET_IFNAME"] = "lo"
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = os.path.abspath("compiled")
    os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"
    for name in sys.argv[2:]:
        for _ in range(2):
            run_scenario(name)
    gc.collect()
    has_totals = DEVICE == "cuda" and "pluggable_allocator" not in sys.argv
    print(json.dumps(has_totals and [torch.cuda.memory_allocated(), torch.cuda.memory_reserved()]))
    snapshot()
