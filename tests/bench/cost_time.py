"""The time rows of cost.py. They need a quiet machine, so one worker runs at a time."""

import importlib.util
import shutil
import statistics
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

from cost_arms import (
    MEMRAY,
    OTHER_INSTALL,
    RECORDERS,
    SANITIZER,
    TRACKED,
    UNTRACKED,
    YARDSTICK,
    Worker,
    command_for,
)
from cost_processes import Json, Setting
from cost_results import MIB, NOT_MEASURED, Failure, Results, met_if, worst
from cost_turns import Times, take_turns, teams_of


@dataclass(frozen=True)
class Row:
    kind: str  # The workers' program. Rows of one kind and device share their workers.
    device: str
    tasks: tuple[str, ...]
    seconds: float  # Of measuring, by default.
    cores: int = 2  # On a card, the backward pass has a thread of its own.
    card_bytes: int = 0  # What each worker needs, where they might not all fit at once.


THREADS = ("one-thread", "eight-threads")
ROWS = {
    "start": Row("python", "none", ("true", "python"), 2, cores=1),
    "allocation-cpu": Row("python", "cpu", ("allocation",), 2, cores=1),
    "lstm-cpu": Row("python", "cpu", ("lstm",), 9, cores=1),
    "threads-cpu": Row("libtorch", "cpu", THREADS, 3, cores=8),
    "sanitizer": Row("raw_cuda", "cuda", ("cuda-malloc", "cuda-step"), 2),
    "libtorch": Row("libtorch", "cuda", ("libtorch",), 3),
    "threads": Row("libtorch", "cuda", THREADS, 5, cores=8),
    "allocation": Row("python", "cuda", ("allocation",), 6),
    "lstm": Row("python", "cuda", ("lstm",), 22),
    "transformer": Row("python", "cuda", ("transformer",), 11, card_bytes=2300 * MIB),
    "resnet": Row("python", "cuda", ("resnet",), 16, card_bytes=4300 * MIB),
}
SMALLER_ON_CPU = ("libtorch", "transformer", "resnet")
SLOWDOWNS = {"lstm": 0.04, "resnet": 0.01, "transformer": 0.01, "lstm-cpu": 0.1}
TITLES = {
    "true": ("start /bin/true", "ms"),
    "python": ("start python -S -c pass", "ms"),
    "allocation": ("allocate and free", "µs"),
    "lstm": ("LSTMCell step", "ms"),
    "resnet": ("ResNet-50 step", "ms"),
    "transformer": ("transformer step", "ms"),
    "libtorch": ("LibTorch C++ step", "ms"),
    "one-thread": ("1 thread, an allocation", "µs"),
    "eight-threads": ("8 threads, an allocation", "µs"),
    "cuda-malloc": ("cudaMalloc and cudaFree", "µs"),
    "cuda-step": ("2 buffers, 20 kernels", "ms"),
}
PLACES = {"cuda": ", GPU", "cpu": ", CPU", "none": ""}


