import os
import shutil
from urllib.parse import urlsplit

import pytest

_NAMES = ("chromium", "chromium-browser", "google-chrome")
# Playwright turns off the background requests that it knows of. This leaves no way for others.
_LOCAL_ONLY = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--disable-quic"]
_NO_GPU = ["--disable-gpu", "--disable-gpu-rasterization"]  # emulating one is slow
LAPTOP = {"width": 1366, "height": 660}  # what a browser leaves of 1366×768
PHONE = {"width": 390, "height": 700}
MLFLOW_FRAME = {"width": 578, "height": 425}  # what MLflow, with its side panel, leaves of that


@pytest.fixture(scope="module")  # not longer: other tests check that no process is left
def browser():
    found = os.environ.get("SWEEPER_TEST_BROWSER") or next(
        filter(None, map(shutil.which, _NAMES)), None
    )
    if found is None:
        pytest.skip("no Chromium is on the PATH, and SWEEPER_TEST_BROWSER names none")
    from playwright.sync_api import sync_playwright

    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=found, args=_LOCAL_ONLY + _NO_GPU) as launched,
    ):
        yield launched


@pytest.fixture
def page(browser, request):
    """With the `errors` that its scripts raised, and the requests that would have gone `outside`.

    SWEEPER_TEST_SCREENSHOTS names a folder for a picture of it at the end.
    """

    def route(it):
        parts = urlsplit(it.request.url)
        if parts.scheme == "file" or parts.hostname == "127.0.0.1":
            it.continue_()
        else:
            page.outside.append(it.request.url)
            it.abort()

    with browser.new_context(viewport=LAPTOP) as context:
        page = context.new_page()
        page.errors, page.outside = [], []
        page.on("pageerror", lambda error: page.errors.append(str(error)))
        context.route("**/*", route)
        page.set_default_timeout(60_000)
        yield page
        if folder := os.environ.get("SWEEPER_TEST_SCREENSHOTS"):
            page.screenshot(path=f"{folder}/{request.node.name}.png", full_page=True)
