"""One connection from a run: read each request, decide on it, and have it carried or refuse it."""

import time
from contextlib import suppress

import h11

from workstead._egress import asking, limits, tunnel
from workstead._egress.exchange import Exchange, NoAnswerError
from workstead._egress.hosts import Target, Url, parse_target, parse_url
from workstead._egress.inject import Injection
from workstead._egress.messages import Request, answer_for, check_host, new_parser, read_head
from workstead._egress.refusal import RefusalError
from workstead._egress.settings import Settings
from workstead._egress.visit import Visit

_PARTING_SECONDS = 2.0


class Conversation:
    def __init__(self, visit: Visit) -> None:
        self._visit = visit
        self._client = visit.client
        self._tunnel: Url | None = None  # where every request must go, inside one
        self._can_answer = True  # with an HTTP response of the proxy's own
        self._method = b""

    def hold(self) -> None:
        visit = self._visit
        try:
            while self._attend():
                visit.in_use = False
        except RefusalError as refusal:
            cut = visit.in_use and not self._can_answer
            visit.hang_up()
            visit.proxy.report(visit.passage, visit.subject, refusal)
            answer = answer_for(refusal, self._method) if self._can_answer else b""
            self._client.send(answer, time.monotonic() + _PARTING_SECONDS)
            if cut:
                self._client.reset_on_close()
                return
        visit.hang_up()
        self._part()

    def _part(self) -> None:
        """Closing with input unread would reset the connection, and the last answer might be lost."""
        self._client.end_writing()
        deadline = time.monotonic() + _PARTING_SECONDS
        with suppress(OSError):
            while self._client.receive(deadline):
                pass

    def _attend(self) -> bool:
        """One request. Returns whether another may follow."""
        self._can_answer, self._method = True, b""
        self._visit.subject = str(self._tunnel.target) if self._tunnel else "an unreadable request"
        http = new_parser(h11.SERVER)
        if (head := self._read_request(http)) is None:
            return False
        self._method = head.method
        if head.method == b"CONNECT" and self._tunnel is None:
            self._client.unread(http.trailing_data[0])
            return self._open_tunnel(head)
        request = Request(head.method.decode(), self._url_of(head), list(head.headers.raw_items()))
        return self._forward(http, head, request)

    def _read_request(self, http: h11.Connection) -> h11.Request | None:
        try:
            head = read_head(http, self._client, time.monotonic() + limits.HEAD_SECONDS)
        except h11.RemoteProtocolError as error:
            if error.error_status_hint == 431:
                raise RefusalError(f"its headers are larger than {limits.HEAD_BYTES >> 10} KiB", status=431) from None
            raise RefusalError("it is not valid HTTP/1.1", status=400) from None
        except TimeoutError:
            if http.trailing_data[0]:
                raise RefusalError("its headers came too slowly", status=408) from None
            return None
        if isinstance(head, h11.Request) and not head.http_version.startswith(b"1."):
            raise RefusalError("it is not valid HTTP/1.1", status=400)
        return head if isinstance(head, h11.Request) else None

    def _open_tunnel(self, head: h11.Request) -> bool:
        try:
            target: Target = parse_target(head.target.decode())
        except ValueError as error:
            raise self._unreadable(head, error) from None
        self._visit.subject = str(target)
        tunnel.prepare(self._visit, target)
        self._can_answer = False
        self._client.send(tunnel.ESTABLISHED, time.monotonic() + limits.HEAD_SECONDS)
        if (scheme := tunnel.enter(self._visit, target)) is None:
            return False
        self._tunnel = Url(scheme, target, "/")
        return True

    def _url_of(self, head: h11.Request) -> Url:
        text, within = head.target.decode(), self._tunnel
        if head.method == b"CONNECT":
            raise RefusalError("a tunnel cannot be opened inside another")
        if within is not None and text.startswith("/"):
            return within._replace(path=text.partition("#")[0])
        try:
            url = parse_url(text)
        except ValueError as error:
            raise self._unreadable(head, error) from None
        if within is not None and url._replace(path="/") != within:
            raise RefusalError(f"it asks for {url.target} in a tunnel to {within.target}")
        return url

    def _unreadable(self, head: h11.Request, error: ValueError) -> RefusalError:
        self._visit.subject = f"{head.method.decode():.20} {head.target.decode().split('?')[0].split('@')[-1]:.200}"
        return RefusalError(f"its target cannot be used: {error}", status=400)

    def _admit(self, request: Request) -> Settings:
        self._visit.subject = repr(request)
        settings = self._visit.proxy.settings.fresh()
        settings.rules.check(request.url.target)
        check_host(request)
        return settings

    def _forward(self, http: h11.Connection, head: h11.Request, request: Request) -> bool:
        visit, network = self._visit, self._visit.network
        settings, notes = self._admit(request), []
        if network.gate.present:
            asked = request
            request = asking.ask(network.gate, asked, visit.passage.run, self._nobody_waits)
            settings = self._admit(request)  # the rules too may have changed while a person made up their mind
            if self._nobody_waits():
                raise RefusalError("the program had gone when the gate answered")
            if request != asked:
                notes.append(f"the gate rewrote {asked!r}")
        injection = Injection(settings.grants, request, visit.passage.tell)
        if injection.names:
            notes.append(f"with {', '.join(injection.names)}")
        values = None
        if settings.grants.may_echo(request.url.target) or injection.sent:
            values = settings.grants.known_values() | injection.sent
        line, reused = visit.line_to(request.url, settings)
        visit.begin(unscrubbed=values is None, detail="; ".join(notes) or None)
        exchange = Exchange(self._client, http, head, line, values, visit.passage.tell)
        return self._carry(exchange, injection.request, reused)

    def _carry(self, exchange: Exchange, request: Request, reused: bool) -> bool:
        try:
            again = exchange.carry(request)
        except NoAnswerError:
            if reused:  # it closed an idle connection just as we sent. Shown the same, a client knows to try again
                return False
            raise
        except TimeoutError:
            raise RefusalError("the connection was idle for too long", kind="unreachable", status=504) from None
        except (ValueError, h11.LocalProtocolError):  # their text may quote a value
            raise RefusalError("it, or its answer, could not be passed on as HTTP", kind="unreachable") from None
        finally:
            self._can_answer = not exchange.answering
        if not exchange.server_reusable:
            self._visit.hang_up()
        return again

    def _nobody_waits(self) -> bool:
        return self._visit.network.closed or self._client.has_hung_up()
