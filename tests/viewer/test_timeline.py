"""The chart of memory over time, by pointer and by keyboard."""

import re
import shutil
from itertools import pairwise

import pytest

from support.jobs import stand_in_job
from support.paths import ROOT
from support.stand_in import on_stand_in
from support.tracking import track

expect = pytest.importorskip("playwright.sync_api").expect

# Four events for each fold, after one. Fold k peaks at 10 + 4 * (k + 1) + 16 MiB.
LEAK = """
use(0)
table = allocate(10)
history = []

def train_fold(k):
    history.append(allocate(4))
    batch = allocate(16)
    free(batch)

for k in range(5):
    train_fold(k)
"""


@pytest.fixture(scope="module")
def leak():
    return on_stand_in(LEAK, FAKE_CARD_MIB=1000)


@pytest.fixture
def page(view, leak):
    page = view("report", leak.folder)
    page.get_by_role("button", name="Events").click()
    return page


def ticks(page):
    return page.locator("#chart .places .tick").all_text_contents()


def place_of(page, fold, share=0.5):
    """A point on the chart, that share of the way through a fold."""
    span = page.locator("#chart [data-name=folds] .span rect").nth(fold).bounding_box()
    return span["x"] + span["width"] * share, span["y"] + 200


def rows(page):
    """The size, blocks, verdict and place of each live site."""
    cells = [row.locator("td").all_inner_texts() for row in page.locator("#live tbody tr").all()]
    return [(size, blocks, verdict, site.split()[0]) for size, _, blocks, verdict, _, site in cells]


def test_a_leak_is_a_staircase_of_equal_steps(page):
    outline = page.locator("#chart .stripe[data-name=retained]").get_attribute("d")
    levels = sorted({round(float(y), 3) for y in re.findall(r",([\d.]+)", outline)})
    steps = [lower - upper for upper, lower in pairwise(levels)]
    assert steps == pytest.approx([steps[0]] * 5, abs=0.01)
    assert steps[0] > 10


def test_folds_the_peak_and_the_forecast_are_marked(page, leak):
    expect(page.locator("#chart [data-name=folds] .span")).to_have_count(5)
    expect(page.locator("#chart .peak")).to_have_text("peak 46.0 MiB")
    fold = leak.report.process["devices"]["cuda:0"]["forecast"]["oom_fold"]
    expect(page.locator("#chart .forecast")).to_have_text(f"forecast: full in fold {fold}")


def test_a_click_shows_what_was_live_then(page):
    page.mouse.click(*place_of(page, 2, 0.66))
    expect(page.locator("#live h3")).to_have_text(re.compile(r"38.0 MiB live at .* s, in fold 2"))
    assert [row[:3] for row in rows(page)] == [
        ("16.0 MiB", "1", "working"),
        ("12.0 MiB", "3", "retained"),
        ("10.0 MiB", "1", "older"),
    ]
    expect(page.locator("#flame .flame button").first).to_contain_text("38.0 MiB")
    page.get_by_role("button", name="Close").click()
    expect(page.locator("#live")).to_be_hidden()


def test_dragging_zooms_and_a_click_then_finds_the_same_moment(page):
    whole = ticks(page)
    page.mouse.move(*place_of(page, 3, 0.1))
    page.mouse.down()
    page.mouse.move(*place_of(page, 3, 0.99), steps=3)
    page.mouse.up()
    expect(page.locator("#chart")).to_have_attribute("data-zoomed", "true")
    expect(page.locator("#live")).to_be_hidden()
    assert ticks(page) == ["11", "12", "13"]
    box = page.locator("#chart").bounding_box()
    page.mouse.click(box["x"] + box["width"] * 0.6, box["y"] + 200)
    expect(page.locator("#live h3")).to_contain_text("42.0 MiB live")
    page.get_by_role("button", name="Show the whole run").click()
    assert ticks(page) == whole


def test_the_wheel_scrolls_the_page_until_the_chart_is_chosen(page):
    chart = page.locator("#chart")
    page.mouse.move(*place_of(page, 2))
    page.mouse.wheel(0, 40)
    page.wait_for_function("() => scrollY > 0")
    expect(chart).to_have_attribute("data-zoomed", "false")
    chart.click()
    page.mouse.wheel(0, -300)
    expect(chart).to_have_attribute("data-zoomed", "true")


