"""`-w`: what is known of a transfer, in the caller's format."""

import re
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from workstead._egress.client import RequestError, Response
from workstead._fs.paths import to_text
from workstead.backends._shell.programs.curl.failure import CurlError, unsupported
from workstead.backends._shell.programs.curl.files import Files, raw

_TOKEN = re.compile(r"%%|\\[nrt]|%\{([^}]{0,100})\}|%header\{([^}]{0,100})\}")
_ESCAPES = {"%%": "%", r"\n": "\n", r"\r": "\r", r"\t": "\t"}
_SWITCHES = ("stdout", "stderr", "onerror")


@dataclass
class Outcome:
    """Of one attempt at one URL."""

    url: str
    number: int
    effective_url: str = ""
    method: str = "GET"
    path: str = "-"
    response: Response | None = None  # the last
    failure: CurlError | None = None
    redirects: int = -1
    head_bytes: int = 0
    began: float = field(default_factory=time.monotonic)
    answered: float | None = None

    def header(self, name: str) -> str:
        return to_text((self.response and self.response.header(raw(name))) or b"")

    @property
    def status(self) -> int:
        return self.response.status if self.response else 0

    @property
    def received(self) -> int:
        return self.response.received if self.response else 0

    @property
    def seconds(self) -> float:
        return max(time.monotonic() - self.began, 1e-6)


def _redirect_url(outcome: Outcome) -> str:
    response, location = outcome.response, raw(outcome.header("location"))
    try:
        return response.request.url.join(location) if response and location and response.status // 100 == 3 else ""
    except RequestError:
        return to_text(location)


VARIABLES: dict[str, Callable[[Outcome], object]] = {
    "content_type": lambda o: o.header("content-type"),
    "errormsg": lambda o: o.failure or "",
    "exitcode": lambda o: o.failure.code if o.failure else 0,
    "filename_effective": lambda o: "" if o.path == "-" else o.path,
    "http_code": lambda o: f"{o.status:03}",
    "http_version": lambda o: o.response.version.decode().removesuffix(".0") if o.response else 0,
    "method": lambda o: o.method,
    "num_headers": lambda o: len(o.response.headers) if o.response else 0,
    "num_redirects": lambda o: max(o.redirects, 0),
    "redirect_url": _redirect_url,
    "response_code": lambda o: f"{o.status:03}",
    "scheme": lambda o: o.response.request.url.scheme.upper() if o.response else "",
    "size_download": lambda o: o.received,
    "size_header": lambda o: o.head_bytes,
    "size_upload": lambda o: o.response.sent if o.response else 0,
    "speed_download": lambda o: int(o.received / o.seconds),
    "time_starttransfer": lambda o: f"{(o.answered or o.began) - o.began:.6f}",
    "time_total": lambda o: f"{o.seconds:.6f}",
    "url": lambda o: o.url,
    "url_effective": lambda o: o.effective_url or o.url,
    "urlnum": lambda o: o.number,
}


class WriteOut:
    def __init__(self, given: str, files: Files) -> None:
        self._files = files
        self._format = to_text(files.read(given[1:]).translate(None, b"\r\n")) if given.startswith("@") else given
        for token in _TOKEN.finditer(self._format):
            if token[1] is not None and token[1] not in VARIABLES and token[1] not in _SWITCHES:
                raise unsupported(f"-w with %{{{token[1]}}}")

    def print(self, outcome: Outcome) -> None:
        stream, position = "/dev/stdout", 0
        for token in _TOKEN.finditer(self._format):
            self._files.write(stream, [raw(self._format[position : token.start()])])
            position, name = token.end(), token[1]
            if name == "onerror" and outcome.failure is None:
                return
            if name in _SWITCHES:
                stream = stream if name == "onerror" else f"/dev/{name}"
                continue
            text = VARIABLES[name](outcome) if name else _ESCAPES.get(token[0]) or outcome.header(token[2])
            self._files.write(stream, [raw(str(text))])
        self._files.write(stream, [raw(self._format[position:])])
