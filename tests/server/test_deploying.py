"""The files and the backup method of docs/deploying.md, with real parts."""

import itertools
import json
import os
import random
import re
import shlex
import shutil
import socket
import ssl
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import httpx
import pytest
from websockets.sync.client import connect

import manual
import workstead
from archiving import is_archived, send_away
from helpers import PROGRAM, cli, eventually, folder_of
from serving import ADMIN, bearer, serving

PAGE = Path(__file__).parents[2] / "docs/deploying.md"


def written(name, replacements):
    """The page's file of that name."""
    [text] = [block.text for block in manual.blocks_of(PAGE) if block.text.split("\n")[0].endswith(f"/{name}")]
    for old, new in replacements.items():
        text = text.replace(old, str(new))
    return text


def test_the_units_are_valid_and_their_commands_run(tmp_path, home):
    units = [tmp_path / name for name in ("workstead.service", "workstead-gc.service", "workstead-gc.timer")]
    for unit in units:
        unit.write_text(written(unit.name, {"/opt/workstead/bin/workstead": PROGRAM}))
    checked = subprocess.run(["systemd-analyze", "verify", "--man=no", *units], capture_output=True, text=True)
    # A misspelt setting is only a warning.
    assert (checked.returncode, [line for line in checked.stderr.splitlines() if "workstead" in line]) == (0, [])

    texts = (unit.read_text().replace("\\\n", "").replace("8471", "0") for unit in units[:2])
    serve, collect = (shlex.split(re.search(r"ExecStart=(.*)", text)[1])[1:] for text in texts)
    stop_seconds = int(re.search(r"TimeoutStopSec=(\d+)", units[0].read_text())[1])
    assert stop_seconds >= int(serve[serve.index("--drain") + 1]) + 60
    with serving(home, *serve[1:]) as server:
        server.http.put("/v1/workspaces/acme/test").raise_for_status()
        assert cli(*collect).returncode == 0
    assert server.process.returncode == 0  # or systemd would call each stop a failure


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


@pytest.fixture(scope="module")
def preview_port():
    return free_port()


@pytest.fixture(scope="module")
def server(tmp_path_factory, preview_port):
    flags = ("--url", "https://workstead.example.com", "--preview-url", "https://*.previews.example.net")
    with serving(tmp_path_factory.mktemp("server") / "home", *flags, "--preview-port", preview_port) as served:
        yield served


