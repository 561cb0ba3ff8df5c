"""Make this version's sample. From tests/, before a release: python -m released.make"""

import gzip
import json
import os
import secrets
import signal
import subprocess
import sys
import tarfile
import tempfile
from contextlib import chdir, suppress
from itertools import count
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric import ec

import serving
import workstead
from archiving import send_away
from images.sources import layout
from released.samples import BUCKET, keys_in, path_of, serving_bucket
from workstead._cli import main
from workstead._home import publishing
from workstead.backends import Container, JavaScript, Python, Shell

CHUNK = 256 << 10
CENTURY = 100 * 365 * 86400
_CACHES = ("directory", "directory.index", "directory.seal", "spares")  # their indexes name this machine's boot


def make_it_fit_to_publish():
    """Its keys and tokens are ones that anybody can guess, and its links outlast us."""
    numbers = count(1)
    secrets.token_hex = lambda size: f"{next(numbers):0{2 * size}}"
    ec.generate_private_key = lambda curve: ec.derive_private_key(1, curve)
    publishing.LONGEST_LIFE = CENTURY


def fill(open_workspace):
    """What a home and a fleet both store."""
    backends = [Shell(), Shell(id="review", read_only=True), JavaScript(modules={"answer": "export default 42"})]
    backends += [Python(), Container(memory=1 << 30, sleep_after=0.5)]
    with open_workspace("acme/main", backends=backends, actor="maker") as ws:
        _write_files(ws)
        _make_history(ws)
        _commit(ws)
        ws.policy.set(read_only=["spec/**"], hidden=[".env"], max_file_bytes=5_000_000, max_total_bytes=50_000_000)
        with suppress(PermissionError):
            ws.fs.write_text("spec/rules.md", "refused")
        ws.egress.set(allow=["*.example.com", "192.0.2.0/24"], deny=["private.example.com"])
        ws.secrets.grant("API_KEY", "not-a-real-secret", hosts=["api.example.com"])
        _push_artifacts(ws)
        ws.save_template("base")
        ws.fs.write_text("note.txt", "after the template\n")
        facts = {"audit_hash": ws.audit.verify().hash}
    with open_workspace("acme/started", template="base") as started:
        started.fs.remove("empty")
        started.fs.write_bytes("large", started.fs.read_bytes("large") + b"more")
        with started.fork("acme/fork") as fork:
            fork.fs.rename("folder", "moved")
    open_workspace("acme/brief", ttl=3600).close()
    with open_workspace("acme/deleted") as deleted:
        deleted.fs.write_text("gone", "")
    return facts


def _write_files(ws):
    ws.fs.write_bytes("large", b"a" * CHUNK + b"b" * CHUNK + b"a" * 6 * CHUNK + b"end")  # enough for a fleet's patches
    ws.fs.write_bytes(b"caf\xe9 \n.bin", bytes(range(256)))
    ws.fs.write_text("/home/agent/.profile", "export WHO=世界\n")
    script = """
        mkdir -p folder/bare spec && chmod 700 folder/bare && : > empty && echo rules > spec/rules.md && echo A=1 > .env
        echo 'echo ran' > folder/run.sh && chmod 755 folder/run.sh && touch -d @1700000000.5 folder/run.sh
        ln folder/run.sh hard && ln -s folder/run.sh link && ln -s /nowhere dangling
        echo out; echo err >&2; exit 3
    """
    assert ws.run(script, backend="container").exit_code == 3


def _make_history(ws):
    ws.fs.write_text("note.txt", "one\n")
    ws.history.snapshot("early")
    ws.run("echo two > note.txt", backend="shell")
    ws.history.undo(ws.run("echo three > note.txt; rm empty", backend="shell").id)
    ws.run("total = 41", backend="python")
    with ws.fs.open("large", "r+b") as file:
        file.seek(CHUNK)
        file.write(b"patched")


def _commit(ws):
    ws.fs.write_text(f"{(repo := '/home/agent/repo')}/tracked", "committed\n")
    ws.git.init(repo)
    ws.git.add("tracked", repo=repo)
    ws.git.commit("Begin", repo=repo, author=("Maker", "maker@example.com"))
    ws.git.cli(["remote", "add", "origin", "https://git.example.com/repo.git"], cwd=repo)


def _push_artifacts(ws):
    for name in ("work", "dropped"):
        ws.artifacts.create(name)
        ws.artifacts.push(name, "folder", message="First")
    ws.artifacts.push("work", "/home/agent/repo", force=True)
    ws.artifacts.delete("dropped")


