import os
import random
import re
import subprocess
from pathlib import Path

import pytest

import workstead
from links.remote import get
from serving import bearer

ENV = {
    "PATH": os.environ["PATH"],
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_TERMINAL_PROMPT": "0",
    **{f"GIT_{who}_{what}": "a@example.test" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")},
}


@pytest.fixture
def git(tmp_path):
    def run(*arguments, fails=False):
        done = subprocess.run(["git", *arguments], cwd=tmp_path, env=ENV, capture_output=True, text=True, timeout=120)
        assert bool(done.returncode) == fails, done.stderr
        return done.stderr if fails else done.stdout.strip()

    return run


@pytest.fixture
def maker(server, project):
    with workstead.open(f"{project}/maker", home=server.home) as ws:
        ws.artifacts.create("site")
        yield ws


@pytest.fixture
def url(server, project):
    return url_of(server, project, server.new_token(name="reader", project=project, read_only=True))


def url_of(server, project, token=None):
    return f"{server.url}/git/{project}/site.git".replace("://", f"://any:{token}@" if token else "://")


def push(ws, *versions):
    for version in versions:
        ws.fs.write_text("dist/version", str(version))
        commit = ws.artifacts.push("site", "dist", message=str(version)).commit
    return commit


def records(server, project):
    audit = workstead.Home(server.home).audit(f"{project}/artifacts.git")
    assert audit.verify()
    return [record for record in audit.records() if record.op != "artifact_refs"]


def test_clone_then_fetch_only_what_is_new_and_both_are_audited(server, project, maker, url, git, tmp_path):
    git("clone", url, "empty")
    for number in range(30):
        maker.fs.write_text(f"dist/crêpes/{number}", str(number))
    push(maker, 1, 2)
    git("clone", url, "c")
    for number in range(60):  # so that git needs several rounds, and compresses them
        git("-C", "c", "commit", "--allow-empty", "-m", f"local {number}")
    last = push(maker, "new")
    git("-C", "c", "fetch")
    assert git("-C", "c", "rev-parse", "origin/main") == last
    assert (tmp_path / "c/crêpes/7").read_text() == "7"
    git("-C", "c", "fsck", "--strict")
    clone, fetch = records(server, project)
    assert (clone.op, clone.actor, clone.target) == ("artifact_clone", "reader", "artifact://site")
    assert (fetch.op, fetch.detail) == ("artifact_fetch", f"over HTTP: 3 objects, for {last}")


def test_shallow_clones_fetch_and_deepen(maker, url, git):
    push(maker, 1, 2, 3, 4)
    git("clone", "--depth", "1", url, "c")
    for before, command, expected in [
        ((), "status", "4"),
        ((5,), "fetch", "5 4"),
        ((), "fetch --depth 3", "5 4 3"),
        ((6, 7), "fetch --depth 1", "7"),
        ((), "fetch --unshallow", "7 6 5 4 3 2 1"),
    ]:
        if before:
            push(maker, *before)
        git("-C", "c", *command.split())
        assert git("-C", "c", "log", "--format=%s", "origin/main").split() == expected.split()
        git("-C", "c", "fsck", "--strict")


def test_merges_branches_and_tags_arrive_as_from_the_bare_repository(server, project, maker, url, git):
    script = """git init -q -b main r && cd r && git config user.name a && git config user.email a@example.test
        git commit -q --allow-empty -m base; git checkout -qb side; echo s > s; git add s; git commit -qm side
        git checkout -q main; echo m > m; git add m; git commit -qm main; git merge -q side -m merge
        git tag -am note v1; git tag light side"""
    assert maker.run(script, backend="container").exit_code == 0
    for ref in ("main", "side", "v1", "light"):
        assert maker.run(f"git -C r push artifact://site {ref}", backend="shell").exit_code == 0
    bare = f"file://{server.home}/artifacts/{project}/site"
    assert git("ls-remote", "--symref", url) == git("ls-remote", "--symref", bare)
    for index, flags in enumerate([(), ("--depth", "2"), ("--depth", "1", "--branch", "v1"), ("--single-branch",)]):
        for name, source in (("ours", url), ("theirs", bare)):
            git("clone", *flags, source, f"{name}{index}")
        ours, theirs = (git("-C", f"{name}{index}", "log", "--all", "--format=%H %D") for name in ("ours", "theirs"))
        assert sorted(ours.split("\n")) == sorted(theirs.split("\n"))
        git("-C", f"ours{index}", "fsck", "--strict")


def test_what_a_forced_push_replaced_is_not_served(server, project, maker, url, git):
    earlier, replaced = push(maker, 1), push(maker, "secret")
    maker.artifacts.clone("site", "r")
    maker.run(f"git -C r reset --hard {earlier}")
    maker.fs.write_text("r/version", "2")
    maker.artifacts.push("site", "r", force=True)
    assert replaced in maker.artifacts.get("site").replaced
    assert replaced not in git("ls-remote", url)
    git("init", "c")
    git("-C", "c", "fetch", url, earlier)
    assert "is on no branch or tag" in git("-C", "c", "fetch", url, replaced, fails=True)
    git("clone", "--mirror", url, "m")
    git("-C", "m", "cat-file", "-e", replaced, fails=True)
    assert [record.outcome for record in records(server, project)] == ["ok", "denied", "ok"]


def test_tokens_and_refusals(server, project, maker, url, git):
    commit, bare = push(maker, 1), url_of(server, project)
    git("-c", f"http.extraHeader=Authorization: Bearer {server.new_token(project=project)}", "clone", bare, "c")
    assert "could not read Username" in git("ls-remote", bare, fails=True)
    assert "does not know this token" in git("ls-remote", url_of(server, project, "wrong"), fails=True)
    for scope in ({"project": "other"}, {"workspace": f"{project}/maker"}):
        assert "reaches only" in git("ls-remote", url_of(server, project, server.new_token(**scope)), fails=True)
    assert "has no artifact missing" in git("ls-remote", url.replace("site.git", "missing.git"), fails=True)
    git("-C", "c", "commit", "--allow-empty", "-m", "more")
    assert "read-only over HTTP" in git("-C", "c", "push", url_of(server, project, server.token), fails=True)
    assert maker.artifacts.get("site").commit == commit
    assert (records(server, project)[-1].op, records(server, project)[-1].outcome) == ("artifact_push", "denied")
    assert get(f"{bare}/packed-refs", headers=bearer(server.token)).status_code == 404
    for body in (b"junk", b"0009want\n", b"ffff", b"-001", b"00"):
        assert server.http.post(f"{bare}/git-upload-pack", content=body).status_code == 400, body


def test_a_damaged_artifact_fails_the_clone_and_names_no_path(server, project, maker, url, git):
    maker.fs.write_bytes("dist/big", random.Random(4).randbytes(100_000))
    push(maker, 1)
    [pack] = server.home.glob(f"artifacts/{project}/site/objects/pack/*.pack")
    pack.write_bytes(pack.read_bytes()[:50_000] + b"damage" + pack.read_bytes()[50_006:])
    said = git("clone", url, "c", fails=True)
    assert "site is damaged" in said
    assert str(server.home) not in said


def test_a_large_clone_streams(serve, git, tmp_path):
    def peak():
        return int(re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{server.process.pid}/status").read_text())[1]) << 10

    server, chance = serve(), random.Random(5)
    with workstead.open("acme/maker") as ws:
        ws.artifacts.create("site")
        for number in range(32):
            ws.fs.write_bytes(f"dist/{number}", last := chance.randbytes(2 << 20))
        push(ws, 1)
    git("ls-remote", url := url_of(server, "acme", server.token))
    before = peak()
    git("clone", url, "c")
    assert (tmp_path / "c/31").read_bytes() == last
    assert peak() - before < 32 << 20  # half of it
