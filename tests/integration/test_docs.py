"""The docs' links resolve, and their reference matches --help."""

import re
from pathlib import Path

import pytest

from support.paths import ROOT
from support.tracking import vramtrace

PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), ROOT / "examples/README.md"]
REFERENCE = (ROOT / "docs/commands.md").read_text()
FENCE = re.compile(r"^```.*?^```$", re.MULTILINE | re.DOTALL)


def prose(page: Path) -> str:
    return FENCE.sub("", page.read_text())


def anchors(page: Path) -> set[str]:
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page: Path) -> list[tuple[Path, str]]:
    """The file and the anchor of each link within the project."""
    targets = [link.partition("#") for link in re.findall(r"\]\(([^):]+)\)", prose(page))]
    return [((page.parent / (file or page.name)).resolve(), anchor) for file, _, anchor in targets]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_resolve(page):
    broken = [
        f"{file}#{anchor}"
        for file, anchor in links(page)
        if not file.exists() or (anchor and anchor not in anchors(file))
    ]
    assert broken == []


def test_the_readme_lists_every_page():
    assert set(ROOT.glob("docs/*.md")) <= {file for file, _ in links(ROOT / "README.md")}


def test_the_manuals_source_paths_exist():
    pattern = r"`((?:examples|hooks|tests|tools|tracker)/[\w./]+)[` ]"
    paths = {path for page in PAGES for path in re.findall(pattern, prose(page))}
    assert sorted(path for path in paths if not (ROOT / path).exists()) == []


SHARED_SECTIONS = {
    "run": ["The gate's options"],
    "report": ["The gate's options", "Output options"],
    "diff": ["Output options"],
}


def options_in(text: str) -> set[str]:
    return set(re.findall(r"(?<![\w-])(?:--[a-z][a-z-]*|-[a-z]\b)", text))


def listed(heading: str, *subcommand: str) -> str:
    """That list of a --help."""
    return re.search(rf"{heading}:\n(.*?)\n\n", vramtrace(*subcommand, "--help").stdout, re.S)[1]


def test_the_reference_has_exactly_the_options_of_help():
    introduction, *rest = re.split(r"^## (.*)\n", REFERENCE, flags=re.MULTILINE)
    sections = dict(zip(rest[::2], rest[1::2], strict=True))
    assert options_in(introduction) == options_in(listed("Options"))

    documented = {
        name: options_in("".join(sections[part] for part in [name, *SHARED_SECTIONS.get(name, [])]))
        for name in sections
        if name.islower()
    }
    assert documented == {
        name: options_in(listed("Options", name)) - {"-h", "--help"}
        for name in re.findall(r"^  (\w+)", listed("Subcommands"), re.MULTILINE)
    }


def test_the_reference_has_exactly_the_variables_that_are_read():
    """--help names few of them, so the sources' string literals are asked too."""
    name = r"\b(VRAMTRACE_[A-Z_]+|[A-Z]+_COLOR)\b"
    variables = set()
    for subcommand in [[], *([s] for s in re.findall(r"^## ([a-z]+)$", REFERENCE, re.MULTILINE))]:
        variables.update(re.findall(name, vramtrace(*subcommand, "--help").stdout))
    for folder in ("hooks", "tools/cli", "tools/python", "tracker"):
        for source in (ROOT / folder).rglob("*"):
            if source.suffix in (".cc", ".h", ".py"):
                variables.update(re.findall(f'"{name}"', source.read_text()))
    assert set(re.findall(name, REFERENCE)) == variables
