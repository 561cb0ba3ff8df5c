"""What 0.1.0 stored opens whole, and can be worked on. To make these pass, change the code: never the sample."""

import os

import pytest

import workstead
from helpers import stored_tree
from images.sources import file_of
from mounts.conftest import no_aws_settings  # noqa: F401
from released.samples import BUCKET, path_of, serving_bucket, unpack
from serving import bearer, serving

CHUNK = 262_144
LARGE = b"a" * CHUNK + b"patched" + b"b" * (CHUNK - 7) + b"a" * 6 * CHUNK + b"end"
MAIN = {
    "caf\udce9 \n.bin": ("file", 0o644, 1, bytes(range(256))),
    "dangling": ("symlink", 0o777, 1, "/nowhere"),
    "empty": ("file", 0o644, 1, b""),
    "folder": ("directory", 0o755, 1, None),
    "folder/bare": ("directory", 0o700, 1, None),
    "folder/run.sh": ("file", 0o755, 2, b"echo ran\n"),
    "hard": ("file", 0o755, 2, b"echo ran\n"),
    "large": ("file", 0o644, 1, LARGE),
    "link": ("symlink", 0o777, 1, "folder/run.sh"),
    "note.txt": ("file", 0o644, 1, b"after the template\n"),
    "spec": ("directory", 0o755, 1, None),
    "spec/rules.md": ("file", 0o644, 1, b"rules\n"),
}
TEMPLATE = MAIN | {"note.txt": ("file", 0o644, 1, b"two\n")}
FORK = {path.replace("folder", "moved"): entry for path, entry in TEMPLATE.items() if path != "empty"}
FORK["large"] = ("file", 0o644, 1, LARGE + b"more")
READER, PRODUCT = (f"wst_{number:048}" for number in (1, 2))


@pytest.fixture(autouse=True)
def facts(tmp_path):
    """Its home lands where the fixture `home` points."""
    return unpack("0.1.0", tmp_path)


@pytest.fixture
def bucket(tmp_path, monkeypatch, facts, no_aws_settings):  # noqa: F811
    with serving_bucket(tmp_path / "bucket") as found:
        for name, value in found.settings("reader").items():
            monkeypatch.setenv(name, value)
        yield found


def assert_settings(ws):
    assert [each.id for each in ws.runtime.backends] == ["shell", "review", "javascript", "python", "container"]
    assert [each.id for each in ws.runtime.backends if each.read_only] == ["review"]
    policy, egress = ws.policy.get(), ws.egress.get()
    assert (policy.read_only, policy.hidden) == (["spec/**"], [".env"])
    assert (policy.max_file_bytes, policy.max_total_bytes) == (5_000_000, 50_000_000)
    assert (egress.allow, egress.deny) == (("*.example.com", "192.0.2.0/24"), ("private.example.com",))


def assert_main(ws):
    assert stored_tree(ws) == MAIN
    assert ws.fs.stat("hard").mtime_ns == 1_700_000_000_500_000_000
    assert ws.fs.read_text("/home/agent/.profile") == "export WHO=世界\n"
    assert [(each.author, each.message.strip()) for each in ws.git.log(repo="/home/agent/repo")] == [("Maker", "Begin")]
    assert_settings(ws)

    steps = ws.history.steps()
    ops = "write write write run write run run undo run write write git git git git write"
    assert [step.op for step in steps] == ops.split()
    assert {step.actor for step in steps} == {"maker"}
    assert steps[7].changes == [("/workspace/empty", "added"), ("/workspace/note.txt", "modified")]
    result = ws.runtime.get(steps[3].id).result()
    assert (result.backend, result.exit_code, result.stdout, result.stderr) == ("container", 3, "out\n", "err\n")
    assert [each.label for each in ws.history.snapshots()] == ["early"]
    assert ws.history.at("early").read_text("note.txt") == "one\n"
    assert ws.history.at(steps[6].id).read_text("note.txt") == "three\n"

    assert ws.run("total + 1", backend="python").value == 42
    assert ws.run("export { default } from 'answer'", backend="javascript").value == 42
    ws.history.undo(steps[-1].id)
    assert stored_tree(ws) == TEMPLATE
    ws.history.restore("early")
    ws.policy.set(hidden=[])
    result = ws.run("./link; cat .env note.txt; echo more >> hard", backend="container")
    assert (result.stdout, ws.fs.read_text("folder/run.sh")) == ("ran\nA=1\none\n", "echo ran\nmore\n")


