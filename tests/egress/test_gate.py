import ssl
import threading

import pytest

import workstead
from egress.talking import Client, exchange, proxy_threads, requests_in, send_request
from helpers import eventually
from workstead._egress.trust import authority_file


@pytest.fixture
def gated():
    opened = []

    def open_with(on_request, allow):
        ws = workstead.open("acme/gated", gate=lambda event: on_request(event) if event.kind == "network" else None)
        opened.append(ws)
        ws.egress.set(allow=allow)
        return ws, Client(ws)

    yield open_with
    for ws in opened:
        ws.close()


def test_the_gate_reads_https_before_secrets_go_in(gated, secure_origin, home):
    events = []
    ws, client = gated(events.append, [secure_origin.address])
    ws.secrets.grant("KEY", "the-real-value", hosts=[secure_origin.address])
    with client.tls(secure_origin.address, secure_origin.host, authority_file(home)) as connection:
        exchange(connection, "/a?b=c", {"Host": secure_origin.address, "X-Key": client.env["KEY"]}, "DELETE")
    assert [(each.run, each.method, each.url) for each in events] == [("run-1", "DELETE", f"{secure_origin.url}/a?b=c")]
    assert (events[0].headers["x-key"], secure_origin.seen[0].headers["X-Key"]) == (client.env["KEY"], "the-real-value")


def test_nothing_leaves_when_the_gate_says_no_or_fails(gated, secure_origin, names, home):
    ws, client = gated(lambda event: "not today" if event.method == "GET" else 1 / 0, ["example.com", "127.0.0.2"])
    names["example.com"], target = [secure_origin.host], f"example.com:{secure_origin.port}"
    with client.tls(target, "example.com", authority_file(home)) as connection:
        assert "not today" in exchange(connection, "/", {"Host": target}).text
    assert client.request(secure_origin.url, method="POST").refusal == "denied"
    assert (secure_origin.connections, names.asked) == (0, [])
    assert [outcome for _, outcome in requests_in(ws)] == ["denied", "denied"]


def test_a_rewritten_request_is_checked_again(gated, origin, serve):
    mirror, barred = serve(host="127.0.0.3"), serve(host="127.0.0.4")
    rewrites = {
        "moved": {"url": f"{mirror.url}/é x", "method": "PUT", "headers": {"X-Added": "1", "content-length": "1"}},
        "barred": {"url": barred.url},
        "fronted": {"headers": {"host": "other.example.com"}},
        "split": {"headers": {"a": "b\r\nHost: other.example.com"}},
    }
    _, client = gated(
        lambda event: event.replace(**rewrites[event.url.split("/")[-1]]), [origin.address, mirror.address]
    )
    refusals = [client.request(f"{origin.url}/{path}", method="POST", body=b"abc").refusal for path in rewrites]
    assert refusals == [None, "denied", "denied", "denied"] and origin.connections == barred.connections == 0
    (seen,) = mirror.seen
    assert (seen.method, seen.path, seen.body) == ("PUT", "/%C3%A9%20x", b"abc")
    assert (seen.headers["Host"], seen.headers["X-Added"]) == (mirror.address, "1")


def test_an_approval_that_comes_after_the_program_has_gone_sends_nothing(gated, origin):
    asked, approved = threading.Event(), threading.Event()
    ws, client = gated(lambda event: asked.set() or approved.wait(30), [origin.address])
    with client.connect() as connection:
        send_request(connection, origin.url, {"Host": origin.address})
        assert asked.wait(30)
    approved.set()
    eventually(lambda: not proxy_threads())
    assert origin.connections == 0 and requests_in(ws) == [(f"GET {origin.url}/", "denied")]


def test_nothing_passes_unread(gated, secure_origin, certificates):
    _, client = gated(lambda event: None, [secure_origin.address])
    with pytest.raises(ssl.SSLCertVerificationError):
        client.tls(secure_origin.address, secure_origin.host, certificates.authority)
    with client.tunnel(secure_origin.address) as tunnel:
        tunnel.sendall(b"\0\1")
        assert tunnel.recv(1) == b""
    eventually(lambda: any("SSL_CERT_FILE" in notice for notice in client.notices))
    assert secure_origin.connections == 0
