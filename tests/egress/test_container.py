"""Real programs in the container, through the proxy."""

import gc
import io
import json
import subprocess
import sys
import tarfile
import zipfile

import pytest

import workstead
from egress.talking import proxy_threads
from helpers import eventually
from workstead._runtime.job import Job
from workstead.backends._container.lifetime import Lifetime

VALUE = "the-real-value"


def run(ws, source, **options):
    result = ws.run(source, backend="container", timeout=120, **options)
    assert result.exit_code == 0, (result.stderr, result.notices)
    return result.stdout


@pytest.fixture(params=["http", "https", "https with a secret"])
def site(request, ws, serve, names):
    """A server of the files in `site.files`, at the name in `site.url`. With a secret, it demands that."""

    def respond(asked):
        path = asked.path.partition("?")[0]
        if "secret" in request.param and asked.headers["Authorization"] != "Basic bWU6dGhlLXJlYWwtdmFsdWU=":
            asked.reply(status=401, headers={"WWW-Authenticate": "Basic"})
        else:
            asked.reply(server.files.get(path, ""), 200 if path in server.files else 404, {"Content-Type": "text/html"})

    server = serve(respond, tls=request.param != "http")
    server.files, server.url = {}, server.url.replace(server.host, "example.com")
    server.login = server.url.replace("://", "://me:${KEY:-none}@")
    names["example.com"] = [server.host]
    ws.egress.set(allow=["example.com", server.address])
    if "secret" in request.param:
        run(ws, "sleep 600 &")  # the container is up before the grant
        ws.secrets.grant("KEY", VALUE, hosts=["example.com"])
    return server


def test_curl_and_python(ws, site):
    site.files["/"] = "reached"
    assert run(ws, f"curl -fsS {site.login}/") == "reached"
    script = (
        "import base64, os, urllib.request as r; login = base64.b64encode(b'me:' + os.environb.get(b'KEY', b''));"
        f"print(r.urlopen(r.Request('{site.url}/', headers={{'Authorization': b'Basic ' + login}})).read())"
    )
    assert run(ws, "python3", stdin=script) == "b'reached'\n"


def test_nodes_fetch(ws, site):
    site.files["/"] = "reached"
    script = f"""
        const headers = {{authorization: "Basic " + btoa("me:" + process.env.KEY)}};
        for (const _ of [1, 2]) console.log(await (await fetch("{site.url}/", {{headers}})).text());
        await fetch("https://other.example.com/").catch((error) => console.log(error.cause.message));
        const own = (await import("http")).createServer((_, response) => response.end("own")).listen(8000);
        console.log(await (await fetch("http://localhost:8000/")).text());
        process.exit();
    """
    first, second, refusal, own = run(ws, "node --input-type=module", stdin=script).splitlines()
    assert (first, second, own) == ("reached", "reached", "own") and ("not among" in refusal or "403" in refusal)


def test_git(ws, site, tmp_path):
    make = "git init -q . && echo hi > a && git add a && git -c user.name=a -c user.email=a@example.com commit -qm a"
    (repository := tmp_path / "repository").mkdir()
    subprocess.run(f"{make} && git update-server-info", shell=True, cwd=repository, check=True)
    for path in filter(lambda path: path.is_file(), (repository / ".git").rglob("*")):
        site.files[f"/{path.relative_to(repository)}"] = path.read_bytes()
    assert run(ws, f"git clone -q {site.login}/.git copy && cat copy/a") == "hi\n"


