"""Pulling from Debian's docker-registry, on loopback."""

import base64
import json
import os
import re
import select
import socket
import socketserver
import subprocess
import threading
from contextlib import suppress
from types import SimpleNamespace

import pytest

import workstead
from helpers import eventually
from images.sources import HERE, file_of, for_platforms, layout, leftovers, skopeo

ACCOUNT = "ada:secret"
HTPASSWD = "ada:$2b$04$vbm6XKQM/WFyMuXGCINfGeG/5x.P3y7/1Q1/IvS9Y8eMB2zfySopy"


@pytest.fixture(scope="module")
def registry(tmp_path_factory):
    folder = tmp_path_factory.mktemp("registry")
    (folder / "htpasswd").write_text(HTPASSWD)
    config = {
        "version": "0.1",
        "storage": {"filesystem": {"rootdirectory": str(folder)}},
        "http": {"addr": "127.0.0.1:0"},
        "auth": {"htpasswd": {"realm": "test", "path": str(folder / "htpasswd")}},
    }
    (folder / "config.yml").write_text(json.dumps(config))
    with (folder / "log").open("w") as log:
        server = subprocess.Popen(["docker-registry", "serve", folder / "config.yml"], stdout=log, stderr=log, env={})
    try:
        host = eventually(lambda: re.search(r"listening on ([\d.:]+)", (folder / "log").read_text()))[1]
        yield SimpleNamespace(host=host, folder=folder)
    finally:
        server.kill()
        server.wait()


@pytest.fixture
def sign_in(tmp_path, monkeypatch):
    """As `docker login` does."""
    monkeypatch.setenv("HOME", str(tmp_path))
    for name in ("REGISTRY_AUTH_FILE", "DOCKER_CONFIG"):
        monkeypatch.delenv(name, raising=False)
    (tmp_path / ".docker").mkdir()

    def to(host):
        auths = {host: {"auth": base64.b64encode(ACCOUNT.encode()).decode()}}
        (tmp_path / ".docker/config.json").write_text(json.dumps({"auths": auths}))

    return to


@pytest.fixture
def push(registry, sign_in, tmp_path):
    sign_in(registry.host)

    def push(source, name, *options):
        noted = f"--digestfile={tmp_path}/digest"
        skopeo("copy", "--dest-tls-verify=false", noted, *options, f"oci:{source}", f"docker://{registry.host}/{name}")
        return (tmp_path / "digest").read_text()

    return push


def pull(reference):
    return workstead.Home().pull_image(reference, plain_http=True)


def test_by_tag_and_by_the_registrys_own_digest(home, registry, push, tmp_path):
    old = push(layout(tmp_path / "old", b"old"), "tools:1", "--format=v2s2")
    new = push(for_platforms(tmp_path / "new", "mips", HERE), "tools:1", "--all")
    assert pull(f"{registry.host}/tools:1") == new
    assert pull(f"docker://{registry.host}/tools:1@{old}") == old
    assert file_of(home, f"{registry.host}/tools:1") == HERE.encode()
    assert file_of(home, old) == b"old"
    assert workstead.Home().gc().images_deleted == []


def test_plain_http_and_credentials_are_not_assumed(home, registry, push, sign_in, tmp_path):
    push(layout(tmp_path / "source"), "private")
    with pytest.raises(workstead.UnavailableError, match="--plain-http"):
        workstead.Home().pull_image(f"{registry.host}/private")
    sign_in("registry.example.com")
    with pytest.raises(workstead.UnavailableError, match="skopeo login"):
        pull(f"{registry.host}/private")
    assert leftovers(home) == []


def test_a_wrong_digest_is_refused(home, registry, push, tmp_path):
    def stored(digest):
        (path,) = registry.folder.glob(f"**/blobs/sha256/*/{digest.removeprefix('sha256:')}/data")
        return path

    digest = push(layout(tmp_path / "source", os.urandom(1000)), "altered")
    with pytest.raises(workstead.UnavailableError, match="manifest unknown"):
        pull(f"{registry.host}/altered@sha256:{'0' * 64}")
    layer = stored(json.loads(stored(digest).read_bytes())["layers"][0]["digest"])
    whole = layer.read_bytes()
    layer.write_bytes(whole[:4] + b"time" + whole[8:])  # it still unpacks
    with pytest.raises(workstead.UnavailableError, match="does not match its digest"):
        pull(f"{registry.host}/altered")
    layer.write_bytes(whole)
    stored(digest).write_bytes(stored(push(layout(tmp_path / "other", b"other"), "altered:other")).read_bytes())
    with pytest.raises(workstead.UnavailableError, match="does not match its digest"):
        pull(f"{registry.host}/altered@{digest}")
    assert leftovers(home) == []


def test_a_broken_transfer_leaves_nothing_and_can_be_tried_again(home, registry, push, sign_in, tmp_path):
    content, allowance = os.urandom(1 << 20), 200_000
    digest = push(layout(tmp_path / "source", content), "large")

    class Relay(socketserver.BaseRequestHandler):
        def handle(self):
            with suppress(OSError), socket.create_connection(registry.host.split(":")) as upstream:
                other, carried = {upstream: self.request, self.request: upstream}, 0
                while carried < allowance and (ready := select.select(list(other), [], [], 30)[0]):
                    if not (data := ready[0].recv(1 << 16)):
                        break
                    other[ready[0]].sendall(data)
                    carried += len(data)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Relay) as relay:
        threading.Thread(target=relay.serve_forever).start()
        try:
            sign_in(host := f"127.0.0.1:{relay.server_address[1]}")
            with pytest.raises(workstead.UnavailableError, match=r"(?s)try again.*(EOF|reset)"):
                pull(f"{host}/large")
            assert leftovers(home) == []
            allowance = 1 << 30
            assert pull(f"{host}/large") == digest
        finally:
            relay.shutdown()
    assert file_of(home, digest) == content
