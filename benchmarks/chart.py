"""The race as a chart: a bar for each row that has a target, a mark at the target, and a ring for the tuned peer."""

import math
from collections.abc import Sequence
from html import escape

from benchmarks.harness import Row

_WIDTH, _LEFT, _RIGHT, _TOP, _ROW = 760, 240, 60, 76, 28
_TICKS = (0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 50, 100, 200, 500, 1000)
# The chart has its own background, so it reads on any page. A dark setting swaps the colours.
_STYLE = """svg{--paper:#fff;--ink:#1f2328;--grid:#d8dee4;--met:#2f7fd8;--missed:#d9730d}
@media (prefers-color-scheme:dark){svg{--paper:#0d1117;--ink:#e6edf3;--grid:#30363d}}
text{font:13px system-ui,sans-serif;fill:var(--ink)}"""


def draw(rows: Sequence[Row]) -> str:
    """The scale is logarithmic, and bars start at 1x, where the two are equal."""
    bars = [(row, row.baseline / row.measured, 1 / row.target) for row in rows if row.target != math.inf]
    rings = {row.name: row.baseline / row.measured for row in rows if row.target == math.inf}
    values = [1, *rings.values(), *(value for _, better, target in bars for value in (better, target))]
    low = min(values) * 0.9
    high, bottom = max(values) * 1.05, _TOP + _ROW * len(bars)

    def x(value: float) -> float:
        return round(_LEFT + math.log(value / low) / math.log(high / low) * (_WIDTH - _LEFT - _RIGHT), 1)

    title = "Workstead against Cloudflare Computer: longer is better"
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {_WIDTH} {bottom + 32}" width="{_WIDTH}" role="img">',
        f"<title>{title}</title><style>{_STYLE}</style>",
        _box(0, 0, _WIDTH, bottom + 32, "paper"),
        f'<text x="16" y="28" style="font-size:16px;font-weight:600">{title}</text>',
        _box(16, 42, 22, 12, "met") + _text(44, 53, "Target met"),
        _box(130, 42, 22, 12, "missed") + _text(158, 53, "Target missed"),
        _box(266, 39, 3, 18, "ink") + _text(276, 53, "Target"),
        _ring(350, 48) + _text(362, 53, "Against the tuned set-up"),
        _text(_WIDTH - 16, 53, "Logarithmic scale", "end"),
    ]
    for tick in (tick for tick in _TICKS if low <= tick <= high):
        parts.append(
            _box(x(tick), _TOP, 1, bottom - _TOP, "grid") + _text(x(tick), bottom + 18, f"{tick:g}x", "middle")
        )
    for number, (row, better, target) in enumerate(bars):
        y, (start, end) = _TOP + _ROW * number, sorted((x(1), x(better)))
        parts.append(
            _text(_LEFT - 12, y + 18, row.name.replace("`", ""), "end")
            + _box(start, y + 7, round(end - start, 1), 14, "met" if row.met else "missed")
            + _box(x(target) - 1, y + 3, 3, 22, "ink")
            + (_ring(x(rings[row.name]), y + 14) if row.name in rings else "")
            + _text(x(max(1, better, target, rings.get(row.name, 1))) + 10, y + 18, f"{better:.1f}x")
        )
    return "\n".join([*parts, "</svg>\n"])


def _box(x: float, y: float, width: float, height: float, colour: str) -> str:
    return f'<rect x="{x:g}" y="{y:g}" width="{width:g}" height="{height:g}" style="fill:var(--{colour})"/>'


def _ring(x: float, y: float) -> str:
    return f'<circle cx="{x:g}" cy="{y:g}" r="4.5" style="fill:var(--paper);stroke:var(--ink);stroke-width:1.5"/>'


def _text(x: float, y: float, words: str, anchor: str = "start") -> str:
    return f'<text x="{x:g}" y="{y:g}" text-anchor="{anchor}">{escape(words)}</text>'
