"""Whatever a program or a server sends, the proxy answers or hangs up, and carries on."""

import socket
import socketserver
import ssl
from contextlib import suppress

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from egress.talking import proxy_threads, read_head, read_to_end, send_request
from helpers import eventually
from workstead._egress.hello import HelloReader

SEEDED = settings(
    max_examples=300,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
SYNTAX = [b"\r\n", b"\n", b" ", b":", b"@", b"[", b"%", b"#", b"\0", b"\xff", b"Content-Length: 9\r\n", b"Host: a\r\n"]


def client_hello(name):
    outgoing = ssl.MemoryBIO()
    with suppress(ssl.SSLWantReadError):
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).wrap_bio(ssl.MemoryBIO(), outgoing, False, name).do_handshake()
    return outgoing.read()


def record(content):
    return b"\x16\3\1" + len(content).to_bytes(2) + content


def hello_with(*extensions):
    body = b"\3\3" + bytes(32) + b"\0\0\2\x13\1\1\0" + len(joined := b"".join(extensions)).to_bytes(2) + joined
    return record(b"\1" + len(body).to_bytes(3) + body)


NAMED = b"\0\0\0\x10\0\x0e\0\0\x0bexample.com"


def damaged(original, draw):
    data = bytearray(original)
    for _ in range(draw(st.integers(1, 3))):
        start = draw(st.integers(0, len(data)))
        data[start : start + draw(st.integers(0, 4))] = draw(st.sampled_from(SYNTAX) | st.binary(max_size=4))
    return bytes(data)


@SEEDED
@given(st.integers(1, 600), st.integers(1, 600))
def test_a_hello_is_read_in_any_records_and_pieces(record_size, piece_size):
    message = client_hello("a.example.com")[5:]
    stream = b"".join(record(message[at : at + record_size]) for at in range(0, len(message), record_size))
    reader = HelloReader()
    wholes = [reader.feed(stream[at : at + piece_size]) for at in range(0, len(stream), piece_size)]
    assert wholes[-1] and not any(wholes[:-1]) and (reader.server_name, reader.received) == (b"a.example.com", stream)


@SEEDED
@given(st.data())
def test_a_damaged_hello_gives_a_name_that_is_in_it_or_a_value_error(data):
    reader, hello = HelloReader(), damaged(hello_with(NAMED, b"\0\x2b\0\3\2\3\4"), data.draw)
    with suppress(ValueError):
        reader.feed(hello)
    assert reader.server_name is None or reader.server_name in hello


@pytest.mark.parametrize("hello", [hello_with(NAMED, NAMED), record(b"\1\xff\xff\xff") + record(bytes(1 << 14)) * 4])
def test_a_hello_with_two_names_or_no_end_is_refused(hello):
    with pytest.raises(ValueError):
        HelloReader().feed(hello)


def test_damaged_requests(ws, client, origin, caplog):
    ws.egress.set(allow=[origin.address])
    ws.secrets.grant("KEY", "the-real-value", hosts=["example.com"])
    host = f"Host: {origin.address}\r\n"
    connect = f"CONNECT {origin.address} HTTP/1.1\r\n{host}\r\n".encode()
    originals = [
        f"GET {origin.url}/?a={client.env['KEY']} HTTP/1.1\r\n{host}Authorization: Basic YTpi\r\n\r\n".encode() * 2,
        f"POST {origin.url}/ HTTP/1.1\r\n{host}Transfer-Encoding: chunked\r\n\r\n2\r\nab\r\n0\r\n\r\n".encode(),
        connect + f"GET / HTTP/1.1\r\n{host}\r\n".encode(),
        connect + hello_with(NAMED),
    ]

    @SEEDED
    @given(st.data())
    def survives(data):
        with client.connect() as connection:
            connection.sendall(damaged(data.draw(st.sampled_from(originals)), data.draw))
            connection.shutdown(socket.SHUT_WR)
            answer = read_to_end(connection)
        assert not answer or answer.startswith(b"HTTP/1.1 ")

    survives()
    eventually(lambda: not proxy_threads())
    assert client.request(origin.url).text == "reached" and not caplog.records


def test_damaged_responses(ws, client, serve, caplog):
    answers = []

    class Replay(socketserver.BaseRequestHandler):
        def handle(self):
            read_head(self.request)
            self.request.sendall(answers[-1])

    server = serve(handler=Replay)
    ws.egress.set(allow=[server.address])
    ws.secrets.grant("KEY", "the-real-value", hosts=[server.url])
    originals = [
        b"HTTP/1.1 200 OK\r\nX: the-real-value\r\nTransfer-Encoding: chunked\r\n\r\ne\r\nthe-real-value\r\n0\r\n\r\n",
        b"HTTP/1.1 103 Hints\r\n\r\nHTTP/1.1 200 OK\r\nContent-Encoding: gzip\r\n\r\nthe-real-value",
        b"HTTP/1.1 101 OK\r\nUpgrade: websocket\r\n\r\n\x81\x0ethe-real-value\x89\x0ethe-real-value",
    ]

    @SEEDED
    @given(st.data())
    def survives(data):
        answers.append(damaged(data.draw(st.sampled_from(originals)), data.draw))
        with client.connect() as connection:
            send_request(connection, server.url, {"Host": server.address, "Upgrade": "websocket"})
            connection.shutdown(socket.SHUT_WR)
            answer = read_to_end(connection)
        assert answer.startswith(b"HTTP/1.1 ") and b"the-real-value" not in answer

    survives()
    assert not caplog.records
