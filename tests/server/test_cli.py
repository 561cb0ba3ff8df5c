"""The command line with `--server`, held to what it does on a home."""

import asyncio
import hashlib
import json
import os
import pty
import re
import select
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import httpx
import pytest
from mcp import Client, StdioServerParameters

from helpers import PROGRAM, cli, descendants, eventually, real_tree
from serving import bearer
from workstead._cli import main

from .relay import Relay
from .test_mcp import sleeping

VARYING = re.compile(r"\b[0-9a-f]{8,}\b|\d{4}-\d\d-\d\d \d\d:\d\d(:\d\d)?|\d+\.\d+(e-\d+)?")


@pytest.fixture
def remote(server, monkeypatch, home):
    """Commands go to the server, and must leave the home alone."""
    monkeypatch.setenv("WORKSTEAD_SERVER", server.url)
    monkeypatch.setenv("WORKSTEAD_TOKEN", server.token)
    yield server
    assert not home.exists()


@pytest.fixture
def run(capfd):
    """In this process, which is quicker than starting one."""

    def run(*words):
        handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)}
        try:
            return main([*map(str, words)]), *capfd.readouterr()
        finally:
            for each in handlers.items():
                signal.signal(*each)

    return run


def test_commands_say_the_same_on_a_server(server, project, run, tmp_path, monkeypatch):
    (repo := tmp_path / "repo").mkdir()
    (repo / "naïve.txt").write_text("one\n")
    (repo / "link").symlink_to("naïve.txt")
    (tool := tmp_path / "tool").write_text("#!/bin/sh\n")
    tool.chmod(0o755)
    w = f"{project}/w"
    script = [
        (1, "ls", w),
        (0, "import", w, repo),
        (1, "import", w, tmp_path / "nowhere"),
        (0, "put", w, "bin/tool", tool),
        (0, "ls", w, "-l"),
        (0, "ls", w, "bin", "--json"),
        (1, "cat", w, "link", "missing"),
        (0, "snapshot", w, "first"),
        (3, "exec", w, "-n", "echo $A > new; echo out; echo err >&2; exit 3", "--env", "A=1"),
        (0, "exec", w, "-n", "--json", "cat new"),
        (124, "exec", w, "-n", "--timeout", "0.2", "sleep 5"),
        (125, "exec", w, "-n", "--backend", "none", "true"),
        (0, "diff", w, "first"),
        (0, "log", w, "--changes"),
        (0, "undo", w),
        (0, "restore", w, "first"),
        (0, "snapshot", w, "--list"),
        (0, "snapshot", w, "first", "--delete"),
        (0, "template", w, "base"),
        (0, "fork", w, f"{w}2"),
        (0, "fork", "--template", "base", f"{w}3"),
        (1, "fork", "--template", "base", f"{w}3"),
        (0, "cat", f"{w}3", "link"),
        (0, "template", "--delete", f"{project}/base"),
        (0, "artifacts", "create", "kept", "-w", w),
        (0, "artifacts", "push", "kept", "bin", "-w", w),
        (0, "artifacts", "list", project),
        (0, "artifacts", "clone", "kept", "again", "-w", w),
        (0, "artifacts", "delete", f"{project}/kept"),
        (0, "policy", w, "--read-only", "bin/**", "--max-file-bytes", "2M"),
        (0, "policy", w, "--clear", "max-file-bytes", "--json"),
        (1, "policy", w, "--hidden", "!odd"),
        (0, "policy", w, "--hidden", "elsewhere/*"),
        (1, "put", w, "bin/tool", tool),
        (0, "egress", w, "--allow", "example.com", "*.example.org"),
        (0, "egress", w, "--remove", "--allow", "example.com"),
        (0, "fsck", w),
        (0, "delete", f"{w}2"),
        (1, "delete", f"{w}2"),
        (0, "list", project),
    ]
    monkeypatch.setenv("WORKSTEAD_TOKEN", server.token)
    for code, *words in script:
        here, there = (run(*words, *where) for where in ([], ["--server", server.url]))
        assert (here[0], there[0]) == (code, code), (words, here, there)
        assert [VARYING.sub("…", text) for text in there[1:]] == [VARYING.sub("…", text) for text in here[1:]], words
    assert (
        run("--server", server.url, "export", w, tmp_path / "there")[0] == run("export", w, tmp_path / "here")[0] == 0
    )
    assert real_tree(tmp_path / "there/bin") == real_tree(tmp_path / "here/bin") != {}


def test_the_servers_home_is_inspected(remote, project, run, tmp_path):
    w = f"{project}/w"
    run("exec", w, "-n", "echo 1 > a")
    assert json.loads(run("usage", w, "--json")[1])["runs"] == {"shell": 1}
    assert w in run("usage")[1]
    assert [each["target"] for each in json.loads(run("audit", w, "--op", "run", "--json")[1])] == ["echo 1 > a"]
    assert "intact" in run("audit", w, "--verify")[2]
    assert run("image", "list", "--json") == (0, "[]\n", "")
    assert run("gc")[1].startswith("Freed")
    assert run("archive", w, tmp_path / "w.wsa")[0] == 0
    assert run("unarchive", "copy", tmp_path / "w.wsa", "--home", tmp_path / "other")[0] == 0
    assert run("cat", "copy", "a", "--home", tmp_path / "other")[1] == "1\n"


