import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.conftest import skip_outside_ci

expect.set_options(timeout=60_000)


@pytest.fixture(scope="package")
def chromium_path():
    names = ("chromium", "chromium-browser", "google-chrome")
    path = next(filter(None, map(shutil.which, names)), None)
    if path is None:
        skip_outside_ci("Chromium is not on the PATH")
    return path


@pytest.fixture(scope="package")
def browser(chromium_path):
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium_path)


@pytest.fixture
def page(browser):
    """A driver-station-sized page. A script error or a non-loopback request fails the test."""
    script_errors, urls = [], []
    with browser.new_context(viewport={"width": 1366, "height": 650}) as context:
        context.set_default_timeout(60_000)
        context.on("weberror", lambda web_error: script_errors.append(web_error.error))
        context.on("request", lambda request: urls.append(request.url))
        yield context.new_page()
    assert not script_errors
    assert all(url.startswith(("http://127.0.0.1:", "data:")) for url in urls)
