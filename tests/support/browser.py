"""Opens the HTML report in headless Chromium."""

from __future__ import annotations

import shutil
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from playwright.sync_api import Dialog, Page, Request

BROWSERS = ("chromium", "chromium-browser", "google-chrome")
IS_READY = "main[aria-busy=false]"


def find_browser() -> str | None:
    return next(filter(None, map(shutil.which, BROWSERS)), None)


def watch(page: Page, file: Path) -> list[str]:
    """A list that gets all that the page logs, throws, asks in a dialog or fetches."""
    faults: list[str] = []

    def note_dialog(dialog: Dialog) -> None:
        faults.append(dialog.message)
        dialog.dismiss()

    def note_request(request: Request) -> None:
        if request.url != file.as_uri():
            faults.append(request.url)

    page.on("console", lambda message: faults.append(message.text))
    page.on("pageerror", lambda error: faults.append(str(error.stack)))
    page.on("dialog", note_dialog)
    page.on("request", note_request)
    return faults
