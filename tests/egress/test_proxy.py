import http.client
import random
import socket
import socketserver
import ssl
import subprocess
import sys
import threading
from contextlib import ExitStack

import pytest

import workstead
from egress.servers import Handler, make_certificates
from egress.talking import (
    exchange,
    proxy_threads,
    read_head,
    read_response,
    read_to_end,
    read_until,
    requests_in,
    send_request,
)
from helpers import eventually
from workstead._egress import limits


class Greeter(socketserver.StreamRequestHandler):
    def handle(self):
        self.wfile.write(b"hello\n")
        self.wfile.write(self.rfile.read().upper())


class Echo(socketserver.BaseRequestHandler):
    def handle(self):
        while data := self.request.recv(1 << 16):
            self.request.sendall(data)


def test_it_is_closed_by_default_and_says_why_and_what_to_allow(ws, client, names):
    answer = client.request("https://api.example.com/v1?key=mine")
    assert (answer.status, answer.refusal) == (403, "denied") and "api.example.com:443 is not among" in answer.text
    assert client.raw(b"CONNECT api.example.com:443 HTTP/1.1\r\nHost: x\r\n\r\n").reason.endswith("may reach)")
    assert answer.headers["Workstead-Reason"] in answer.text
    assert "add 'api.example.com' to ws.egress.set" in client.notices[0] and names.asked == []
    assert requests_in(ws) == [("GET https://api.example.com/v1", "denied"), ("api.example.com:443", "denied")]


@pytest.mark.parametrize("tls", [False, True])
def test_an_allowed_request_is_carried_recorded_and_metered(ws, client, serve, tls):
    body = random.Random(0).randbytes(3_000_000)
    server = serve(
        lambda request: request.reply(request.body, 201, {"Workstead-Refusal": "denied", "X-A": "b"}), tls=tls
    )
    ws.egress.set(allow=[server.address])
    answer = client.request(f"{server.url}/p?q=1", {"Proxy-Authorization": "x", "X-Mine": "1"}, "PUT", body)
    assert (answer.status, answer.body, answer.refusal, answer.headers["X-A"]) == (201, body, None, "b")
    assert (server.seen[0].path, server.seen[0].headers.keys()) == ("/p?q=1", ["Host", "X-Mine", "Content-Length"])
    assert requests_in(ws) == [(f"PUT {server.url}/p", "ok")]
    assert 6_000_000 < ws.usage().egress_bytes < 6_100_000
    eventually(lambda: not proxy_threads())


def test_long_transfers_arrive_whole_or_visibly_short(ws, client, serve):
    body = random.Random(0).randbytes(9_000_001)
    server = serve(lambda request: request.reply(body + b"extra", headers={"Content-Length": len(body)}))
    short = serve(lambda request: request.reply(body, headers={"Content-Length": 1 << 30, "Connection": "close"}))
    echo = serve(handler=Echo)
    ws.egress.set(allow=[server.address, short.address, echo.address])
    with client.connect() as connection:
        for method in ("GET", "HEAD", "GET"):
            assert exchange(connection, server.url, {"Host": server.address}, method).body == body * (method == "GET")
    with pytest.raises(http.client.IncompleteRead):
        client.request(short.url)
    with client.tunnel(echo.address) as tunnel:
        threading.Thread(target=lambda: (tunnel.sendall(b"\0" + body), tunnel.shutdown(socket.SHUT_WR))).start()
        assert read_to_end(tunnel) == b"\0" + body


def test_one_connection_takes_many_requests_and_each_is_checked(ws, client, origin, serve):
    other = serve(host="127.0.0.3")
    ws.egress.set(allow=[origin.address])
    with client.connect() as connection:
        for method in ("GET", "HEAD", "GET"):
            answer = exchange(connection, origin.url, {"Host": origin.address}, method)
            assert answer.text == "reached" * (method == "GET")
        assert exchange(connection, other.url, {"Host": other.address}).refusal == "denied"
    assert (origin.connections, other.connections) == (1, 0)


