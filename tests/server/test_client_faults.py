"""The client on a network that fails, and a server that restarts."""

import gzip
import io
import random
import socket
import threading
from contextlib import closing, contextmanager

import pytest

import workstead
from helpers import eventually
from server.relay import Relay
from workstead import ConflictError, UnavailableError
from workstead._remote import connection

BIG = random.Random(1).randbytes(5 << 20)


@pytest.fixture
def relay(server):
    with closing(Relay(server.url)) as relay:
        yield relay


@pytest.fixture
def ws(server, relay, project):
    with workstead.connect(relay.url, server.token) as client:
        yield client.open(f"{project}/w")


@pytest.fixture
def direct(server, project):
    with workstead.connect(server.url, server.token) as client:
        yield client.open(f"{project}/w")


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(connection, "PATIENCE_SECONDS", 0.2)


@pytest.mark.parametrize("answer", [0, 40, 300])
@pytest.mark.parametrize("streamed", [False, True])
def test_a_run_whose_answer_is_cut_happens_once_and_keeps_its_exit_code(ws, relay, answer, streamed):
    relay.cut("/runs", answer=answer, times=3)
    seen = []
    result = ws.run("echo x >> tally; seq 300; exit 7", on_output=seen.append if streamed else None)
    assert (result.exit_code, result.stdout.split()[-1], ws.fs.read_text("tally")) == (7, "300", "x\n")
    assert b"".join(event.data for event in seen) == result.stdout_bytes * streamed
    assert relay.has_cut_all


def test_output_resumes_with_nothing_lost_or_repeated(ws, relay):
    run = ws.runtime.exec("seq 200000; printf '\\xff\\xfe' >&2; exit 3", backend="container")
    relay.cut("/events", answer=200_000, times=5)
    events = list(run)
    assert b"".join(data for stream, data in events if stream == "stdout").split() == [
        b"%d" % number for number in range(1, 200_001)
    ]
    assert [data for stream, data in events if stream == "stderr"] == [b"\xff\xfe"]
    assert run.done and run.result().exit_code == 3 and relay.has_cut_all


def test_on_output_that_missed_some_is_an_error_and_the_run_is_left_to_end(ws, relay, direct):
    def until_it_has_ended():
        eventually(lambda: direct.fs.exists("ended"))

    relay.cut("POST /v1", answer=1000)
    relay.cut("/events", request=0, then=until_it_has_ended)
    with pytest.raises(UnavailableError, match=r"output lacks [\d,]+ bytes.*exit code 0"):
        ws.run("head -c 20M /dev/zero | tr '\\0' x; touch ended", backend="container", on_output=len)


def test_a_server_that_stays_away_is_an_error_that_names_the_run(ws, relay, direct, impatient):
    run = ws.runtime.exec("echo begun; read word; exit 4", stdin=workstead.PIPE, backend="container")
    events = iter(run)
    assert next(events) == ("stdout", b"begun\n")
    relay.close()
    with pytest.raises(UnavailableError, match="Cannot reach"):
        next(events)
    with pytest.raises(UnavailableError, match=f"{run.id} may still be going"):
        run.result()
    (found := direct.runtime.get(run.id)).write("go\n")
    assert found.result().exit_code == 4


def test_the_exec_tool_tells_the_model_that_its_command_may_be_going(ws, relay, direct, impatient):
    runs = []
    result = ws.tools.call("exec", {"command": "sleep 30"}, _on_run=lambda run: (runs.append(run), relay.close()))
    assert result.is_error and "may still be going" in result.text
    direct.runtime.get(runs[0].id).kill()


def test_input_that_may_have_a_gap_kills_the_run(ws, relay):
    relay.cut("/stdin", answer=0)
    with pytest.raises(UnavailableError, match="may or may not"):
        ws.run("wc -c; sleep 100", stdin=io.BytesIO(BIG), backend="container")
    assert ws.history.steps(1)[0].status == "cancelled"


def test_a_read_resumes(ws, relay):
    ws.fs.write_bytes("big", BIG)
    relay.cut("/files/big", answer=900_000, times=4)
    assert ws.fs.read_bytes("big") == BIG and relay.has_cut_all


def test_a_read_never_mixes_two_versions(ws, relay, direct):
    def replace():
        direct.fs.write_bytes("big", BIG[::-1])

    direct.fs.write_bytes("big", BIG)
    relay.cut("/files/big", answer=900_000, then=replace)
    with ws.fs.open("big", "rb") as file, pytest.raises(ConflictError, match="changed"):
        file.read()
    direct.fs.write_bytes("big", BIG)
    relay.cut("/files/big", answer=900_000, then=replace)
    assert ws.fs.read_bytes("big") == BIG[::-1]


def test_a_read_that_cannot_resume_is_not_a_short_file(ws, relay, impatient):
    ws.fs.write_bytes("big", BIG)
    relay.cut("/files/big", answer=900_000, then=relay.close)
    with ws.fs.open("big", "rb") as file, pytest.raises(UnavailableError):
        file.read()


def test_a_write_in_doubt_says_so_and_is_not_repeated(ws, relay):
    relay.cut("PUT /v1/workspaces", answer=0)
    with pytest.raises(UnavailableError, match="may or may not have taken effect"), ws.fs.open("log", "a") as file:
        file.write("once\n")
    assert ws.fs.read_text("log") == "once\n"
    relay.cut("/history/undo", answer=0)
    with pytest.raises(UnavailableError, match="may or may not"):
        ws.history.undo()
    relay.cut("/history/steps", answer=0, times=2)
    assert [step.op for step in ws.history.steps()] == ["write", "undo"]


