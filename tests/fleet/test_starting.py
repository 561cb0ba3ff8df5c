import json
import os
import socket
import ssl
import subprocess

import msgpack
import pytest

import workstead
from fleet.nodes import id_of, stop
from helpers import PROGRAM
from workstead._fleet import trust


def refusal(bucket, *flags, url=None, **env):
    command = [PROGRAM, "serve", "--port", "0", "--bucket", url or bucket.url, *flags]
    env = os.environ | bucket.settings("node") | env
    ended = subprocess.run(command, env=env, capture_output=True, text=True, timeout=60)
    assert ended.returncode == 1 and ended.stderr.count("\n") == 1, ended.stderr
    return ended.stderr


@pytest.mark.parametrize(
    ("header", "only_if_missing", "flaw"),
    [
        ("HTTP_IF_NONE_MATCH", False, "created twice"),
        ("HTTP_IF_MATCH", False, "only an older version"),
        ("HTTP_IF_MATCH", True, "no longer there"),
    ],
)
def test_a_bucket_that_ignores_a_condition_is_refused(fleet, header, only_if_missing, flaw):
    def ignore(request, environ, _):
        if not (only_if_missing and fleet.bucket.sizes(request.key)):
            environ.pop(header, None)

    fleet.bucket.meddle = ignore
    assert flaw in refusal(fleet.bucket)
    assert fleet.bucket.sizes("") == {}


def test_what_cannot_work_is_refused_with_its_cause(fleet):
    bucket = fleet.bucket
    assert "NoSuchBucket" in refusal(bucket, url="s3://missing/prefix")
    assert "AWS_ALLOW_HTTP" in refusal(bucket, AWS_ALLOW_HTTP="")
    assert "hunter2" not in refusal(bucket, url="s3://me:hunter2@bucket/prefix")
    assert "--archive-to" in refusal(bucket, "--archive-to", "s3://other")
    assert "--advertise" in refusal(bucket, "--host", "0.0.0.0", WORKSTEAD_TOKEN="x" * 30)
    bucket.write("fleet.json", b'{"format": 2}')
    assert "Upgrade" in refusal(bucket)


def test_a_home_keeps_its_own_workspaces_and_takes_one_node(fleet, home):
    with workstead.open("acme/local") as ws:
        ws.fs.write_text("f", "mine")
    node = fleet.start(home=home)
    assert node.client.list() == []
    assert "neither serves nor changes" in node.log.read_text()
    assert "its own --home" in refusal(fleet.bucket)
    node.client.open("acme/local").fs.write_text("f", "the fleet's")
    stop(node)
    with workstead.open("acme/local") as ws:
        assert ws.fs.read_text("f") == "mine"


def test_only_a_node_of_the_fleet_is_heard(fleet, tmp_path):
    node = fleet.start()
    host, port = node.http.get("/v1/fleet").json()["nodes"][0]["address"].split(":")
    errand = msgpack.packb(["errand", id_of(node), "described", [], "", False])

    def answer(identity):
        context = trust.context_of(identity or trust.new_identity(), tmp_path, is_server=False)
        if identity is None:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        try:
            with context.wrap_socket(socket.create_connection((host, port), 10)) as line:
                line.sendall(errand)
                return line.recv(100)
        except (ssl.SSLError, ConnectionError):
            return b""

    assert answer(json.loads(fleet.bucket.read("fleet.json"))["identity"]) == msgpack.packb(["answer", []])
    assert answer(trust.new_identity()) == answer(None) == b""
    with socket.create_connection((host, port), 10) as plain:
        plain.sendall(errand)
        assert b"answer" not in plain.recv(100)
