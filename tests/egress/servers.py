"""Servers on loopback that stand for the outside world."""

import http.server
import ipaddress
import socketserver
import ssl
import threading
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

NAMES = ["example.com", "*.example.com"]
ADDRESSES = [f"127.0.0.{last}" for last in range(2, 6)]


def make_certificates(folder):
    """An authority's certificate, and a key with a certificate under it for `NAMES` and `ADDRESSES`."""
    keys = [ec.generate_private_key(ec.SECP256R1()) for _ in range(2)]
    names = [x509.Name.from_rfc4514_string(f"CN=Test {folder.name} {role}") for role in ("authority", "server")]
    hosts = [*map(x509.DNSName, NAMES), *(x509.IPAddress(ipaddress.ip_address(each)) for each in ADDRESSES)]
    extensions = [
        [x509.BasicConstraints(True, None), x509.KeyUsage(*[False] * 5, True, True, False, False)],
        [x509.SubjectAlternativeName(hosts), x509.AuthorityKeyIdentifier.from_issuer_public_key(keys[0].public_key())],
    ]
    now, pems = datetime.now(UTC), []
    for key, name, own in zip(keys, names, extensions, strict=True):
        draft = x509.CertificateBuilder(
            names[0], name, key.public_key(), x509.random_serial_number(), now - timedelta(1), now + timedelta(2)
        )
        for extension in [*own, x509.SubjectKeyIdentifier.from_public_key(key.public_key())]:
            draft = draft.add_extension(extension, isinstance(extension, x509.BasicConstraints))
        pems.append(draft.sign(keys[0], hashes.SHA256()).public_bytes(serialization.Encoding.PEM))
    private = keys[1].private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    (folder / "authority.pem").write_bytes(pems[0])
    (folder / "server.pem").write_bytes(private + pems[1])
    return SimpleNamespace(authority=folder / "authority.pem", server=folder / "server.pem")


class Handler(http.server.BaseHTTPRequestHandler):
    """Has `command`, `path`, `headers` and `body` by the time a test's function gets it."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def __getattr__(self, name):
        if name.startswith("do_"):
            return self._serve
        raise AttributeError(name)

    def _serve(self):
        self.body = self._read_body()
        self.server.seen.append(
            SimpleNamespace(
                method=self.command, path=self.path, headers=self.headers, body=self.body, peer=self.client_address
            )
        )
        self.server.respond(self)

    def _read_body(self):
        if self.headers["Transfer-Encoding"] != "chunked":
            return self.rfile.read(int(self.headers["Content-Length"] or 0))
        body = b""
        while size := int(self.rfile.readline(), 16):
            body += self.rfile.read(size + 2)[:-2]
        self.rfile.readline()
        return body

    def reply(self, body=b"", status=200, headers=None):
        body = body.encode() if isinstance(body, str) else body
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **(headers or {})}.items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def stream(self, pieces, headers=None):
        self.send_response(200)
        for name, value in {"Transfer-Encoding": "chunked", **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        for piece in pieces:
            self.wfile.write(b"%x\r\n%s\r\n" % (len(piece), piece))
        self.wfile.write(b"0\r\n\r\n")

    def log_message(self, *arguments):
        pass


class Server(socketserver.ThreadingTCPServer):
    """`seen` has the requests that reached it, and `connections` counts those that did."""

    daemon_threads = True
    request_queue_size = 512

    def __init__(self, host, handler, respond=None, certificate=None):
        super().__init__((host, 0), handler)
        self.respond = respond
        self.seen = []
        self.connections = 0
        self.host, self.port = self.server_address
        self.address = f"{self.host}:{self.port}"
        self.url = f"{'https' if certificate else 'http'}://{self.address}"
        self._tls = certificate and ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        if certificate:
            self._tls.load_cert_chain(certificate)
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def finish_request(self, request, client_address):
        self.connections += 1
        with self._tls.wrap_socket(request, server_side=True) if self._tls else request as connection:
            super().finish_request(connection, client_address)

    def handle_error(self, request, client_address):
        """Tests cut connections on purpose."""

    def stop(self):
        self.shutdown()
        self.server_close()