def test_the_keyboard_moves_and_zooms(page):
    chart = page.locator("#chart")
    chart.focus()
    for key, live in [
        ("p", "46.0"),
        ("ArrowLeft", "30.0"),
        ("Home", "10.0"),
        ("ArrowRight", "14.0"),
        ("ArrowRight", "30.0"),
        ("]", "14.0"),
        ("]", "18.0"),
        ("End", "30.0"),
        ("[", "26.0"),
    ]:
        page.keyboard.press(key)
        expect(page.locator("#live h3")).to_contain_text(f"{live} MiB live")
    for key, is_zoomed in ("+", "true"), ("-", "false"), ("+", "true"), ("0", "false"):
        page.keyboard.press(key)
        expect(chart).to_have_attribute("data-zoomed", is_zoomed)
    page.keyboard.press("Escape")
    expect(page.locator("#live")).to_be_hidden()


def test_stripes_are_by_verdict_or_by_owner_and_can_be_hidden(page):
    def stripes():
        return [one.get_attribute("data-name") for one in page.locator("#chart .stripe").all()]

    assert stripes() == ["retained", "older", "working"]
    page.locator("#timeline .legend").get_by_role("button", name="working").click()
    assert stripes() == ["retained", "older"]
    expect(page.locator("#chart .peak")).to_have_text("peak 46.0 MiB, 16.0 MiB of it hidden")
    page.get_by_role("button", name="By owner").click()
    assert stripes()
    assert all(name.startswith("script.py:") for name in stripes())


def test_a_small_leak_is_not_lost_under_what_never_changes(view):
    run = on_stand_in(LEAK.replace("allocate(10)", "allocate(500)"))
    page = view("report", run.folder)
    expect(page.locator("#chart .stripe[data-name=older]")).to_have_count(0)
    page.get_by_role("button", name="older 500.0 MiB, hidden").click()
    expect(page.locator("#chart .peak")).to_have_text("peak 536.0 MiB")


def test_a_thinned_stretch_is_marked_and_keeps_its_peaks(view):
    run = track(stand_in_job(folds=3, leak=2, churn=20_000), options=["--max-log", "256k"])
    page = view("report", run.folder)
    expect(page.locator("#chart .thinned")).to_contain_text("thinned")
    expect(page.locator("#chart .peak")).to_have_text("peak 15.0 MiB")
    expect(page.get_by_role("button", name="Events")).to_have_count(0)
    page.mouse.click(*place_of(page, 0))
    expect(page.locator("#live h3")).to_contain_text("11.0 MiB live")
    expect(page.locator("#live")).to_contain_text("Of 9.0 MiB of it, the recording keeps only")
    assert [row[:2] for row in rows(page)] == [("2.0 MiB", "1")]


def test_a_run_with_more_events_than_the_page_keeps_has_its_exact_peak(view):
    run = on_stand_in(
        """
        use(0)
        for i in range(70_000):
            free(allocate(77 if i == 43_210 else 1 + i % 3))
        """
    )
    page = view("report", run.folder)
    expect(page.locator("#chart .peak")).to_have_text("peak 77.0 MiB")
    page.locator("#chart").press("p")
    assert [row[:2] for row in rows(page)] == [("77.0 MiB", "1")]
    expect(page.locator("#live")).not_to_contain_text("nearest")


def test_a_snapshot_is_marked_in_the_log_beside_it(view, leak):
    page = view("report", *leak.folder.glob("*/fold-0001.vrt"))
    expect(page.locator("#chart .snapshot")).to_have_text("snapshot")
    page.get_by_role("button", name="In the snapshot").click()
    expect(page.locator("#flame .flame button").first).to_contain_text("18.0 MiB")


def test_without_its_events_a_run_is_drawn_from_its_snapshot(view, tmp_path):
    folder = shutil.copytree(ROOT / "tests/fixtures/kfold_py", tmp_path / "run")
    (log,) = folder.glob("*/events.vrt")
    log.unlink()
    page = view("report", folder)
    expect(page.locator("#chart .thinned")).to_contain_text("from a snapshot")
    expect(page.locator("#chart .peak")).to_have_text("peak 224.5 MiB")
