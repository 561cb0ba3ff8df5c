import re
import subprocess
import time

import httpx
import pytest
from websockets.sync.client import connect

import workstead
from helpers import PROGRAM, eventually
from server.talking import code_of, events_of, half_sent, run, start
from serving import bearer
from workstead._server.guards import first_internal
from workstead._wire.calls import CALLS

# What these give is the caller's own, whatever its project.
OWN = {("get", "/v1/token"), ("get", "/v1/workspaces"), ("get", "/v1/templates"), ("get", "/v1/artifacts")}
ONLY_FOR_ADMINS = "policy_set policy_clear_gate egress_set secrets_grant secrets_revoke history_delete_snapshot"
ONLY_FOR_ADMINS += " delete_workspace save_template delete_template delete_artifact create_token revoke_token collect"


@pytest.fixture(scope="module")
def routes(server):
    """Each one's method and path, its id, and a body that passes the schema."""
    described = server.http.get("/openapi.json").json()

    def sample(schema):
        if "$ref" in schema:
            return sample(described["components"]["schemas"][schema["$ref"].rpartition("/")[2]])
        if "anyOf" in schema:
            return sample(schema["anyOf"][0])
        if schema.get("type") == "object":
            return {name: sample(schema["properties"][name]) for name in schema.get("required", ())}
        return {"string": "x", "array": ["x"]}.get(schema.get("type"), 1)

    found = [
        (method, path, route["operationId"], content and sample(content["schema"]))
        for path, methods in described["paths"].items()
        for method, route in methods.items()
        for content in [route.get("requestBody", {}).get("content", {}).get("application/json")]
        if route.get("security") != []
    ]
    assert len(found) > 80
    return found


def tried(server, route, project, headers):
    method, path, _, body = route
    path = re.sub(r"\{\w+\}", "x", path.replace("{project}", project).replace("{name}", "w"))
    request = server.http.build_request(method, path, json=body)
    del request.headers["authorization"]
    request.headers.update(headers)
    answer = server.http.send(request, stream=True)
    answer.close()
    return answer.status_code


def test_every_route_refuses_no_token_a_wrong_one_and_another_projects(server, project, at, routes):
    stranger = bearer(server.new_token(project="elsewhere", admin=True))
    neighbour = bearer(server.new_token(workspace=f"{project}/other", admin=True))
    for route in routes:
        assert [tried(server, route, project, each) for each in ({}, bearer("wrong"))] == [401, 401], route
        if route[:2] not in OWN:
            assert [tried(server, route, project, each) for each in (stranger, neighbour)] == [403, 403], route
    for listing in ("workspaces", "templates", "artifacts"):
        assert project not in server.http.get(f"/v1/{listing}", headers=stranger).text
        assert server.http.get(f"/v1/{listing}?project={project}", headers=stranger).status_code == 403
    assert server.http.get("/v1/workspaces", headers=neighbour).json()["items"] == []


def test_no_route_lets_a_reading_token_change_anything(server, project, at, routes):
    server.http.put(f"{at}/files/x", content=b"kept")
    reader = bearer(server.new_token(project=project, read_only=True, admin=True))
    reading = ("read", "list", "get", "describe", "follow", "fetch", "export")
    allowed = {route[2] for route in routes if tried(server, route, project, reader) != 403}
    harmless = {f"{part}_{name}" for part, needs in CALLS.items() for name, need in needs.items() if need == "read"}
    assert {id for id in allowed - harmless if not id.startswith(reading)} <= {
        "open_workspace",
        "call_tool",
        "serve_mcp",
    }
    assert server.http.post(f"{at}/tools/delete", json={"path": "x"}, headers=reader).json()["is_error"]
    assert server.http.post(f"{at}/tools/exec", json={"command": "rm x"}, headers=reader).json()["is_error"]
    assert server.http.put(f"{at}2", headers=reader).status_code == 404
    assert server.http.get(f"{at}/files/x", headers=reader).content == b"kept"
    assert len(server.http.post(f"{at}/history/steps").json()) == 1


def test_an_agents_token_changes_no_rule(server, project, at, routes):
    agent = bearer(server.new_token(project=project, name="agent-7"))
    refused = {
        route[2] for route in routes if route[2] in ONLY_FOR_ADMINS and tried(server, route, project, agent) == 403
    }
    assert refused >= set(ONLY_FOR_ADMINS.split())
    for body in ({"backends": [{"kind": "container"}]}, {"ttl": 0}):
        assert code_of(server.http.put(at, json=body, headers=agent)) == (403, "forbidden")
    assert server.http.post(f"{at}/fork", json={"name": "elsewhere/w"}, headers=agent).status_code == 403
    assert run(server, at, "ls", agent | {"Workstead-Actor": "someone"}).status_code == 403
    assert run(server, at, "echo x > f", agent).json()["exit_code"] == 0
    assert server.http.post(f"{at}/history/steps").json()[-1]["actor"] == "agent-7"


