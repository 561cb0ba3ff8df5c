"""Turn the options into a request for each URL, before any is sent."""

import itertools
import re
from typing import NamedTuple
from urllib.parse import quote

from workstead._egress.client import ACCEPTED_ENCODINGS, Body, Header, Request, Url
from workstead._fs.paths import to_text
from workstead.backends._shell.programs.curl.bodies import DATA_OPTIONS, FORM_OPTIONS, data_of, form_of
from workstead.backends._shell.programs.curl.failure import WRITE_ERROR, CurlError, misused, unsupported
from workstead.backends._shell.programs.curl.files import STANDARD_INPUT, Files, raw
from workstead.backends._shell.programs.curl.options import Options

VERSION = "7.88.1"  # the one whose behaviour this follows

_NOT_A_GLOB = re.compile(r"\[\]|\[[0-9a-fA-F.]*:[0-9a-fA-F:.]*\]")
_GUESSED_SCHEME = re.compile(r"(?i)(ftp|dict|ldap|imap|smtp|pop3)\.")


class Task(NamedTuple):
    url: str  # as it was given
    upload: str | None
    output: tuple[str, str] | None  # the option that says where, and its value


class Requests:
    """What all the URLs of one command share."""

    def __init__(self, options: Options, files: Files) -> None:
        self._options = options
        self._files = files
        self.tasks = self._pair()
        self._check()
        self._custom = self._custom_headers()
        self._query = ""
        self._body: Body | None = None
        if form := options.among(*FORM_OPTIONS):
            given = next((value for name, value in self._custom if name.lower() == b"content-type"), None)
            self._custom = [header for header in self._custom if header[0].lower() != b"content-type"]
            self._body = form_of(form, files, given)
        elif (data := options.among(*DATA_OPTIONS)) and "--get" in options:
            self._query = to_text(data_of(data, files))
        elif data:
            is_typed = any(name.lower() == b"content-type" for name, _ in self._custom)
            self._body = Body.of(data_of(data, files), None if is_typed else b"application/x-www-form-urlencoded")
        self._headers = self._all_headers()

    def request(self, task: Task) -> Request:
        options, text = self._options, _with_scheme(task.url)
        if self._query:
            text = text.partition("#")[0].removesuffix("?")
            text += ("&" if "?" in text else "?") + self._query
        url, body = Url.parse(text), self._body
        if (user := options.value("--user")) is not None:
            url = url._replace(credentials=raw(user))
        if task.upload:
            body = self._files.source(task.upload)
            path, mark, query = url.target.partition("?")
            if task.upload in STANDARD_INPUT:
                body = body._replace(size=None)
            elif path.endswith("/"):
                url = url._replace(target=path + quote(raw(task.upload.rpartition("/")[2])) + mark + query)
        method = "PUT" if task.upload else "POST" if body else "HEAD" if "--head" in options else "GET"
        return Request(method, url, self._headers, body, options.value("--request"))

    def destination(self, task: Task) -> str:
        option, path = task.output or ("--output", "-")
        if option == "--remote-name":
            target = re.split(r"[?#]", _with_scheme(task.url))[0].partition("://")[2].partition("/")[2]
            if (path := re.split(r"[/\\]", target)[-1]) in ("", ".", ".."):
                raise CurlError(WRITE_ERROR, "The URL has no file name for -O. Name the file with -o.", is_ours=True)
        folder = self._options.value("--output-dir")
        return f"{folder}/{path}" if folder and path != "-" else path

    def _pair(self) -> list[Task]:
        options = self._options
        if not (urls := options.values("--url")):
            raise misused("no URL specified")
        uploads, outputs = options.values("--upload-file"), options.among("--output", "--remote-name")
        if "--globoff" not in options and any(re.search(r"[][{}]", _NOT_A_GLOB.sub("", w)) for w in urls + uploads):
            raise unsupported("A pattern with {} or [] (-g takes those as they are)")
        return list(itertools.starmap(Task, itertools.zip_longest(urls, uploads[: len(urls)], outputs[: len(urls)])))

    def _check(self) -> None:
        options = self._options
        has_data = options.among(*DATA_OPTIONS) and "--get" not in options
        sends = [has_data, options.among(*FORM_OPTIONS), "--upload-file" in options]
        if sum(map(bool, [*sends, "--head" in options])) > 1 or (sends[1] and options.among(*DATA_OPTIONS)):
            raise misused("You can only select one HTTP request method: one of -d, -F, -T and -I")
        if "--fail" in options and "--fail-with-body" in options:
            raise misused("You must select either --fail or --fail-with-body, not both")
        if not re.fullmatch(r"[0-9,-]+", options.value("--range") or "0") or ("--range" in options and any(sends)):
            raise unsupported("-r with a body, or with more than digits, `-` and `,`,")
        if any("=" not in cookie for cookie in options.values("--cookie")):
            raise unsupported("-b with a cookie file")
        if ":" not in (options.value("--user") or ":"):
            raise misused("option -u: give user:password, since there is no terminal to ask at")
        if (options.value("--referer") or "").endswith(";auto"):
            raise unsupported("-e with ;auto")
        if (options.value("--request") or "").upper() == "CONNECT" or "." in options.values("--upload-file"):
            raise unsupported("-X CONNECT or -T .")

    def _custom_headers(self) -> list[tuple[bytes, bytes | None]]:
        """`Name:` leaves out a header of curl's own, and `Name;` sends an empty one."""
        headers: list[tuple[bytes, bytes | None]] = []
        for given in self._options.values("--header"):
            for line in self._files.read(given[1:]).splitlines() if given.startswith("@") else [raw(given)]:
                name, colon, value = line.partition(b":")
                if colon:
                    headers.append((name, value.strip() or None))
                elif line.rstrip().endswith(b";"):
                    headers.append((line.rstrip()[:-1], b""))
        if "--json" in self._options:
            named = {name.lower() for name, _ in headers}
            headers += [(n, b"application/json") for n in (b"Content-Type", b"Accept") if n.lower() not in named]
        return headers

    def _all_headers(self) -> list[Header]:
        options = self._options
        token, span, agent = map(options.value, ("--oauth2-bearer", "--range", "--user-agent"))
        own = {
            b"Authorization": token and f"Bearer {token}",
            b"Range": span and f"bytes={span}{'' if '-' in span else '-'}",
            b"User-Agent": f"curl/{VERSION}" if agent is None else agent,
            b"Accept": "*/*",
            b"Accept-Encoding": ACCEPTED_ENCODINGS.decode() if "--compressed" in options else None,
            b"Referer": options.value("--referer"),
            b"Cookie": ";".join(options.values("--cookie")),
        }
        named = {name.lower() for name, _ in self._custom}
        headers = [(name, raw(value).strip()) for name, value in own.items() if value and name.lower() not in named]
        return headers + [(name, value) for name, value in self._custom if value is not None]


def _with_scheme(url: str) -> str:
    if re.match(r"[A-Za-z][A-Za-z0-9+.-]*:/", url):
        return url
    guessed = _GUESSED_SCHEME.match(url)
    return f"{guessed[1] if guessed else 'http'}://{url}"
