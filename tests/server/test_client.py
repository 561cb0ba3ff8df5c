"""What is particular to `workstead.connect`. `remotely.py` runs the rest of the interface's tests on it too."""

import asyncio
import inspect
import io
import math
import os
import random
import signal
import subprocess
import sys
import tarfile
import zipfile

import pytest

import workstead
from helpers import eventually
from workstead import AccessError, ClosedError, ConflictError, InvalidArgumentError, NotFoundError, aio
from workstead.backends import Container, JavaScript, Python, Shell

BIG = random.Random(2).randbytes(4 << 20)

# These use only members that are overridden, or state that the remote class sets up too.
INHERITED = {
    "Workspace": {"run"},
    "Files": {"read_text", "write_text"},
    "Runtime": {"backends"},
    "Run": {"done", "kill", "result"},
    "Tools": {"call", "schemas"},
    "Audit": {"follow"},
}


@pytest.fixture
def client(server):
    with workstead.connect(server.url, server.token) as client:
        yield client


@pytest.fixture
def ws(client, project):
    return client.open(f"{project}/w")


def test_every_public_member_is_overridden_with_the_same_parameters(ws):
    parts = ("fs", "runtime", "history", "git", "artifacts", "tools", "audit", "egress", "policy", "secrets")
    for remote in (ws, ws.runtime.exec("true"), *(getattr(ws, part) for part in parts)):
        local = getattr(workstead, type(remote).__name__.removeprefix("Remote"))
        assert isinstance(remote, local) and type(remote) is not local
        members = {name for name in dir(local) if name[0] != "_"}
        assert members - vars(type(remote)).keys() - vars(remote).keys() == INHERITED.get(local.__name__, set())
        for name in members:
            if inspect.isfunction(method := getattr(local, name)):
                assert inspect.signature(getattr(type(remote), name)).parameters == inspect.signature(method).parameters


def test_open_takes_or_refuses_every_local_option(client, project):
    for option in inspect.signature(workstead.open).parameters.keys() - inspect.signature(client.open).parameters:
        with pytest.raises(InvalidArgumentError, match=f"^{option} "):
            client.open(f"{project}/w", **{option: "given"})
    with pytest.raises(TypeError, match="templates"):
        client.open(f"{project}/w", templates="base")
    assert client.list(project) == []


def test_what_cannot_travel_is_refused(client, project, ws, tmp_path):
    class Own(Shell):
        pass

    for backend, complaint in [
        (Own(), "Python object"),
        (Shell(commands={"hello": print}), "commands"),
        (JavaScript(host_modules={"ws:kit": {"say": print}}), "host_modules"),
        (Python(functions={"say": print}), "functions"),
        (Container(toolchains=[tmp_path]), "toolchains"),
    ]:
        with pytest.raises(InvalidArgumentError, match=complaint):
            client.open(f"{project}/other", backends=[backend])
    with pytest.raises(InvalidArgumentError, match="function"):
        ws.secrets.grant("KEY", lambda: "value", hosts=["example.com"])
    assert (client.list(project), ws.secrets.list()) == ([ws.name], [])


