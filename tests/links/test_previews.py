import hashlib
import random
import socket
import struct
from urllib.parse import urlsplit
from urllib.request import ProxyHandler, build_opener

import httpx
import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from helpers import cli, eventually
from links.remote import Remote, at, get
from serving import bearer


@pytest.fixture
def remote(server, project):
    yield (made := Remote(server, f"{project}/w"))
    server.http.delete(made.path)


@pytest.fixture
def client():
    with httpx.Client(trust_env=False, timeout=60) as made:
        yield made


def socket_to(preview, **options):
    return connect(at(preview, "/socket").replace("http", "ws", 1), proxy=None, **options)


def test_a_plain_client_uses_the_query_or_keeps_the_cookie(server, remote, client):
    url = remote.start_site()
    origin = url.partition("/?")[0]
    assert origin != server.url
    assert remote.call("expose", port=8000) == url
    assert get(at(url, "/name?a=%2F+b&c")).text == "site"
    assert "GET /name?a=%2F+b&c HTTP/1.1" in remote.heard()
    assert get(f"{origin}/name").status_code == get(f"{url}/name").status_code == 403
    assert "<h1>" in client.get(url).text
    assert client.get(f"{origin}/name").text == "site"
    assert client.head(f"{origin}/name").headers["content-length"] == "4"
    assert build_opener(ProxyHandler({})).open(at(url, "/redirect?/name")).read() == b"site"
    assert {record["actor"] for record in remote.records("inbound")} == {"preview"}


def test_bodies_stream_both_ways_and_one_cut_short_is_an_error(remote, client):
    url, content = remote.start_site(), random.Random(3).randbytes(5_000_000)
    for body in (content, iter([content[:7], content[7:]])):
        assert client.post(url, content=body).text == hashlib.sha256(content).hexdigest()
    with client.stream("GET", at(url, "/stream")) as answer:
        assert next(lines := answer.iter_lines()) == "first"
        get(at(url, "/release"))
        assert list(lines) == ["last"]
    with pytest.raises(httpx.TransportError):
        get(at(url, "/broken"))


def test_visitors_who_leave_abruptly_give_their_places_back(server, remote):
    url = urlsplit(remote.start_site())
    upgrade = "Connection: Upgrade\r\nUpgrade: websocket\r\n"
    for number in range(150):  # more than may be connected at once
        path, more = [("/stream", ""), ("/socket", upgrade), ("/name", "")][number % 3]
        with socket.create_connection((url.hostname, url.port)) as raw:
            raw.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            raw.sendall(f"GET {path}?{url.query} HTTP/1.1\r\nHost: {url.netloc}\r\n{more}\r\n".encode())
            if number % 10:
                assert raw.recv(12) in (b"HTTP/1.1 200", b"HTTP/1.1 101")
    assert get(at(url.geturl(), "/name")).text == "site"
    assert "Traceback" not in server.log.read_text()


def test_unexpose_ends_the_url_and_its_connections_for_good(remote):
    url = remote.start_site()
    with socket_to(url) as websocket:
        websocket.send("hello")
        assert websocket.recv(30) == "hello"
        remote.call("unexpose", port=8000)
        with pytest.raises(ConnectionClosed):
            websocket.recv(30)
    assert remote.post("unexpose", port=8000).status_code == 404
    assert get(at(remote.call("expose", port=8000), "/name")).text == "site"
    assert get(url).status_code == 403
    with pytest.raises(InvalidStatus):
        socket_to(url)
    assert [len(remote.records(op)) for op in ("expose", "unexpose")] == [2, 1]
    assert url.rpartition("~")[2] not in str(remote.call("audit/records"))


def test_expiry_and_deletion_end_it_too(server, remote):
    url = remote.start_site()
    with socket_to(url) as websocket:
        assert remote.call("expose", port=8000, expires=0.5) == url
        with pytest.raises(ConnectionClosed):
            websocket.recv(30)
    assert get(url).status_code == 403
    with socket_to(url := remote.call("expose", port=8000)):
        server.http.delete(remote.path).raise_for_status()
    assert get(url).status_code == 403


