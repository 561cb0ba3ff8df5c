"""Opening a workspace in the console, in headless Chromium, with a long history and a short one."""

import shutil
from collections.abc import Iterator
from pathlib import Path

from playwright.sync_api import Page, sync_playwright

import workstead
from benchmarks.harness import Row, check, compare
from benchmarks.serving import serving

FEW, MANY = 100, 10_000
# Looked for on every frame, where Playwright's own waits would back off.
_IS_SHOWN = "() => document.querySelector('.code .added')"


def rows(scratch: Path) -> Iterator[Row]:
    for steps in (FEW, MANY):
        with workstead.open(f"bench/w{steps}", home=scratch / "home") as ws:
            for number in range(1, steps + 1):
                ws.run("ls | head -n 3" if number % 2 else f"echo {number} | tee file{number // 2 % 500}")
    with serving(scratch / "home") as server, sync_playwright() as playwright:
        flags = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--no-proxy-server"]
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags)
        page = browser.new_page(base_url=f"http://127.0.0.1:{server.port}")
        page.goto("/")
        page.get_by_label("Token").fill(server.token)
        page.keyboard.press("Enter")
        page.get_by_role("link", name=f"bench/w{MANY}").wait_for()
        for name, first in (("from a link", "about:blank"), ("from the list", "/#/")):
            yield compare(
                f"Open {MANY:,} steps in the console, {name}",
                lambda: _open(page, MANY),
                f"{FEW} steps",
                lambda: _open(page, FEW),
                at_most=2,
                rounds=30,
                prepare=lambda first=first: (page.goto(first), page.wait_for_timeout(100)),
            )


def _open(page: Page, steps: int) -> None:
    """Until the newest step's diff is there, which comes last."""
    page.goto(f"/#/bench/w{steps}", wait_until="commit")
    check(page.wait_for_function(_IS_SHOWN).evaluate("row => row.lastChild.textContent"), str(steps))
