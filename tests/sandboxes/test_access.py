import e2b
import httpx
import pytest
from e2b import ALL_TRAFFIC, Sandbox

from egress.servers import Handler, Server
from workstead._server.e2b.routes import control, copies, files, filesystem, process

from .conftest import name_of

STREAM = {"Content-Type": "application/connect+json"}


def routes_of(*modules):
    return [(method, route.path) for module in modules for route in module.router.routes for method in route.methods]


def test_every_control_route_takes_a_key_that_reaches_the_sandbox(sandbox, server):
    stranger = {"X-API-Key": server.new_token(project="strangers", admin=True)}
    with httpx.Client(base_url=server.url, trust_env=False) as http:
        for method, path in routes_of(control, copies):
            url = path.replace("{id:path}", name_of(sandbox)).format(id=sandbox.sandbox_id)
            for headers in ({}, {"X-API-Key": "wrong"}, {"X-API-Key": sandbox._envd_access_token}):
                assert http.request(method, url, headers=headers, json={}).status_code == 401, path
            if "{id" in path:
                assert http.request(method, url, headers=stranger, json={}).status_code == 403, path
        assert http.get("/v2/sandboxes", headers=stranger).json() == []
    assert sandbox.is_running()


def test_every_other_route_takes_the_sandboxs_own_token(create, server, key):
    sandbox, other = create(), create()
    named = {"E2b-Sandbox-Id": sandbox.sandbox_id}
    with httpx.Client(base_url=server.url, trust_env=False) as http:
        for method, path in routes_of(files, filesystem, process):
            for headers in (
                {},
                named,
                named | {"X-API-Key": key},
                named | {"X-Access-Token": other._envd_access_token},
            ):
                assert http.request(method, path, headers=headers, json={}).status_code == 401, path
        own = sandbox.connection_config.sandbox_headers
        assert http.get("/v2/sandboxes", headers=own).status_code == 401
        assert http.get("/metrics", headers=own).status_code == 501
        assert http.get("/v1/workspaces", headers=own).status_code == 401


def test_what_older_sdks_send(create, server, key):
    sandbox = create(api_key=key.replace("wst_", "e2b_"))
    with httpx.Client(base_url=server.url, trust_env=False) as http:
        headers = {"X-API-Key": key, "E2b-Sandbox-Id": sandbox.sandbox_id}
        token = http.post(f"/sandboxes/{sandbox.sandbox_id}/connect", headers=headers).json()["envdAccessToken"]
        assert http.get("/health", headers={"X-Access-Token": token}).status_code == 204
        assert http.get("/health", headers={"X-Access-Token": token[:-1]}).status_code == 401
        assert http.get("/v2/sandboxes", headers={"X-API-Key": "e2b_0123"}).status_code == 401


@pytest.mark.parametrize(
    "body", [b"", b"{", b"[]", b'{"path": 1}', b"\0\0\0\0\1{", b"\0\0\0\0\2{}", b"\1\xff\xff\xff\xff"]
)
def test_a_malformed_request_is_never_the_servers_fault(sandbox, server, body):
    for method, path in routes_of(process, filesystem):
        for kind in (STREAM, {"Content-Type": "application/json"}):
            headers = sandbox.connection_config.sandbox_headers | kind | {"Connect-Timeout-Ms": "1"}
            answer = server.http.request(method, path, content=body, headers=headers)
            assert answer.status_code != 500 and b'"internal"' not in answer.content, path


def test_a_revoked_key_takes_its_access_tokens_along(create, admin, project):
    token = admin.tokens.create(project=project)
    sandbox = create(api_key=token.secret)
    url = sandbox.download_url("a")
    admin.tokens.revoke(token.id)
    with pytest.raises(e2b.AuthenticationException):
        sandbox.commands.run("true")
    assert httpx.get(url, trust_env=False).status_code == 401
    assert Sandbox.connect(sandbox.sandbox_id).is_running()


