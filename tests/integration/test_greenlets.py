"""A switch to another greenlet neither ends a fold nor hides one."""

import pytest

from support.scripts import track_scripts
from support.tracking import MIB

pytest.importorskip("greenlet")

PRELUDE = """
import torch
from greenlet import getcurrent, greenlet

kept = []

def tensor(mebibytes):
    return torch.empty(mebibytes << 18)

def serve():
    while True:
        # Each request allocates from a stack that is new.
        exec(compile("tensor(1)", f"request {len(kept)}", "exec"))
        main.switch()

main, server = getcurrent(), greenlet(serve)

def pause():
    server.switch()
"""

TRAIN = """
def train(wait):
    scratch = tensor(8)
    wait()
    kept.append(tensor(1))
    return scratch
"""

# Each calls train() four times.
CALLS = {
    "in_the_function": """
for k in range(4):
    train(pause)
""",
    "in_a_wrapper": """
def logged(*arguments):
    result = train(*arguments)
    server.switch()
    return result

for k in range(4):
    logged(pause)
""",
    "in_what_takes_the_result": """
def wait_and_return():
    main.switch()

def answer():
    wait_and_return()
    main.switch()

def log(result):
    task.switch()

for k in range(4):
    task = greenlet(answer)
    task.switch()
    log(train(pause))
""",
    "in_a_greenlet_each": """
for k in range(4):
    task = greenlet(train)
    task.switch(main.switch)
    task.switch()
later = tensor(16)
""",
    "in_a_worker_that_stays": """
def work():
    while True:
        main.switch(len(train(int)))

task = greenlet(work)
for k in range(4):
    task.switch()
later = tensor(16)
""",
    "interleaved": """
def work():
    for k in range(2):
        train(main.switch)

tasks = [greenlet(work), greenlet(work)]
while not tasks[-1].dead:
    for task in tasks:
        task.switch()
""",
    "beside_many_that_wait": """
def park():
    main.switch()

tasks = [greenlet(park) for _ in range(200)]
for task in tasks:
    task.switch()
for k in range(4):
    train(pause)
""",
}

LOOP = """
def search():
    for k in range(4):
        model = torch.nn.Linear(64, 64)
        model(torch.ones(64)).sum().backward()
        wait()
        kept.append(tensor(1))
    after()
"""

LOOPS = {
    "in_the_main_greenlet": """
wait, after = pause, int
search()
later = tensor(16)
""",
    "in_another_greenlet": """
wait, after = main.switch, int
task = greenlet(search)
while not task.dead:
    task.switch()
    pause()
later = tensor(16)
""",
    "that_is_never_resumed": """
wait, after = int, main.switch
task = greenlet(search)
task.switch()
later = tensor(16)
""",
    "that_raises": """
wait, after = pause, lambda: 1 / 0
try:
    search()
except ZeroDivisionError as error:
    caught = error
later = tensor(16)
""",
}


@pytest.fixture(scope="module")
def calls():
    sources = {name: TRAIN + source for name, source in CALLS.items()}
    return track_scripts(PRELUDE, sources, options=["--fold", "train"])


@pytest.fixture(scope="module")
def loops():
    return track_scripts(PRELUDE, {name: LOOP + source for name, source in LOOPS.items()})


def large_findings(script):
    findings = script.report.findings("cpu")
    return [(f["holders"][0][0], f["bytes"]) for f in findings if f["bytes"] >= MIB]


@pytest.mark.parametrize("name", CALLS)
def test_each_call_is_one_fold(calls, name):
    script = calls[name]
    assert len(script.folds) == 4, script.report.text
    assert large_findings(script) == [("__main__.kept", 4 * MIB)], script.report.text


@pytest.mark.parametrize("name", LOOPS)
def test_each_pass_of_a_loop_is_one_fold(loops, name):
    script = loops[name]
    assert len(script.folds) == 4, script.report.text
    assert large_findings(script) == [("__main__.kept", 4 * MIB)], script.report.text
    assert script.report.growth("cpu") == MIB, script.report.text
