"""The page as a whole: any recording, hostile names, ranks, themes, and the command."""

import os
import shutil
import threading

import pytest

from support.hostile import MARKUP, hostile_run
from support.jobs import finish, stand_in_job, start_ranks
from support.paths import ROOT
from support.stand_in import on_stand_in
from support.swings import VARIED, trials
from support.tracking import Report, refusal, track, vramtrace

expect = pytest.importorskip("playwright.sync_api").expect

FIXTURES = ROOT / "tests/fixtures"
KFOLD = FIXTURES / "kfold_py"


def press_everything(page):
    """Each control, on each device."""
    for device in page.locator("#device option").all_inner_texts():
        page.select_option("#device", device)
        if page.locator("#chart").count():
            page.locator("#chart").press("p")
        page.evaluate(
            """() => {
              const all = (selector) => document.querySelectorAll(selector);
              for (const one of all("details")) one.open = true;
              for (const one of all(".choice button, .legend button")) one.click();
            }"""
        )
        for word in "undefined", "NaN", "null", "[object":
            assert word not in page.locator("main").inner_text().replace("nullptr", "")


@pytest.mark.parametrize("name", sorted(path.stem for path in FIXTURES.glob("*.json")))
def test_every_released_recording_opens(view, name):
    page = view("report", FIXTURES / name)
    assert Report("report", FIXTURES / name).text.startswith(page.locator("h1").inner_text()[:40])
    press_everything(page)


def test_names_from_the_program_stay_text(view):
    run = hostile_run()
    folder = run.folder.rename(run.folder.with_name("<b>{{policy}}&amp;"))
    first, _, last = sorted(folder.glob("*/fold-*.vrt"))
    for arguments in ["report", folder], ["diff", first, last]:
        page = view(*arguments)
        press_everything(page)
        text = page.locator("body").text_content()
        assert MARKUP in page.locator("main").inner_text()
        assert "<b>{{policy}}&amp;" in page.locator("footer").inner_text()
        assert not set(text) & set("\x1b\x07\x7f\x9b\u202e\r")
        expect(page.locator("img")).to_have_count(0)
    plain = view("report", folder, java_script_enabled=False)
    assert plain.locator("pre").text_content() == Report("report", folder).text


def test_the_page_forbids_itself_the_network(view):
    policy = view("report", KFOLD).locator("meta[http-equiv]").get_attribute("content")
    assert policy.startswith("default-src 'none';")
    assert "unsafe" not in policy


def test_a_job_opens_on_the_rank_that_differs(view, tmp_path):
    ranks = [stand_in_job(leak=4 if rank == 2 else 0, device=rank % 2) for rank in range(4)]
    finish(start_ranks(tmp_path / "job", ranks))
    page = view("report", tmp_path / "job")
    assert Report("report", tmp_path / "job").text.startswith(page.locator("h1").inner_text()[:40])
    expect(page.locator("#rank option:checked")).to_have_text("rank 2")
    expect(page.locator("#answer h2")).to_contain_text("Leak: cuda:0 gains 4.0 MiB with each fold")
    page.select_option("#rank", label="rank 1")
    expect(page.locator("#answer h2")).to_contain_text("No leak. cuda:1")
    page.get_by_role("button", name="rank 2").press("Enter")
    expect(page.locator("#chart .peak")).to_have_text("peak 20.0 MiB")
    expect(page.get_by_role("button", name="rank 2")).to_be_focused()
    alone = view("report", tmp_path / "job", "--rank", "1")
    expect(alone.locator("h1")).to_contain_text("No leak.")


def test_ranks_beyond_those_with_charts_keep_their_findings(view, tmp_path):
    finish(start_ranks(tmp_path / "job", [stand_in_job(leak=2, folds=2)] * 18))
    page = view("report", tmp_path / "job")
    page.select_option("#rank", label="rank 17")
    expect(page.locator("main")).to_contain_text("Use --rank 17")
    expect(page.locator(".finding h3")).to_contain_text("4.0 MiB")
    expect(page.locator("#chart")).to_have_count(0)


def test_the_device_that_leaks_comes_first(view):
    run = on_stand_in(
        """
        history = []
        def train_fold():
            use(0)
            free(allocate(50))
            use(1)
            history.append(allocate(2))
        for _ in range(3):
            train_fold()
        """
    )
    page = view("report", run.folder)
    expect(page.locator("h1")).to_contain_text("Leak: cuda:1 gains 2.0 MiB with each fold")
    page.select_option("#device", "cuda:0")
    expect(page.locator("#chart .peak")).to_have_text("peak 50.0 MiB")
    expect(page.locator(".finding")).to_have_count(0)


