"""curl in the shell isolate, under the rules: refusals, secrets, limits and cancellation."""

import base64
import gzip
import itertools
import re
import socket
import socketserver
import threading
import tracemalloc
from pathlib import Path

import pytest

import workstead
from workstead.backends import Shell
from workstead.backends._shell.programs.curl.options import FORMS
from workstead.backends._shell.programs.curl.write_out import VARIABLES


@pytest.fixture
def ws():
    with workstead.open("acme/test", backends=[Shell()]) as workspace:
        workspace.egress.set(allow=["127.0.0.2"])
        yield workspace


@pytest.fixture
def hanging(serve):
    """A server that takes a request and says nothing. `reached` is set once it has one."""
    reached, released = threading.Event(), threading.Event()
    server = serve(lambda request: (reached.set(), released.wait()))
    server.reached = reached
    yield server
    released.set()


def test_a_refusal_says_why_even_when_silent(ws, serve):
    closed = serve(host="127.0.0.3")
    result = ws.run(f"curl -s --retry 3 --retry-all-errors -o out {closed.url}")
    assert (result.exit_code, result.stdout, closed.connections, ws.fs.listdir()) == (7, "", 0, [])
    assert result.stderr.count("refused") == 1 and "127.0.0.3" in result.stderr
    assert any(closed.address in notice for notice in result.notices)
    head = ws.run(f"curl -sI {closed.url}")
    assert (head.exit_code, head.stdout) == (7, "") and head.stderr == result.stderr


def test_each_redirect_meets_the_rules(ws, serve):
    closed = serve(host="127.0.0.3")
    allowed = serve(lambda request: request.reply("", 302, {"Location": request.path[2:]}))
    assert ws.run(f"curl -L '{allowed.url}/?{closed.url}'").exit_code == 7
    assert ws.run(f"curl -L '{allowed.url}/?file:///etc/passwd'").exit_code == 1
    assert (len(allowed.seen), closed.connections) == (2, 0)


def test_cookies_stay_with_their_origin(ws, serve, origin):
    first = serve(lambda request: request.reply("", 302, {"Location": origin.url}))
    assert ws.run(f"curl -L -b session=1 {first.url}").stdout == "reached"
    assert (first.seen[0].headers["Cookie"], origin.seen[0].headers["Cookie"]) == ("session=1", None)


def test_names_and_servers_that_fail(ws, names, secure_origin, monkeypatch):
    with socket.create_server(("127.0.0.2", 0)) as unused:
        port = unused.getsockname()[1]
    ws.egress.set(allow=["127.0.0.2", "*.example.com"])
    assert ws.run(f"curl http://127.0.0.2:{port}/").exit_code == 7
    assert ws.run("curl http://missing.example.com/").exit_code == 6
    assert ws.run("curl http://example.com/").exit_code == 7
    assert names.asked == ["missing.example.com"]
    monkeypatch.delenv("SSL_CERT_FILE")
    untrusted = ws.run(f"curl {secure_origin.url}")
    assert (untrusted.exit_code, secure_origin.seen) == (60, []) and "certificate" in untrusted.stderr


def test_a_secret_goes_over_https_and_does_not_come_back(ws, serve, names):
    server = serve(lambda request: request.reply(request.headers["Authorization"]), tls=True)
    names["api.example.com"], host = ["127.0.0.2"], f"api.example.com:{server.port}"
    ws.egress.set(allow=["127.0.0.2", host])
    ws.secrets.grant("KEY", "the-real-value", hosts=[host])
    result = ws.run(f'curl -v -H "Authorization: Bearer $KEY" https://{host}/; curl -u "me:$KEY" https://{host}/')
    basic = base64.b64encode(b"me:the-real-value").decode()
    assert [request.headers["Authorization"] for request in server.seen] == ["Bearer the-real-value", f"Basic {basic}"]
    assert "> Authorization: Bearer" in result.stderr and "< HTTP/1.1 200 OK" in result.stderr
    assert "the-real-value" not in result.stdout + result.stderr and basic not in result.stdout