def test_pipelined_chunked_and_expectant_requests(ws, client, serve):
    server = serve(lambda request: request.reply(b"<" + request.body + b">"))
    ws.egress.set(allow=[server.address])
    head = f"POST {server.url}/ HTTP/1.1\r\nHost: {server.address}\r\n".encode()
    with client.connect() as connection:
        connection.sendall(head + b"Expect: 100-continue\r\nContent-Length: 2\r\n\r\n")
        assert read_head(connection).startswith(b"HTTP/1.1 100")
        both_lengths = b"Content-Length: 1\r\nTransfer-Encoding: chunked\r\nConnection: transfer-encoding\r\n\r\n"
        connection.sendall(b"ab" + head + both_lengths + b"2\r\ncd\r\n0\r\n\r\n")
        assert read_until(connection, b"<ab>") and read_until(connection, b"<cd>")
    assert server.seen[1].headers["Content-Length"] is None


def test_a_server_may_answer_while_the_request_is_still_coming(ws, client, serve):
    class Streaming(socketserver.BaseRequestHandler):
        def handle(self):
            read_head(self.request)
            self.request.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 20000000\r\n\r\n")
            Echo.handle(self)

    server, body = serve(handler=Streaming), bytes(20_000_000)
    ws.egress.set(allow=[server.address])
    with client.connect() as connection:
        arguments = (connection, server.url, {"Host": server.address}, "POST", body)
        threading.Thread(target=send_request, args=arguments, daemon=True).start()
        assert read_response(connection).body == body


def test_a_redirect_is_handed_back_and_not_followed(ws, client, origin, serve):
    redirecting = serve(lambda request: request.reply(status=302, headers={"Location": origin.url}))
    ws.egress.set(allow=[redirecting.address])
    assert client.request(client.request(redirecting.url).headers["Location"]).refusal == "denied"
    assert origin.connections == 0


def test_an_allowed_name_reaches_loopback_only_with_its_address_allowed_too(ws, client, origin, names):
    names["example.com"], url = [origin.host], f"http://EXAMPLE.com.:{origin.port}/"
    ws.egress.set(allow=["example.com"])
    assert "resolves to a loopback address" in client.request(url).text
    assert repr(origin.address) in client.notices[0] and origin.connections == 0
    ws.egress.set(allow=["example.com", origin.address])
    names.asked.clear()
    assert client.request(url).text == "reached" and names.asked == ["example.com"]
    ws.egress.set(deny=["127.0.0.0/24"])
    assert "deny list" in client.request(url).text


def test_the_next_address_is_tried_when_one_is_dead(ws, client, origin, names):
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.3", origin.port))
        names["example.com"] = ["127.0.0.3", origin.host]
        ws.egress.set(allow=["example.com", "127.0.0.2/31"])
        assert client.request(f"http://example.com:{origin.port}/").text == "reached"


def test_each_failure_has_its_kind(ws, client, serve, tmp_path, names):
    stranger, known = serve(tls=make_certificates(tmp_path).server), serve(tls=True)
    mute = serve(handler=socketserver.BaseRequestHandler)
    names["other.test"] = [known.host]
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.2", 0))
        ws.egress.set(allow=["127.0.0.2", "example.com", "other.test"])
        dead = f"http://127.0.0.2:{not_listening.getsockname()[1]}"
        urls = ["http://example.com/", dead, mute.url, stranger.url, f"https://other.test:{known.port}/"]
        kinds = [client.request(url).refusal for url in urls]
    assert kinds == ["unresolved", "unreachable", "unreachable", "tls", "tls"]
    assert [outcome for _, outcome in requests_in(ws)].count("error") == 5 and not stranger.seen + known.seen


