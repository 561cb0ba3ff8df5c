import socket

import pytest

from egress.servers import Handler, Server, make_certificates
from egress.talking import Client
from workstead._egress import dial


class Names(dict):
    """Name to addresses. `asked` has every look-up."""

    def __init__(self):
        self.asked = []

    def resolve(self, name):
        self.asked.append(name)
        if name not in self:
            raise socket.gaierror(socket.EAI_NONAME, "unknown")
        return self[name]


@pytest.fixture(autouse=True)
def names(monkeypatch):
    """Stands in for DNS: `names["api.example.com"] = ["127.0.0.2"]`."""
    known = Names()
    monkeypatch.setattr(dial, "resolve", known.resolve)
    return known


@pytest.fixture(scope="session")
def certificates(tmp_path_factory):
    return make_certificates(tmp_path_factory.mktemp("trusted"))


@pytest.fixture(autouse=True)
def trust(certificates, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(certificates.authority))


@pytest.fixture
def serve(certificates):
    """`serve(lambda request: request.reply("hi"), tls=True)` starts a `Server`.

    It is not on 127.0.0.1, which means the container itself to a program inside it. `tls` may be a file with a key
    and a certificate, and `handler` any class that `socketserver` takes.
    """
    servers = []

    def start(respond=lambda request: request.reply("reached"), *, tls=False, host="127.0.0.2", handler=Handler):
        servers.append(Server(host, handler, respond, certificates.server if tls is True else tls or None))
        return servers[-1]

    yield start
    for server in servers:
        server.stop()


@pytest.fixture
def origin(serve):
    return serve()


@pytest.fixture
def secure_origin(serve):
    return serve(tls=True)


@pytest.fixture
def client(ws):
    return Client(ws)