def test_no_credential_reaches_the_agents_server_but_its_own_do(server, project, remote, client):
    url, token = remote.start_site(), server.new_token(project=project)
    client.get(url, headers={"Referer": url, "X-Original-URL": url, **bearer(server.token)})
    client.get(at(url, "/cookie?mine=1"), auth=("user", token))
    client.get(at(url, "/cookie?workstead_preview=planted"), headers=bearer(token))
    assert client.get(url.partition("?")[0], headers=bearer("the-apps-own")).is_success
    with socket_to(url, subprotocols=["chat", f"bearer.{token}"]):
        heard = remote.heard()
    for secret in (url.rpartition("~")[2], server.token, token, "Basic"):
        assert secret not in heard
    for kept in ("Cookie: mine=1", "Bearer the-apps-own", "Protocol: chat\n"):
        assert kept in heard
    for elsewhere in ("http://127.0.0.1:1/", "//127.0.0.1:1/", "/\\127.0.0.1:1/", "http:127.0.0.1"):
        host, port = urlsplit(url).hostname, urlsplit(url).port
        with socket.create_connection((host, port)) as raw:
            raw.sendall(f"GET /redirect?{elsewhere}&{urlsplit(url).query} HTTP/1.1\r\nHost: {host}\r\n\r\n".encode())
            assert f"Location: {elsewhere}\r\n" in raw.makefile(newline="").read()


def test_a_credential_opens_one_port_of_one_workspace_and_nothing_of_the_api(server, project, remote):
    url = remote.start_site()
    remote.call("expose", port=8001)
    Remote(server, f"{project}/v").call("expose", port=8000)
    assert get(url.replace("~8000~", "~8001~")).status_code == get(url.replace("~w~", "~v~")).status_code == 403
    assert get(url.partition("?")[0], headers=bearer(server.token)).status_code == 403
    assert get(f"{server.url}{remote.path}", headers=bearer(url.partition("=")[2])).status_code == 401


def test_what_cannot_be_exposed(server, project, remote):
    for port in (0, 65536, "80", True):
        assert remote.post("expose", port=port).status_code == 400
    for scope, status in [({"read_only": True}, 403), ({"backends": ["shell"]}, 424)]:
        token = bearer(server.new_token(project=project, **scope))
        assert server.http.post(f"{remote.path}/expose", json={"port": 80}, headers=token).status_code == status


def test_a_token_cannot_expose_the_ports_of_a_container_that_it_may_not_use(server, project, remote):
    backends = [{"kind": "container", "id": id} for id in ("container", "ops")]
    server.http.put(remote.path, json={"backends": backends}).raise_for_status()
    for allowed, status in [(["container"], 403), (["container", "ops"], 200)]:
        token = bearer(server.new_token(project=project, backends=allowed))
        assert server.http.post(f"{remote.path}/expose", json={"port": 80}, headers=token).status_code == status


def test_the_url_outlasts_hibernation_and_says_when_nothing_listens(serve, home):
    remote = Remote(serve("--hibernate-after", 0), "acme/w")
    url = remote.call("expose", port=8000)
    eventually(lambda: not (home / "workspaces/acme/w/workspace.db-wal").exists())
    answer = get(url)
    assert (answer.status_code, "Nothing listens on port 8000" in answer.text) == (502, True)
    assert remote.start_site() == url
    assert get(at(url, "/name")).text == "site"


def test_behind_a_proxy_previews_need_an_address_that_is_not_the_apis(serve):
    remote = Remote(serve("--url", "https://api.example.test"), "acme/w")
    assert "--preview-url" in remote.post("expose", port=8000).text
    assert remote.publish("a", "a").startswith("https://api.example.test/links/")
    for given in ("https://api.example.test/", "https://api.example.test/previews"):
        done = cli("serve", "--port", 0, "--url", "https://api.example.test", "--preview-url", given)
        assert (done.returncode != 0, b"--preview-url" in done.stderr) == (True, True)


def test_gvisor_is_reached_too(serve):
    url = Remote(serve("--isolation", "gvisor"), "acme/w").start_site()
    assert get(at(url, "/name")).text == "site"
    with socket_to(url) as websocket:
        websocket.send("hello")
        assert websocket.recv(30) == "hello"