class Crew:
    """The workers of all arms that serve some rows."""

    def __init__(self, rows: dict[str, Row], setting: Setting, results: Results) -> None:
        self.rows = rows
        first = next(iter(rows.values()))
        self._kind, self._device = first.kind, first.device
        self._setting = setting
        self._results = results
        self._workers: list[Worker] = []
        self._warnings: set[str] = set()

    def _warn(self, text: str) -> None:
        if text[:60] not in self._warnings:  # An arm's workers tend to fail alike.
            self._warnings.add(text[:60])
            self._results.note(f"{', '.join(self.rows)}: {text}")

    def _arms(self, pairs: int) -> dict[str, int]:
        """The number of workers in each arm. What the rivals add is large, and needs fewer."""
        if self._setting.other_install:
            return dict.fromkeys((UNTRACKED, TRACKED, OTHER_INSTALL), pairs)
        rivals = list(RECORDERS) if self._device == "cuda" else []
        if self._kind == "raw_cuda":
            pairs, rivals = min(pairs, 3), [SANITIZER]
        elif self._kind == "libtorch" or self._device == "none":
            pairs = min(pairs, max(pairs // 2, 4))
        elif self._device == "cpu" and importlib.util.find_spec("memray"):
            rivals = [MEMRAY]
        elif self._device == "cpu":
            self._warn("memray is not installed, so it is left out")
        few = min(pairs, 3 if self._kind == "python" else 2)
        return {UNTRACKED: pairs, TRACKED: pairs} | dict.fromkeys(rivals, few)

    def _collect(self, workers: Sequence[Worker]) -> dict[Worker, Json]:
        """The next answer of each worker that can give one."""
        answers = {}
        for worker in workers:
            try:
                answers[worker] = worker.receive()
            except Failure as failure:
                self._warn(str(failure))
        self._workers = [worker for worker in self._workers if not worker.is_dismissed]
        return answers

    def _ask_all(self, workers: Sequence[Worker], verb: str, task: str = "-") -> dict[Worker, Json]:
        workers = [worker for worker in workers if not worker.is_dismissed]
        for worker in workers:
            worker.pin(self._setting.cores)
            worker.send(verb, task)
        return self._collect(workers)

    def start(self, pairs: int) -> bool:
        with self._results.attempt(*self.rows):
            tasks = [task for row in self.rows.values() for task in row.tasks]
            for arm, count in self._arms(pairs).items():
                try:
                    command = command_for(self._kind, self._device, arm, tasks, self._setting)
                except Failure as failure:
                    if arm in (UNTRACKED, TRACKED):
                        raise
                    self._warn(f"{arm} is left out: {failure}")
                    continue
                for index in range(count):
                    folder = self._setting.new_folder()
                    self._workers.append(Worker(arm, index, command, self._device, folder))
            self._collect(self._workers)
            return True
        return False

    def _shifts(self, row: Row) -> list[list[Worker]]:
        """The workers, in as many lots as the card's memory needs. Partners stay together."""
        answers = self._ask_all(self._workers, "release")
        free = [answer["free_bytes"] for answer in answers.values() if "free_bytes" in answer]
        room = max(free) // row.card_bytes if free and row.card_bytes else len(answers)
        shifts: list[list[Worker]] = [[]]
        for team in teams_of(list(answers)):
            if shifts[-1] and len(shifts[-1]) + len(team) > room:
                shifts.append([])
            shifts[-1] += team
        return shifts

    def measure(self, name: str, seconds: float) -> None:
        row = self.rows[name]
        cores = self._setting.cores[-row.cores :]
        times = {task: Times() for task in row.tasks}
        rounds = []
        shifts = self._shifts(row)
        for shift in shifts:
            workers = shift
            for task in row.tasks:
                workers = list(self._ask_all(workers, "prepare", task))
            for worker in workers:
                worker.pin(cores)
            share = len(shift) / max(sum(map(len, shifts)), 1)
            rounds.append(take_turns(workers, times, seconds * share, self._warn))
            self._ask_all(shift, "release")
        for task, measured in times.items():
            title, unit = TITLES[task]
            scale = 1e3 if unit == "ms" else 1e6
            table = measured.table(f"{title}{PLACES[row.device]}, {unit}", scale)
            note = f"{name}: {' and '.join(map(str, rounds))} rounds on {len(cores)} of the cores"
            self._results.part(name, table, note, {"task": task, "seconds": measured.seconds})
        self._judge(name, times, len(cores))

    def _judge(self, name: str, times: dict[str, Times], cores: int) -> None:
        row = self.rows[name]
        first = times[row.tasks[0]]
        if row.device != ROWS[name].device:
            self._results.judge(name, "needs a GPU", NOT_MEASURED)
        elif name in SLOWDOWNS:
            slowdown = first.slowdown()
            self._results.judge(name, f"{slowdown:+.2%}", slowdown.against(SLOWDOWNS[name]))
        elif name == "allocation" and not self._setting.other_install:
            share = first.added().over(first.added(YARDSTICK))
            self._results.judge(name, f"{share:.3f}", share.against(0.1))
        elif row.tasks == THREADS:
            one, eight = (times[task].added() for task in THREADS)
            ratio = eight.over(one)
            figure = f"{ratio:.2f}×: {eight.value * 1e9:.0f} ns against {one.value * 1e9:.0f}"
            if cores < row.cores:
                self._results.judge(name, f"{figure}, on only {cores} cores", NOT_MEASURED)
            else:
                self._results.judge(name, figure, ratio.against(2))
        elif name == "start":
            added = [task.added().times(1e3) for task in times.values()]
            most = max(added, key=lambda interval: interval.value)
            files = self._files_made()
            verdict = worst(met_if(files == 0), *(interval.against(5) for interval in added))
            self._results.judge(name, f"{most:.2f} ms, {files} files", verdict)

    def _files_made(self) -> int:
        ours = {"requests", "answers", "stdout", "stderr", "run", "run/run.vrt"}
        return sum(
            str(path.relative_to(worker.folder)) not in ours
            for worker in self._workers
            for path in worker.folder.rglob("*")
        )

    def check(self) -> None:
        """A tracker that saw nothing, or gave up half way, would look very fast."""
        self._workers = [worker for worker in self._workers if not worker.is_dismissed]
        tracked = [worker for worker in self._workers if worker.arm == TRACKED]
        memory = self._added_memory()
        answers = self._ask_all(tracked, "finish")
        if not tracked or len(answers) < len(tracked):
            raise Failure("not every tracked worker could be checked")
        if self._device == "none":
            if not all(answer["has_shim"] for answer in answers.values()):
                raise Failure("the tracker was not loaded into the children")
            return
        counts = [(one.blocks_recorded(), answer["allocations"]) for one, answer in answers.items()]
        for seen, made in counts:
            if seen < max(made, 1):
                raise Failure(f"the tracker saw {seen:,} of at least {made:,} allocations")
        seen, made = map(sum, zip(*counts, strict=True))
        self._results.note(
            f"{', '.join(self.rows)}: the tracker saw {seen:,} blocks, and the workers counted at "
            f"least {made:,}. It added {memory / MIB:.0f} MiB to a worker's resident memory."
        )

    def _added_memory(self) -> float:
        base = {one.index: one.resident_bytes() for one in self._workers if one.arm == UNTRACKED}
        added = [
            one.resident_bytes() - base[one.index]
            for one in self._workers
            if one.arm == TRACKED and one.index in base
        ]
        return statistics.median(added) if added else float("nan")

    def dismiss(self) -> None:
        for worker in self._workers:
            worker.dismiss()
        for worker in self._workers:
            worker.wait_until_gone()
            shutil.rmtree(worker.folder, ignore_errors=True)


def possible_rows(names: Sequence[str], setting: Setting, results: Results) -> dict[str, Row]:
    rows = {}
    for name, row in ROWS.items():
        if name not in names:
            continue
        lacks_gpu = row.device == "cuda" and not setting.has_gpu
        if lacks_gpu and name not in SMALLER_ON_CPU:
            missing = "a GPU"
        elif name == "resnet" and not importlib.util.find_spec("torchvision"):
            missing = "torchvision"
        else:
            rows[name] = replace(row, device="cpu", cores=1) if lacks_gpu else row
            continue
        results.note(f"{name} needs {missing}, so it is left out")
        results.judge(name, f"needs {missing}", NOT_MEASURED)
    return rows


def start_crews(rows: dict[str, Row], pairs: int, setting: Setting, results: Results) -> list[Crew]:
    """All at once, each as soon as its program is compiled. Returns when every worker is warm."""
    shared: dict[tuple[str, str], dict[str, Row]] = {}
    for name, row in rows.items():
        shared.setdefault((row.kind, row.device), {})[name] = row
    crews = [Crew(own, setting, results) for own in shared.values()]
    pool = ThreadPoolExecutor(len(ROWS))
    started = list(pool.map(lambda crew: crew.start(pairs), crews))
    return [crew for crew, has_started in zip(crews, started, strict=True) if has_started]


def measure_times(crews: Sequence[Crew], seconds: float | None, results: Results) -> None:
    usual = sum(row.seconds for crew in crews for row in crew.rows.values())
    for crew in crews:
        for name, row in crew.rows.items():
            with results.attempt(name):
                crew.measure(name, row.seconds * (seconds or usual) / usual)
        with results.attempt(*crew.rows):
            crew.check()
        crew.dismiss()