@pytest.fixture(scope="module")
def proxied(server, preview_port, tmp_path_factory):
    """A client of nginx, its TLS settings, and nginx's folder."""
    folder = tmp_path_factory.mktemp("nginx")
    certify = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    certify += " -addext subjectAltName=IP:127.0.0.1 -keyout privkey.pem -out fullchain.pem"
    subprocess.run(certify.split(), cwd=folder, check=True, capture_output=True)
    address = f"127.0.0.1:{free_port()}"
    changes = {"127.0.0.1:8470": server.url.removeprefix("http://"), "listen 443": f"listen {address}"}
    changes["127.0.0.1:8471"] = f"127.0.0.1:{preview_port}"
    site = written("workstead.conf", changes | {"/etc/ssl/workstead": folder, "/var/log/nginx": folder})
    scratch = "".join(f"{kind}_temp_path {kind};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    settings = f"daemon off; master_process off; pid pid; events {{}} http {{ access_log off; {scratch}\n{site} }}"
    (folder / "nginx.conf").write_text(settings)
    program = shutil.which("nginx", path=f"{os.environ['PATH']}:/usr/sbin") or "nginx"
    nginx = subprocess.Popen([program, "-p", folder, "-c", "nginx.conf", "-e", "error.log"])
    tls = ssl.create_default_context(cafile=folder / "fullchain.pem")

    def is_up():
        assert nginx.poll() is None, (folder / "error.log").read_text()
        with suppress(httpx.ConnectError):
            return http.get("/healthz").is_success
        return False

    try:
        options = {"headers": bearer(ADMIN), "verify": tls, "timeout": 60, "trust_env": False}
        with httpx.Client(base_url=f"https://{address}", **options) as http:
            eventually(is_up)
            yield http, tls, folder
    finally:
        nginx.terminate()
        nginx.wait()


def test_nginx_streams_files_and_passes_paths_unchanged(proxied, server, project):
    (http, _, folder), at = proxied, f"/v1/workspaces/{project}/a"
    data = random.Random(0).randbytes(5 << 20)

    def pieces():
        yield data[: 1 << 20]
        eventually(lambda: "workstead_requests_in_progress 2.0" in server.http.get("/metrics").text)
        yield data[1 << 20 :]

    http.put(at).raise_for_status()
    http.put(f"{at}/files//home/agent/a%20%25%3F%FF", content=pieces()).raise_for_status()
    answer = http.get(f"{at}/files//home/agent/a%20%25%3F%FF")
    assert answer.content == data
    answer = http.get(f"{at}/files/a?signature=private")
    with workstead.open(f"{project}/a", home=server.home) as ws:
        assert ws.fs.read_bytes(b"/home/agent/a %?\xff") == data
    eventually(lambda: answer.headers["x-request-id"] in (folder / "workstead.log").read_text())
    assert "private" not in (folder / "workstead.log").read_text()


def test_nginx_passes_events_as_they_come(proxied, project):
    (http, _, _), at = proxied, f"/v1/workspaces/{project}/a"
    http.put(at).raise_for_status()
    asked = {"source": "echo first; until [ -e go ]; do sleep 0.05; done", "backend": "container"}
    with http.stream("POST", f"{at}/runs", json=asked, headers={"Accept": "text/event-stream"}) as answer:
        events = (json.loads(line[5:]) for line in answer.iter_lines() if line.startswith("data:"))
        assert next(event for event in events if "text" in event)["text"] == "first\n"
        http.put(f"{at}/files/go").raise_for_status()
        assert list(events)[-1]["exit_code"] == 0


def test_nginx_carries_a_terminal(proxied, project):
    (http, tls, _), at = proxied, f"/v1/workspaces/{project}/a"
    http.put(at).raise_for_status()
    run = http.post(f"{at}/runs?wait=0", json={"source": "read word; echo got-$word", "pty": True}).json()["id"]
    url = f"wss://{http.base_url.netloc.decode()}{at}/runs/{run}/terminal"
    with connect(url, ssl=tls, additional_headers=bearer(ADMIN), proxy=None) as terminal:
        terminal.send(b"keys\n")
        *output, last = terminal
    assert b"got-keys" in b"".join(output) and json.loads(last)["result"]["exit_code"] == 0


def test_nginx_leads_to_a_preview_by_its_host(proxied, project):
    (http, _, _), at = proxied, f"/v1/workspaces/{project}/a"
    http.put(at).raise_for_status()
    http.post(f"{at}/runs", json={"source": "echo page > index.html; python3 -m http.server 8000 --bind 127.0.0.1 &"})
    url = httpx.URL(http.post(f"{at}/expose", json={"port": 8000}).json())
    assert url.host.endswith(".previews.example.net")
    eventually(lambda: http.get(url.raw_path.decode(), headers={"Host": url.host}).text == "page\n")
    assert "items" not in http.get("/v1/workspaces", headers={"Host": url.host}).text


def test_a_backup_taken_during_writes_restores_all_that_was_acknowledged(home, tmp_path):
    (tmp_path / "shelf").mkdir()
    with workstead.open("acme/origin") as ws:
        ws.fs.write_text("site/base.txt", "base")
        ws.git.init("site")
        ws.artifacts.create("site")
        ws.save_template("base")
    workstead.open("acme/idle", template="base").close()
    send_away(tmp_path / "shelf", "acme/idle")
    acknowledged, done = dict.fromkeys(("a", "b", "c"), 0), threading.Event()

    def write(name):
        at = f"/v1/workspaces/acme/{name}"
        server.http.put(at, json={"template": "base"}).raise_for_status()
        for step in itertools.takewhile(lambda _: not done.is_set(), itertools.count(1)):
            answer = server.http.post(f"{at}/runs", json={"source": f"echo {step} >> one; echo {step} >> two"})
            assert answer.json()["exit_code"] == 0
            acknowledged[name] = step
            if name == "c" and step % 5 == 0:  # which makes layers
                server.http.post(f"{at}/fork", json={"name": f"acme/fork{step}"}).raise_for_status()

    with serving(home) as server, ThreadPoolExecutor() as pool:
        token, writers = server.new_token(project="acme"), [pool.submit(write, name) for name in acknowledged]
        try:
            eventually(lambda: min(acknowledged.values()) >= 5)
            before = dict(acknowledged)
            taken = cli("backup", tmp_path / "backup")
            assert all(acknowledged[name] > before[name] for name in before)
        finally:
            done.set()
        assert [writer.result() for writer in writers] == [None] * 3
    assert (taken.returncode, taken.stderr) == (0, b"") and is_archived("acme/idle")

    shutil.rmtree(home)
    shutil.rmtree(tmp_path / "shelf")
    (tmp_path / "backup").rename(home)
    restored = workstead.Home()
    with serving(home) as server:
        server.http.headers.update(bearer(token))
        for name, least in before.items():
            one, two = (server.http.get(f"/v1/workspaces/acme/{name}/files/{file}").text for file in ("one", "two"))
            assert one == two and one.split()[:least] == [str(step) for step in range(1, least + 1)]
            server.http.put(f"/v1/workspaces/acme/{name}/files/more").raise_for_status()
        assert server.http.get("/v1/workspaces/acme/idle/files/site/base.txt").text == "base"
    for name in restored.list():
        assert restored.fsck(name) == [] and restored.audit(name).verify(), name
    assert (restored.templates(), restored.artifacts()) == (["acme/base"], ["acme/site"])


def test_a_backup_names_what_it_lacks_and_overwrites_nothing(home, tmp_path):
    for name in ("acme/sound", "acme/test"):
        workstead.open(name).close()
    (folder_of(home) / "workspace.db").write_text("not a database")
    taken = cli("backup", tmp_path / "backup")
    assert taken.returncode == 1 and b"lacks acme/test" in taken.stderr
    assert workstead.Home(tmp_path / "backup").list() == ["acme/sound"]
    for place in (tmp_path / "backup", home / "inside", tmp_path / "no/folder"):
        assert b"cannot be the backup" in cli("backup", place).stderr
