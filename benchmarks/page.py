"""Write a topic's rows into the manual's page of figures."""

from collections.abc import Sequence
from pathlib import Path

from benchmarks.chart import draw
from benchmarks.harness import Row, cells

PAGE = Path(__file__).parents[1] / "docs/benchmarks.md"
CHART = PAGE.with_name("race.svg")


def places(lines: Sequence[str], topic: str) -> slice:
    """Each row of figures names its topic in its last cell, so the page needs no markers."""
    found = [number for number, line in enumerate(lines) if line.endswith(f"| `{topic}` |")]
    if not found or found[-1] - found[0] >= len(found):
        raise SystemExit(f"{PAGE} must have one run of rows that end in | `{topic}` |. Put one where they belong.")
    return slice(found[0], found[-1] + 1)


def write(topic: str, rows: Sequence[Row], page: Path = PAGE, chart: Path = CHART) -> None:
    lines = page.read_text().split("\n")
    lines[places(lines, topic)] = [f"| {' | '.join(cells(row))} | `{topic}` |" for row in rows]
    page.write_text("\n".join(lines))
    if topic == "race":
        chart.write_text(draw(rows))