def test_proxy_variables_change_nothing(ws, serve, origin, monkeypatch):
    proxy = serve()
    monkeypatch.setenv("http_proxy", proxy.url)
    assert ws.run(f"http_proxy={proxy.url} curl {origin.url}").stdout == "reached"
    assert (len(origin.seen), proxy.connections) == (1, 0)


@pytest.mark.parametrize(
    "route",
    [
        "command curl $U",
        "env A=1 curl $U",
        "echo $U | xargs curl",
        "bash -c 'curl $U'",
        "timeout 60 curl $U",
        "/usr/bin/curl $U",
        "/bin/curl $U",
        "$(which curl) $U",
        "echo 'curl $U' > get; chmod +x get; ./get",
        'printf %s "$(curl $U)"',
    ],
)
def test_every_route_to_curl_meets_the_rules(ws, origin, route):
    assert ws.run(route, env={"U": origin.url}).stdout == "reached"
    ws.egress.set(allow=[])
    assert "refused" in ws.run(route, env={"U": origin.url}).stderr
    assert origin.connections == 1


@pytest.mark.parametrize("command", ["wget", "http", "/usr/bin/wget", "busybox wget", "env http"])
def test_the_engines_other_clients_say_what_to_use(ws, origin, command):
    result = ws.run(f"{command} {origin.url}")
    assert (result.exit_code, result.stdout, origin.connections) == (127, "", 0)
    assert "Use curl" in result.stderr


def test_the_engines_own_curl_has_no_network(ws, origin):
    assert ws.run(f"cd /usr/bin && ./curl {origin.url}").exit_code == 1
    assert origin.connections == 0


@pytest.mark.parametrize(
    "words",
    [
        "-k $U",
        "-x $U $U",
        "--resolve example.com:80:127.0.0.2 $U",
        "-c jar $U",
        "-b jar $U",
        "-C - $U",
        "--unix-socket socket $U",
        "-w '%{remote_ip}' $U",
        "-F 'a=b;c' $U",
        "-X CONNECT $U",
        "-H $'A: 1\\r\\nB: 2' $U",
        "$U '$U/{a,b}'",
        "$U/[1-3]",
        "file:///etc/passwd",
        "ftp://127.0.0.2/",
    ],
)
def test_what_is_not_supported_is_an_error_before_anything_is_sent(ws, origin, words):
    result = ws.run(f"curl -s {words}", env={"U": origin.url})
    assert (result.exit_code in (1, 2), result.stdout, origin.connections) == (True, "", 0)
    assert "container" in result.stderr


def test_a_missing_file_is_not_sent_as_nothing(ws, origin):
    result = ws.run(f"curl -s -d @missing {origin.url}")
    assert (result.exit_code, origin.connections) == (26, 0) and "missing: No such file" in result.stderr