def test_a_token_held_to_the_shell_reaches_no_container(server, project, at):
    held = bearer(server.new_token(workspace=f"{project}/w", backends=["shell"]))
    assert code_of(run(server, at, "true", held, backend="container")) == (403, "forbidden")
    assert run(server, at, "true", held, pty=True).is_client_error
    assert run(server, at, "python3 -V", held).json()["backend"] == "shell"
    assert server.http.post(f"{at}/tools/exec", json={"command": "ls", "backend": "kernel"}, headers=held).json()[
        "is_error"
    ]
    assert server.http.get(f"{at}/usage").json()["container_seconds"] == 0
    path = start(server, at, "cat /secrets/key; bash", open_stdin=True, secret_files={"key": "hunter2"})
    for answer in (
        server.http.post(f"{path}/stdin", content=b"id\n", headers=held),
        server.http.get(path, headers=held),
    ):
        assert code_of(answer) == (403, "forbidden")
    server.http.post(f"{path}/kill")


def test_tokens_are_stored_hashed_expire_and_are_revoked(server, project, at):
    brief, made = server.new_token(ttl=0.5), server.http.post("/v1/tokens", json={"project": project}).json()
    expires = time.time() + 0.5
    stored = "".join(path.read_text() for path in (server.home / "tokens").iterdir())
    assert made["id"] in stored and made["secret"] not in stored + server.http.get("/v1/tokens").text
    path = start(server, at, "sleep 100")
    with server.http.stream("GET", f"{path}/events", headers=bearer(made["secret"])) as answer:
        assert server.http.delete(f"/v1/tokens/{made['id']}").status_code == 204
        assert code_of(server.http.get(at, headers=bearer(made["secret"]))) == (401, "unauthorized")
        assert [(kind, data.get("code")) for kind, _, data in events_of(answer)][-1] == ("error", "unauthorized")
    server.http.post(f"{path}/kill")
    eventually(lambda: time.time() > expires)
    assert "expired" in server.http.get(at, headers=bearer(brief)).text


def test_revoking_also_ends_what_a_token_had_begun(server, project, at):
    made = server.http.post("/v1/tokens", json={"project": project}).json()
    secret, mkdir = made["secret"], b'{"path": "late"}'
    server.http.put(f"{at}/files/large", content=bytes(40 << 20))
    shell = start(server, at, "read x; echo $x", pty=True)
    terminal = f"{server.url.replace('http', 'ws')}{shell}/terminal"
    as_json = ("Content-Type: application/json", f"Content-Length: {len(mkdir)}")
    with (
        half_sent(server, "PUT", f"{at}/files/late", "Content-Length: 2", body=b"a", token=secret) as upload,
        half_sent(server, "POST", f"{at}/fs/mkdir", *as_json, token=secret) as call,
        half_sent(server, "GET", f"{shell}?wait=60", token=secret) as waiting,
        connect(terminal, additional_headers=bearer(secret), proxy=None) as socket,
        server.http.stream("GET", f"{at}/files/large", headers=bearer(secret)) as download,
        server.http.stream("GET", f"{at}/audit/events", headers=bearer(secret)) as audit,
    ):
        server.http.delete(f"/v1/tokens/{made['id']}")
        assert [(kind, data.get("code")) for kind, _, data in events_of(audit)][-1] == ("error", "unauthorized")
        socket.send(b"revoked\n")
        assert "unauthorized" in socket.recv(60)
        server.http.post(f"{shell}/stdin", content=b"admin\n")
        upload.sendall(b"b")
        call.sendall(mkdir)
        assert [each.recv(12) for each in (upload, call, waiting)] == [b"HTTP/1.1 401"] * 3
        with pytest.raises(httpx.TransportError):
            download.read()
    assert server.http.post(f"{at}/fs/listdir").json() == ["large"]
    assert "revoked" not in server.http.get(shell).json()["stdout"]


def test_with_no_configuration_it_makes_one_admin_token(home, monkeypatch):
    monkeypatch.delenv("WORKSTEAD_TOKEN", raising=False)
    said = []
    for _ in range(2):
        with subprocess.Popen([PROGRAM, "serve", "--port", "0"], stderr=subprocess.PIPE, text=True) as process:
            try:
                while "Serving" not in (line := process.stderr.readline()) and line:
                    said += re.findall(r"wst_\w+", line)
                url = re.search(r"http://127\.0\.0\.1:\d+", line)[0]
                assert httpx.put(
                    f"{url}/v1/workspaces/a/b", headers=bearer(*said), trust_env=False, timeout=60
                ).is_success
            finally:
                process.terminate()
        assert process.returncode == 0


