"""A large download by the container's curl through the proxy, against the same curl straight over loopback."""

import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import workstead
from benchmarks.harness import Row, check, compare
from workstead._egress.trust import authority_file

SIZE = 512 << 20
# A process of its own, so that it does not share the proxy's interpreter lock. It takes HTTP and HTTPS on one port.
SERVER = f"""
import socket, ssl, sys
listener, block = socket.create_server(("127.0.0.2", 0)), bytes(1 << 20)
tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
tls.load_cert_chain(sys.argv[1])
print(listener.getsockname()[1], flush=True)
while True:
    accepted = listener.accept()[0]
    with accepted if accepted.recv(1, socket.MSG_PEEK) == b"G" else tls.wrap_socket(accepted, True) as connection:
        connection.recv(1 << 16)
        connection.sendall(b"HTTP/1.1 200 OK\\r\\nContent-Length: {SIZE}\\r\\n\\r\\n")
        for _ in range({SIZE >> 20}):
            connection.sendall(block)
"""


def rows(scratch: Path) -> Iterator[Row]:
    def through_proxy(command: str) -> None:
        check(ws.run(command, backend="container").stdout, str(SIZE))

    def direct(command: str) -> None:
        done = subprocess.run(command, shell=True, env={"PATH": "/usr/bin:/bin"}, capture_output=True, text=True)
        check(done.stdout, str(SIZE))

    any_certificate = authority_file(scratch)
    with subprocess.Popen([sys.executable, "-c", SERVER, any_certificate], stdout=subprocess.PIPE) as server:
        try:
            assert server.stdout is not None
            address = f"127.0.0.2:{int(server.stdout.readline())}"
            with workstead.open("demo", home=scratch / "home") as ws:
                ws.egress.set(allow=[address])
                for scheme in ("http", "https"):
                    command = f"curl -sSk -o /dev/null -w '%{{size_download}}' {scheme}://{address}/"
                    ours, native = partial(through_proxy, command), partial(direct, command)
                    name = f"{SIZE >> 20} MiB through the proxy, {scheme.upper()}"
                    yield compare(name, ours, "Direct loopback", native, at_most=3, rounds=7)
        finally:
            server.kill()
