import logging
import os
import socket
import threading
import uuid
from urllib.parse import unquote

import pytest

from workstead import Mount

KEY, SECRET = "AKIADUMMYACCESSKEY", "dummy-secret-never-stored"


@pytest.fixture(autouse=True)
def no_aws_settings(monkeypatch):
    for name in list(os.environ):
        if name.startswith(("AWS_", "FSSPEC_")) or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG"):
        monkeypatch.setenv(name, os.devnull)
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", KEY)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", SECRET)


class Server:
    """moto on loopback. It records each request, and answers 403 to those that `refuses` picks."""

    def __init__(self):
        from moto.server import DomainDispatcherApplication, create_backend_app
        from werkzeug.serving import make_server

        logging.getLogger("werkzeug").setLevel(logging.ERROR)
        self.requests, self.refuses = [], lambda method, query: False
        self._moto = DomainDispatcherApplication(create_backend_app)
        self.http = make_server("127.0.0.1", 0, self._answer, threaded=True)
        self.endpoint = f"http://127.0.0.1:{self.http.server_port}"

    def _answer(self, environ, start_response):
        method, query = environ["REQUEST_METHOD"], environ["QUERY_STRING"]
        self.requests.append((method, unquote(environ["PATH_INFO"]), query))
        if self.refuses(method, query):
            environ["wsgi.input"].read(int(environ.get("CONTENT_LENGTH") or 0))
            start_response("403 Forbidden", [("Content-Type", "application/xml")])
            return [f"<Error><Code>AccessDenied</Code><Message>{KEY} may not</Message></Error>".encode()]
        return self._moto(environ, start_response)


class Bucket:
    def __init__(self, server):
        from moto.core import DEFAULT_ACCOUNT_ID
        from moto.s3.models import s3_backends

        self.server, self.name, self.secrets = server, f"bucket-{uuid.uuid4().hex}", (KEY, SECRET)
        self.url = f"s3://{self.name}"
        self.options = {
            "endpoint_url": server.endpoint,
            "key": KEY,
            "secret": SECRET,
            "client_kwargs": {"region_name": "us-east-1"},
        }
        self._backend = s3_backends[DEFAULT_ACCOUNT_ID]["aws"]
        self.stored = self._backend.create_bucket(self.name, "us-east-1")

    def put(self, objects):
        for key, content in objects.items():
            self._backend.put_object(self.name, key, content)

    def delete(self, key):
        self._backend.delete_object(self.name, key)

    def mount(self, prefix="data", **settings):
        return Mount(f"{self.url}/{prefix}", options=self.options, **settings)

    def fetched(self):
        requests = self.server.requests
        return sorted(path.split("/", 2)[2] for method, path, query in requests if method == "GET" and not query)


@pytest.fixture(scope="session")
def s3_server():
    server = Server()
    thread = threading.Thread(target=server.http.serve_forever)
    thread.start()
    yield server
    server.http.shutdown()
    thread.join()


@pytest.fixture
def bucket(s3_server):
    s3_server.requests.clear()
    s3_server.refuses = lambda method, query: False
    return Bucket(s3_server)


@pytest.fixture
def dead_endpoint():
    with socket.socket() as bound:  # bound but not listening, so that nothing else can take the port
        bound.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{bound.getsockname()[1]}"


@pytest.fixture
def source(tmp_path):
    folder = tmp_path / "source"
    (folder / "sub/empty").mkdir(parents=True)
    (folder / "a.txt").write_text("alpha\n")
    (folder / "sub/b.csv").write_text("beta\n")
    (folder / "run.sh").write_text("#!/bin/sh\necho ran\n")
    (folder / "run.sh").chmod(0o700)
    (folder / "link").symlink_to("a.txt")
    return folder