def test_the_client_needs_no_server_library_and_aio_no_httpx(server, project):
    script = f"""
import sys, workstead.aio
assert "httpx" not in sys.modules
assert workstead.connect({server.url!r}).open("{project}/w").run("echo hi").stdout == "hi\\n"
assert not {{"fastapi", "pydantic", "starlette"}} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", script], check=True, env=os.environ | {"WORKSTEAD_TOKEN": server.token})


def test_a_url_and_a_token_are_checked_and_never_quoted(server, monkeypatch):
    for url in (server.token, "127.0.0.1:8470", f"http://me:{server.token}@127.0.0.1", "http://127.0.0.1:99999", None):
        with pytest.raises(InvalidArgumentError, match="URL is like") as caught:
            workstead.connect(url, "token")
        assert server.token not in str(caught.value)
    monkeypatch.delenv("WORKSTEAD_TOKEN", raising=False)
    with pytest.raises(AccessError, match="WORKSTEAD_TOKEN"):
        workstead.connect(server.url)
    with pytest.raises(AccessError):
        workstead.connect(server.url, "wrong").list()
    monkeypatch.setenv("HTTP_PROXY", server.url + "/not-a-proxy")
    assert workstead.connect(server.url + "/", f"\ufeff{server.token}\r\n").list("unused") == []


def test_options_are_stored_and_backends_come_back_as_objects(client, project):
    given = [Shell(id="look", read_only=True), Container(memory=1 << 30)]
    ws = client.open(f"{project}/w", backends=given, actor="Zoë 100%", ttl=math.inf)
    look, container = client.open(ws.name).runtime.backends
    assert (type(look), look.id, look.read_only, container.memory) == (Shell, "look", True, 1 << 30)
    (fork := ws.fork(f"{project}/fork")).fs.write_text("a", "")
    assert fork.history.steps()[0].actor == "Zoë 100%"
    assert fork.tools.schemas() == ws.tools.schemas() != []


def test_read_only_tools_notice_that_their_backend_became_writable(client, project):
    tools = client.open(f"{project}/w", backends=[Shell(read_only=True)]).tools.read_only()
    assert "hi" in tools.call("exec", {"command": "echo hi"}).text
    ws = client.open(f"{project}/w", backends=[Shell()])
    assert tools.call("exec", {"command": "touch made"}).is_error and ws.fs.listdir() == []


def test_the_home(client, project, ws, tmp_path):
    ws.fs.write_text("a", "kept")
    ws.save_template("base")
    ws.artifacts.create("site")
    assert (client.templates(project), client.artifacts(project)) == ([f"{project}/base"], [f"{project}/site"])
    assert client.list("") == client.templates("") == client.fsck(ws.name) == client.images() == []
    assert client.usage(ws.name).stored_bytes == 4 and client.health(ws.name).storage.count
    client.archive(ws.name, tmp_path / "w.gz")
    client.delete_template(f"{project}/base")
    client.delete_artifact(f"{project}/site")
    client.delete(ws.name)
    assert client.list(project) == client.templates(project) == client.artifacts(project) == []
    assert client.artifacts(project, deleted=True) == [f"{project}/site"]
    assert [record.target for record in client.audit(ws.name).records(op="archive")] == ["a client"]
    assert isinstance(client.gc(keep_seconds=math.inf), workstead.GcReport)
    for gone in (lambda: ws.fs.listdir(), lambda: client.audit(f"{project}/never")):
        with pytest.raises(NotFoundError):
            gone()
    workstead.Home().unarchive("here", tmp_path / "w.gz")
    with workstead.open("here") as local:
        assert local.fs.read_text("a") == "kept"


def test_tokens(server, client, ws, tmp_path):
    token = client.tokens.create(workspace=ws.name, read_only=True, backends=(id for id in ["shell"]))
    assert (token.backends, token.secret in repr(token)) == (("shell",), False)
    assert token.id in [each.id for each in client.tokens.list()]
    reader = workstead.connect(server.url, token.secret)
    theirs = reader.open(ws.name)
    assert [schema["name"] for schema in theirs.tools.schemas()] == ["read", "ls", "find", "grep"]
    (tmp_path / "big").write_bytes(BIG)
    for change in (
        lambda: theirs.fs.write_bytes("big", BIG),
        lambda: theirs.fs.import_from(tmp_path / "big"),
        lambda: reader.archive(ws.name, tmp_path / "w.gz"),
        lambda: theirs.run("true"),
    ):
        with pytest.raises(AccessError):
            change()
    client.tokens.revoke(token.id)
    with pytest.raises(AccessError):
        theirs.fs.listdir()


@pytest.mark.parametrize("name", ["a\nb", "100%2F?x=#y", "...", " + ", "caf\udce9", "d/../e", "d//f", "/tmp/./g"])
def test_any_name_reaches_its_file(ws, name, tmp_path):
    ws.fs.mkdir("d")
    ws.fs.write_text(name, "one")
    with ws.fs.open(os.fsencode(name), "a") as file:
        file.write(" two")
    assert ws.run('cat "$N"', env={"N": name}, backend="container").stdout == ws.fs.read_text(name) == "one two"
    ws.fs.export_to(tmp_path / "copy", name)
    ws.fs.remove(name)
    ws.fs.import_from(tmp_path / "copy", name)
    assert ws.fs.read_text(name) == "one two"


def test_streams_do_as_real_files_do(ws, tmp_path):
    chance, real = random.Random(3), tmp_path / "real"
    real.write_bytes(BIG)
    ws.fs.write_bytes("f", BIG)
    for mode in ("rb", "r+b", "a+b", "ab", "rb", "w+b"):
        with ws.fs.open("f", mode) as ours, real.open(mode, buffering=0) as theirs:
            for _ in range(25):
                steps = [("seek", chance.randrange(len(BIG) + 9))]
                steps += [("read", chance.choice([1, 70_000, 1 << 21]))] * theirs.readable()
                steps += [("write", chance.randbytes(9))] * theirs.writable()
                steps += [("truncate", chance.randrange(len(BIG)))] * ("+" in mode and chance.random() < 0.2)
                for method, argument in steps:
                    assert getattr(ours, method)(argument) == getattr(theirs, method)(argument), (mode, method)
                    ours.flush()
        assert ws.fs.read_bytes("f") == real.read_bytes(), mode


def test_a_reader_keeps_its_version_or_says_that_it_cannot(ws):
    ws.fs.write_bytes("big", BIG)
    ws.fs.write_bytes("small", b"old")
    with ws.fs.open("big", "rb") as big, ws.fs.open("small", "rb") as small:
        ws.run("echo new | tee big small")
        assert (big.read(), small.read(), small.seek(1), small.read()) == (BIG, b"old", 1, b"ld")
        big.seek(0)
        with pytest.raises(ConflictError, match="Open it again"):
            big.read(1)


def test_an_upload_past_the_limit_is_refused_before_it_is_sent(ws, tmp_path):
    assert ws._link.max_upload == 10 << 30
    with pytest.raises(InvalidArgumentError, match="bytes in an upload"), ws.fs.open("sparse", "wb") as file:
        file.truncate(11 << 30)
    assert ws.fs.listdir() == []


def test_import_and_export_speak_plain_tar_and_name_no_host_path(server, ws, tmp_path):
    at = f"/v1/workspaces/{ws.name}"
    ws.run("mkdir d; echo same > d/a; ln d/a d/b; ln -s a d/c", backend="container")
    with tarfile.open(fileobj=io.BytesIO(packed := server.http.get(f"{at}/export?path=d").content)) as archive:
        assert [(each.name, each.linkname) for each in archive] == [(".", ""), ("a", ""), ("b", "a"), ("c", "a")]
    assert server.http.post(f"{at}/import?path=e", content=packed).status_code == 204
    for query, body in (("", packed[:700]), ("", b""), ("&single=true", packed)):
        refused = server.http.post(f"{at}/import?path=f{query}", content=body)
        assert refused.status_code == 400 and "work/" not in refused.text
    ws.fs.export_to(tmp_path / "e.zip", "e")
    assert (zipfile.ZipFile(tmp_path / "e.zip").read("b"), ws.fs.listdir()) == (b"same\n", ["d", "e"])


def test_a_callback_that_raises_stops_the_run(ws):
    with pytest.raises(ZeroDivisionError):
        ws.run("echo kept > f; echo up; sleep 100", on_output=lambda _: 1 / 0)
    assert (ws.fs.read_text("f"), ws.history.steps()[-1].status) == ("kept\n", "cancelled")


def test_close_only_disconnects(client, ws):
    run = ws.runtime.exec("read word; echo $word", stdin=workstead.PIPE)
    ws.close()
    for call in (run.result, ws.fs.listdir, lambda: ws.run("true")):
        with pytest.raises(ClosedError):
            call()
    again = client.open(ws.name)
    (found := again.runtime.get(run.id)).write("still here\n")
    assert found.result().stdout == "still here\n"
    client.close()
    with pytest.raises(ClosedError):
        again.fs.listdir()


def test_ctrl_c_kills_the_run(server, ws):
    script = f"""
