"""An S3 server on the hub, behind a proxy that can fail it for one machine or for all."""

import http.client
import os
import random
import socket
import struct
import subprocess
import threading
from collections import Counter
from contextlib import closing, contextmanager, nullcontext, suppress
from http.server import BaseHTTPRequestHandler

from botocore.auth import S3SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

from cluster.network import HUB, program
from helpers import eventually

PORT, REAL_PORT = 9000, 9001
SETTINGS = {
    "AWS_ENDPOINT_URL": f"http://{HUB}:{PORT}",
    "AWS_ALLOW_HTTP": "true",
    "AWS_ACCESS_KEY_ID": "dummy",
    "AWS_SECRET_ACCESS_KEY": "dummy-secret-of-the-bucket",
    "AWS_REGION": "us-east-1",
    "AWS_EC2_METADATA_DISABLED": "true",
}
_BUSY = b"<Error><Code>SlowDown</Code><Message>The test says so.</Message></Error>"
_NOT_PASSED_ON = ("connection", "content-length", "keep-alive", "transfer-encoding")


def moto(folder):
    return [program("moto_server"), "--host", HUB, "--port", REAL_PORT]


def seaweedfs(weed):
    def command(folder):
        storage = [f"-dir={folder}", "-master.volumeSizeLimitMB=256", "-volume.max=40", "-volume.minFreeSpace=100MiB"]
        return [weed, "server", f"-ip={HUB}", *storage, "-master.telemetry=false", "-s3", f"-s3.port={REAL_PORT}"]

    return command


class Listener:
    """Serves HTTP on the hub until it is closed."""

    def __init__(self, network, port, handler):
        self._socket = network.listen(port)
        threading.Thread(target=self._accept, args=[handler], daemon=True).start()

    def _accept(self, handler):
        with suppress(OSError):
            while True:
                threading.Thread(target=self._serve, args=[handler, *self._socket.accept()], daemon=True).start()

    def _serve(self, handler, connection, peer):
        with connection, suppress(OSError, http.client.HTTPException):
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            handler(connection, peer, self)

    def close(self):
        self._socket.shutdown(socket.SHUT_RDWR)
        self._socket.close()


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def answer(self, status, body=b"", headers=(), length=None):
        self.send_response_only(status)
        for name, value in headers:
            self.send_header(name, value)
        self.send_header("Content-Length", length or len(body))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)


class Relay(Handler):
    def relay(self):
        bucket, length = self.server, int(self.headers["Content-Length"] or 0)
        if len(body := self.rfile.read(length)) < length:
            raise ConnectionError
        bucket.wait_for_way(self.client_address[0])
        fault = bucket.draw_fault(self.command)
        if fault == "5xx":
            return self.answer(bucket.random.choice([500, 503]), _BUSY)
        if fault == "reset":
            return self.reset()
        response, content = bucket.ask(self.command, self.path, body, self.headers)
        bucket.wait_for_way(self.client_address[0])
        if fault == "reset after writing":
            return self.reset()
        if fault == "5xx after writing":
            return self.answer(500, _BUSY)
        headers = [pair for pair in response.getheaders() if pair[0].lower() not in _NOT_PASSED_ON]
        return self.answer(response.status, content, headers, response.getheader("Content-Length"))

    def reset(self):
        self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.close_connection = True

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = relay


class Bucket(Listener):
    def __init__(self, network, folder, server, seed):
        self.random, self.injected = random.Random(seed), Counter()
        self._network, self._faults, self._share = network, (), 0
        self._cut_off, self._changed = set(), threading.Condition()
        # moto checks a condition and then writes, with no lock between its threads.
        self._turn = threading.Lock() if server is moto else nullcontext()
        folder.mkdir()
        with (folder / "log").open("wb") as log:
            env = {"PATH": os.environ["PATH"], "HOME": str(folder)} | SETTINGS  # SeaweedFS takes these keys for its own
            self._process = subprocess.Popen(network.hub.inside(*server(folder)), env=env, stdout=log, stderr=log)
        super().__init__(network, PORT, Relay)

    def create(self, name):
        def is_writable():
            assert self._process.poll() is None, "the S3 server ended"
            with suppress(OSError, http.client.HTTPException):
                self._put(f"/{name}")
                return self._put(f"/{name}/ready") == 200

        eventually(is_writable, 120)

    def _put(self, path):
        request = AWSRequest("PUT", f"http://{HUB}:{REAL_PORT}{path}")
        keys = Credentials(SETTINGS["AWS_ACCESS_KEY_ID"], SETTINGS["AWS_SECRET_ACCESS_KEY"])
        S3SigV4Auth(keys, "s3", SETTINGS["AWS_REGION"]).add_auth(request)
        return self.ask("PUT", path, b"", request.headers)[0].status

    def ask(self, method, path, body=b"", headers=None):
        with self._turn, closing(self._network.connect(HUB, REAL_PORT)) as connection:
            connection.request(method, path, body, dict(headers or {}))
            response = connection.getresponse()
            return response, response.read()

    def wait_for_way(self, address):
        with self._changed:
            self._changed.wait_for(lambda: address not in self._cut_off)

    def draw_fault(self, method):
        faults = [fault for fault in self._faults if method == "PUT" or "writing" not in fault]
        if not faults or self.random.random() >= self._share:
            return None
        self.injected[fault := self.random.choice(faults)] += 1
        return fault

    @contextmanager
    def without(self, machine):
        """Its requests and their answers are held, and arrive afterwards. So a write may land after it was given up."""
        self._cut_off.add(machine.address)
        try:
            yield
        finally:
            with self._changed:
                self._cut_off.remove(machine.address)
                self._changed.notify_all()

    @contextmanager
    def failing(self, faults, share):
        self._faults, self._share = faults, share
        try:
            yield
        finally:
            self._faults = ()
