import json
import sqlite3
from base64 import b64decode, b64encode
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import httpx
import pytest
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from helpers import cli, eventually
from server.talking import EVENTS, code_of, events_of, half_sent, run, start, states
from serving import ADMIN, bearer, serving


def test_a_result_keeps_bytes_that_are_not_text(server, at):
    result = run(server, at, "tee f; echo é >&2; exit 3", stdin_base64=b64encode(b"\xff").decode()).json()
    assert (result["exit_code"], b64decode(result["stdout_base64"]), result["stderr"]) == (3, b"\xff", "é\n")
    assert result["changes"] == [{"path": "/workspace/f", "kind": "added"}]


def test_events_resume_where_they_were_cut(server, at):
    body = {"source": "echo one; read x; echo two >&2; echo $x; exit 4", "open_stdin": True}
    with server.http.stream("POST", f"{at}/runs", json=body, headers=EVENTS) as answer:
        events = events_of(answer)
        path = f"{at}/runs/{next(events)[2]['id']}"
        _, place, first = next(events)
    assert first == {"stream": "stdout", "text": "one\n"}
    going = server.http.get(path)
    assert going.status_code == 202 and "exit_code" not in going.json()
    server.http.post(f"{path}/stdin?close=true", content=b"three\n")
    with server.http.stream("GET", f"{path}/events", headers={"Last-Event-ID": place}) as answer:
        _, *output, (last, _, result) = events_of(answer)
    assert sorted(each["text"] for _, _, each in output) == ["three\n", "two\n"]
    assert (last, result["exit_code"], result["stdout"]) == ("result", 4, "one\nthree\n")


def test_a_flood_reaches_a_connected_client_whole(server, at):
    body = {"source": "head -c 40000000 /dev/zero | tr '\\0' x"}
    with server.http.stream("POST", f"{at}/runs", json=body, headers=EVENTS) as answer:
        lines = answer.read().split(b"\n")
    pieces = (json.loads(line[6:])["text"] for line in lines if line.startswith(b'data: {"stream"'))
    assert "".join(pieces) == "x" * 40_000_000


def test_a_run_goes_on_when_its_caller_hangs_up(server, at):
    body = b'{"source": "sleep 0.3; echo done > f"}'
    with half_sent(
        server, "POST", f"{at}/runs", "Content-Type: application/json", f"Content-Length: {len(body)}", body=body
    ):
        eventually(lambda: server.http.get(f"{at}/usage").json()["container_seconds"])
    eventually(lambda: server.http.get(f"{at}/files/f").content == b"done\n")


def test_a_key_starts_one_run_however_often_it_is_sent(server, at):
    key = {"Idempotency-Key": "k"}
    with ThreadPoolExecutor(6) as threads:
        results = list(threads.map(lambda _: run(server, at, "echo x >> f; sleep 0.2", key).json(), range(6)))
    assert len({json.dumps(result) for result in results}) == 1
    assert server.http.get(f"{at}/files/f").content == b"x\n"
    assert code_of(run(server, at, "echo other", key)) == (400, "invalid_argument")


def test_a_key_ends_with_its_workspace_whoever_deletes_that(serve, home):
    server, at, key = serve("--hibernate-after", 0), "/v1/workspaces/a/b", {"Idempotency-Key": "setup"}
    server.http.put(at)
    reading = {"Idempotency-Key": "reading"}
    assert run(server, at, "ls", reading).json() == run(server, at, "ls", reading).json()
    run(server, at, "echo x > f", key)
    eventually(lambda: states(server, "a") == {"b": "hibernated"} and cli("delete", "a/b").returncode == 0)
    server.http.put(at)
    run(server, at, "echo x > f", key)
    assert server.http.get(f"{at}/files/f").content == b"x\n"


