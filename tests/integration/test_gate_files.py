"""The two files that a gate reads: suppressions and a baseline."""

import json

import pytest

from support.gates import FIXTURES, LEAK, TWO_LEAKS, judge, states
from support.stand_in import build_native, stand_in_environment
from support.tracking import MIB, Report, refusal, track

RELEASED = json.loads((FIXTURES / "short_folds.json").read_text())
KEPT, LOST = (finding["id"] for finding in RELEASED["processes"][0]["findings"])
CLEAN = f"# Known.\n{LOST}\nholder:server.replies\n"


def write(path, text):
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return path


@pytest.mark.parametrize("line", [KEPT, "server.replies[*]", "owner:reply", "serve.cc:15"])
def test_a_suppressed_finding_does_not_count_and_the_other_does(line, tmp_path):
    status, gate, _ = judge(TWO_LEAKS, "--suppressions", write(tmp_path / "known", f"\n{line}"))
    assert (status, gate["growth_per_fold"]) == (LEAK, MIB)
    assert states(gate) == {LOST: "counted", KEPT: "suppressed"}
    assert gate["findings"][1]["suppression"] == f"{tmp_path}/known:2"


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.removeprefix("# Known.\n"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", " \t\n\n \n  ").replace(":", " :\u00a0"),
        CLEAN.replace("\n", "\t# until the cache is bounded\n"),
        CLEAN.rstrip().replace(LOST, LOST.upper()),
        "# Caché.\n".encode("latin-1") + CLEAN.encode(),
    ],
)
def test_suppressions_read_alike_however_they_were_saved(text, tmp_path):
    path = write(tmp_path / "fuites acceptées.txt", text)
    status, gate, printed = judge(TWO_LEAKS, "--fail-on-leak=0", "--suppressions", path)
    assert (status, gate["notes"]) == (0, [])
    assert "2 suppressed" in printed


def test_files_add_up_and_a_line_that_matches_nothing_is_named(tmp_path):
    first, second = write(tmp_path / "a", KEPT), write(tmp_path / "b", f"{LOST}\nreplie\n")
    status, gate, _ = judge("--suppressions", first, "--suppressions", second, TWO_LEAKS)
    assert (status, gate["notes"]) == (0, [f"No finding matches {second}:2."])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("\nleak:replies", ":2: 'leak' is not a field; there are id, holder,"),
        ("holder:", ":1: nothing follows 'holder:'"),
        (KEPT[:-1], f":1: '{KEPT[:-1]}' is not an id"),
        (f"{KEPT} the cache", "begin any comment with #"),
        (CLEAN.encode("utf-16"), ": this is binary or UTF-16"),
        pytest.param("x" * 1001, ":1: the line is over 1000 bytes", id="long"),
        pytest.param("x\n" * 600_000, "1 MiB at most", id="large"),
    ],
)
def test_wrong_suppressions_are_refused_by_line(text, cause, tmp_path):
    message = refusal("report", TWO_LEAKS, "--suppressions", write(tmp_path / "known", text))
    assert str(tmp_path / "known") in message
    assert cause in message


@pytest.fixture
def report():
    return Report("report", TWO_LEAKS).json


def test_a_baseline_is_a_report_a_folder_or_a_snapshot(report, tmp_path):
    text = "\ufeff" + json.dumps(report, indent=1).replace("\n", "\r\n")
    (snapshot,) = TWO_LEAKS.glob("*/fold-0005.vrt")
    for baseline in (write(tmp_path / "état 1.json", text), TWO_LEAKS, snapshot):
        status, gate, _ = judge(TWO_LEAKS, "--fail-on-leak=0", "--baseline", baseline)
        assert (status, states(gate)) == (0, {KEPT: "known", LOST: "known"})


def test_only_what_is_new_or_larger_counts(report, tmp_path):
    kept, _ = report["processes"][0]["findings"]
    report["processes"][0]["findings"] = [{**kept, "bytes_per_fold": MIB // 2}]
    baseline = write(tmp_path / "main.json", json.dumps(report))
    status, gate, printed = judge(TWO_LEAKS, "--baseline", baseline)
    assert (status, states(gate)) == (LEAK, {LOST: "new", KEPT: "larger"})
    assert gate["growth_per_fold"] == MIB + 3 * MIB // 2
    assert "13.5 MiB piled up or leaked beyond the baseline" in printed


def test_a_branch_fails_against_main_only_once_it_adds_a_leak(tmp_path):
    source = """
        std::vector<void*> kept, more;
        void Work() {
          cuMemAlloc_v2(&kept.emplace_back(), 8 << 20);
          if (getenv("MORE")) cuMemAlloc_v2(&more.emplace_back(), 2 << 20);
        }
    """
    program, env = build_native(source, tmp_path / "train.cc"), stand_in_environment()
    main = write(tmp_path / "main.json", json.dumps(track([program], env=env).report.json))
    options = ["--baseline", main]
    assert track([program, "7"], options=options, env=env, check=False).status == 0
    branch = track([program], options=options, env={**env, "MORE": "1"}, check=False)
    assert branch.status == LEAK
    assert "new" in branch.stderr.splitlines()[-2]
    assert branch.stderr.splitlines()[-2].endswith("more[*]")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "this is not a report"),
        ("cuda:0 grows by 3.0 MiB each fold.", "this is not a report"),
        ("[]", "this is not a report"),
        ('{"segments": []}', "this is not a report"),
        ('{"schema": 2, "processes": []}', "its schema is not 1"),
        ('{"schema": 1, "processes": [{"findi', "cut short or damaged"),
        ('{"schema": 1, "processes": [7]}', '"processes" has a value that no report gives it'),
        ('{"schema": 1, "processes": [{"findings": [{"bytes": "1g"}]}]}', '"bytes" has a value'),
        ('{"schema": 1, "processes": [{"findings": [{"bytes": 1}]}]}', "a finding lacks"),
        pytest.param('{"notes": ' + "[" * 1_000_000, "nested over 64 deep", id="deep"),
    ],
)
def test_a_wrong_baseline_is_refused(text, cause, tmp_path):
    message = refusal("report", TWO_LEAKS, "--baseline", write(tmp_path / "main.json", text))
    assert message.startswith(f"vramtrace: --baseline: {tmp_path}/main.json: ")
    assert cause in message


def test_a_pattern_matches_a_folder_only_with_a_slash(tmp_path):
    source = "void Work() { void* data; cuMemAlloc_v2(&data, 2 << 20); }"
    run = track([build_native(source, tmp_path / "models/net.cc")], env=stand_in_environment())
    for pattern, status in [("models", LEAK), ("site:models/", 0), ("net.cc", 0)]:
        (tmp_path / "known").write_text(pattern)
        assert judge(run.folder, "--suppressions", tmp_path / "known")[0] == status, pattern