@pytest.mark.parametrize(
    "words",
    [
        "mount w .",
        "compare w -",
        "doctor",
        "backup b",
        "unarchive w a",
        "image pull a",
        "image use a w",
        "image delete a",
    ],
)
def test_what_cannot_act_on_a_server_refuses(remote, run, words):
    for flags, remedy in ([], "Unset it, or give --home"), (["--server", remote.url], "Leave out --server"):
        code, out, err = run(*words.split(), *flags)
        assert code and not out and "cannot act on a server" in err and remedy in err


def test_a_wrong_way_to_the_server_is_one_line(remote, run, monkeypatch, home):
    assert "either --home or --server" in run("list", "--home", home, "--server", remote.url)[2]
    assert "--server is empty" in run("list", "--server", "")[2]
    assert "--home is empty" in run("list", "--home", "")[2]
    assert "cannot act on a server" in run("serve", "--server", remote.url)[2]
    monkeypatch.setenv("WORKSTEAD_TOKEN", "wrong")
    assert run("exec", "w", "-n", "true")[0] == 125
    monkeypatch.delenv("WORKSTEAD_TOKEN")
    code, _, err = run("list")
    assert code == 1 and "$WORKSTEAD_TOKEN" in err and err.count("\n") == 1


def test_ls_does_not_ask_about_each_name(remote, project, run):
    run("exec", "-n", f"{project}/w", "touch $(seq 50); ln -s 1 link")
    with closing(Relay(remote.url)) as relay:
        code, listing, _ = run("ls", "-l", f"{project}/w", "--server", relay.url)
    assert (code, len(listing.splitlines()), listing.endswith("link -> 1\n")) == (0, 51, True)
    assert len(relay.requests) < 10


def test_a_local_command_loads_no_http_client():
    source = "import sys; from workstead._cli import main; main(['token', 'list']); main(['list']); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", source], capture_output=True, text=True, check=True).stdout.split()
    assert not {"httpx", "fastapi", "pydantic", "workstead._remote"} & set(loaded)


@pytest.mark.parametrize("where", ["--home", "--server"])
def test_tokens_are_made_listed_and_revoked(remote, project, run, where):
    place = [where, remote.home if where == "--home" else remote.url]
    scope = ["--name", project, "--workspace", f"{project}/w", "--backends", "shell", "--read-only", "--ttl", "1e300"]
    code, secret, said = run("token", "create", *scope, *place)
    own = remote.http.get("/v1/token", headers=bearer(secret := secret.strip())).json()
    assert (code, own["project"], own["workspace"], own["backends"]) == (0, project, "w", ["shell"])
    assert own["read_only"] and not own["admin"] and own["id"] in said and secret not in said
    listed = run("token", "list", *place)[1]
    assert re.search(rf"{own['id']}  {project} +agent, read-only +{project}/w +shell +until 9999", listed)
    assert own in json.loads(run("token", "list", "--json", *place)[1]) and secret not in listed
    assert run("token", "revoke", *place, own["id"]) == (0, "", "")
    assert remote.http.get("/v1/token", headers=bearer(secret)).status_code == 401
    for words in f"revoke {own['id']}", "revoke", "create x", "list --ttl 0", "create --ttl 0", "create --project a/b":
        code, out, err = run("token", *words.split(), *place)
        assert (code, out, err.count("\n")) == (1, "", 1), words


def test_simultaneous_changes_to_rules_are_all_kept(remote, project):
    remote.http.put(f"/v1/workspaces/{project}/w")
    hosts = [f"host{number}.example" for number in range(4)]
    with ThreadPoolExecutor(len(hosts)) as pool:
        codes = pool.map(lambda host: cli("egress", f"{project}/w", "--deny", host).returncode, hosts)
    assert not any(codes)
    assert sorted(remote.http.post(f"/v1/workspaces/{project}/w/egress/get").json()["deny"]) == hosts


def test_a_change_worked_out_from_older_rules_is_refused(server, project):
    server.http.put(url := f"/v1/workspaces/{project}/w")
    read = {"if_unchanged": hashlib.sha256(server.http.post(f"{url}/policy/get").content).hexdigest()}
    answers = [server.http.post(f"{url}/policy/set", params=read, json={"hidden": [each]}) for each in "ab"]
    assert [answer.status_code for answer in answers] == [200, 409]
    assert server.http.post(f"{url}/policy/get").json()["hidden"] == ["a"]