@pytest.mark.parametrize(
    "body",
    [
        {"mounts": {"data": "/etc"}},
        {"home": "/tmp"},
        {"backends": [{"kind": "container", "toolchains": ["/root"]}]},
        {"backends": [{"kind": "kernel", "toolchains": ["/root"]}]},
        {"backends": [{"kind": "container", "image": "/var/lib/image.tar"}]},
        {"backends": [{"kind": "shell", "commands": {"a": "b"}}]},
        {"template": "../../other/base"},
    ],
)
def test_not_even_the_admin_can_name_a_host_path(server, project, body):
    assert server.http.put(f"/v1/workspaces/{project}/w", json=body).is_client_error
    assert workstead.Home(server.home).list(project) == []


def test_git_goes_by_the_egress_rules(server, project, at):
    clone, own = {"url": f"{server.url}/x.git"}, server.url.removeprefix("http://")
    assert "refused" in server.http.post(f"{at}/git/clone", json=clone).json()["error"]["message"]
    for url in (f"file://{server.home}", str(server.home)):
        assert code_of(server.http.post(f"{at}/git/clone", json={"url": url})) == (422, "git_failed")
    tenant = bearer(server.new_token(project=project, admin=True))
    for rules in ({"allow": [own]}, {"upstream": server.url}):
        assert code_of(server.http.post(f"{at}/egress/set", json=rules, headers=tenant)) == (403, "forbidden")
    assert server.http.post(f"{at}/egress/set", json={"allow": [own]}).is_success
    assert server.http.post(f"{at}/egress/set", json={"allow": [own, "example.com"]}, headers=tenant).is_success
    assert "refused" not in server.http.post(f"{at}/git/clone", json=clone).json()["error"]["message"]


def test_an_artifacts_name_is_no_way_round_the_egress_rules(server, project, at):
    url = f"{server.url}/x.git"
    with workstead.open(f"{project}/w", home=server.home) as ws:
        ws.artifacts.create("site")
        ws.artifacts.clone("site")
        ws.fs.write_text("site/.git/config", f'[remote "artifact://site"]\n\turl = {url}\n')
        pull = {"name": "site", "path": "site"}
        assert "refused" in server.http.post(f"{at}/artifacts/pull", json=pull).json()["error"]["message"]
        ws.fs.write_text("site/.git/HEAD", f"ref: refs/heads/{url}\n")
        with pytest.raises(workstead.GitError, match="cannot name a branch"):
            ws.artifacts.pull(**pull)


def test_the_audit_shows_an_archives_place_only_to_the_servers_admin(server, project, at, tmp_path):
    workstead.Home(server.home).archive(f"{project}/w", tmp_path / "kept")
    tenant = bearer(server.new_token(project=project, admin=True))
    for method, path in (("GET", "audit"), ("POST", "audit/records")):
        assert str(tmp_path) in server.http.request(method, f"{at}/{path}").text
        shown = server.http.request(method, f"{at}/{path}", headers=tenant).text
        assert "(withheld)" in shown and str(tmp_path) not in shown


def test_which_rules_a_tenants_admin_may_not_add():
    for rule in ("10.0.0.0/8", "169.254.169.254", "[::1]:80", "[::ffff:10.0.0.1]", "192.168.1.0/24:443"):
        assert first_internal([rule]) == rule
    assert first_internal(["*", "example.com", "localhost", "0.0.0.0/0", "93.184.216.34", "no rule"]) is None


def test_callers_of_one_server_share_its_container_with_no_word_of_another_process(server, project, at):
    other = bearer(server.new_token(project=project))
    for headers in (None, other):
        assert run(server, at, "sleep 600 &", headers, backend="container").json()["notices"] == []
    assert len(run(server, at, "pgrep sleep", other, backend="container").json()["stdout"].split()) == 2
    server.http.delete(at).raise_for_status()


def test_a_token_for_one_workspace_reaches_its_projects_artifacts_only_through_that_workspace(server, project, at):
    with workstead.connect(server.url, server.token) as admin:
        admin.open(f"{project}/another").artifacts.create("site")
        admin.open(f"{project}-other/w").artifacts.create("theirs")
    headers = bearer(server.new_token(workspace=f"{project}/w"))
    assert [each["name"] for each in server.http.post(f"{at}/artifacts/list", headers=headers).json()] == ["site"]
    cloning = server.http.get(f"/git/{project}/site.git/info/refs?service=git-upload-pack", headers=headers)
    deleting = server.http.delete(f"/v1/artifacts/{project}/site?for_good=true", headers=headers)
    assert code_of(cloning) == code_of(deleting) == (403, "forbidden")
