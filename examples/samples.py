"""Made-up inputs, so that the agent examples run with no arguments and no internet."""

import json
import random
import subprocess
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

BUG = "`total([20, 30])` gives 55, and should give 50: shipping is free from 50 up."

SHOP = '''\
def total(prices):
    """Shipping costs 5, and is free from 50 up."""
    subtotal = sum(prices)
    return subtotal if subtotal > 50 else subtotal + 5
'''
SHOP_TESTS = """\
from unittest import TestCase

from shop import total


class Totals(TestCase):
    def test_a_small_order_pays_for_shipping(self):
        self.assertEqual(total([10]), 15)
"""
RECIPE = {
    "@type": "Recipe",
    "name": "Crêpes with lemon and sugar",
    "recipeYield": "Makes 8",
    "recipeIngredient": ["125 g plain flour", "2 eggs", "300 ml milk", "¼ tsp salt", "30 g butter", "1 lemon", "Sugar"],
    "recipeInstructions": [
        "Whisk the flour, salt and eggs with half of the milk until smooth, then whisk in the rest.",
        "Melt the butter, and stir half of it in. Leave the batter for 20 minutes.",
        "Brush a hot pan with butter. Pour in a small ladleful, and tilt the pan to spread it thin.",
        "Cook for a minute, until the edge lifts. Turn it, and cook for 30 seconds more.",
        "Sprinkle with sugar and lemon juice, and fold into quarters.",
    ],
}


class QuietHandler(SimpleHTTPRequestHandler):
    def log_message(self, *arguments: object) -> None:
        pass


@contextmanager
def site(address: str) -> Iterator[tuple[Path, str]]:
    """An empty folder, and its URL. Inside the container 127.0.0.1 is the container, so sites take other addresses."""
    with (
        tempfile.TemporaryDirectory() as folder,
        ThreadingHTTPServer((address, 0), partial(QuietHandler, directory=folder)) as server,
    ):
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield Path(folder), f"http://{address}:{server.server_port}"
        finally:
            server.shutdown()


@contextmanager
def repository(unless: str | None = None) -> Iterator[str]:
    if unless:
        yield unless
        return
    with site("127.0.0.2") as (folder, url):
        (folder / "shop.py").write_text(SHOP)
        (folder / "test_shop.py").write_text(SHOP_TESTS)
        for command in ("init -q", "add .", "commit -qm Totals", "update-server-info"):
            author = ["-c", "user.name=Dev", "-c", "user.email=dev@example.com", "-c", "commit.gpgsign=false"]
            subprocess.run(["git", *author, *command.split()], cwd=folder, check=True)
        (folder / ".git").rename(folder / "shop.git")
        yield f"{url}/shop.git"


@contextmanager
def recipe_page(unless: str | None = None) -> Iterator[str]:
    """Its photo is on a second site, which is up, and which the workspace is not allowed."""
    if unless:
        yield unless
        return
    with site("127.0.0.2") as (folder, url), site("127.0.0.3") as (photos, elsewhere):
        (photos / "photo.svg").write_text('<svg xmlns="http://www.w3.org/2000/svg"/>')
        data = json.dumps(RECIPE | {"image": f"{elsewhere}/photo.svg"}, ensure_ascii=False)
        page = f'<!doctype html><meta charset="utf-8">\n<script type="application/ld+json">{data}</script>\n'
        (folder / "crepes.html").write_text(page, encoding="utf-8")
        yield f"{url}/crepes.html"


def sales() -> str:
    chance = random.Random(7)
    trends = {"North": (420, 4), "South": (510, -9), "West": (260, 31)}
    rows = [
        f"2026-{month:02}-{day:02},{region},{start + growth * month + chance.randint(-40, 40)}"
        for month in range(1, 13)
        for day in (7, 14, 21, 28)
        for region, (start, growth) in trends.items()
    ]
    return "\n".join(["date,region,revenue", *rows, ""])