import signal, workstead
signal.signal(signal.SIGINT, signal.default_int_handler)
ws = workstead.connect({server.url!r}, {server.token!r}).open({ws.name!r})
ws.run("touch /tmp/begun; sleep 100", backend="container")
"""
    with subprocess.Popen([sys.executable, "-c", script], stderr=subprocess.PIPE) as process:
        eventually(lambda: ws.fs.exists("/tmp/begun"))
        process.send_signal(signal.SIGINT)
        assert b"KeyboardInterrupt" in process.communicate()[1]
    eventually(lambda: [step.status for step in ws.history.steps()] == ["cancelled"])


@pytest.mark.parametrize("through", ["run", "tool"])
def test_cancelling_kills_the_run(server, ws, through):
    async def job():
        async with aio.connect(server.url, server.token) as client, client.open(ws.name) as remote:
            assert ws.name in await client.list()
            options = {"backend": "container"}
            command = "touch /tmp/begun; sleep 100"
            task = asyncio.create_task(
                remote.run(command, **options)
                if through == "run"
                else remote.tools.call("exec", {"command": command} | options)
            )
            await asyncio.to_thread(eventually, lambda: ws.fs.exists("/tmp/begun"))
            task.cancel()
            await asyncio.wait([task])
            assert task.cancelled()

    asyncio.run(job())
    eventually(lambda: [step.status for step in ws.history.steps()] == ["cancelled"])


def test_a_forked_child_makes_connections_of_its_own(server, ws):
    script = f"""
