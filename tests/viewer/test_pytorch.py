"""PyTorch's own snapshots reach the page too."""

import pytest

from support.torch_snapshots import Allocator, churn, save, snapshot, stack
from support.tracking import MIB, Report

expect = pytest.importorskip("playwright.sync_api").expect


def mib(size):
    return f"{size / MIB:.1f} MiB"


@pytest.mark.parametrize("layout", ["2.1", "2.14"])
@pytest.mark.parametrize("expandable", [False, True])
def test_the_charts_agree_with_the_report(view, layout, expandable):
    file = save(snapshot(churn(Allocator(expandable=expandable), 1), layout=layout), packed=True)
    truth = Report("report", file).process["pytorch_snapshot"]["devices"]["cuda:0"]
    page = view("report", file)
    expect(page.locator("#chart .peak")).to_have_text(
        f"peak {mib(truth['timeline']['peak_bytes'])}"
    )
    expect(page.locator("#ledger")).to_contain_text(f"fragmentation{mib(truth['fragmentation'])}")
    expect(page.locator("#segments")).to_contain_text(f"{mib(truth['fragmentation'])} free in")
    expect(page.locator("#answer")).to_contain_text("vramtrace run")
    page.locator("#chart").press("p")
    moment = "event" if layout == "2.1" else " s"
    expect(page.locator("#live h3")).to_contain_text(moment)


def test_one_with_no_trace_has_its_stacks_and_segments(view):
    card = Allocator()
    card.alloc(30 * MIB, stack("train.py:8:build"))
    page = view("report", save(snapshot(card, layout="1.13")))
    expect(page.locator("h1")).to_have_text("cuda:0 holds 30.0 MiB in this snapshot.")
    expect(page.locator("#chart")).to_have_count(0)
    expect(page.locator(".flame")).to_contain_text("train.py:8")
    expect(page.locator(".segment")).to_have_count(1)


def test_a_diff_blames_the_line_and_counts_what_has_no_stack(view):
    card = Allocator()
    card.alloc(20 * MIB, stack("train.py:3:load"))
    before = save(snapshot(card))
    card.alloc(12 * MIB, stack("train.py:8:build"))
    card.alloc(14 * MIB)
    page = view("diff", before, save(snapshot(card)))
    expect(page.locator("#answer .lead")).to_have_text(
        "12.0 MiB was made under train.py:8 build. 14.0 MiB has no stack."
    )
    expect(page.locator(".flame button").first).to_contain_text("26.0 MiB")
    expect(page.locator(".flame")).not_to_contain_text("train.py:3")


def test_a_failure_is_marked(view):
    card = churn(Allocator(), 2)
    card.oom(4096 * MIB, 10 * MIB, stack("train.py:20:fit"))
    page = view("report", save(snapshot(card)))
    expect(page.locator("h1")).to_contain_text("cuda:0 ran out of memory")
    expect(page.locator("#chart .oom")).to_have_text("out of memory, asking for 4.0 GiB")
    expect(page.locator("#failure")).to_contain_text("train.py:20")