def test_memory_that_goes_up_and_down_has_no_rate(view):
    page = view("report", trials(1, VARIED).folder)
    expect(page.locator("h1")).to_contain_text("No leak.")
    expect(page.locator(".finding")).to_contain_text("7.0 MiB")
    assert "MiB a fold" not in page.locator("main").inner_text()


def test_a_killed_run_with_no_finished_fold_has_its_chart(view):
    run = track(stand_in_job(folds=1, leak=2, stop="kill"), check=False)
    page = view("report", run.folder)
    expect(page.locator("h1")).to_contain_text("was killed or crashed in fold 0")
    expect(page.locator("#chart .peak")).to_have_text("peak 10.0 MiB")


def test_a_run_that_allocated_nothing_says_so(view):
    run = track(["true"])
    page = view("report", run.folder)
    expect(page.locator("h1")).to_have_text("There is no process to report on.")
    assert page.locator("#caveats li").all_inner_texts() == run.report.json["notes"]


def test_a_snapshot_down_a_pipe_has_its_findings_and_says_why_it_has_no_charts(view, tmp_path):
    (snapshot,) = KFOLD.glob("*/fold-0001.vrt")
    pipe = tmp_path / "pipe"
    os.mkfifo(pipe)
    threading.Thread(target=pipe.write_bytes, args=[snapshot.read_bytes()], daemon=True).start()
    page = view("report", pipe)
    expect(page.locator("h1")).to_contain_text("Leak: cuda:0 gains 5.1 MiB with each fold")
    expect(page.locator("main")).to_contain_text("is a pipe")


def test_a_recording_that_lacks_a_process_says_so_first(view, tmp_path):
    finish(start_ranks(tmp_path / "job", [stand_in_job()] * 2))
    for file in next((tmp_path / "job").glob("*/events.vrt")).parent.glob("*.vrt"):
        file.write_text("spoiled" * 100)
    page = view("report", tmp_path / "job", status=2)
    expect(page.locator("main > :first-child")).to_contain_text("Left out:")
    expect(page.locator(".sign.good")).to_have_count(0)


def test_the_theme_follows_the_system_until_it_is_switched(view):
    def is_dark(page):
        return page.evaluate("getComputedStyle(document.body).backgroundColor[5] === '5'")

    for scheme in "light", "dark":
        page = view("report", KFOLD, color_scheme=scheme)
        assert is_dark(page) == (scheme == "dark")
        page.click("#theme")
        assert is_dark(page) == (scheme != "dark")


def test_no_two_stripes_differ_by_colour_alone(view):
    page = view("report", KFOLD)
    for stack in "By verdict", "By owner":
        page.get_by_role("button", name=stack).click()
        patterns = page.eval_on_selector_all(
            "#chart .stripe",
            """stripes => stripes.map(one =>
                 document.querySelector(one.getAttribute("fill").slice(4, -1)).innerHTML)""",
        )
        assert len(set(patterns)) == len(patterns) > 2


def test_the_tab_key_reaches_every_part(view):
    page = view("report", KFOLD)
    reached = set()
    for _ in range(45):
        page.keyboard.press("Tab")
        reached.add(page.evaluate("document.activeElement.closest('#chart, .flame, [id]')?.id"))
    assert {"device", "search", "theme", "chart", "findings", "flame", "segments"} <= reached


def test_a_narrow_window_needs_no_sideways_scrolling(view):
    page = view("report", KFOLD, width=380)
    assert page.evaluate("document.documentElement.scrollWidth") == 380


def test_the_page_carries_the_notice_of_its_library():
    assert "Copyright 2010-2023 Mike Bostock" in vramtrace("report", KFOLD, "--html", "-").stdout


def test_a_file_that_cannot_be_written_is_named(tmp_path):
    assert "No such file" in refusal("report", KFOLD, "--html", tmp_path / "absent/page.html")
    assert "Is a directory" in refusal("report", KFOLD, "--html", tmp_path)
    assert "No space left" in refusal("report", KFOLD, "--html", "/dev/full")
    assert "name of a file" in refusal("report", KFOLD, "--html", "")
    assert "excludes" in refusal("report", KFOLD, "--json", "--html", tmp_path / "page.html")


def test_a_recording_is_not_written_over_and_nor_is_a_page_for_nothing(tmp_path):
    (original,) = KFOLD.glob("*/fold-0001.vrt")
    snapshot = shutil.copy(original, tmp_path / "fold.vrt")
    assert "is not a page" in refusal("report", KFOLD, "--html", snapshot)
    assert snapshot.read_bytes() == original.read_bytes()
    page = tmp_path / "page.html"
    page.write_text("the last report")
    refusal("report", tmp_path / "absent", "--html", page)
    assert page.read_text() == "the last report"
