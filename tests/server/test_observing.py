"""Metrics and logs."""

import io
import json
import logging
from pathlib import Path

import pytest
from prometheus_client.parser import text_string_to_metric_families
from websockets.sync.client import connect

from helpers import eventually
from serving import ADMIN, bearer
from workstead._server.logs import Lines, this_request

FILE = "/v1/workspaces/{project}/{name}/files/{path}"


def samples(server):
    families = text_string_to_metric_families(server.http.get("/metrics").text)
    return {
        (each.name.removeprefix("workstead_"), *each.labels.values()): each.value
        for family in families
        for each in family.samples
    }


def line_of(server, id):
    def find():
        lines = map(json.loads, server.log.read_text().rpartition("\n")[0].split("\n"))
        return next((line for line in lines if line.get("id") == id and line["event"] == "request"), None)

    return eventually(find)


def test_metrics_take_a_token_that_reaches_the_whole_server(server, project):
    def status(**scope):
        return server.http.get("/metrics", headers=bearer(server.new_token(**scope))).status_code

    assert server.http.get("/metrics", headers={"Authorization": ""}).status_code == 401
    assert status(project=project, admin=True) == status(workspace=f"{project}/a") == 403
    assert status(read_only=True) == 200


def test_metrics_add_up_what_the_workspaces_count_under_bounded_labels(serve):
    server, at = serve(), "/v1/workspaces/hush-project/hush-name"
    http = server.http
    backends = [{"kind": "shell", "id": "hush-id"}, {"kind": "container", "sleep_after": 600}]
    http.put(at, json={"backends": backends}).raise_for_status()
    assert http.put(f"{at}/files/hush-file", content=b"x").status_code == 204
    assert http.get(f"{at}/files/hush-missing").status_code == 404
    assert http.put(f"{at}/files//etc/hush", content=b"x").status_code == 403
    assert http.get("/hush-route").status_code == http.request("PROPFIND", "/hush").status_code == 404
    for backend in ("hush-id", "container"):
        assert http.post(f"{at}/runs", json={"source": "true", "backend": backend}).json()["exit_code"] == 0
    assert http.post(f"{at}/runs?wait=0", json={"source": "sleep 100", "backend": "container"}).status_code == 202
    health = http.get(f"{at}/health").json()

    found = samples(server)
    assert "hush" not in str(found) and "PROPFIND" not in str(found)
    assert found["requests_total", "GET", FILE, "404"] == found["requests_total", "OTHER", "none", "404"] == 1
    assert (found["refusals_total", "file_error"], found["refusals_total", "not_found"]) == (2, 2)
    resolved, missed = found["paths_total", "resolved"], found["paths_total", "missed"]
    assert (resolved + missed, resolved / (resolved + missed)) == (health["paths_named"], health["paths_resolved"])
    assert found["denials_total",] == health["denials"] == 1
    for key in ("storage", "find", "attach"):
        assert found[f"{key}_seconds_count",] == health[key]["count"] and found[f"{key}_seconds_sum",] > 0
    assert found["runs_total", "other"] == found["runs_total", "container"] == 1
    for key in ("wakes_total", "open_workspaces", "runs_in_progress", "containers", "requests_in_progress"):
        assert found[key,] == 1, key
    for key in ("container_seconds_total", "cpu_seconds_total", "process_open_fds", "disk_free_bytes"):
        assert found[key,] > 0, key


def test_each_request_has_an_id_and_one_line_with_no_secret(server, project):
    secret, at = server.new_token(name='a "quoted" name', project=project), f"/v1/workspaces/{project}/a"
    server.http.put(at).raise_for_status()
    answer = server.http.get(f"{at}/files/private%0Aname?signature=private", headers=bearer(secret))
    line = line_of(server, answer.headers["x-request-id"])
    assert line.pop("seconds") > 0 and line.pop("at").endswith("Z")
    assert line == {
        "level": "info",
        "event": "request",
        "id": answer.headers["x-request-id"],
        "method": "GET",
        "route": FILE,
        "status": 400,
        "bytes": len(answer.content),
        "error": "invalid_argument",
        "workspace": f"{project}/a",
        "token": 'a "quoted" name',
        "client": "127.0.0.1",
    }

    refused = server.http.get(at, headers=bearer("private"))
    assert line_of(server, refused.headers["x-request-id"])["error"] == "unauthorized"

    run = server.http.post(f"{at}/runs?wait=0", json={"source": "echo private", "pty": True}).json()["id"]
    url = f"ws{server.url[4:]}{at}/runs/{run}/terminal?after=0"
    with connect(url, subprotocols=["workstead", f"bearer.{secret}"], proxy=None) as socket:
        assert b"private" in b"".join(each for each in socket if isinstance(each, bytes))
    line = line_of(server, socket.response.headers["x-request-id"])
    assert "after=" not in server.log.read_text()
    assert (line["status"], line["route"]) == (101, "/v1/workspaces/{project}/{name}/runs/{id}/terminal")
    assert [word for word in (secret, ADMIN, "private") if word in server.log.read_text()] == []


def test_uvicorns_own_warnings_are_json_too(server):
    assert server.http.request("NOT-A-METHOD", "/").status_code == 400
    line = eventually(lambda: next((x for x in server.log.read_text().splitlines() if "uvicorn" in x), None))
    assert json.loads(line)["level"] == "warning"


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.mark.parametrize("kind", [io.StringIO, Terminal])
def test_an_event_keeps_an_agents_text_as_text_and_drops_secrets(kind):
    log = logging.Logger("workstead")
    log.addHandler(Lines(Path("/srv/home"), "the-admin-secret", stream := kind()))
    text = "a\nb\x1b[2J\u2028\udcff the-admin-secret wst_0123 https://u:pw@host/x?sig=1 /links/y?sig /srv/home/z"
    reset = this_request.set({"id": "abc-1"})
    log.warning("%s", text)
    try:
        raise ValueError(text)
    except ValueError:
        log.exception("It failed.")
    finally:
        this_request.reset(reset)

    lines = stream.getvalue().removesuffix("\n").split("\n")
    assert all(line.isprintable() for line in lines)
    hidden = ("the-admin", "wst_", "pw", "sig", "/srv/home", str(Path(__file__).parents[1]))
    assert [word for word in hidden if word in stream.getvalue()] == []
    if kind is Terminal:
        assert lines[0].endswith(
            r" warning: a\nb\x1b[2J\u2028\udcff *** *** https://host/x /links/y*** (home)/z id=abc-1"
        )
        assert all(line.startswith("    ") for line in lines[2:])
    else:
        warning, error = map(json.loads, lines)
        assert warning["message"].startswith("a\nb\x1b[2J\u2028\udcff") and warning["id"] == "abc-1"
        assert error["exception"].startswith("Traceback")