def test_a_keys_limits_hold_inside(sandbox, server, project):
    sandbox.files.write("a", "1")
    key = server.new_token(project=project, read_only=True)
    reader, ends = Sandbox.connect(sandbox.sandbox_id, timeout=9999, api_key=key), sandbox.get_info().end_at
    assert (reader.files.read("a"), (ends - sandbox.get_info().started_at).seconds) == ("1", pytest.approx(300, abs=1))
    for call in (
        lambda: reader.files.write("a", "2"),
        lambda: reader.files.remove("a"),
        lambda: reader.commands.run("true"),
        lambda: reader.set_timeout(0),
        lambda: Sandbox.create(api_key=key),
        reader.pause,
        reader.kill,
        reader.fork,
        reader.create_snapshot,
    ):
        with pytest.raises(e2b.SandboxException, match="only read"):
            call()
    key = server.new_token(workspace=name_of(sandbox), backends=["shell"])
    held = Sandbox.connect(sandbox.sandbox_id, api_key=key)
    assert held.commands.run("cat a").stdout == "1"
    with pytest.raises(e2b.SandboxException, match="needs a container"):
        held.pty.create(e2b.PtySize(rows=24, cols=80))
    for call in (lambda: Sandbox.create(api_key=key), held.fork, held.list_snapshots().next_items):
        with pytest.raises(e2b.SandboxException, match="reaches only"):
            call()


def test_a_refusal_reaches_an_sdk_that_is_still_sending(sandbox, server, project):
    reader = Sandbox.connect(sandbox.sandbox_id, api_key=server.new_token(project=project, read_only=True))
    for size in [1, 300_000] * 100:
        with pytest.raises(e2b.SandboxException, match="only read"):
            reader.files.write("a", "x" * size)


def test_an_agents_key_cannot_open_the_network_or_resize(create, server, project):
    key = server.new_token(project=project)
    sandbox = create(api_key=key, allow_internet_access=False)
    for call in (
        lambda: create(api_key=key, network={"allow_out": ["example.com"]}),
        lambda: create(api_key=key, memory_mb=1 << 20),
        lambda: sandbox.update_network({}),
        lambda: sandbox.create_snapshot(name="base"),
    ):
        with pytest.raises(e2b.SandboxException, match="takes an admin's"):
            call()


@pytest.mark.parametrize(
    ("template", "options", "allow", "deny"),
    [
        ({}, {}, [], []),
        ({}, {"allow_internet_access": True}, [], []),
        ({}, {"network": {"deny_out": ["203.0.114.1"]}}, [], []),
        (
            {},
            {"network": {"allow_out": ["*.example.com", "1.1.1.1"], "deny_out": [ALL_TRAFFIC, "1.0.0.0/8"]}},
            ["*.example.com", "1.1.1.1"],
            [],
        ),
        ({}, {"network": {"allow_out": [ALL_TRAFFIC], "deny_out": ["1.0.0.0/8"]}}, ["*"], ["1.0.0.0/8"]),
        ({"allow": ["*"], "deny": ["bad.example.com"]}, {}, ["*"], ["bad.example.com"]),
        ({"allow": ["*"]}, {"network": {"deny_out": ["1.1.1.1"]}}, ["*"], ["1.1.1.1"]),
        ({"allow": ["*"], "deny": ["bad.example.com"]}, {"allow_internet_access": False}, [], ["bad.example.com"]),
        ({"allow": ["*"]}, {"network": {"allow_out": ["example.com"], "deny_out": [ALL_TRAFFIC]}}, ["example.com"], []),
    ],
)
def test_network_settings_become_rules(create, admin, project, template, options, allow, deny):
    with admin.open(f"{project}/setup") as ws:
        ws.egress.set(**template)
        ws.save_template("base")
    rules = admin.open(name_of(create(**options))).egress.get()
    assert (list(rules.allow), list(rules.deny)) == (allow, deny)


def test_the_rules_bind_and_can_be_changed(create, server):
    origin = Server("127.0.0.2", Handler, lambda request: request.reply("reached"), None)
    try:
        sandbox, fetch = create(api_key=server.token), f"curl -fsS {origin.url}"
        with pytest.raises(e2b.CommandExitException) as raised:
            sandbox.commands.run(fetch)
        assert "127.0.0.2" in raised.value.error and "allow" in raised.value.error
        sandbox.update_network({"allow_out": ["127.0.0.2"]})
        assert (sandbox.commands.run(fetch).stdout, sandbox.get_info().network) == (
            "reached",
            {"allow_out": ["127.0.0.2"]},
        )
        sandbox.update_network({})
        with pytest.raises(e2b.CommandExitException):
            sandbox.commands.run(fetch)
    finally:
        origin.stop()