def assert_accounts(ws):
    """An archive carries none of these."""
    usage = ws.usage()
    assert (usage.runs, usage.stored_bytes) == ({"container": 1, "python": 1, "shell": 2}, 2_098_396)
    assert [(each.name, each.hosts) for each in ws.secrets.list()] == [("API_KEY", ("api.example.com",))]
    denied = ws.audit.records(outcome="denied")
    assert [(each.actor, each.op, each.target) for each in denied] == [("maker", "write", "/workspace/spec/rules.md")]
    assert [each.target for each in ws.audit.alerts()] == [".env"]


def assert_copies(open_workspace):
    for name, template, tree in (("acme/fork", None, FORK), ("acme/new", "base", TEMPLATE)):
        with open_workspace(name, template=template) as ws:
            assert stored_tree(ws) == tree
            assert_settings(ws)
            with ws.fork(f"{name}-again") as again:
                assert again.run("echo more >> note.txt; cat note.txt").stdout == "two\nmore\n"


def assert_artifacts(ws):
    assert [each.name for each in ws.artifacts.list()] == ["work"]
    assert [each.name for each in ws.artifacts.list(deleted=True)] == ["dropped"]
    [replaced] = ws.artifacts.get("work").replaced
    ws.artifacts.clone("work", "forced")
    ws.artifacts.restore("work", replaced)
    ws.artifacts.clone("work", "earlier")
    assert (ws.fs.read_text("forced/tracked"), ws.fs.read_text("earlier/run.sh")) == ("committed\n", "echo ran\n")
    ws.artifacts.restore("dropped")
    ws.fs.write_text("more/file", "")
    assert ws.artifacts.push("dropped", "more").changed


def assert_served(server, client, facts):
    assert server.http.get(facts["link"], headers={"authorization": ""}).text == "two\n"
    token = server.http.get("/v1/token", headers=bearer(READER)).json()
    scope = [token[key] for key in ("name", "admin", "project", "workspace", "backends", "read_only")]
    assert scope == ["reader", False, "acme", "main", ["shell"], True] and token["expires"] > 4.9e9
    assert client.audit("acme/deleted").records()[-1].op == "delete_workspace"

    def e2b(method, path, **body):
        return server.http.request(method, path, json=body or None, headers={"x-api-key": PRODUCT})

    listed = {each["metadata"]["role"]: each for each in e2b("GET", "/v2/sandboxes").json()}
    assert {role: (each["sandboxID"], each["state"], each["memoryMB"]) for role, each in listed.items()} == {
        role: (facts["sandboxes"][role], role, 512) for role in ("running", "paused")
    }
    assert e2b("GET", f"/sandboxes/{facts['sandboxes']['killed']}").status_code == 404
    assert [each["snapshotID"] for each in e2b("GET", "/snapshots").json()] == ["boxes/saved:default"]
    resumed = e2b("POST", f"/sandboxes/{facts['sandboxes']['paused']}/connect").json()
    started = e2b("POST", "/sandboxes", templateID="saved").json()
    for access in (facts["access_token"], resumed["envdAccessToken"], started["envdAccessToken"]):
        assert server.http.get("/files?path=/home/user/kept", headers={"x-access-token": access}).text == "kept" * 5000


def assert_sound(home):
    assert {name: problems for name in home.list() if (problems := home.fsck(name))} == {}


def test_this_version_has_a_sample():
    assert path_of(workstead.__version__).exists(), "From tests/, run: python -m released.make"


