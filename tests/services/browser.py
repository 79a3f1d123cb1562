"""The system's Chromium, driven by Playwright."""

import pytest

from tests.services.programs import require


# Playwright holds an event loop on the main thread, so it must not outlive the tests that use it.
@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    program = require("chromium", "chromium-browser", "google-chrome", install="chromium")
    # No name resolves, which keeps Chromium's own traffic at home and proves pages work offline.
    offline = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost"
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=program, args=[offline])
        yield chromium
        chromium.close()


@pytest.fixture
def page(browser):
    with browser.new_context(viewport={"width": 1280, "height": 900}) as context:
        yield context.new_page()
