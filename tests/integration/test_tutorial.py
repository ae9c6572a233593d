"""The program, commands and fix of docs/tutorial.md print what that page shows."""

import re
import shlex
import sys
from pathlib import Path

from support.paths import CLI, ROOT
from support.tracking import execute

TUTORIAL = (ROOT / "docs/tutorial.md").read_text()
BEFORE_THE_FIX, _, AFTER_THE_FIX = TUTORIAL.partition("\n## 4. ")
FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def blocks(language: str, text: str = TUTORIAL) -> list[str]:
    return [body for tag, body in FENCE.findall(text) if tag == language]


def lines_of(text: str) -> list[str]:
    """Without the padding, and the figures that may change with the version of torch."""
    text = re.sub(r"[\d.]+ MiB|\d+ more autograd", "#", text)
    return [" ".join(line.split()) for line in text.splitlines() if line.strip()]


def follow(part: str, source: str, folder: Path):
    """Runs the one command in that part of the tutorial, which must print all that is quoted."""
    (folder / "train.py").write_text(source)
    (command,) = blocks("sh", part)
    programs = {"vramtrace": CLI, "python": sys.executable}
    words = [programs.get(word, word) for word in shlex.split(command)]
    done = execute(words, {"CUDA_VISIBLE_DEVICES": ""}, cwd=folder)
    printed = lines_of(done.stderr)
    quoted = lines_of("".join(blocks("text", part)))
    assert quoted
    assert [line for line in quoted if line not in printed] == [], done.stderr
    return done


def test_the_tutorials_program_runs_out_of_memory(tmp_path):
    (source,) = blocks("python")
    assert follow(BEFORE_THE_FIX, source, tmp_path).returncode == 1


def test_the_tutorials_fix_works(tmp_path):
    (source,), (diff,) = blocks("python"), blocks("diff")
    old, new = (line[1:] for line in diff.splitlines())
    assert follow(AFTER_THE_FIX, source.replace(old, new), tmp_path).returncode == 0


def test_the_readme_quotes_the_tutorial():
    (excerpt,) = blocks("", (ROOT / "README.md").read_text())
    assert set(excerpt.splitlines()) <= set(TUTORIAL.splitlines())