def test_an_upload_that_is_cut_changes_nothing(ws, relay, tmp_path):
    ws.fs.write_text("big", "old")
    (tmp_path / "tree").mkdir()
    (tmp_path / "tree/big").write_bytes(BIG)
    for marker, upload in {
        "/files/big": lambda: ws.fs.write_bytes("big", BIG),
        "/import": lambda: ws.fs.import_from(tmp_path / "tree"),
    }.items():
        relay.cut(marker, request=3 << 20)
        with pytest.raises(UnavailableError):
            upload()
    assert ws.fs.read_text("big") == "old" and len(ws.history.steps()) == 1


@pytest.mark.parametrize("name", ["big", "out.zip"])
def test_an_export_that_is_cut_is_an_error_and_leaves_no_part_of_a_file(ws, relay, tmp_path, name):
    ws.fs.write_bytes("big", BIG)
    (out := tmp_path / "out").mkdir()
    (out / name).write_text("old")
    relay.cut("/export", answer=2 << 20)
    with pytest.raises(UnavailableError):
        ws.fs.export_to(out / name, "big")
    assert {path.name: path.read_text() for path in out.iterdir()} == {name: "old"}


def test_an_archive_that_is_cut_leaves_no_file(server, ws, relay, tmp_path):
    ws.fs.write_bytes("big", BIG)
    (out := tmp_path / "out").mkdir()
    relay.cut("/archive", answer=2 << 20)
    with workstead.connect(relay.url, server.token) as client, pytest.raises(UnavailableError):
        client.archive(ws.name, out / "w.gz")
    assert list(out.iterdir()) == []


@contextmanager
def answering_once(body):
    """As a proxy might: with 200, and a body that ends where the connection does."""

    def answer():
        with listener.accept()[0] as peer:
            peer.recv(1 << 16)
            peer.sendall(b"HTTP/1.0 200 OK\r\n\r\n" + body)
            peer.shutdown(socket.SHUT_WR)
            while peer.recv(1 << 16):
                continue

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=answer, daemon=True).start()
        yield f"http://127.0.0.1:{listener.getsockname()[1]}"


@pytest.mark.parametrize("body", [gzip.compress(BIG[:9000])[:-5], b"<h1>Sign in</h1>"], ids=["part", "page"])
def test_a_proxy_that_ends_its_answer_tidily_cannot_pass_it_off_as_an_archive(body, tmp_path):
    (kept := tmp_path / "w.gz").write_text("the last one")
    with answering_once(body) as url, pytest.raises(UnavailableError, match="whole archive"):
        workstead.connect(url, "token").archive("w", kept)
    assert kept.read_text() == "the last one"


def test_a_proxys_own_page_is_not_a_write_that_succeeded(ws, tmp_path, monkeypatch):
    (tmp_path / "a").write_text("a")
    draft = ws.fs.open("a", "w")
    for write in (lambda: ws.fs.write_text("a", "a"), draft.close, lambda: ws.fs.import_from(tmp_path / "a")):
        with answering_once(b"<h1>Down for maintenance</h1>") as url:
            monkeypatch.setattr(ws._link.connection, "url", url)
            with pytest.raises(UnavailableError, match="not as Workstead does"):
                write()


def test_following_the_audit_resumes(ws, relay, direct):
    relay.cut("/audit/events", answer=1500, times=2)
    records = ws.audit.follow(op="write", timeout=30)
    for number in range(12):
        direct.fs.write_text(f"{number}", "")
    assert [next(records).target for _ in range(12)] == [f"/workspace/{number}" for number in range(12)]
    assert relay.has_cut_all


def test_a_handle_outlasts_a_crash_and_the_run_that_died_is_lost(serve):
    first = serve("--rate", 2)
    with closing(Relay(first.url)) as relay, workstead.connect(relay.url, first.token) as client:
        ws = client.open("acme/w")
        ws.fs.write_text("kept", "yes")
        run = ws.runtime.exec("echo begun; sleep 100", backend="container")
        assert next(iter(run)).data == b"begun\n"
        first.process.kill()
        first.process.wait()
        relay.lead_to(serve("--rate", 2).url)
        assert (run.result().status, run.result().exit_code) == ("lost", 125)
        assert ws.run("cat kept").stdout == "yes"

        # With a server of its own at hand: a call that is over the rate waits its turn, and is done once.
        with workstead.connect(relay.url, client.tokens.create(project="acme").secret) as slow:
            ws = slow.open("acme/w")
            for made in range(1, 200):  # how many it takes to pass the rate depends on how quick they are
                ws.fs.mkdir(f"{made}")
                if relay.count("/fs/mkdir") > made:
                    break
        assert relay.count("/fs/mkdir") > made == len(client.open("acme/w").fs.listdir()) - 1


def test_a_wrong_address_fails_at_the_first_try(monkeypatch):
    monkeypatch.setattr(connection.Patience, "wait", lambda self: pytest.fail("it tried again"))
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unheard.getsockname()[1]}"
        with pytest.raises(UnavailableError, match=f"Cannot reach the server at {url}"):
            workstead.connect(url, "token").open("w")


def test_small_calls_share_one_connection_and_a_short_run_is_one_request(ws, relay):
    ws.fs.write_text("a", "1")
    assert (ws.fs.read_text("a"), ws.run("cat a").stdout, ws.fs.read_text("a")) == ("1", "1", "1")
    assert eventually(lambda: len(relay.requests) == 5) and len(relay._sockets) == 2
