"""The answer, the findings, the flame graph, the models, the segments and the search."""

import pytest

from support.paths import ROOT
from support.stand_in import on_stand_in
from support.tracking import Report

expect = pytest.importorskip("playwright.sync_api").expect

KFOLD = ROOT / "tests/fixtures/kfold_py"


def test_the_answer_is_the_text_reports_first_line(view):
    page = view("report", KFOLD)
    expect(page.locator("h1")).to_have_text(Report("report", KFOLD).text.splitlines()[0])
    expect(page.locator("#answer .fix")).to_contain_text(".detach()")
    expect(page.locator("#answer .tile").first).to_have_text("retained25.3 MiB+5.1 MiB a fold")


def test_a_clean_run_says_so_and_its_ledger_adds_up(view):
    run = on_stand_in(
        """
        use(0)
        table = allocate(300)
        def train_fold():
            free(allocate(8))
        for _ in range(3):
            train_fold()
        """,
        FAKE_CARD_MIB=1000,
    )
    page = view("report", run.folder)
    expect(page.locator("h1")).to_contain_text("No leak.")
    expect(page.locator("#answer .sign")).to_have_text("✓")
    expect(page.locator("#findings, #answer .fix, #chart .forecast")).to_have_count(0)
    expect(page.locator("#ledger figcaption")).to_contain_text("400.0 MiB of 1000.0 MiB in use")
    widths = [part.get_attribute("width") for part in page.locator("#ledger .bar rect").all()]
    assert sorted(float(width[:-1]) for width in widths) == pytest.approx([10, 30, 60])


def test_a_path_is_drawn_with_its_cut_its_source_and_its_fix(view):
    (truth,) = Report("report", KFOLD).findings("cuda:0")
    card = view("report", KFOLD).locator(".finding").first
    assert card.locator(".chain .edge code").all_inner_texts() == truth["holders"][0]
    assert card.locator(".object").all_inner_texts() == truth["holder_details"][0]["leads_to"]
    expect(card.locator(".cut .edge")).to_have_text("[*]✂ cut here")
    expect(card.locator(".outcome")).to_have_text("The cut frees 25.3 MiB.")
    expect(card.locator(".frames li").first).to_contain_text("net = Net().to(DEVICE)")
    expect(card.locator(".fix span")).to_have_text(truth["fix"])
    card.get_by_text(f"All {len(truth['stack'])} frames").click()
    expect(card.locator("details .frames li")).to_have_count(len(truth["stack"]))


def test_a_cycle_comes_back_to_its_start(view):
    run = on_stand_in(
        """
        import gc
        gc.disable()
        use(0)
        class Trainer:
            pass
        def train_fold():
            trainer = Trainer()
            trainer.hooks = [trainer]
            trainer.weights = allocate(8)
        for _ in range(3):
            train_fold()
        """
    )
    cycle = view("report", run.folder).locator(".finding.is-collectable .chain.cycle")
    first, *_, last = cycle.locator(".object").all_inner_texts()
    assert last == f"back to {first}"
    expect(cycle).to_contain_text("Trainer.hooks")


def test_an_oom_leads_with_its_cause_and_is_marked(view):
    run = on_stand_in(
        """
        import sys
        use(0)
        history = []
        def train_fold():
            history.append(allocate(200) or sys.exit(0))
        while True:
            train_fold()
        """,
        FAKE_CARD_MIB=1000,
    )
    (truth,) = run.report.process["ooms"]
    page = view("report", run.folder)
    expect(page.locator("h1")).to_contain_text(f"ran out of memory in fold {truth['fold']}")
    expect(page.locator("#chart .oom")).to_have_text("out of memory, asking for 200.0 MiB")
    expect(page.locator("#failure tr", has_text="✓ yes")).to_contain_text("leftovers800.0 MiB")
    expect(page.locator("#ledger figcaption")).to_contain_text("900.0 MiB of 1000.0 MiB")
    expect(page.locator(".finding .edge").first).to_have_text("__main__.history")


