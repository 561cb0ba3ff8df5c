"""Talk to a workspace's proxy as a run would."""

import http.client
import ssl
import threading
from types import SimpleNamespace
from urllib.parse import urlsplit


class Client:
    def __init__(self, ws):
        self.notices = []
        self._ws = ws
        self._passage = ws._network.passage("run-1", self.notices.append)

    @property
    def env(self):
        return self._ws._network.placeholders()

    def connect(self):
        connection = self._passage.connect()
        connection.settimeout(30)
        return connection

    def request(self, url, headers=None, method="GET", body=b""):
        with self.connect() as connection:
            return exchange(connection, url, {"Host": urlsplit(url).netloc, **(headers or {})}, method, body)

    def raw(self, data):
        with self.connect() as connection:
            connection.sendall(data)
            return read_response(connection)

    def tunnel(self, address):
        connection = self.connect()
        connection.sendall(f"CONNECT {address} HTTP/1.1\r\nHost: {address}\r\n\r\n".encode())
        assert read_head(connection).startswith(b"HTTP/1.1 200 ")
        return connection

    def tls(self, address, name, authority):
        return ssl.create_default_context(cafile=authority).wrap_socket(self.tunnel(address), server_hostname=name)


def send_request(connection, target, headers, method="GET", body=b""):
    headers = {**headers, **({"Content-Length": len(body)} if body else {})}
    lines = [f"{method} {target} HTTP/1.1", *(f"{name}: {value}" for name, value in headers.items()), "", ""]
    connection.sendall("\r\n".join(lines).encode() + body)


def exchange(connection, target, headers, method="GET", body=b""):
    send_request(connection, target, headers, method, body)
    return read_response(connection, method)


def read_response(connection, method="GET"):
    with http.client.HTTPResponse(connection, method=method) as response:
        response.begin()
        body = response.read()
    return SimpleNamespace(
        status=response.status,
        reason=response.reason,
        headers=response.headers,
        body=body,
        text=body.decode(errors="replace"),
        refusal=response.headers["Workstead-Refusal"],
    )


def read_head(connection):
    return read_until(connection, b"\r\n\r\n")


def read_until(connection, ending):
    data = b""
    while not data.endswith(ending):
        byte = connection.recv(1)
        assert byte, data
        data += byte
    return data


def read_to_end(connection):
    data = b""
    try:
        while piece := connection.recv(1 << 16):
            data += piece
    except ConnectionResetError:
        pass
    return data


def requests_in(ws):
    return [(record.target, record.outcome) for record in ws.audit.records() if record.op == "request"]


def proxy_threads():
    return [thread for thread in threading.enumerate() if thread.name in ("workstead-proxy", "workstead-outlet")]


def is_stored(home, text):
    return any(text.encode() in path.read_bytes() for path in home.rglob("*") if path.is_file())