def test_host_must_name_the_target_inside_a_tunnel_too(ws, client, origin):
    ws.egress.set(allow=[origin.address])
    assert "Host header" in client.request(origin.url, {"Host": "other.example.com"}).text
    with client.tunnel(origin.address) as tunnel:
        assert exchange(tunnel, "/", {"Host": origin.address}).text == "reached"
        assert exchange(tunnel, "/", {"Host": "other.example.com"}).refusal == "denied"
    with client.tunnel(origin.address) as tunnel:
        assert exchange(tunnel, "http://other.example.com/", {"Host": origin.address}).refusal == "denied"
    with client.tunnel(origin.address) as tunnel:
        tunnel.sendall(b"\r\nget / http/1.1\nHost: other.example.com\n\n")
        assert read_response(tunnel).refusal == "denied"
    assert len(origin.seen) == 1


def test_tls_passes_untouched_if_its_name_is_the_targets(ws, client, secure_origin, names, certificates):
    names["a.example.com"], target = [secure_origin.host], f"a.example.com:{secure_origin.port}"
    ws.egress.set(allow=["a.example.com", secure_origin.address])
    with client.tls(target, "a.example.com", certificates.authority) as connection:
        assert exchange(connection, "/", {"Host": target}).text == "reached"
    for tunnel_to, name in [(target, "b.example.com"), (target, "127.0.0.2"), (secure_origin.address, "b.example.com")]:
        with pytest.raises(ssl.SSLError, match="ACCESS_DENIED"):
            client.tls(tunnel_to, name, certificates.authority)
    assert requests_in(ws)[0] == (target, "ok") and "SNI" in client.notices[0]


def test_another_protocol_needs_a_rule_that_names_its_port(ws, client, serve):
    greeter, echo = serve(handler=Greeter), serve(handler=Echo)
    ws.egress.set(allow=[greeter.host])
    with client.tunnel(greeter.address) as tunnel:
        assert read_to_end(tunnel) == b"" and repr(greeter.address) in client.notices[0]
    ws.egress.set(allow=[greeter.address, echo.address])
    with client.tunnel(greeter.address) as tunnel:
        assert read_until(tunnel, b"\n") == b"hello\n"
        tunnel.sendall(b"abc")
        tunnel.shutdown(socket.SHUT_WR)
        assert read_to_end(tunnel) == b"ABC"
    for opening in (b"\0\0\0\x08", b"ping", b"PING\r\n"):
        with client.tunnel(echo.address) as tunnel:
            for _ in range(2):
                tunnel.sendall(opening)
                assert read_until(tunnel, opening) == opening


def test_a_request_that_pauses_is_not_taken_for_another_protocol(ws, client, serve):
    begun = threading.Event()

    class Watched(Handler):
        def handle(self):
            self.request.recv(1, socket.MSG_PEEK)
            begun.set()
            super().handle()

    server = serve(handler=Watched)
    ws.egress.set(allow=[server.address])
    for host, text in ((server.address, "reached"), ("other.example.com", "Host header")):
        with client.tunnel(server.address) as tunnel:
            begun.clear()
            tunnel.sendall(b"GE")
            assert begun.wait(30) and text in exchange(tunnel, "/", {"Host": host}, "T").text


def test_a_websocket_passes(ws, client, serve):
    def upgrade(request):
        request.wfile.write(b"HTTP/1.1 101 OK\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\nfirst ")
        request.wfile.write(request.rfile.read(4))

    server = serve(upgrade)
    ws.egress.set(allow=[server.address])
    with client.connect() as connection:
        send_request(connection, server.url, {"Host": server.address, "Connection": "Upgrade", "Upgrade": "websocket"})
        assert read_head(connection).startswith(b"HTTP/1.1 101")
        connection.sendall(b"ping")
        assert read_until(connection, b"ping") == b"first ping"


