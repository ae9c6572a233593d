"""Help, colour, the progress bar, and names that try to steer the terminal."""

import os
import re
import subprocess

import pytest

from support.hostile import MARKUP, hostile_run
from support.paths import CLI, ROOT
from support.terminal import Terminal
from support.tracking import execute, vramtrace

RECORDING = ROOT / "tests/fixtures/kfold_py"


def test_every_subcommand_has_examples_of_its_own_options():
    overview = vramtrace("--help").stdout
    names = re.findall(r"^  (\w+)  ", overview.partition("Subcommands:")[2].split("\n\n")[0], re.M)
    assert {"run", "report", "diff", "snapshot", "watch", "doctor"} <= set(names)
    for name in names:
        options, _, examples = vramtrace(name, "--help").stdout.partition("Examples:")
        assert f"vramtrace {name}" in examples
        assert all(option in options for option in re.findall(r" (--[\w-]+)", examples)), name
    assert re.fullmatch(r"vramtrace \d+\.\d+\.\d+\n", vramtrace("--version").stdout)


@pytest.mark.parametrize(
    ("env", "has_colour"),
    [({}, True), ({"NO_COLOR": ""}, True), ({"NO_COLOR": "1"}, False), ({"TERM": "dumb"}, False)],
)
def test_colour_on_a_terminal_adds_nothing_but_colour(env, has_colour):
    with Terminal([CLI, "report", RECORDING], env) as terminal:
        shown = terminal.read_to_end()
    assert ("\x1b[1;31mretained" in shown) == has_colour
    assert Terminal.plain(shown) == vramtrace("report", RECORDING).stdout


def test_no_colour_down_a_pipe_unless_forced_and_none_in_json():
    def shown(*options, force=""):
        env = {"TERM": "xterm", "FORCE_COLOR": force, "NO_COLOR": ""}
        return execute([CLI, "report", RECORDING, *options], env).stdout

    assert "\x1b" not in shown()
    assert "\x1b" in shown(force="1")
    assert "\x1b" not in shown("--json", force="1")


def test_a_long_wait_shows_a_bar_that_is_erased(tmp_path):
    # The read lasts until something is written into the pipe.
    os.mkfifo(tmp_path / "slow.vrt")
    with Terminal([CLI, "report", tmp_path / "slow.vrt"], {"NO_COLOR": "1"}) as terminal:
        assert "vramtrace: reading [" in terminal.read_until(" s\x1b[K")
        (tmp_path / "slow.vrt").write_bytes(b"")
        assert "\r\x1b[Kvramtrace: " in terminal.read_to_end()


def test_names_from_the_program_stay_text_in_every_output():
    run = hostile_run()
    first, _, last = sorted(run.folder.glob("*/fold-*.vrt"))
    damaged = run.folder / "\x1b[2J\udc9b.vrt"
    damaged.write_text("nothing")
    outputs = [run.stderr]
    for arguments in (
        ["report", run.folder, "--all"],
        ["report", run.folder, "--json"],
        ["diff", first, last],
        ["watch", run.folder, "--once"],
        ["report", damaged],
    ):
        done = subprocess.run([CLI, *arguments], capture_output=True, check=False)
        outputs.append((done.stdout + done.stderr).decode())
    for output in outputs:
        assert output.replace("\n", "").isprintable(), ascii(output)
    assert all(MARKUP[:9] in output for output in outputs[:-1])
    assert "?[2J?.vrt: not a" in outputs[-1]
