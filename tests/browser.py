"""The system's Chromium, headless. Import `browser` and `page` into a test module or a conftest."""

import shutil

import pytest
from playwright.sync_api import sync_playwright

# Names under .test lead to loopback, as those under .localhost do. No other name resolves, so nothing leaves.
_FLAGS = [
    "--host-resolver-rules=MAP *.test 127.0.0.1, MAP *.localhost 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--no-proxy-server",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
]


@pytest.fixture(scope="module")
def browser():
    """For one module only: while Playwright lives, its event loop keeps `asyncio.run` from this thread."""
    program = shutil.which("chromium")
    assert program, "Install chromium: `sh scripts/install-system.sh test`."
    with sync_playwright() as playwright:
        launched = playwright.chromium.launch(executable_path=program, args=_FLAGS)
        yield launched
        launched.close()


@pytest.fixture
def page(browser):
    """In a profile of its own. `page.context.new_page()` opens another tab of it."""
    context = browser.new_context()
    context.set_default_timeout(30_000)
    yield context.new_page()
    context.close()
