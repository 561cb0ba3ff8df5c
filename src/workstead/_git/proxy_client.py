"""dulwich's smart HTTP client, with its requests sent through the proxy and a limit on all that comes back."""

import io
import re
import socket
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing
from types import SimpleNamespace
from typing import Any

from dulwich.client import AbstractHttpGitClient, HTTPUnauthorized
from dulwich.errors import NotGitRepository

from workstead._egress.client import Body, Client, Header, Request, RequestError, Response, Url, decoded, follow
from workstead._errors import GitError
from workstead._git.call import Call
from workstead._git.forms import UnsupportedError
from workstead._git.settings import Settings
from workstead._git.text import encoded
from workstead._git.transport import SILENT_SECONDS, Credentials

_MOST_BESIDES_PACK = 64 << 20  # lists of refs and the like, which are held in memory
_DISCOVERY = re.compile(r"info/refs\?service=git-[a-z]+-pack$")
_TUNING = ("postbuffer", "version", "lowspeedlimit", "lowspeedtime", "maxrequests")


class ProxyClient(AbstractHttpGitClient):
    def __init__(
        self, call: Call, url: str, credentials: Credentials, connect: Callable[[], socket.socket], limit: int | None
    ) -> None:
        self._client = Client(connect, call.check_alive, silence=SILENT_SECONDS)
        try:
            self._url = Url.parse(url.rstrip("/") + "/")
        except RequestError as error:
            raise GitError(str(error)) from None
        self._credentials = credentials and encoded(":".join(credentials))
        self._extra_headers = _extra_headers(call, self._url)
        self._largest_pack = limit
        self._besides_pack = 0
        self._current = self._url  # where a redirect has led
        self._open = ExitStack()
        super().__init__(str(self._url), thin_packs=False, quiet=True)

    def close(self) -> None:
        self._open.close()

    def fetch_pack(self, path: Any, wants: Any, walker: Any, write: Any, *rest: Any, **options: Any) -> Any:  # type: ignore[override]
        size = 0

        def bounded(data: bytes) -> Any:
            nonlocal size
            size += len(data)
            if self._largest_pack is not None and size > self._largest_pack:
                limit = f"this workspace's limit of {self._largest_pack:,} bytes for a file"
                raise GitError(f"the remote's pack is larger than {limit}. Try clone --depth 1")
            self._besides_pack -= len(data)
            return write(data)

        return super().fetch_pack(path, wants, walker, bounded, *rest, **options)

    def _get_url(self, path: str | bytes) -> str:
        return str(self._current)

    def _http_request(
        self,
        url: str,
        headers: dict[str, str] | None = None,
        data: bytes | Iterator[bytes] | None = None,
        raise_for_status: bool = True,
    ) -> tuple[Any, Callable[[int], bytes]]:
        if data is None and not _DISCOVERY.search(url):
            raise UnsupportedError("the remote wants files fetched from elsewhere, which is not supported")
        response = self._answer(self._request(url, headers or {}, data))
        if response.status == 404:
            raise NotGitRepository
        if response.status == 401:
            raise HTTPUnauthorized(None, url)
        if response.status != 200:
            raise GitError(f"{self._url} answered with status {response.status}")
        content_type = (response.header(b"content-type") or b"").decode("latin-1")
        if not content_type.startswith("application/x-git-"):
            raise UnsupportedError(f"{self._url} is not a repository served by git's smart HTTP protocol")
        location = str(response.request.url)
        if data is None:
            self._current = Url.parse(_DISCOVERY.sub("", location))
        answer = SimpleNamespace(content_type=content_type, close=response.close)
        answer.redirect_location = "" if location == url else location
        return answer, io.BufferedReader(_Reader(self._counted(decoded(response)))).read

    def _request(self, text: str, given: dict[str, str], data: bytes | Iterator[bytes] | None) -> Request:
        url = Url.parse(text)
        headers = [(name.encode(), value.encode()) for name, value in given.items()]
        headers += [(b"User-Agent", b"git/2.39 (workstead)"), (b"Pragma", b"no-cache"), (b"Accept-Encoding", b"gzip")]
        if url.origin == self._url.origin:
            url, headers = url._replace(credentials=self._credentials), headers + self._extra_headers
        if data is None:
            return Request("GET", url, headers)
        return Request("POST", url, headers, Body.of(data) if isinstance(data, bytes) else Body(lambda: data, None))

    def _answer(self, request: Request) -> Response:
        """As in git, only the first request follows redirects. A push is therefore sent once."""
        if request.body is not None:
            return self._open.enter_context(closing(self._client.send(request)))
        private = [name for name, _ in self._extra_headers]
        responses = self._open.enter_context(closing(follow(self._client, request, private=private)))
        return next(response for response in responses if not response.is_followed)

    def _counted(self, pieces: Iterable[bytes]) -> Iterator[bytes]:
        for piece in pieces:
            self._besides_pack += len(piece)
            if self._besides_pack > _MOST_BESIDES_PACK:
                raise UnsupportedError(f"the remote sent over {_MOST_BESIDES_PACK >> 20} MiB besides its pack")
            yield piece


class _Reader(io.RawIOBase):
    def __init__(self, pieces: Iterator[bytes]) -> None:
        self._pieces = filter(None, pieces)
        self._rest = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        rest = self._rest or memoryview(next(self._pieces, b""))
        size = min(len(buffer), len(rest))
        buffer[:size], self._rest = rest[:size], rest[size:]
        return size


def _extra_headers(call: Call, url: Url) -> list[Header]:
    """From `http.extraHeader` and `http.URL.extraHeader`. An empty one clears those before it."""
    headers: list[Header] = []
    for key, value in (call.repo.settings if "repo" in vars(call) else Settings(call, None)).in_order:
        section, _, rest = key.partition(".")
        scope, _, name = rest.rpartition(".")
        if section not in ("http", "credential", "url") or name in _TUNING:
            continue
        if section != "url" and scope and "*" not in scope and not _covers(scope, url):
            continue
        if (section, name) != ("http", "extraheader") or "*" in scope:
            call.doubt(f"the setting {section}.{name} is not honoured")
        elif value:
            field, _, content = encoded(value).partition(b":")
            headers.append((field, content.strip()))
        else:
            headers.clear()
    return headers


def _covers(scope: str, url: Url) -> bool:
    try:
        return str(url).startswith(str(Url.parse(scope.rstrip("/") + "/")))
    except RequestError:
        return False
