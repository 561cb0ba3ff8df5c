import asyncio
import hashlib
import os
import socket
import subprocess
import sys
import threading
import time
import urllib.error
import urllib.request

import pytest
from websockets.sync.client import connect as websocket

import workstead
from helpers import container_processes, eventually
from workstead.backends import Container
from workstead.backends._container import ports

SERVER = """
import base64, hashlib, re, socket, socketserver, struct, sys

class Handler(socketserver.StreamRequestHandler):
    def handle(self):
        line = self.rfile.readline()
        if line == b"digest\\n":
            self.wfile.write(hashlib.sha256(self.rfile.read()).digest())
        elif line == b"reset\\n":
            self.request.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("2i", 1, 0))
            socket.close(self.request.detach())
        elif line.startswith(b"GET"):
            key = re.search(rb"Key: (\\S+)", b"".join(iter(self.rfile.readline, b"\\r\\n")))[1]
            accept = base64.b64encode(hashlib.sha1(key + b"258EAFA5-E914-47DA-95CA-C5AB0DC85B11").digest())
            self.wfile.write(b"HTTP/1.1 101 OK\\r\\nUpgrade: websocket\\r\\nConnection: Upgrade\\r\\n")
            self.wfile.write(b"Sec-WebSocket-Accept: " + accept + b"\\r\\n\\r\\n")
            while (head := self.rfile.read(6))[0] == 0x81:
                text = bytes(byte ^ head[2 + at % 4] for at, byte in enumerate(self.rfile.read(head[1] & 127)))
                self.wfile.write(bytes([0x81, len(text)]) + text.upper())
            self.wfile.write(b"\\x88\\0")
        else:
            self.wfile.write(line)
            self.rfile.read()

server = socketserver.ThreadingTCPServer(("127.0.0.1", 9000), Handler)
print("up", flush=True)
server.serve_forever()
"""


@pytest.fixture
def url(ws):
    ws.fs.write_text("server.py", SERVER)
    assert next(iter(ws.runtime.exec("python3 server.py"))).data.startswith(b"up")
    return ws.expose(9000)


def dial(url, says=b""):
    connection = socket.create_connection(("127.0.0.1", int(url.rpartition(":")[2])), timeout=30)
    connection.sendall(says)
    return connection


def get(url):
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, timeout=30) as response:
            return response.status, response.read().decode()
    except urllib.error.HTTPError as error:
        with error:
            return error.code, error.read().decode()


def test_the_url_outlasts_its_server_and_says_when_there_is_none(ws, monkeypatch):
    monkeypatch.setattr(ports, "_PATIENCE", 0.1)
    url = ws.expose(8000)
    assert url.startswith("http://127.0.0.1:") and ws.expose(8000) == url
    for address in ("127.0.0.1", "0.0.0.0"):
        status, text = get(url)
        assert (status, "Nothing listens on port 8000" in text) == (502, True)
        ws.run(f"echo {address} > page; python3 -m http.server -b {address} 8000 >/dev/null 2>&1 & echo $! > pid")
        eventually(lambda address=address: get(f"{url}/page") == (200, f"{address}\n"))
        ws.run("kill $(cat pid); while kill -0 $(cat pid); do sleep 0.01; done")
    with dial(url, b"PING\r\n") as other, pytest.raises(ConnectionResetError):
        other.recv(100)
    seen = {(record.op, record.target, record.outcome) for record in ws.audit.records()}
    assert {("expose", "8000", "ok"), ("inbound", "8000", "ok"), ("inbound", "8000", "error")} <= seen


def test_websockets_half_close_and_resets_pass(url):
    with websocket(url.replace("http", "ws"), proxy=None) as conversation:
        for word in ("one", "two"):
            conversation.send(word)
            assert conversation.recv(30) == word.upper()
    data = os.urandom(8 << 20)
    with dial(url, b"digest\n" + data) as connection:
        connection.shutdown(socket.SHUT_WR)
        assert (connection.recv(100), connection.recv(100)) == (hashlib.sha256(data).digest(), b"")
    with dial(url, b"reset\n") as connection, pytest.raises(ConnectionResetError):
        connection.recv(100)


def test_a_guest_reaches_the_owners_server(url):
    guest = (
        "import socket, workstead; url = workstead.open('acme/test').expose(9000)\n"
        "line = socket.create_connection(('127.0.0.1', int(url.split(':')[2])))\n"
        "line.send(b'hi\\n'); print(line.recv(9))"
    )
    assert subprocess.check_output([sys.executable, "-c", guest]) == b"b'hi\\n'\n"


def test_connections_are_bounded(monkeypatch, request):
    monkeypatch.setattr(ports, "_MOST_CONNECTIONS", 1)
    url = request.getfixturevalue("url")
    with dial(url, b"hold\n") as held:
        assert held.recv(100) == b"hold\n"
        assert get(url)[0] == 503

    def is_served():
        with dial(url, b"PUT / HTTP/1.1\r\n") as connection:
            return connection.recv(100).startswith(b"PUT")

    eventually(is_served)


@pytest.mark.parametrize("shut", [lambda ws: ws.unexpose(9000), lambda ws: ws.close()], ids=["unexpose", "close"])
def test_closing_leaves_nothing(ws, url, shut):
    with dial(url, b"hold\n") as held:
        assert held.recv(100) == b"hold\n"
        shut(ws)
        assert held.recv(100) == b""
    with pytest.raises(ConnectionRefusedError):
        dial(url)
    eventually(lambda: "workstead-port" not in [thread.name for thread in threading.enumerate()])


def test_bad_requests_are_refused(ws):
    for port in (0, 65536, "80", True, 61080):
        with pytest.raises(workstead.InvalidArgumentError):
            ws.expose(port)
    with pytest.raises(workstead.NotFoundError):
        ws.unexpose(80)
    with workstead.open("bare", backends=[]) as bare, pytest.raises(workstead.UnavailableError):
        bare.expose(80)
    ws.close()
    with pytest.raises(workstead.ClosedError):
        ws.expose(80)


def test_with_asyncio(url):
    async def job():
        async with workstead.aio.open("acme/test") as ws:
            reader, writer = await asyncio.open_connection("127.0.0.1", (await ws.expose(9000)).split(":")[2])
            writer.write(b"hi\n")
            line = await reader.readline()
            writer.close()
            await ws.unexpose(9000)
            return line

    assert asyncio.run(job()) == b"hi\n"


def test_traffic_keeps_an_otherwise_idle_server_alive():
    with workstead.open("acme/idle", backends=[Container(max_idle=2)]) as ws:
        ws.fs.write_text("server.py", SERVER)
        ws.run("mkfifo /tmp/up; python3 server.py > /tmp/up & read < /tmp/up")
        with dial(ws.expose(9000), b"digest\n") as connection:
            for _ in range(20):
                connection.sendall(b".")
                time.sleep(0.2)
            connection.shutdown(socket.SHUT_WR)
            assert connection.recv(100) == hashlib.sha256(b"." * 20).digest()
        eventually(lambda: not container_processes())


def test_a_frozen_kernel_does_not_take_the_connection(ws):
    assert ws.run("import socket; held = socket.create_server(('127.0.0.1', 8000))", backend="kernel").exit_code == 0
    ws.fs.write_text("index.html", "hello")
    next(iter(ws.runtime.exec("python3 -u -m http.server 8000")))
    assert get(ws.expose(8000)) == (200, "hello")