import os, workstead
ws = workstead.connect({server.url!r}, {server.token!r}).open({ws.name!r})
name = "parent" if (child := os.fork()) else "child"
ws.fs.write_text(name, name)
assert all(ws.fs.read_text(name) == name for _ in range(50))
assert not child or os.waitpid(child, 0)[1] == 0
"""
    subprocess.run([sys.executable, "-c", script], check=True, timeout=60)


def test_input_that_fits_is_all_sent_before_exec_returns(client, ws):
    run_id = ws.runtime.exec("wc -c", stdin=BIG, timeout=20).id
    ws.close()
    assert client.open(ws.name).runtime.get(run_id).result().stdout == f"{len(BIG)}\n"


def test_closing_kills_a_run_whose_input_is_still_being_sent(client, ws):
    reading, writing = os.pipe()
    with open(reading, "rb", buffering=0) as source, open(writing, "wb", buffering=0):
        run = ws.runtime.exec("sleep 100", stdin=source, timeout=20)
        ws.close()
        with pytest.raises(ClosedError, match="so the run was killed"):
            run.result()
        assert client.open(ws.name).runtime.get(run.id).result().status == "cancelled"


def test_text_is_not_taken_for_a_number(ws):
    ws.fs.write_text("a", "")
    for call in (lambda: ws.fs.chmod("a", "755"), lambda: ws.fs.mkdir("d", "700"), lambda: ws.fs.utime("a", b"5")):
        with pytest.raises(InvalidArgumentError, match="is a number"):
            call()
    assert len(ws.history.steps()) == 1


@pytest.mark.parametrize("scheme", ["http://", ""])
def test_a_proxy_is_used_with_or_without_its_scheme(server, ws, monkeypatch, scheme):
    monkeypatch.setenv("no_proxy", "")
    monkeypatch.setenv("http_proxy", server.url.replace("http://", scheme))  # it answers a whole URL too
    with workstead.connect("http://workstead.invalid", server.token) as client:
        assert ws.name in client.list()
    monkeypatch.setenv("http_proxy", "gopher://me:secret@127.0.0.1")
    with pytest.raises(InvalidArgumentError, match=r"^\$HTTP_PROXY is not") as raised:
        workstead.connect("http://workstead.invalid", server.token).list()
    assert "secret" not in str(raised.value)


@pytest.mark.parametrize(
    ("mode", "before", "meanwhile", "is_noticed"),
    [
        ("w", "old", "theirs", True),
        ("r+", "old", "theirs", True),
        ("w", None, "theirs", True),
        ("w", "old", "old", False),
        ("w", "old", "ours", False),
        ("w", None, None, False),
        ("a", "old", "theirs", False),
    ],
)
def test_a_stream_that_writes_over_anothers_work_says_so_as_locally(
    client, project, mode, before, meanwhile, is_noticed
):
    def outcome(ws):
        if before:
            ws.fs.write_text("a", before)
        with ws.fs.open("a", mode) as file:
            file.write("ours")
            if meanwhile:
                ws.fs.write_text("a", meanwhile)
        return ws.fs.read_text("a"), [notice for step in ws.history.steps() for notice in step.notices]

    with workstead.open("local") as local:
        assert (found := outcome(client.open(f"{project}/w"))) == outcome(local)
    assert bool(found[1]) == is_noticed