def test_a_budget_that_ran_out_is_the_whole_bar(view):
    run = on_stand_in("use(0); kept = allocate(300); allocate(200)", "--budget", "500m")
    page = view("report", run.folder)
    expect(page.locator("#ledger figcaption")).to_contain_text("400.0 MiB of the budget of 500.0")
    expect(page.locator("#chart .ceiling")).to_have_text("room for 400.0 MiB")


def test_the_flame_graph_zooms_by_pointer_and_by_keys(view):
    page = view("report", KFOLD)
    page.get_by_role("button", name="Your code").click()
    flame = page.locator(".flame")
    whole = flame.bounding_box()["width"]
    built = flame.get_by_role("button", name="kfold.py:72")
    assert built.bounding_box()["width"] == pytest.approx(whole * 12.6 / 224.5, rel=0.02)
    built.click()
    assert built.bounding_box()["width"] == pytest.approx(whole)
    page.keyboard.press("ArrowDown")
    expect(page.locator("#flame .readout")).to_contain_text(
        "12.6 MiB (6%) retained: weights of Net"
    )
    page.keyboard.press("Escape")
    assert built.bounding_box()["width"] < whole / 10
    few = flame.locator("button").count()
    page.get_by_role("button", name="All frames").click()
    assert flame.locator("button").count() > 3 * few


def test_a_diff_shows_what_grew_and_what_shrank(view):
    run = on_stand_in(
        """
        use(0)
        warm_up = [allocate(2) for _ in range(4)]
        history = []
        def train_fold():
            history.append(allocate(6))
            free(warm_up.pop())
        for _ in range(4):
            train_fold()
        """
    )
    _, second, _, last = sorted(run.folder.glob("*/fold-*.vrt"))
    page = view("diff", second, last)
    expect(page.locator("h1")).to_have_text("cuda:0 holds 12.0 MiB that it did not before.")
    assert page.locator("#chart .snapshot").all_text_contents() == ["before", "after"]
    expect(page.locator(".flame .leaf")).to_contain_text(["retained"])
    expect(page.locator(".flame button").first).to_contain_text("12.0 MiB")
    expect(page.locator("#chart .stripe[data-name=working]")).to_have_count(0)
    page.get_by_role("button", name="Shrank").click()
    expect(page.locator(".flame button").first).to_contain_text("4.0 MiB")


def test_models_are_listed_by_fold_and_role(view):
    table = view("report", KFOLD).locator("#models")
    assert table.locator("thead th").all_text_contents()[2:4] == ["weight", "gradient"]
    assert table.locator("tbody tr").all_inner_texts() == [
        f"Net\t{fold}\t2.5 MiB\t2.5 MiB\t5.1 MiB" for fold in range(5)
    ]


def test_the_map_of_segments_agrees_with_the_report_and_names_what_pins(view):
    page = view("report", KFOLD)
    text = Report("report", KFOLD).text
    assert "24.0 MiB   by torch.cuda.empty_cache()" in text
    expect(page.locator("#segments")).to_contain_text("116.0 MiB in all: 24.0 MiB in empty ones")
    expect(page.locator(".segment")).to_have_count(10)
    expect(page.locator("#segments tbody tr").first).to_contain_text("kfold.py:22")
    page.locator(".segment").first.press("ArrowRight")
    page.keyboard.press("ArrowRight")
    expect(page.locator("#segments .readout")).to_contain_text("The oldest is retained")


def test_search_narrows_every_part(view):
    page = view("report", KFOLD)
    page.keyboard.press("/")
    page.keyboard.type("CUBLAS workspaces")
    expect(page.locator(".finding")).to_have_count(1)
    expect(page.locator("#found a")).to_have_text(
        ["1 finding", "65.0 MiB in the flame graph", "3 segments"]
    )
    expect(page.locator("#models")).to_contain_text("No model matches")
    expect(page.locator(".segment:not(.dimmed)")).to_have_count(3)
    page.fill("#search", "tensor.grad_fn")
    expect(page.locator(".finding h3")).to_have_text("25.3 MiBretainedweights and gradients of Net")
    page.fill("#search", "(no such [name")
    expect(page.locator("#found")).to_have_text("Nothing matches.")
    page.fill("#search", "")
    expect(page.locator(".finding")).to_have_count(3)
    expect(page.locator(".dimmed, .found")).to_have_count(0)