def test_exec_pipes_bytes_both_ways(remote, project):
    data = bytes(range(256)) * 8000
    done = cli("exec", f"{project}/w", "--backend", "container", "cat; exit 7", input=data)
    assert (done.returncode, done.stdout == data, done.stderr) == (7, True, b"")


def started(*words, **options):
    return subprocess.Popen([PROGRAM, *words], **{"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE} | options)


@pytest.mark.parametrize(("ending", "code"), [("interrupt", 130), ("stop reading", 141)])
def test_exec_stops_with_its_caller(remote, project, ending, code):
    with started("exec", f"{project}/w", "--backend", "container", "while echo y; do sleep 0.0771; done") as process:
        assert process.stdout.readline() == process.stdout.readline() == b"y\n"
        process.send_signal(signal.SIGINT) if ending == "interrupt" else process.stdout.close()
        assert process.wait(60) == code
    eventually(lambda: not any("0.0771" in line for line in descendants(remote.process.pid).values()))


def test_a_server_that_dies_is_never_exit_0(serve, monkeypatch, run):
    def kill_it():
        eventually(lambda: sleeping(server, 7011))
        server.process.kill()

    monkeypatch.setenv("WORKSTEAD_TOKEN", (server := serve()).token)
    monkeypatch.setattr("workstead._remote.connection.PATIENCE_SECONDS", 0.1)
    with ThreadPoolExecutor() as pool:
        pool.submit(kill_it)
        code, _, err = run("exec", "w", "-n", "--server", server.url, "--backend", "container", "sleep 7011")
    assert code == 125 and server.url in err


def test_audit_follows(remote, project):
    remote.http.put(url := f"/v1/workspaces/{project}/w")
    remote.http.put(f"{url}/files/before", content=b"")
    with started("audit", f"{project}/w", "-f", "--json", "--op", "write") as process:
        try:
            assert json.loads(process.stdout.readline())["target"] == "/workspace/before"
            remote.http.put(f"{url}/files/after", content=b"")
            assert json.loads(process.stdout.readline())["target"] == "/workspace/after"
        finally:
            process.send_signal(signal.SIGINT)
        assert process.wait(60) == 130


def test_shell_is_a_terminal(remote, project):
    keyboard, screen = pty.openpty()
    shown = bytearray()

    def shows(text):
        if select.select([keyboard], [], [], 0.1)[0]:
            shown.extend(os.read(keyboard, 1 << 16))
        return text in shown

    with started("shell", f"{project}/w", stdin=screen, stdout=screen) as process:
        try:
            eventually(lambda: shows(b"/workspace$ "))
            os.write(keyboard, b"echo $((6 * 7)) $(stty size)\n")
            eventually(lambda: shows(b"42 24 80"))
            os.write(keyboard, b"exit 5\n")
            assert process.wait(60) == 5
        finally:
            process.kill()
            os.close(keyboard)
            os.close(screen)


def test_mcp_on_stdio_leads_to_the_server(remote, project):
    async def work(token, *calls):
        env = os.environ | {"WORKSTEAD_TOKEN": token}
        async with Client(StdioServerParameters(command=PROGRAM, args=["mcp", f"{project}/w"], env=env)) as client:
            texts = [(await client.call_tool(*each)).content[0].text for each in calls]
            return {tool.name for tool in (await client.list_tools()).tools}, texts

    calls = ("write", {"path": "a", "content": "kept"}), ("exec", {"command": "rm a"}), ("undo", {})
    assert "added a" in asyncio.run(work(remote.new_token(project=project), *calls))[1][-1]
    names, texts = asyncio.run(work(remote.new_token(read_only=True), ("read", {"path": "a"}), ("history", {})))
    assert "kept" in texts[0] and "rm a" in texts[1] and not names & {"write", "exec", "undo"}


def test_mcp_takes_its_commands_with_it(remote, project):
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "t", "version": "1"}}
    call = {"name": "exec", "arguments": {"command": "sleep 7012", "backend": "container"}}
    with started("mcp", f"{project}/w", stdin=subprocess.PIPE, bufsize=0) as process:
        for id, (method, params) in enumerate([("initialize", hello), ("tools/call", call)]):
            message = {"jsonrpc": "2.0", "id": id, "method": method, "params": params}
            process.stdin.write(json.dumps(message).encode() + b"\n")
        eventually(lambda: sleeping(remote, 7012))
        process.terminate()
        assert process.wait(60) == 0
    eventually(lambda: not sleeping(remote, 7012))


def test_publish_prints_a_link_to_the_file_as_it_was(remote, project, run):
    run("exec", w := f"{project}/w", "-n", "echo first > a.txt")
    code, link, _ = run("publish", w, "a.txt", "--expires", "60")
    run("exec", w, "-n", "echo second > a.txt")
    assert (code, httpx.get(link.strip(), trust_env=False).text) == (0, "first\n")
    assert run("publish", w, "missing")[:2] == run("publish", w, "a.txt", "--expires", "0")[:2] == (1, "")
