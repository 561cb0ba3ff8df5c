"""Say why a cell ended early, as Python would for a script."""

from __future__ import annotations

import os
import signal
import sys
import traceback
from contextlib import suppress

_OURS = os.path.dirname(__file__) + "/"


def report(error: BaseException) -> int:
    """Returns the exit code."""
    if isinstance(error, SystemExit) and (error.code is None or isinstance(error.code, int)):
        return (error.code or 0) & 0xFF
    try:
        text = f"{error.code}\n" if isinstance(error, SystemExit) else _formatted(error)
    except Exception:
        text = f"{type(error).__name__}\n"
    for stream in (sys.stdout, sys.stderr):
        with suppress(Exception):
            stream.flush()
    with suppress(OSError), open(2, "wb", closefd=False) as stderr:  # the cell may have replaced `sys.stderr`
        stderr.write(text.encode(errors="backslashreplace"))
    return 128 + signal.SIGINT if isinstance(error, KeyboardInterrupt) else 1


def _formatted(error: BaseException) -> str:
    whole = traceback.TracebackException.from_exception(error)
    waiting = [whole]
    while waiting:
        part = waiting.pop()
        part.stack[:] = [frame for frame in part.stack if not frame.filename.startswith(_OURS)]
        waiting += filter(None, [part.__cause__, part.__context__, *(getattr(part, "exceptions", None) or ())])
    return "".join(whole.format())
