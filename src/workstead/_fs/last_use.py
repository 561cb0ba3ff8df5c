"""When a workspace with background processes was last used, by whichever process."""

import os
import time
from pathlib import Path

LEFT_RUNNING = "left-running"  # a folder that exists once a process has outlived its run. Its time is the clock
_PAUSE_SECONDS = 0.05
_last: tuple[Path | None, float] = (None, 0.0)


def note_use(folder: Path) -> None:
    """Cheap enough for every file call, and every piece of a port's traffic."""
    global _last
    now = time.monotonic()
    if _last[0] is folder and now - _last[1] < _PAUSE_SECONDS:
        return
    _last = (folder, now)
    try:
        os.utime(f"{folder}/{LEFT_RUNNING}")
    except OSError:
        return


def seconds_unused(folder: Path) -> float:
    try:
        return max(0.0, time.time() - (folder / LEFT_RUNNING).stat().st_mtime)
    except OSError:
        return float("inf")
