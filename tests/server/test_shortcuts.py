"""A request gets the same answer by a shortcut as by the usual way, which any query string makes it take."""

import socket

import pytest

from serving import ADMIN

JSON = {"content-type": "application/json"}
REQUESTS = [
    ("PUT", "", "tools=false", b"", {}),
    ("PUT", "", "tools=false", b'{"create": "perhaps"}', JSON),
    ("PUT", "-missing", "tools=false", b'{"create": false}', JSON),
    ("PUT", "%20", "tools=false", b"", {}),
    ("PUT", "/files/d/new%0Aline", "mode=w", b"text", {}),
    ("PUT", "/files/f/below", "mode=w", b"text", {}),
    ("PUT", "/files/f", "mode=w", b"text", {"if-match": '"x"'}),
    ("GET", "/files/f", "at=now", b"", {"range": "bytes=1-2"}),
    ("GET", "/files/f", "at=now", b"", {"if-match": '"x"'}),
    ("GET", "/files/missing", "at=now", b"", {}),
    ("POST", "/runs", "wait=60", b'{"source": "cat f missing"}', JSON),
    ("POST", "/runs", "wait=60", b'\xef\xbb\xbf{"source": "cat f"}', JSON),
    ("POST", "/runs", "wait=60", b'{"source": "cat f"}', {"content-type": "application/json; charset=utf-8"}),
    ("POST", "/runs", "wait=60", b'{"source": "cat f"}', {"content-type": "text/plain"}),
    ("POST", "/runs", "wait=60", b'{"source": "cat f", "timeuot": 1}', JSON),
    ("POST", "/runs", "wait=60", b'{"source": "cat f", "timeout": NaN}', JSON),
    ("POST", "/runs", "wait=60", b'{"source": "cat f", "backend": "none"}', JSON),
    ("POST", "/runs", "wait=60", b'{"source": ', JSON),
    ("POST", "/runs", "wait=60", b"null", JSON),
    ("POST", "/runs", "wait=60", b"", {}),
]


def gist(answer):
    is_json = answer.headers.get("content-type") == "application/json"
    body = answer.json() | {"id": None, "duration": None} if is_json else answer.content
    return answer.status_code, body, answer.headers.keys() - {"content-length"}


@pytest.mark.parametrize(("method", "route", "query", "body", "headers"), REQUESTS)
def test_both_ways_give_one_answer(server, at, method, route, query, body, headers):
    server.http.put(f"{at}/files/f", content=b"whole").raise_for_status()
    server.http.post(f"{at}/history/snapshot", json={"label": "now"}).raise_for_status()
    short, usual = (
        server.http.request(method, f"{at}{route}{end}", content=body, headers=headers) for end in ("", f"?{query}")
    )
    assert gist(short) == gist(usual)


def test_answers_on_one_connection_keep_their_order_and_their_ends(server, at):
    """A head is held back for its body, which an empty file and a closing connection must not lose."""
    files = {"empty": b"", "mimic": b"HTTP/1.1 200 OK\r\n", "large": b"x" * 100_000}
    for name, content in files.items():
        server.http.put(f"{at}/files/{name}", content=content).raise_for_status()
    asked = [*files, "empty"]
    heads = [f"GET {at}/files/{name} HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {ADMIN}\r\n" for name in asked]
    with socket.create_connection(("127.0.0.1", server.http.base_url.port), timeout=60) as connection:
        connection.sendall(("\r\n".join(heads) + "Connection: close\r\n\r\n").encode())
        with connection.makefile("rb") as answers:
            for name in asked:
                assert answers.readline().startswith(b"HTTP/1.1 200 ")
                assert b"content-length: %d\r\n" % len(files[name]) in list(iter(answers.readline, b"\r\n"))
                assert answers.read(len(files[name])) == files[name]
            assert answers.read() == b""
