"""`view("report", folder)` opens that page. A test fails if a page logs, throws or fetches."""

import pytest

from support.browser import IS_READY, find_browser, watch
from support.tracking import new_folder, vramtrace

PATIENCE_MS = 60_000  # Only so that a hang fails.


@pytest.fixture(scope="module")
def browser():
    api = pytest.importorskip("playwright.sync_api")
    if not find_browser():
        pytest.skip("no Chromium")
    api.expect.set_options(timeout=PATIENCE_MS // 4)
    with api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=find_browser())


@pytest.fixture
def view(browser):
    opened = []

    def view(*arguments, status=0, width=1280, **options):
        file = new_folder() / "page.html"
        done = vramtrace(*arguments, "--html", file)
        assert (done.returncode, done.stdout) == (status, ""), done.stderr
        page = browser.new_page(viewport={"width": width, "height": 900}, **options)
        page.set_default_timeout(PATIENCE_MS)
        opened.append((page, watch(page, file)))
        page.goto(file.as_uri())
        if options.get("java_script_enabled", True):
            page.wait_for_selector(IS_READY)
        return page

    yield view
    for page, faults in opened:
        page.close()
        assert faults == []
