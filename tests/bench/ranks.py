"""How long the report on a large job takes, and how much memory.

The ranks are copies of real recordings, each with its own rank, host and pid. One leaks alone.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from harness import HERE, describe_machine, print_table, product

MIB = 1 << 20
RANKS_ON_A_HOST = 8
HEADER_BYTES = 16


def crc_table() -> list[int]:
    table = list(range(256))
    for _ in range(8):
        table = [(value >> 1) ^ (0x82F63B78 if value & 1 else 0) for value in table]
    return table


CRC_TABLE = crc_table()


def chunk(payload: bytes) -> bytes:
    crc = 0xFFFFFFFF
    for byte in payload:
        crc = CRC_TABLE[(crc ^ byte) & 0xFF] ^ (crc >> 8)
    header = len(payload).to_bytes(4, "little") + (crc ^ 0xFFFFFFFF).to_bytes(4, "little")
    return header + payload + bytes(-len(payload) % 8)


def number(value: int) -> bytes:
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + number(value >> 7)


def take_number(data: bytes, at: int) -> tuple[int, int]:
    """The number there, and where it ends."""
    if data[at] < 128:
        return data[at], at + 1
    high, end = take_number(data, at + 1)
    return data[at] & 127 | high << 7, end


class Template:
    """A file of a recording, cut after its first record, which says whose it is."""

    def __init__(self, path: Path) -> None:
        data = path.read_bytes()
        size = int.from_bytes(data[HEADER_BYTES : HEADER_BYTES + 4], "little")
        payload = data[HEADER_BYTES + 8 :][:size]
        length, start = take_number(payload, 1)
        _, at = take_number(payload, start)  # The pid,
        _, at = take_number(payload, at)  # the rank,
        host_length, at = take_number(payload, at)  # and the host.
        self.name = path.name
        self.header = data[:HEADER_BYTES]
        self.other_fields = payload[at + host_length : start + length]
        others = payload[start + length :]
        self.rest = chunk(others) if others else b""
        self.rest += data[HEADER_BYTES + 8 + size + -size % 8 :]

    def write(self, folder: Path, rank: int, host: str, pid: int) -> None:
        body = number(pid) + number(2 * rank) + number(len(host)) + host.encode()
        body += self.other_fields
        first = chunk(b"\x01" + number(len(body)) + body)
        (folder / self.name).write_bytes(self.header + first + self.rest)


def record(scratch: Path, ranks: int, leak_kib: int, ending: str) -> list[Template]:
    # By preload, because `vramtrace run` would go on to name the snapshots.
    folder = Path(tempfile.mkdtemp(dir=scratch))
    environment = os.environ | {
        "LD_PRELOAD": str(product("lib/libvramtrace.so")),
        "VRAMTRACE_OUTPUT": str(folder),
        "VRAMTRACE_FOLD": "train_fold",
        "RANK": "0",
        "WORLD_SIZE": str(ranks),
    }
    command = [sys.executable, str(HERE / "ranks_worker.py"), str(leak_kib), ending]
    subprocess.run(command, env=environment, check=ending == "exit", stderr=subprocess.DEVNULL)
    return [Template(path) for path in folder.glob("*/*.vrt")]


def generate(job: Path, ranks: int, usual: list[Template], odd: list[Template]) -> None:
    for rank in range(ranks):
        host, pid = f"node{rank // RANKS_ON_A_HOST}", 1000 + rank % RANKS_ON_A_HOST
        folder = job / f"{host}-{pid}"
        folder.mkdir(exist_ok=True)
        for template in odd if rank == ranks // 3 else usual:
            template.write(folder, rank, host, pid)


def measure(job: Path, expected: str, *options: str) -> list[str]:
    with tempfile.TemporaryFile() as output:
        start = time.perf_counter()
        command = [str(product("bin/vramtrace")), "report", str(job), *options]
        _, status, usage = os.wait4(subprocess.Popen(command, stdout=output).pid, 0)
        seconds = time.perf_counter() - start
        size = output.tell()
        output.seek(max(0, size - MIB))
        if status != 0 or expected not in output.read().decode(errors="replace"):
            sys.exit(f"the report failed, or lacks {expected!r}")
    cpu_seconds = usage.ru_utime + usage.ru_stime
    return [
        f"{seconds:.1f}",
        f"{cpu_seconds:.1f}",
        f"{usage.ru_maxrss / 1024:.0f}",
        f"{size / MIB:.1f}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ranks", type=int, default=1024)
    ranks = parser.parse_args().ranks
    if ranks < 3:
        parser.error("--ranks must be at least 3")
    rows = [[f"{ranks} ranks", "wall, s", "CPU, s", "peak, MiB", "output, MiB"]]
    for ending, name in (("exit", "exited"), ("kill", "killed")):
        with tempfile.TemporaryDirectory(prefix="vramtrace-bench-") as temporary:
            usual, odd = (record(Path(temporary), ranks, kib, ending) for kib in (0, 4096))
            sizes = ", ".join(sorted(f"{t.name} {len(t.rest) / MIB:.2f} MiB" for t in usual))
            print(f"each {name} rank: {sizes}", flush=True)
            job = Path(tempfile.mkdtemp(dir=temporary))
            for form, expected, options in (
                ("text", f"rank {ranks // 3} ", []),
                ("JSON", "leaks_alone", ["--json"]),
            ):
                generate(job, ranks, usual, odd)
                # The first report names the snapshots, and saves them so.
                for state in ("unnamed", "named"):
                    rows.append([f"{name}, {form}, {state}", *measure(job, expected, *options)])
    # Last, since a child's peak memory starts from this process's, and this imports torch.
    print(describe_machine()[1])
    print_table(rows)


if __name__ == "__main__":
    main()
