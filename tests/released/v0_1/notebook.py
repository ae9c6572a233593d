"""Uses every magic in an IPython shell, and checks what each cell prints."""

import contextlib
import io

from IPython.core.interactiveshell import InteractiveShell

shell = InteractiveShell.instance()


def run(cell):
    printed = io.StringIO()
    with contextlib.redirect_stdout(printed), contextlib.redirect_stderr(printed):
        shell.run_cell(cell, store_history=True)
    return printed.getvalue()


def alive():
    return int(run("print(sum(reference() is not None for reference in made))"))


run("""
import weakref, torch
made = []

def tensor():
    x = torch.ones(1 << 20)
    made.append(weakref.ref(x))
    return x

def fail(x):
    raise ValueError
""")
assert run("%load_ext vramtrace") == ""

line = run("kept = [tensor(), tensor()]")
assert line == "vramtrace: this cell left 8.0 MiB on cpu, held by kept\n", line
assert "__main__.kept" in run("%vramtrace")
assert "__main__.kept" in run("%vramtrace cell")

run("%vramtrace least 1GiB")
assert run("kept = tensor()") == ""
run("del kept")

for release, cells in {
    "%vramtrace release out": ["tensor()"],
    "%vramtrace release traceback": ["fail(tensor())"],
    "%vramtrace release": ["tensor()", "fail(tensor())"],
}.items():
    for cell in cells:
        run(cell)
    assert alive() == len(cells), release
    run(release)
    assert alive() == 0, release

assert "vramtrace:" in run("torch.empty(1 << 50)")
assert "ran out of memory" in run("%vramtrace oom")