@pytest.mark.parametrize(
    "answer", [b"", b"not http\r\n\r\n", b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\nzz\r\n"]
)
def test_an_answer_that_is_not_http_fails(ws, serve, answer):
    class Garbled(socketserver.BaseRequestHandler):
        def handle(self):
            self.request.recv(1000)
            self.request.sendall(answer)

    result = ws.run(f"curl -sS {serve(handler=Garbled).url}")
    assert (result.status, result.exit_code != 0, result.stdout) == ("completed", True, "")


def test_large_files_go_both_ways_in_flat_memory(ws, serve):
    size, received = 96 << 20, []

    class Counting(socketserver.StreamRequestHandler):
        def handle(self):
            while self.rfile.readline().strip():
                pass
            received.append(sum(len(self.rfile.read(1 << 20)) for _ in range(size >> 20)))
            self.wfile.write(b"HTTP/1.1 204 No Content\r\n\r\n")

    source = serve(lambda request: request.stream(bytes([n]) * (1 << 20) for n in range(size >> 20)))
    tracemalloc.start()
    try:
        result = ws.run(f"curl -fo big {source.url} && curl -fT big {serve(handler=Counting).url}")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert (result.exit_code, ws.fs.stat("big").size, received) == (0, size, [size])
    assert peak < size / 3


def test_endless_output_ends_with_advice(ws, serve):
    server = serve(lambda request: request.stream(itertools.repeat(bytes(1 << 20))))
    result = ws.run(f"curl -s {server.url} > /dev/null")
    assert result.exit_code == 23 and "-o FILE" in result.stderr


@pytest.mark.parametrize("path", ["out", "/tmp/out"])
@pytest.mark.parametrize("is_bomb", [False, True])
def test_the_limit_for_a_file_ends_a_download(ws, serve, path, is_bomb):
    piece, headers = bytes(1 << 20), {"Content-Encoding": "gzip"} if is_bomb else {}
    server = serve(
        lambda request: request.stream(itertools.repeat(gzip.compress(piece) if is_bomb else piece), headers)
    )
    ws.policy.set(max_file_bytes=3 << 20)
    result = ws.run(f"curl -s --compressed -o {path} {server.url}")
    assert result.exit_code != 0 and "Failed to write" in result.stderr
    assert not ws.fs.exists(path) or ws.fs.stat(path).size <= 4 << 20


def test_path_rules_bind_what_is_sent_and_saved(ws, origin):
    ws.fs.write_text(".env", "TOKEN=abc")
    ws.fs.write_text("spec", "fixed")
    ws.policy.set(hidden=[".env"], read_only=["spec"])
    for words in ("-T .env", "-d @.env", "-F f=@.env", "-H @.env", "-T /etc/passwd"):
        assert ws.run(f"curl {words} {origin.url}").exit_code != 0
    assert origin.connections == 0
    assert ws.run(f"curl -o spec {origin.url}").exit_code != 0
    assert ws.fs.read_text("spec") == "fixed"


def test_its_own_time_limit(ws, hanging):
    result = ws.run(f"curl -sS -m 0.2 -w '%{{http_code}}' {hanging.url}")
    assert (result.status, result.exit_code, result.stdout) == ("completed", 28, "000")


def test_its_limit_on_connecting(ws):
    """A listener whose queue is full leaves further connections unanswered."""
    with socket.create_server(("127.0.0.2", 0), backlog=0) as full, socket.create_connection(full.getsockname()):
        result = ws.run(f"curl --connect-timeout 0.2 http://127.0.0.2:{full.getsockname()[1]}/", timeout=15)
    assert (result.status, result.exit_code) == ("completed", 28)


def test_the_manual_lists_every_option_and_variable():
    listed = set(re.split(r"[\s`]+", (Path(__file__).parents[2] / "docs/curl.md").read_text()))
    assert {*re.split(r"[\s|=]+", FORMS), *VARIABLES} <= listed


def test_a_run_ends_while_the_server_hangs(ws, hanging):
    run = ws.runtime.exec(f"curl -o out {hanging.url}", timeout=None)
    assert hanging.reached.wait(60)
    run.kill()
    assert run.result().status == "cancelled"
    assert ws.run(f"curl --retry 1 --retry-delay 9999 -m 0.1 {hanging.url}", timeout=1).status == "timed_out"


def test_a_run_ends_while_the_gate_hangs(origin):
    asked, released = threading.Event(), threading.Event()

    def gate(event):
        if origin.address in str(getattr(event, "url", "")):
            asked.set()
            released.wait()

    with workstead.open("acme/gated", backends=[Shell()], gate=gate) as ws:
        ws.egress.set(allow=[origin.address])
        run = ws.runtime.exec(f"curl {origin.url}", timeout=None)
        assert asked.wait(60)
        run.kill()
        assert run.result().status == "cancelled"
        released.set()
    assert origin.seen == []


def test_a_run_that_has_sent_something_is_not_repeated(ws, serve):
    ws.fs.write_text("order", "one")
    server = serve(lambda request: (ws.fs.write_text("order", "changed meanwhile"), request.reply("sent")))
    assert ws.run(f"curl -d @order -o order {server.url}").exit_code == 0
    assert [request.body for request in server.seen] == [b"one"]


def test_with_a_container_auto_leaves_the_network_to_it():
    with workstead.open("acme/both") as ws:
        for command in ("curl http://example.com/", "git clone http://example.com/a.git", "git push"):
            assert ws.runtime.route(command).backend == "container"