def test_a_key_that_is_held_up_in_one_workspace_is_free_in_another(server, project, at):
    other, body = f"/v1/workspaces/{project}-calm/w", b'{"source": "ls"}'
    server.http.put(other)
    headers = ("Idempotency-Key: 1", "Content-Type: application/json", f"Content-Length: {len(body)}")
    with closing(sqlite3.connect(server.home / f"workspaces/{project}/w/workspace.db")) as database:
        database.execute("BEGIN IMMEDIATE")
        with half_sent(server, "POST", f"{at}/runs", *headers, body=body) as held_up:
            eventually(lambda: states(server, project) == {"w": "working"})
            assert run(server, other, "ls", {"Idempotency-Key": "1"}).json()["exit_code"] == 0
            assert states(server, project) == {"w": "working"}
            database.rollback()
            assert held_up.recv(12) == b"HTTP/1.1 200"


def test_after_a_crash_a_key_still_holds_and_a_cut_run_is_lost(home):
    at, ended, cut = "/v1/workspaces/a/b", {"Idempotency-Key": "ended"}, {"Idempotency-Key": "cut"}
    with serving(home) as server:
        server.http.put(at)
        long = run(server, at, "echo x >> f; seq 9999", ended).json()["id"]
        body = {"source": "echo up; sleep 100"}
        with server.http.stream("POST", f"{at}/runs", json=body, headers=EVENTS | cut) as answer:
            events = events_of(answer)
            assert [next(events)[0], next(events)[0]] == ["started", "output"]
            server.process.kill()
            with pytest.raises(httpx.TransportError):
                next(events)
    with serving(home) as server:
        assert run(server, at, "echo x >> f; seq 9999", ended).json()["truncated"]
        assert server.http.get(f"{at}/files/f").content == b"x\n"
        assert code_of(run(server, at, "echo other", ended)) == (400, "invalid_argument")
        lost = run(server, at, "echo up; sleep 100", cut).json()
        assert (lost["status"], lost["exit_code"]) == ("lost", 125)
        # History has only the start and the end, in which that place would mean something else.
        assert server.http.get(f"{at}/runs/{long}/events", headers={"Last-Event-ID": "5000-0"}).status_code == 404


def test_kill(server, at):
    path = start(server, at, "sleep 100")
    assert code_of(server.http.post(f"{path}/kill", json={"signal": "SIGNOPE"})) == (400, "invalid_argument")
    server.http.post(f"{path}/kill")
    assert server.http.get(f"{path}?wait=60").json()["status"] == "cancelled"
    assert code_of(server.http.get(f"{at}/runs/nothing")) == (404, "not_found")


def test_a_terminal_over_a_websocket(server, at):
    url = server.url.replace("http", "ws") + start(
        server, at, "echo up; read x; stty size; echo got $x; exit 5", pty=True
    )
    with pytest.raises(InvalidStatus, match="401"):
        connect(f"{url}/terminal", proxy=None)
    with connect(f"{url}/terminal", subprotocols=["workstead", f"bearer.{ADMIN}"], proxy=None) as socket:
        first = socket.recv(60)
        assert socket.subprotocol == "workstead" and first.startswith(b"up")
    with connect(f"{url}/terminal?after={len(first)}", additional_headers=bearer(ADMIN), proxy=None) as socket:
        socket.send("nonsense")
        socket.send(json.dumps({"resize": [30, 100]}))
        socket.send("é\n".encode())
        messages = list(socket)
    screen = b"".join(each for each in messages if isinstance(each, bytes)).decode()
    complaint, ending = (json.loads(each) for each in messages if isinstance(each, str))
    assert "30 100" in screen and "got é" in screen and "up" not in screen
    assert (complaint["error"]["code"], ending["result"]["exit_code"]) == ("invalid_argument", 5)


def test_the_audit_can_be_followed_and_resumed(server, at):
    server.http.put(f"{at}/files/a", content=b"x")
    with server.http.stream("GET", f"{at}/audit/events?op=write", headers={"Last-Event-ID": "1"}) as answer:
        server.http.put(f"{at}/files/b", content=b"x", headers={"Workstead-Actor": "zo%C3%AB"})
        _, place, record = next(events_of(answer))
    assert (place, record["target"], record["actor"]) == ("2", "/workspace/b", "zoë")
