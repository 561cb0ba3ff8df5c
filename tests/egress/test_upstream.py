import socket
import threading
from contextlib import suppress
from urllib.parse import quote

import pytest

import workstead
from egress.talking import Client, is_stored
from workstead._egress import upstream


@pytest.fixture
def parent(serve, secure_origin):
    """An upstream proxy, all of whose tunnels lead to `secure_origin`."""

    def respond(request):
        if request.command != "CONNECT":
            return request.reply("forwarded")
        request.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
        with socket.create_connection(secure_origin.server_address) as onward:
            threading.Thread(target=copy, args=(onward, request.connection), daemon=True).start()
            return copy(request.connection, onward)

    def copy(source, sink):
        with suppress(OSError):
            while data := source.recv(1 << 16):
                sink.sendall(data)

    return serve(respond, host="127.0.0.4")


def test_an_upstream_proxy_gets_allowed_requests_and_its_credentials_are_not_stored(ws, client, parent, home, names):
    ws.egress.set(allow=["example.com", "db.example.com"], upstream=f"http://me:pass%40word@{parent.address}")
    names["db.example.com"] = [parent.host]
    assert client.request("http://example.com/a").text == "forwarded"
    assert client.request("https://example.com/b").text == "reached"
    assert client.request("https://db.example.com/").refusal == client.request("http://a.test/").refusal == "denied"
    assert [(seen.path, seen.headers["Proxy-Authorization"]) for seen in parent.seen] == [
        (path, "Basic bWU6cGFzc0B3b3Jk") for path in ("http://example.com/a", "example.com:443")
    ]
    assert ws.egress.get().upstream == parent.url
    assert not any(is_stored(home, text) for text in ("pass%40word", "pass@word", "bWU6cGFzc0B3b3Jk"))
    upstream._logins.clear()
    assert "credentials are gone" in client.request("http://example.com/").text


@pytest.mark.parametrize(("method", "status"), [("GET", 503), ("GET", 302), ("TRACE", 200)])
@pytest.mark.parametrize("has_secret", [False, True])
def test_an_upstream_proxy_that_quotes_a_request_does_not_show_its_login(ws, client, serve, method, status, has_secret):
    def quote_it(request):
        login = request.headers["Proxy-Authorization"]
        request.reply(f"{login} {quote(login)}", status, {"X-Got": login})

    ws.egress.set(allow=["example.com"], upstream=f"http://me:hunter2@{serve(quote_it).address}")
    if has_secret:
        ws.secrets.grant("KEY", "the-real-value", hosts=["http://example.com"])
    answer = client.request("http://example.com/", method=method)
    assert (answer.status, answer.headers["X-Got"]) == (status, "Basic workstead-upstream-login")
    assert answer.text == "Basic workstead-upstream-login Basic%20workstead-upstream-login"


def test_a_login_for_the_upstream_proxy_leaves_downloads_as_they_are(ws, client, serve):
    parent = serve(lambda request: request.reply(request.headers["Range"], 206))
    ws.egress.set(allow=["example.com"], upstream=f"http://me:hunter2@{parent.address}")
    answer = client.request("http://example.com/", {"Range": "bytes=1-9"})
    assert (answer.status, answer.text, answer.headers["Content-Length"]) == (206, "bytes=1-9", "9")


def test_an_upstream_proxy_is_given_the_checked_address_of_a_name_that_nobody_chose(ws, parent, secure_origin, names):
    ws.egress.set(allow=["*", secure_origin.address], upstream=parent.url)
    names["example.com"], client = [secure_origin.host], Client(ws)
    assert client.request(f"https://example.com:{secure_origin.port}/").text == "reached"
    assert client.request("https://unknown.example.com/").refusal == "unresolved"
    assert [seen.path for seen in parent.seen] == [secure_origin.address]


@pytest.mark.parametrize("url", ["socks5://me:hunter2@example.com", "http://me:hunter2@example.com:x", "me:hunter2@x"])
def test_a_bad_upstream_is_refused_without_quoting_it(ws, url):
    with pytest.raises(workstead.InvalidArgumentError, match="upstream is a URL") as caught:
        ws.egress.set(upstream=url)
    assert "hunter2" not in str(caught.value)