def fill_server(server):
    """What only a server stores."""
    with workstead.connect(server.url, server.token) as client:
        client.delete("acme/deleted")
        client.tokens.create(name="reader", workspace="acme/main", backends=["shell"], read_only=True, ttl=CENTURY)
        key = client.tokens.create(name="product", project="boxes", admin=True).secret
        with client.open("acme/fork") as fork:
            link = fork.publish("note.txt", CENTURY).removeprefix(server.url)

    def e2b(method, path, **body):
        return server.http.request(method, path, json=body, headers={"x-api-key": key}).raise_for_status()

    asked = {"timeout": CENTURY, "cpuCount": 1, "memoryMB": 512, "envVars": {"WHO": "me"}}
    made = {
        role: e2b("POST", "/sandboxes", **asked, metadata={"role": role}).json()
        for role in ("running", "paused", "killed")
    }
    ids = {role: each["sandboxID"] for role, each in made.items()}
    for each in made.values():
        inside = {"x-access-token": each["envdAccessToken"], "content-type": "application/octet-stream"}
        server.http.post("/files?path=/home/user/kept", content=b"kept" * 5000, headers=inside).raise_for_status()
    e2b("POST", f"/sandboxes/{ids['running']}/snapshots", name="saved")
    e2b("POST", f"/sandboxes/{ids['paused']}/pause")
    e2b("DELETE", f"/sandboxes/{ids['killed']}")
    return {"link": link, "sandboxes": ids, "access_token": made["running"]["envdAccessToken"]}


def make_home(top, scratch):
    home, facts = workstead.Home(), fill(workstead.open)
    with chdir(top):  # the audit records the path
        home.archive("acme/main", "workspace.db.gz")
    with workstead.open("acme/mounted", mounts={"data": f"s3://{BUCKET}/data"}) as ws:
        ws.fs.read_text("data/fetched.csv")
    workstead.open("acme/gated", gate=lambda event: None).close()
    home.pull_image(layout(scratch / "tiny"), name="tiny")
    workstead.open("acme/pinned", backends=[Container(image="tiny")]).close()
    with workstead.open("acme/archived", template="base") as ws:
        ws.fs.write_text("note.txt", "from the bucket\n")
    send_away(f"s3://{BUCKET}/archive", "acme/archived")
    with serving.serving(home.path) as server:
        facts |= fill_server(server)
    server.log.unlink()
    assert subprocess.run([serving.PROGRAM, "crash"]).returncode == -signal.SIGKILL
    return facts


def crash():
    """It leaves a WAL, a run in progress, and audit records that have not reached the log."""
    ws = workstead.open("acme/crashed")
    next(iter(ws.runtime.exec("echo started; sleep 600", backend="shell")))
    ws.fs.write_text("acknowledged", "durable\n")
    os.kill(os.getpid(), signal.SIGKILL)


def make_fleet(scratch):
    with (
        serving.serving(scratch / "node", "--bucket", f"s3://{BUCKET}/fleet") as node,
        workstead.connect(node.url, node.token) as client,
    ):
        facts = fill(client.open) | fill_server(node)
        with client.open("acme/busy") as ws:
            for number in range(40):  # each too large for the head, so that compaction writes a manifest
                ws.fs.write_text(f"{number:02}", f"{number:02}" * 10_000)
    return facts


def make(scratch):
    (data := (top := scratch / "sample") / "bucket/data").mkdir(parents=True)
    for name in ("fetched.csv", "unfetched.csv"):
        (data / name).write_text(f"name\n{name}\n")
    serving.PROGRAM = program = scratch / "workstead"
    program.write_text(f'#!/bin/sh\nexec {sys.executable} -m released.make "$@"\n')
    program.chmod(0o700)
    with serving_bucket(top / "bucket") as bucket:
        os.environ |= bucket.settings("maker") | {"WORKSTEAD_HOME": str(top / "home")}
        facts = {"home": make_home(top, scratch), "fleet": make_fleet(scratch)}
        for key in keys_in(bucket):
            (path := top / "bucket" / key).parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(bucket.client.get_object(Bucket=BUCKET, Key=key)["Body"].read())
    (top / "facts.json").write_text(json.dumps(facts, indent=2))
    for path in filter(Path.is_file, top.rglob("*")):
        content = gzip.decompress(path.read_bytes()) if path.read_bytes()[:2] == b"\x1f\x8b" else path.read_bytes()
        assert not any(os.fsencode(each) in content for each in (scratch, sys.prefix)), f"{path} names this machine"
    with tarfile.open(path_of(workstead.__version__), "x:xz") as archive:
        archive.add(top, ".", filter=_portable)


def _portable(entry):
    return None if Path(entry.name).name in _CACHES else entry.replace(uid=0, gid=0, uname="", gname="", deep=False)


if __name__ == "__main__":
    make_it_fit_to_publish()
    if sys.argv[1:] == ["crash"]:
        crash()
    elif sys.argv[1:]:  # as the sample's servers
        sys.exit(main())
    else:
        with tempfile.TemporaryDirectory() as folder:
            make(Path(folder))
