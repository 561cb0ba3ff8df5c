"""Time two things side by side, and lay the results out as a table."""

import math
import re
import statistics
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

Action = Callable[[], object]


class Row(NamedTuple):
    name: str
    measured: float
    unit: str
    target: float  # the most that passes: a ratio if there is a baseline, else in `unit`
    baseline: float | None = None
    baseline_name: str = ""
    as_times_better: bool = False  # show the ratio and its target upside down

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
    prepare: Action | tuple[Action, Action] = lambda: None,
) -> Row:
    """The medians of `rounds` calls of each, after one to warm up.

    `prepare` runs before every call, untimed. It may be a pair: one for ours, and one for the baseline.
    """
    before_ours, before_baseline = prepare if isinstance(prepare, tuple) else (prepare, prepare)
    samples: list[tuple[Action, Action, list[float]]] = [(before_ours, ours, []), (before_baseline, baseline, [])]
    for number in range(rounds + 1):
        # Taking turns to go first spreads any drift in the machine's speed over both.
        for before, action, times in reversed(samples) if number % 2 else samples:
            before()
            started = time.perf_counter()
            action()
            times.append((time.perf_counter() - started) * 1000)
    our_median, baseline_median = (statistics.median(times[1:]) for *_, times in samples)
    return Row(name, our_median, "ms", at_most, baseline_median, baseline_name)


def check(found: object, expected: object) -> None:
    """A wrong answer has no time worth reporting."""
    if found != expected:
        raise AssertionError(f"The benchmark expected {expected!r}, but found {found!r}.")


def peak_megabytes() -> float:
    """Of this process. Not from getrusage, whose peak a child inherits from its parent."""
    [kibibytes] = re.findall(r"VmHWM:\s+(\d+) kB", Path("/proc/self/status").read_text())
    return int(kibibytes) * 1024 / 1e6


def table(rows: Sequence[Row]) -> str:
    """Markdown that also lines up in a terminal."""
    header = ["Benchmark", "Workstead", "Against", "Baseline", "Ratio", "Target"]
    body = [cells(row) for row in rows]
    widths = [max(map(len, column)) for column in zip(header, *body, strict=True)]
    lines = [header, ["-" * width for width in widths], *body]
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)


def cells(row: Row) -> list[str]:
    if row.baseline is None:
        baseline, ratio, target = "", "", f"<= {row.target:g} {row.unit}"
    elif row.as_times_better:
        baseline = _amount(row.baseline, row.unit)
        ratio, target = f"{row.baseline / row.measured:.2f}x as good", f">= {1 / row.target:g}x"
    else:
        baseline = _amount(row.baseline, row.unit)
        ratio, target = f"{row.measured / row.baseline:.2f}x", f"<= {row.target:g}x"
    verdict = "" if row.target == math.inf else target if row.met else f"{target} **MISSED**"
    return [row.name, _amount(row.measured, row.unit), row.baseline_name, baseline, ratio, verdict]


def _amount(value: float, unit: str) -> str:
    return f"{value:.3g} {unit}" if value < 100 else f"{value:,.0f} {unit}"
