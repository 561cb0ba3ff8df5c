"""Carry one request that has been allowed, and its response."""

import time
from collections.abc import Callable, Generator, Mapping
from functools import partial
from typing import cast

import h11

from workstead._egress import bodies, limits
from workstead._egress.dial import Line
from workstead._egress.flows import Flow, Pieces, carry, join, unchanged
from workstead._egress.inflate import inflated
from workstead._egress.messages import FRAMING, Headers, Request, end_to_end, new_parser, tokens_of, value_of, without
from workstead._egress.refusal import RefusalError
from workstead._egress.scrub import Scrubber
from workstead._egress.wire import Wire

_LONG_BODY = 4 << 20
_LOGIN_PLACEHOLDER = b"workstead-upstream-login"
_UPGRADE = [(b"Connection", b"Upgrade"), (b"Upgrade", b"websocket")]
# With these, a server could send a value compressed, or a few bytes at a time.
_HINDER_SCRUBBING = (b"accept-encoding", b"range", b"if-range", b"request-range", b"sec-websocket-extensions")


class NoAnswerError(RefusalError):
    """The server closed the connection without a word."""


class Exchange:
    def __init__(
        self,
        client: Wire,
        inner: h11.Connection,
        asked: h11.Request,
        line: Line,
        values: Mapping[bytes, bytes] | None,
        tell: Callable[[str], None],
    ) -> None:
        """`inner` has read the head `asked` from `client`. With `values`, the answer is scrubbed of them."""
        self.answering = False  # once true, it is too late for an answer of the proxy's own
        self.server_reusable = False
        self._client = client
        self._inner = inner
        self._asked = asked
        self._line = line
        self._outer = new_parser(h11.CLIENT)
        self._tell = tell
        self._scrubber = None if values is None else self._new_scrubber(values)
        self._heard = False
        self._upgraded = False
        self._upgrade = tokens_of(list(asked.headers), b"upgrade") == [b"websocket"]

    def carry(self, request: Request) -> bool:
        """Whether the client's connection can take another."""
        client, server = self._client, self._line.wire
        outward = Flow(client, self._request(request), server, may_fail=True)
        inward = Flow(server, self._response(request.method), client)
        carry(client, [outward, inward], lambda: inward.done)
        client.unread(self._inner.trailing_data[0])
        server.unread(self._outer.trailing_data[0])
        if self._upgraded:
            scrubber = self._scrubber
            join(client, server, partial(bodies.scrubbed_frames, scrubber=scrubber) if scrubber else None)
            return False
        self.server_reusable &= not outward.failed and self._outer.our_state is h11.DONE and server.flush()
        return self._inner.their_state is h11.DONE and self._inner.our_state is h11.DONE

    def _request(self, request: Request) -> Pieces:
        headers = end_to_end(request.headers)
        if not value_of(headers, b"host"):
            headers = [(b"Host", request.url.authority.encode()), *without(headers, b"host")]
        if self._scrubber:
            headers = [*without(headers, *_HINDER_SCRUBBING), (b"Accept-Encoding", b"identity")]
        if self._upgrade:
            headers += _UPGRADE
        target, headers = str(request.url) if self._line.forwards else request.url.path, headers + self._line.login
        if self._inner.they_are_waiting_for_100_continue:
            self._client.write(self._inner.send(h11.InformationalResponse(status_code=100, headers=[])))
        yield self._outer.send(h11.Request(method=request.method, target=target, headers=headers))
        deadline = time.monotonic() + limits.IDLE_SECONDS
        while not isinstance(event := self._next_from_client(), h11.EndOfMessage):
            if time.monotonic() > deadline:
                raise RefusalError("its body came too slowly", status=408)
            if isinstance(event, h11.Data):
                deadline += len(event.data) / limits.SLOWEST_BODY
                yield self._outer.send(event)
            elif (data := self._client.read()) is None:
                yield None
            else:
                self._inner.receive_data(data)
        yield self._outer.send(h11.EndOfMessage())

    def _next_from_client(self) -> object:
        try:
            return self._inner.next_event()
        except h11.RemoteProtocolError:
            raise RefusalError("its body is malformed, or ends early", status=400) from None

    def _response(self, method: str) -> Pieces:
        while isinstance(head := (yield from self._next_from_server()), h11.InformationalResponse):
            if head.status_code == 101:
                yield self._switch(head)
                return
        assert isinstance(head, h11.Response)
        if head.status_code == 407 and self._line.forwards:
            raise RefusalError("the upstream proxy answered 407", kind="unreachable")
        received = list(head.headers.raw_items())
        headers, body = end_to_end(received), self._body()
        has_body = method != "HEAD" and head.status_code not in (204, 304)
        if self._scrubber is None and self._may_quote_login(method, head.status_code, headers):
            self._scrubber = self._new_scrubber({})
        if self._scrubber:
            headers = without(headers, b"accept-ranges")  # after HEAD too, where a downloader looks for it
        if self._scrubber and has_body:
            headers, body = self._scrub(head.status_code, headers, body, self._scrubber)
        elif method == "HEAD" and self._asked.method != b"HEAD":  # a gate rewrote it
            headers = without(headers, *FRAMING)
        if self._inner.their_state is h11.SEND_BODY:  # an early answer: the rest of the request may never be read
            headers.append((b"Connection", b"close"))
        response = h11.Response(status_code=head.status_code, headers=self._clean(headers), reason=self._reason(head))
        self.answering = True
        yield self._inner.send(response)
        size = int(value_of(headers, b"content-length") or 0) if has_body and self._asked.method != b"HEAD" else 0
        if size >= _LONG_BODY and not self._line.secure:
            yield from self._long_body(size)
            return
        for piece in body:
            if piece is None:
                yield None
            elif piece and self._asked.method != b"HEAD":
                yield self._inner.send(h11.Data(data=piece))
            else:
                yield b""
        yield self._inner.send(h11.EndOfMessage())
        self.server_reusable = self._outer.their_state is h11.DONE

    def _long_body(self, size: int) -> Pieces:
        """Past h11, which would copy it three times. So the server's connection is not used again."""
        self._line.wire.unread(self._outer.trailing_data[0])
        if (yield from unchanged(self._line.wire, self._client, size)):
            raise RefusalError(f"the answer of {self._line.target} ends early", kind="unreachable")
        self._inner.send_with_data_passthrough(h11.Data(data=cast(bytes, range(size))))  # it only takes the length
        yield self._inner.send(h11.EndOfMessage())

    def _switch(self, head: h11.InformationalResponse) -> bytes:
        headers = self._clean(end_to_end(list(head.headers.raw_items()))) + _UPGRADE
        self.answering = self._upgraded = True
        return self._inner.send(h11.InformationalResponse(status_code=101, headers=headers, reason=self._reason(head)))

    def _may_quote_login(self, method: str, status: int, headers: Headers) -> bool:
        """An upstream proxy may show the request that it got: on a page of its own, or in answer to TRACE."""
        codings = _codings_of(headers)
        is_readable = not codings or codings in bodies.DECODABLE
        return bool(self._line.login) and (status >= 300 or method.upper() == "TRACE") and is_readable

    def _new_scrubber(self, values: Mapping[bytes, bytes]) -> Scrubber:
        login = {value.removeprefix(b"Basic "): _LOGIN_PLACEHOLDER for _, value in self._line.login}
        notice = f"An answer of {self._line.target} held a secret's value, and the run got a placeholder there instead."
        return Scrubber({**values, **login}, partial(self._tell, notice))

    def _scrub(self, status: int, headers: Headers, body: Pieces, scrubber: Scrubber) -> tuple[Headers, Pieces]:
        codings, asked, target = _codings_of(headers), list(self._asked.headers), self._line.target
        if status == 206 or (codings and codings not in bodies.DECODABLE):
            how = "only part of its answer" if status == 206 else "its answer in an encoding that was not asked for"
            raise RefusalError(f"{target} sent {how}, so it could not be checked for secrets", status=502)
        why = "so that it could be checked for secrets"
        if status == 200 and value_of(asked, b"range") not in (b"", b"bytes=0-"):
            self._tell(f"A range was asked of {target}, and the whole was fetched instead, {why}.")
        if codings and codings[0] not in value_of(asked, b"accept-encoding").lower():  # it may want the packed bytes
            self._tell(f"A compressed answer of {target} was unpacked, {why}.")
        headers = without(headers, *FRAMING, b"content-encoding")
        return headers, bodies.scrubbed(inflated(body) if codings else body, scrubber)

    def _clean(self, headers: Headers) -> Headers:
        if (scrubber := self._scrubber) is None:
            return headers
        return [(scrubber.whole(name), scrubber.whole(value)) for name, value in headers]

    def _reason(self, head: h11.Response | h11.InformationalResponse) -> bytes:
        return self._scrubber.whole(head.reason) if self._scrubber else head.reason

    def _body(self) -> Pieces:
        while isinstance(event := (yield from self._next_from_server()), h11.Data):
            yield event.data

    def _next_from_server(self) -> Generator[None, None, object]:
        try:
            while (event := self._outer.next_event()) is h11.NEED_DATA:
                if (data := self._line.wire.read()) is None:
                    yield None
                else:
                    self._heard |= bool(data)
                    self._outer.receive_data(data)
        except (h11.RemoteProtocolError, OSError) as error:  # h11's text quotes the server, which may quote a secret
            target, fault = self._line.target, "is malformed, or ends early"
            if isinstance(error, h11.RemoteProtocolError) and error.error_status_hint == 431:
                fault = f"has headers larger than {limits.HEAD_BYTES >> 10} KiB"
            if self._heard:
                raise RefusalError(f"the answer of {target} {fault}", kind="unreachable") from None
            raise NoAnswerError(f"{target} closed the connection without answering", kind="unreachable") from None
        return event


def _codings_of(headers: Headers) -> list[bytes]:
    return [coding for coding in tokens_of(headers, b"content-encoding") if coding != b"identity"]
