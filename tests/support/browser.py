"""Opens the HTML report in headless Chromium."""

import shutil
from pathlib import Path

BROWSERS = ("chromium", "chromium-browser", "google-chrome")
IS_READY = "main[aria-busy=false]"


def find_browser() -> str | None:
    return next(filter(None, map(shutil.which, BROWSERS)), None)


def watch(page, file: Path) -> list[str]:
    """A list that gets all that the page logs, throws, asks in a dialog or fetches."""
    faults: list[str] = []
    page.on("console", lambda message: faults.append(message.text))
    page.on("pageerror", lambda error: faults.append(str(error.stack)))
    page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
    page.on("request", lambda sent: sent.url == file.as_uri() or faults.append(sent.url))
    return faults
