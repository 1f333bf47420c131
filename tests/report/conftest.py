import os
import shutil
import sys

import pytest

QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


# Not for the whole session: playwright's event loop would stay running under other tests.
@pytest.fixture(scope="module")
def browser():
    found = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if found is None:
        is_required = os.environ.get("CI") and sys.platform == "linux"
        (pytest.fail if is_required else pytest.skip)("no Chromium on PATH to test the page in")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=found, args=QUIET)


@pytest.fixture(scope="module")
def tab(browser):
    return browser.new_page(offline=True)


@pytest.fixture
def visit(tab):
    """Opens a file, and fails the test if the page raises, logs or asks for anything else."""
    trouble = []
    listeners = {
        "pageerror": lambda error: trouble.append(str(error)),
        "console": lambda message: trouble.append(message.text),
        "request": lambda request: request.is_navigation_request() or trouble.append(request.url),
    }
    for event, listener in listeners.items():
        tab.on(event, listener)

    def visit(path, fragment="", scheme="light"):
        tab.emulate_media(color_scheme=scheme)
        tab.goto(path.as_uri() + fragment)
        return tab

    yield visit
    for event, listener in listeners.items():
        tab.remove_listener(event, listener)
    assert not trouble
