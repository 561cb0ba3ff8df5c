"""What a difference from the container's answer means."""

import re
from typing import Literal

from workstead._runtime.result import Result

Verdict = Literal["same", "order", "varies", "unknown", "differs"]

_VISITS_FOLDERS = re.compile(r"\bfind\b|\bgrep\b.*\s(-\w*[rR]|--(dereference-)?recursive)")
_SORTS = re.compile(r"\bsort\b")
_NOT_FOUND = 127


def verdict_on(command: str, result: Result, expected: Result, differences: list[str], in_company: bool) -> Verdict:
    """`in_company` is whether background processes were running, which write at times of their own."""
    if expected.status in ("timed_out", "lost", "cancelled"):
        return "unknown"
    if not differences:
        return "unknown" if expected.truncated else "same"
    if result.backend == expected.backend:  # real Linux has disagreed with itself
        return "varies"
    if in_company and result.exit_code != _NOT_FOUND:
        return "unknown"
    if differences == ["stdout"] and _VISITS_FOLDERS.search(command) and not _SORTS.search(command):
        own, wanted = (sorted(each.stdout_bytes.splitlines(keepends=True)) for each in (result, expected))
        if own == wanted:
            return "order"
    return "differs"