@pytest.mark.parametrize("by", ["this process", "another process", "closing"])
def test_open_connections_are_cut(ws, client, serve, by):
    cut, kept = serve(handler=Echo), serve(handler=Echo)
    ws.egress.set(allow=[cut.address, kept.address])
    with client.tunnel(cut.address) as first, client.tunnel(kept.address) as second:
        for tunnel in (first, second):
            tunnel.sendall(b"\0")
            assert tunnel.recv(1) == b"\0"
        if by == "closing":
            ws.close()
            assert read_to_end(first) == read_to_end(second) == b""
            return
        if by == "this process":
            ws.egress.set(deny=[cut.address])
        else:
            script = f"import workstead; ws = workstead.open({ws.name!r}); ws.egress.set(deny=[{cut.address!r}])"
            subprocess.run([sys.executable, "-c", script], check=True)
        assert read_to_end(first) == b"" and (cut.address, "denied") in requests_in(ws)
        second.sendall(b"\1")
        assert second.recv(1) == b"\1"


def test_a_download_that_is_cut_does_not_look_whole(ws, client, serve):
    def endless(request):
        request.wfile.write(b"HTTP/1.0 200 OK\r\n\r\nbegun")
        request.rfile.read()

    server = serve(endless)
    ws.egress.set(allow=[server.address])
    with client.connect() as connection:
        send_request(connection, server.url, {"Host": server.address})
        assert b"chunked" in read_until(connection, b"begun\r\n")
        ws.egress.set(allow=[])
        assert read_to_end(connection) == b""


def test_a_query_in_any_script_passes_and_nothing_else_is_encoded(ws, client, origin):
    ws.egress.set(allow=[origin.address])
    assert client.request(f"{origin.url}/?q=é%20日", {"X-Name": "é"}, "POST", "é".encode()).text == "reached"
    (seen,) = origin.seen
    assert seen.path == "/?q=%C3%A9%20%E6%97%A5"
    assert seen.headers["X-Name"].encode("latin-1") == seen.body == "é".encode()


def test_an_empty_host_is_filled_in(ws, client, origin):
    ws.egress.set(allow=[origin.address])
    assert client.request(origin.url, {"Host": ""}).text == "reached"
    assert origin.seen[0].headers.get_all("Host") == [origin.address]


def test_an_answer_with_too_large_a_head_says_so(ws, client, serve):
    server = serve(lambda request: request.reply(headers={"X-Large": "x" * (1 << 20)}))
    ws.egress.set(allow=[server.address])
    assert "has headers larger than 64 KiB" in client.request(server.url).text


def test_a_large_head_is_refused(client):
    assert client.request("http://example.com/", {"X": "a" * limits.HEAD_BYTES}).status == 431


def test_connections_are_limited_and_a_drip_loses_its_place(ws, client, origin, monkeypatch):
    ws.egress.set(allow=[origin.address])
    monkeypatch.setattr(limits, "CONNECTIONS", 3)
    with ExitStack() as stack:
        for _ in range(3):
            stack.enter_context(client.connect())
        with client.connect() as fourth:
            assert read_response(fourth).status == 503
    eventually(lambda: not proxy_threads())
    monkeypatch.setattr(limits, "HEAD_SECONDS", 0.2)
    with client.connect() as dripping:
        dripping.sendall(b"GET http://example.com/")
        eventually(lambda: dripping.send(b"a") and any("too slowly" in notice for notice in client.notices))


def test_an_idle_connection_is_dropped(ws, client, serve, monkeypatch):
    monkeypatch.setattr(limits, "IDLE_SECONDS", 0.1)
    server = serve(lambda request: request.rfile.read())
    ws.egress.set(allow=[server.address])
    assert client.request(server.url).status == 504


def test_a_flood_of_denials_is_bounded_and_still_counted(ws, client, monkeypatch):
    monkeypatch.setattr(limits, "DENIALS_AT_ONCE", 10)
    for number in range(200):
        assert client.request(f"http://{number}.example.com/").refusal == "denied"
    ws.close()
    with workstead.open(ws.name) as again:
        targets = [target for target, _ in requests_in(again)]
    assert len(client.notices) == 21 and len(targets) < 100
    assert sum(1 if target.startswith("GET") else int(target.split()[0]) for target in targets) == 200
