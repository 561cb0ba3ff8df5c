"""The way to one place on a server, such as a workspace, for as long as its handle is open."""

import json
import warnings
import weakref
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import closing
from typing import Any, NamedTuple
from urllib.parse import quote, unquote, urlencode

import httpx

from workstead._errors import ClosedError
from workstead._home.names import Name
from workstead._remote.connection import Connection, Content, Patience
from workstead._wire.failures import Failure, refusal, revive
from workstead._wire.values import decode, encode

SILENCE_SECONDS = 60.0  # streams have heartbeats, and polls are answered, well within this

_JSON = {"content-type": "application/json"}
_PAGE = 10_000


class Event(NamedTuple):
    kind: str
    id: str | None
    data: Any


class Link:
    def __init__(self, connection: Connection, called: str, path: str = "/v1", parent: "Link | None" = None) -> None:
        self.connection = connection
        self.called = called
        self.headers: dict[str, str] = {}
        self.max_upload: int | None = None
        self.when_closed: set[Callable[[], object]] = set()
        self._path = path
        self._parent = parent
        self._children = weakref.WeakSet[Link]()
        self._closed = False

    def to_workspace(self, name: Name, actor: str | None = None) -> "Link":
        link = Link(self.connection, str(name), f"/v1/workspaces/{name}", root := self._parent or self)
        link.headers = {"workstead-actor": quote(actor)} if actor else {}
        root._children.add(link)
        return link

    @property
    def closed(self) -> bool:
        return self._closed or (self._parent is not None and self._parent.closed)

    def close(self) -> None:
        self._closed = True
        for callback in [*self.when_closed, *(child.close for child in self._children)]:
            callback()

    def require_open(self) -> None:
        if self.closed:
            raise ClosedError(f"{self.called} is closed. Open it again, by way of workstead.connect().")

    def require_room(self, size: int) -> None:
        """The server would refuse it too, but only once all of it had been sent."""
        if self.max_upload is not None and size > self.max_upload:
            raise refusal("too_large", f"The server takes {self.max_upload:,} bytes in an upload. Nothing was changed.")

    def send(
        self,
        method: str,
        path: str,
        content: Content = b"",
        *,
        query: Mapping[str, Any] | None = None,
        headers: Mapping[str, str] | None = None,
        repeatable: bool = False,
        even_if_closed: bool = False,
        **options: Any,
    ) -> httpx.Response:
        given = urlencode({key: value for key, value in (query or {}).items() if value is not None}, quote_via=quote)
        response = self.connection.send(
            method,
            self._path + path + (given and f"?{given}"),
            content=content,
            headers={**self.headers, **(headers or {})},
            repeatable=repeatable or method == "GET",
            require_open=(lambda: None) if even_if_closed else self.require_open,
            **options,
        )
        if warning := response.headers.get("workstead-warning"):
            warnings.warn(unquote(warning), stacklevel=4)
        return response

    def tell(self, method: str, path: str, content: Content = b"", **options: Any) -> None:
        """For a route that answers with nothing. A 200 is then a proxy's own page, and no sign that it was done."""
        if (response := self.send(method, path, content, **options)).status_code != 204:
            raise self.connection.foreign(response)

    def ask(self, method: str, path: str, body: Any = None, **options: Any) -> Any:
        """JSON both ways."""
        headers = options.pop("headers", {}) | ({} if body is None else _JSON)
        response = self.send(method, path, b"" if body is None else as_json(body), headers=headers, **options)
        try:
            return None if response.status_code == 204 else json.loads(response.content)
        except ValueError:
            raise self.connection.foreign(response) from None

    def paged(self, path: str, even_if_closed: bool = False, **query: Any) -> Iterator[Any]:
        while True:
            page = self.ask("GET", path, query=query | {"limit": _PAGE}, even_if_closed=even_if_closed)
            yield from page["items"]
            if page["next"] is None:
                return
            query["after"] = page["next"]

    def pieces(self, response: httpx.Response) -> Generator[bytes, None, None]:
        """The body of an answer that cannot be resumed."""
        with closing(response):
            try:
                yield from response.iter_bytes()
            except httpx.TransportError as error:
                raise self.connection.lost(error) from None

    def events(
        self, path: str, query: Mapping[str, Any] | None = None, first: httpx.Response | None = None
    ) -> Generator[Event | None, None, None]:
        """Server-sent events, and None for a heartbeat. It never ends: where a stream does, another takes up."""
        resume: dict[str, str] = {}
        patience = Patience()
        while True:
            response = first or self.send(
                "GET", path, query=query, headers=resume, stream=True, silence=SILENCE_SECONDS
            )
            first, cause = None, "its events stopped early"
            with closing(response):
                if not response.headers.get("content-type", "").startswith("text/event-stream"):
                    raise self.connection.foreign(response)
                try:
                    for count, event in enumerate(_parsed(response.iter_bytes())):
                        self.require_open()
                        if event and event.kind == "error":
                            raise revive(decode(Failure, event.data))
                        if event and event.id:
                            resume = {"last-event-id": event.id}
                        if count or (event and event.id):  # every stream has a greeting, which is no progress
                            patience.renew()
                        yield event
                except httpx.TransportError as error:
                    cause = str(error)
            if not patience.wait():
                raise self.connection.lost(cause)


def as_json(body: Any) -> bytes:
    """In UTF-8, since escapes would treble some text against the limit. A lone surrogate does become JSON's escape."""
    return json.dumps(encode(body), ensure_ascii=False, separators=(",", ":")).encode(errors="backslashreplace")


def segment(text: str | bytes) -> str:
    """As one part of a URL's path. Slashes and dots too, so that nothing on the way tidies `//` or `..`."""
    return quote(text.encode(errors="replace") if isinstance(text, str) else text, safe="").replace(".", "%2E")


def _parsed(pieces: Iterator[bytes]) -> Iterator[Event | None]:
    """Only whole events. A result is one line of many megabytes, so no byte is looked at twice."""
    held = bytearray()
    for piece in pieces:
        start = max(0, len(held) - 1)
        held += piece
        while (end := held.find(b"\n\n", start)) >= 0:
            fields = dict(line.partition(": ")[::2] for line in held[:end].decode().split("\n"))
            del held[: end + 2]
            start = 0
            yield Event(fields["event"], fields.get("id"), json.loads(fields["data"])) if "data" in fields else None
