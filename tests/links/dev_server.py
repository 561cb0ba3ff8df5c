"""An agent's dev server, with absolute paths and a WebSocket. It runs in the container, and notes all that it hears."""

import base64
import hashlib
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

PORT, NAME = int(sys.argv[1]), sys.argv[2]
PAGE = '<!doctype html><h1>loading</h1><a href="/other">other</a><script type="module" src="/assets/x.js"></script>'
SCRIPT = """
const name = await (await fetch("/name")).text();
const socket = new WebSocket(`ws://${location.host}/socket`);
socket.onopen = () => socket.send(name);
socket.onmessage = (event) => (document.querySelector("h1").textContent = `${event.data} at ${location.pathname}`);
"""
released = threading.Event()


class Site(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def answer(self, body, kind="text/plain", status=200, **headers):
        self.send_response(status)
        for name, value in {"Content-Type": kind, "Content-Length": len(body), **headers}.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body.encode())

    def do_GET(self):
        with open("/tmp/heard", "a") as heard:
            heard.write(f"{self.requestline}\n{self.headers}")
        path, _, query = self.path.partition("?")
        if path == "/socket":
            self.echo()
        elif path in ("/stream", "/broken"):
            self.wfile.write(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n6\r\nfirst\n\r\n")
            if path == "/stream" and released.wait(120):
                self.wfile.write(b"5\r\nlast\n\r\n0\r\n\r\n")
            self.close_connection = True
        elif path == "/release":
            released.set()
            self.answer("")
        elif path == "/redirect":
            self.answer("", status=302, Location=query)
        elif path == "/cookie":
            self.answer("", Set_Cookie=query)
        elif path == "/name":
            self.answer(
                NAME, Access_Control_Allow_Origin=self.headers["Origin"], Access_Control_Allow_Credentials="true"
            )
        elif path.endswith(".js"):
            self.answer(SCRIPT if path == "/assets/x.js" else "", "text/javascript")
        else:
            self.answer(PAGE, "text/html")

    do_HEAD = do_GET

    def do_POST(self):
        digest = hashlib.sha256(self.rfile.read(int(self.headers["Content-Length"] or 0)))
        while self.headers["Transfer-Encoding"] and (size := int(self.rfile.readline(), 16)):
            digest.update(self.rfile.read(size + 2)[:-2])
        self.answer(digest.hexdigest())

    def echo(self):
        """Of short frames only."""
        accept = hashlib.sha1(f"{self.headers['Sec-WebSocket-Key']}258EAFA5-E914-47DA-95CA-C5AB0DC85B11".encode())
        self.wfile.write(b"HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n")
        self.wfile.write(b"Sec-WebSocket-Accept: %s\r\n\r\n" % base64.b64encode(accept.digest()))
        self.close_connection = True
        while head := self.rfile.read(6):
            data = bytes(byte ^ head[2 + index % 4] for index, byte in enumerate(self.rfile.read(head[1] & 127)))
            self.wfile.write(bytes([head[0], len(data)]) + data)
            if head[0] & 15 == 8:
                return


site = ThreadingHTTPServer(("127.0.0.1", PORT), Site)
Path("/tmp/heard").touch()
Path(f"/tmp/listening-{PORT}").touch()
site.serve_forever()
