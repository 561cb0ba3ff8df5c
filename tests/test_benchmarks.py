"""The benchmarks' page of figures, and how they fill it. Nothing is timed here."""

import importlib
import pkgutil
import re
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

sys.path.append(str(Path(__file__).parents[1]))

from benchmarks import page, topics
from benchmarks.harness import Row
from benchmarks.running import run

TOPICS = [module.name for module in pkgutil.iter_modules(topics.__path__)]


@pytest.fixture
def copy(tmp_path):
    (copy := tmp_path / "benchmarks.md").write_text(page.PAGE.read_text())
    return copy


def test_every_topic_has_its_figures_and_its_method_on_the_page():
    text = page.PAGE.read_text()
    for topic in TOPICS:
        page.places(text.split("\n"), topic)
    assert set(re.findall(r"(?m)\| `(\w+)` \|$", text)) == set(TOPICS)
    assert re.findall(r"(?m)^\| `(\w+)` \|", text.partition("## Method")[2]) == TOPICS


def test_every_topic_still_finds_the_names_that_it_imports():
    assert all(importlib.import_module(f"benchmarks.topics.{topic}").rows for topic in TOPICS)


def test_a_topic_that_fails_loses_no_others_rows(copy):
    def measure(topic):
        if topic == "git":
            assert "| New |" in copy.read_text()  # the one before is written already
            raise SystemExit("No network")
        return [Row("New", 3, "ms", 2 if topic == "kernel" else 3)]

    def others():
        return [line for line in copy.read_text().split("\n") if not line.endswith(("`audit` |", "`kernel` |"))]

    before = others()
    faults = run(["audit", "git", "kernel"], lambda topic, rows: page.write(topic, rows, copy), measure)
    assert faults == ["git failed, and has no new figures. Its error is above.", "kernel missed a target: New"]
    assert others() == before
    assert "| New | 3 ms |  |  |  | <= 3 ms | `audit` |" in copy.read_text()
    assert "| New | 3 ms |  |  |  | <= 2 ms **MISSED** | `kernel` |" in copy.read_text()


@pytest.mark.parametrize("theirs", [0.01, 1, 3, 5000])
def test_the_race_is_drawn_within_its_chart(theirs, copy, tmp_path):
    page.write("race", [Row("`a` < b", 1, "ms", 1 / 2, theirs, "Peer", True)], copy, chart := tmp_path / "chart.svg")
    svg = ElementTree.parse(chart).getroot()
    assert {"a < b", f"{theirs:.1f}x"} <= set(svg.itertext())
    for box in svg.findall("{*}rect"):
        assert 0 <= float(box.get("x")) <= float(box.get("x")) + float(box.get("width")) <= float(svg.get("width"))