def test_pip(ws, site):
    with zipfile.ZipFile(wheel := io.BytesIO(), "w") as archive:
        archive.writestr("tiny.py", "print('installed')")
        archive.writestr("tiny-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1\n")
        archive.writestr("tiny-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        archive.writestr("tiny-1.dist-info/RECORD", "")
    site.files["/simple/tiny/"] = '<!DOCTYPE html><a href="/tiny-1-py3-none-any.whl">tiny</a>'
    site.files["/tiny-1-py3-none-any.whl"] = wheel.getvalue()
    install = f"pip install -q --user --trusted-host example.com:{site.port * site.url.startswith('http:')}"
    assert run(ws, f"{install} -i {site.login}/simple tiny && python3 -m tiny") == "installed\n"


def test_npm(ws, site):
    with tarfile.open(fileobj=(package := io.BytesIO()), mode="w:gz") as archive:
        for name, text in {"package.json": '{"name":"tiny","version":"1.0.0"}', "index.js": "console.log(7)"}.items():
            (entry := tarfile.TarInfo(f"package/{name}")).size = len(text)
            archive.addfile(entry, io.BytesIO(text.encode()))
    version = {"name": "tiny", "version": "1.0.0", "dist": {"tarball": f"{site.url}/tiny.tgz"}}
    site.files["/tiny"] = json.dumps({"name": "tiny", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": version}})
    site.files["/tiny.tgz"] = package.getvalue()
    login = f"""echo "//example.com:{site.port}/:_auth=$(printf "me:$KEY" | base64 -w0)" > ~/.npmrc"""
    install = f"npm install --silent --no-audit --no-update-notifier --registry {site.url} tiny"
    assert run(ws, f"{login} && {install} && node -r tiny -e ''") == "7\n"


def test_there_is_no_way_round_the_proxy_and_a_refusal_is_a_notice(ws, origin):
    result = ws.run(f"curl -sS {origin.url}", backend="container")
    assert "loopback address" in result.stdout and repr(origin.address) in result.notices[0]
    ws.egress.set(allow=[origin.address])
    assert ws.run(f"curl -sS --noproxy '*' {origin.url}", backend="container").exit_code == 7
    assert origin.connections == 0 and run(ws, "grep -rl PRIVATE /opt/workstead/trust | wc -l") == "0\n"


def test_background_processes_keep_their_network_and_their_own_run(ws, origin):
    ws.egress.set(allow=[origin.address])
    ids = {}
    for name in ("a", "b"):
        source = f"setsid sh -c 'until [ -e /tmp/go ]; do sleep 0.01; done; curl -s {origin.url}/{name}' &"
        ids[name] = ws.run(source, backend="container").id
    for _ in range(20):
        run(ws, "true")
    assert len(proxy_threads()) == 2
    ids["c"] = ws.run(f"curl -s {origin.url}/c; touch /tmp/go; sleep 600 &", backend="container").id
    eventually(lambda: len(origin.seen) == 3 and len(proxy_threads()) == 1)
    assert {each.target[-1]: each.run for each in ws.audit.records() if each.op == "request"} == ids
    ws.close()
    eventually(lambda: not proxy_threads())


def test_many_connections_at_once(ws, origin):
    ws.egress.set(allow=[origin.address])
    source = f"curl -sS --parallel --parallel-immediate --parallel-max 150 '{origin.url}/[1-300]'"
    assert run(ws, source) == "reached" * 300


def test_a_guest_process_uses_its_own_secrets_and_its_strays_get_nobodys(ws, origin):
    ws.egress.set(allow=[origin.address])
    run(ws, "sleep 600 &")
    fetch = f'curl -sS -H "X-Key: $KEY" {origin.url}'
    stray = f"(until [ -e /tmp/go ]; do sleep 0.01; done; {fetch} > /tmp/said; touch /tmp/done) &"
    script = f"""if True:
        import workstead
        ws = workstead.open({ws.name!r})
        ws.secrets.grant("KEY", {VALUE!r}, hosts=[{origin.url!r}])
        ws.run({f"{fetch}; {stray}"!r}, backend="container")
    """
    subprocess.run([sys.executable, "-c", script], check=True)
    run(ws, "touch /tmp/go; until [ -e /tmp/done ]; do sleep 0.01; done")
    assert [seen.headers["X-Key"] for seen in origin.seen] == [VALUE]


def test_a_container_that_had_secret_files_is_not_kept(ws):
    assert run(ws, "cat /secrets/key", secret_files={"key": VALUE})
    gc.collect()
    assert not [each for each in gc.get_objects() if isinstance(each, Lifetime) and each._settings.only_for]


def test_a_gate_sees_the_containers_https(secure_origin):
    def gate(event):
        return "no posting" if event.kind == "network" and event.method == "POST" else None

    with workstead.open("acme/gated", gate=gate) as ws:
        ws.egress.set(allow=[secure_origin.address])
        said = run(ws, f"curl -sS {secure_origin.url}; curl -sS -d x {secure_origin.url}")
    assert said.startswith("reached") and "no posting" in said and len(secure_origin.seen) == 1


@pytest.mark.parametrize("env", [{}, {"POSIXLY_CORRECT": "1"}, {"BASH_ENV": "/dev/null"}])
def test_each_run_has_its_own_hard_limit_on_a_files_size(ws, monkeypatch, env):
    run(ws, "sleep 600 &")
    for size, shown in [(1001, "1001"), (5000, "5000"), (None, "unlimited")]:
        monkeypatch.setattr(Job, "_largest_file", property(lambda _, size=size: size, lambda *_: None), raising=False)
        source = "ulimit -f unlimited 2>/dev/null; grep 'Max file size' /proc/self/limits"
        assert run(ws, source, env=env).split()[3:5] == [shown, shown]


@pytest.mark.parametrize("env", [{}, {"BASH_ENV": "/dev/null"}])
def test_a_command_cannot_tell_how_it_was_started(ws, env):
    source = 'echo "$_ $0 $# $? $SHLVL ${BASH_ENV-none}"; ls /proc/self/fd'
    assert run(ws, source, env=env).split()[1:] == ["bash", "0", "0", "1", env.get("BASH_ENV", "none"), *"0123"]
