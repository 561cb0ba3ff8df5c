"""Time two things side by side, and lay the results out as a table."""

import math
import statistics
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

Action = Callable[[], object]


class Row(NamedTuple):
    name: str
    measured: float
    unit: str
    target: float  # the most that passes: a ratio if there is a baseline, else in `unit`
    baseline: float | None = None
    baseline_name: str = ""

    @property
    def met(self) -> bool:
        return self.measured <= self.target * (1 if self.baseline is None else self.baseline)


def compare(
    name: str,
    ours: Action,
    baseline_name: str,
    baseline: Action,
    *,
    at_most: float,
    rounds: int,
    prepare: Action = lambda: None,
) -> Row:
    """The medians of `rounds` calls of each, after one to warm up. `prepare` runs before every call, untimed."""
    samples: list[tuple[Action, list[float]]] = [(ours, []), (baseline, [])]
    for number in range(rounds + 1):
        # Taking turns to go first spreads any drift in the machine's speed over both.
        for action, times in reversed(samples) if number % 2 else samples:
            prepare()
            started = time.perf_counter()
            action()
            times.append((time.perf_counter() - started) * 1000)
    our_median, baseline_median = (statistics.median(times[1:]) for _, times in samples)
    return Row(name, our_median, "ms", at_most, baseline_median, baseline_name)


def check(found: object, expected: object) -> None:
    """A wrong answer has no time worth reporting."""
    if found != expected:
        raise AssertionError(f"The benchmark expected {expected!r}, but found {found!r}.")


def table(rows: Sequence[Row]) -> str:
    """Markdown that also lines up in a terminal."""
    header = ["Benchmark", "Workstead", "Against", "Baseline", "Ratio", "Target", "Result"]
    body = [_cells(row) for row in rows]
    widths = [max(map(len, column)) for column in zip(header, *body, strict=True)]
    lines = [header, ["-" * width for width in widths], *body]
    return "\n".join(f"| {' | '.join(map(str.ljust, cells, widths))} |" for cells in lines)


def _cells(row: Row) -> list[str]:
    if row.baseline is None:
        against = ["", "", "", f"<= {row.target:g} {row.unit}"]
    else:
        ratio = row.measured / row.baseline
        against = [row.baseline_name, _amount(row.baseline, row.unit), f"{ratio:.2f}x", f"<= {row.target:g}x"]
    verdict = ["none", ""] if row.target == math.inf else [against[-1], "met" if row.met else "MISSED"]
    return [row.name, _amount(row.measured, row.unit), *against[:-1], *verdict]


def _amount(value: float, unit: str) -> str:
    return f"{value:.3g} {unit}" if value < 100 else f"{value:,.0f} {unit}"
