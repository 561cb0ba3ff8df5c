"""One line on stderr for each request and event: JSON, or for a terminal, words."""

import logging
import re
import sys
import threading
import time
import traceback
from contextlib import suppress
from contextvars import ContextVar
from functools import lru_cache
from pathlib import Path
from typing import Any, TextIO

from workstead._fs.mounts.urls import without_secrets
from workstead._wire.values import as_json

_LONGEST_TEXT = 16 << 10
_SECRETS = re.compile(r"wst_[0-9a-f]+|(?<=\S)\?[^\s\"']+")  # a token, or a query
_SOURCE_FOLDER = re.compile(r'(?<=File ")[^"]*/(?=[^/"]+/[^/"]+")')

Fields = dict[str, Any]
this_request: ContextVar[Fields | None] = ContextVar("request", default=None)  # its line, as far as it is known


class Lines(logging.Handler):
    def __init__(self, home: Path, secret: str | None, stream: TextIO | None = None) -> None:
        super().__init__()
        self._home = f"{home}/"
        self._secret = secret
        self._stream = stream or sys.stderr
        self._is_for_a_person = self._stream.isatty()

    def take_over(self) -> None:
        """All that this process would log, warn of, or print for an uncaught exception."""
        logging.basicConfig(handlers=[self], level=logging.WARNING, force=True)  # libraries' info lines have URLs
        logging.getLogger("workstead.server").setLevel(logging.INFO)
        logging.captureWarnings(True)
        log = logging.getLogger("python")
        threading.excepthook = lambda it: log.error("A thread failed.", exc_info=it.exc_value)
        sys.unraisablehook = lambda it: log.error("An error was ignored.", exc_info=it.exc_value)

    def emit(self, record: logging.LogRecord) -> None:
        try:
            message = record.getMessage()
        except Exception:
            message = str(record.msg)
        fields = {"event": record.name, "message": self._discreet(message).strip()}
        if (request := this_request.get()) and "seconds" not in request:  # a task may outlive its request
            fields["id"] = request["id"]
        if record.exc_info and record.exc_info[1]:
            lines = traceback.format_exception(record.exc_info[1])
            fields["exception"] = self._discreet(_SOURCE_FOLDER.sub("", "".join(lines)))
        self.write(record.levelname.lower(), fields)

    def write(self, level: str, fields: Fields) -> None:
        """A request's line comes straight here, since `logging` would cost several times as much."""
        now = time.time()
        at = f"{_second(int(now))}.{int(now % 1 * 1000):03}Z"
        line = _in_words(at, level, fields) if self._is_for_a_person else as_json({"at": at, "level": level, **fields})
        assert self.lock
        with self.lock, suppress(OSError, ValueError):  # a full disk or a closed pipe must not fail the request
            self._stream.write(f"{line}\n")
            self._stream.flush()

    def _discreet(self, text: str) -> str:
        if self._secret:
            text = text.replace(self._secret, "***")
        if len(text) > _LONGEST_TEXT:
            text = f"{text[: _LONGEST_TEXT // 2]} … {text[-_LONGEST_TEXT // 2 :]}"
        return _SECRETS.sub("***", without_secrets(text.replace(self._home, "(home)/")))


@lru_cache(maxsize=1)
def _second(second: int) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(second))


def _in_words(at: str, level: str, fields: Fields) -> str:
    if fields["event"] == "request":
        text = f"{fields['status']} {fields['method']} {fields['route']} {fields['seconds'] * 1000:,.1f} ms"
    else:
        text = fields["message"] if level == "info" else f"{level}: {fields['message']}"
    details = (f"{key}={fields[key]}" for key in ("workspace", "token", "error", "id") if key in fields)
    lines = [" ".join([at[11:], text, *details]), *(f"    {line}" for line in fields.get("exception", "").splitlines())]
    return "\n".join("".join(c if c.isprintable() else ascii(c)[1:-1] for c in line) for line in lines)
