"""moto's S3 server on loopback, which can fail in chosen ways, for one node or for all."""

import io
import logging
import os
import re
import threading
from contextlib import contextmanager
from typing import NamedTuple

import boto3
from moto.moto_server.werkzeug_app import create_backend_app
from werkzeug.serving import make_server


class Request(NamedTuple):
    node: str  # its access key
    method: str
    key: str
    size: int

    @property
    def is_a_commit(self):
        return self.method == "PUT" and self.key.startswith("heads/")

    @property
    def is_for_leases(self):
        return self.key.startswith("nodes")


class Bucket:
    """`meddle(request, environ, carry_out)` may be set. It returns a status to answer with, or None to let it pass."""

    def __init__(self):
        self.name = f"b{os.urandom(6).hex()}"
        self.url = f"s3://{self.name}/fleet"
        self.requests = []
        self.meddle = lambda request, environ, carry_out: None
        self._moto = create_backend_app("s3")
        self._lock = threading.Lock()  # moto checks a condition and then writes, with no lock of its own

    def __call__(self, environ, start_response):
        body = environ["wsgi.input"].read(int(environ.get("CONTENT_LENGTH") or 0))
        environ["wsgi.input"] = io.BytesIO(body)
        node = re.search(r"Credential=(\w+)", environ.get("HTTP_AUTHORIZATION", "Credential=nobody"))[1]
        listed = re.search(r"prefix=fleet(?:%2F|/)([^&]*)", environ["QUERY_STRING"])
        key = listed[1].replace("%2F", "/") if listed else environ["PATH_INFO"].partition("/fleet/")[2]
        if deleted := environ["QUERY_STRING"].startswith("delete") and re.search(rb"<Key>fleet/([^<]*)", body):
            key = deleted[1].decode()
        self.requests.append(request := Request(node, environ["REQUEST_METHOD"], key, len(body)))

        def carry_out(respond=lambda *_: None):
            with self._lock:
                return list(self._moto(environ, respond))

        if node != "test" and (status := self.meddle(request, environ, carry_out)):
            start_response(f"{status} Meddled", [("Content-Length", "0")])
            return []
        return carry_out(start_response)

    def settings(self, node):
        found = {"ENDPOINT_URL": self.endpoint, "ALLOW_HTTP": "true", "ACCESS_KEY_ID": node, "SECRET_ACCESS_KEY": "x"}
        found |= {"REGION": "us-east-1", "EC2_METADATA_DISABLED": "true"}
        return {f"AWS_{name}": value for name, value in found.items()} | {"NO_PROXY": "*", "no_proxy": "*"}

    def sizes(self, folder):
        pages = self.client.get_paginator("list_objects_v2").paginate(Bucket=self.name, Prefix=f"fleet/{folder}")
        return {each["Key"].removeprefix("fleet/"): each["Size"] for page in pages for each in page.get("Contents", ())}

    def read(self, key):
        return self.client.get_object(Bucket=self.name, Key=f"fleet/{key}")["Body"].read()

    def write(self, key, content):
        self.client.put_object(Bucket=self.name, Key=f"fleet/{key}", Body=content)

    @contextmanager
    def meddling(self, meddle):
        usual, self.meddle = self.meddle, meddle
        try:
            yield
        finally:
            self.meddle = usual

    def failing(self, chosen=lambda request: True):
        return self.meddling(lambda request, *_: 503 if chosen(request) else None)


@contextmanager
def running_bucket():
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = make_server("127.0.0.1", 0, bucket := Bucket(), threaded=True)
    threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
    bucket.endpoint = f"http://127.0.0.1:{server.server_port}"
    try:
        bucket.client = boto3.client(
            "s3", "us-east-1", endpoint_url=bucket.endpoint, aws_access_key_id="test", aws_secret_access_key="x"
        )
        bucket.client.create_bucket(Bucket=bucket.name)
        yield bucket
    finally:
        server.shutdown()
        server.server_close()
