"""Rewrite docs/console.png from a scripted session on a real server: `python -m scripts.screenshot`."""

import shutil
import tempfile
import time
from pathlib import Path

from playwright.sync_api import sync_playwright

import workstead
from benchmarks.serving import serving

PRICES = '''"""Prices, in cents."""

TAX_PERCENT = 20


def total(items, discount=0):
    subtotal = sum(price * count for price, count in items)
    return subtotal * (100 + TAX_PERCENT) // 100 - discount
'''
TEST = """import unittest

from shop.prices import total


class Totals(unittest.TestCase):
    def test_discount_comes_before_tax(self):
        self.assertEqual(total([(500, 2)], discount=100), 1080)
"""
FIX = "sed -i '$s/ - discount//; $s/subtotal/(subtotal - discount)/' shop/prices.py; python3 -Bm unittest 2>&1"


def fix_a_bug(ws: workstead.Workspace) -> None:
    ws.fs.write_text("shop/prices.py", PRICES)
    ws.fs.write_text("test_prices.py", TEST)
    ws.history.snapshot("before")
    for command in ("grep -rn discount shop", "python3 -Bm unittest", "curl -sS https://docs.example.com/tax"):
        ws.run(command)
        time.sleep(2)
    ws.history.undo(ws.run("rm test_prices.py").id)
    ws.run("cat -n shop/prices.py")
    ws.run(FIX)


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch, serving(Path(scratch, "home")) as server:
        url = f"http://127.0.0.1:{server.port}"
        with workstead.connect(url, server.token).open("acme/bug-17", actor="agent-7") as ws:
            fix_a_bug(ws)
        with sync_playwright() as playwright:
            flags = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--no-proxy-server"]
            browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags)
            page = browser.new_page(viewport={"width": 1280, "height": 800}, device_scale_factor=1.5)
            page.goto(f"{url}/#/acme/bug-17")
            page.get_by_label("Token").fill(server.token)
            page.keyboard.press("Enter")
            page.locator(".code").wait_for()
            page.screenshot(path=Path(__file__).parent.parent / "docs/console.png")


if __name__ == "__main__":
    main()