def test_a_workspace(facts):
    with workstead.open("acme/main", create=False) as ws:
        assert_accounts(ws)
        assert_main(ws)
        assert ws.audit.verify(facts["home"]["audit_hash"]).problems == []
    assert workstead.Home().fsck("acme/main") == []


def test_an_archive(tmp_path):
    (home := workstead.Home(tmp_path / "empty")).unarchive("acme/copy", tmp_path / "workspace.db.gz")
    with workstead.open("acme/copy", home=home.path) as ws:
        assert_main(ws)
    assert_sound(home)


def test_templates_and_forks_even_after_gc(bucket):
    home = workstead.Home()
    assert home.templates() == ["acme/base", "boxes/saved"]
    os.utime(home.path / "workspaces/acme/brief/open.lock", (0, 0))  # its last use, whatever today's date is
    report = home.gc(keep_steps=0, keep_seconds=0)
    assert (report.workspaces_deleted, report.layers_deleted, report.images_deleted) == (["acme/brief"], 0, [])
    assert_copies(workstead.open)
    assert_sound(home)


def test_artifacts():
    with workstead.open("acme/new") as ws:
        assert_artifacts(ws)


def test_one_whose_process_was_killed():
    with workstead.open("acme/crashed", create=False) as ws:
        assert ws.fs.read_text("acknowledged") == "durable\n"
        assert [(step.op, step.status) for step in ws.history.steps()] == [("write", None), ("run", "lost")]
        assert [each.target for each in ws.audit.records(op="write")] == ["/workspace/acknowledged"]
        assert ws.audit.verify().problems == []
    assert workstead.Home().fsck("acme/crashed") == []


def test_a_gate_is_still_needed():
    with workstead.open("acme/gated", create=False) as ws, pytest.raises(workstead.UnavailableError, match="gate"):
        ws.run("echo ran")


def test_an_image_is_still_pinned():
    [image] = (home := workstead.Home()).images()
    with workstead.open("acme/pinned", create=False) as ws:
        assert (image.names, [each.image for each in ws.runtime.backends]) == (("tiny",), [image.digest])
    assert file_of(home.path, "tiny") == b"one"
    with pytest.raises(workstead.BusyError, match="acme/pinned"):
        home.delete_image("tiny")


def test_a_mount(bucket):
    with workstead.open("acme/mounted", create=False) as ws:
        assert ws.run("cat data/*").stdout == "name\nfetched.csv\nname\nunfetched.csv\n"


def test_one_that_is_in_a_bucket(bucket):
    assert workstead.Home().usage("acme/archived").stored_bytes == 2_098_393
    with workstead.open("acme/archived", create=False) as ws:
        assert stored_tree(ws) == TEMPLATE | {"note.txt": ("file", 0o644, 1, b"from the bucket\n")}
        ws.history.undo()
        assert stored_tree(ws) == TEMPLATE and ws.audit.verify().problems == []
    assert workstead.Home().fsck("acme/archived") == []


def test_a_server(home, facts):
    with serving(home) as server, workstead.connect(server.url, server.token) as client:
        assert_served(server, client, facts["home"])


def test_a_fleet(bucket, facts, tmp_path):
    with (
        serving(tmp_path / "node", "--bucket", f"s3://{BUCKET}/fleet") as node,
        workstead.connect(node.url, node.token) as client,
    ):
        assert client.list("acme") == ["acme/brief", "acme/busy", "acme/fork", "acme/main", "acme/started"]
        assert_served(node, client, facts["fleet"])
        assert_accounts(ws := client.open("acme/main"))
        assert_main(ws)
        assert ws.audit.verify(facts["fleet"]["audit_hash"]).problems == []
        assert_copies(client.open)
        busy = client.open("acme/busy")
        assert stored_tree(busy) == {
            f"{number:02}": ("file", 0o644, 1, b"%02d" % number * 10_000) for number in range(40)
        }
        assert_artifacts(busy)
        assert [client.fsck(name) for name in client.list("acme")] == [[]] * 8
