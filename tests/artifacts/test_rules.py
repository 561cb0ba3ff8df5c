"""Policy, quotas, the gate and the audit."""

import errno
import random

import pytest

import workstead
from artifacts.conftest import git, push_text, shell, subjects
from workstead import GitError
from workstead.backends import Shell


@pytest.mark.filterwarnings("ignore:git tracks")
def test_hidden_files_are_never_pushed(ws, site):
    ws.fs.write_text("out/.env", "secret")
    shell(ws, "git init -q repo && cd repo && echo secret > .env && git add . && git commit -qm one")
    ws.policy.set(hidden=["**/.env"])
    push_text(ws, "plain")
    with pytest.raises(GitError, match=r"\.env, which is hidden"):
        ws.artifacts.push("site", "repo", branch="side")
    assert "secret" not in git(site, "log", "-p", "--all") and git(site, "fsck", "--unreachable") == ""


@pytest.mark.filterwarnings("ignore:git tracks")
def test_a_file_that_is_hidden_after_a_clone_is_not_pushed_as_deleted(ws, site):
    push_text(ws, "one")
    ws.artifacts.clone("site")
    ws.policy.set(hidden=["site/file"])
    ws.fs.write_text("site/new", "")
    ws.artifacts.push("site", "site")
    assert git(site, "ls-tree", "--name-only", "HEAD").split() == ["file", "new"]


def test_a_clone_obeys_the_rules_and_leaves_nothing_if_refused(ws, other, site):
    push_text(ws, "one")
    other.policy.set(read_only=["site/file"])
    with pytest.raises(PermissionError):
        other.artifacts.clone("site")
    assert other.run("artifacts clone site").exit_code == 1 and other.fs.listdir(".") == []


def test_artifacts_are_bounded_by_the_quotas_even_once_deleted(ws, site):
    def push_noise(seed):
        ws.fs.write_bytes("out/file", random.Random(seed).randbytes(400_000))
        return ws.artifacts.push("site", "out")

    ws.policy.set(max_total_bytes=1_000_000)
    push_noise(1), push_noise(2)
    ws.artifacts.delete("site")
    ws.artifacts.create("site")
    with pytest.raises(OSError, match=r"max_total_bytes.*gc") as caught:
        push_noise(3)
    assert (caught.value.errno, caught.value.filename) == (errno.EDQUOT, "artifact://site")
    workstead.Home().gc(keep_seconds=0)
    ws.policy.set(max_run_bytes=100_000)
    assert "max_run_bytes" in ws.run("artifacts push site out").stderr
    assert push_noise(3).changed


def test_a_file_that_a_quota_cut_short_is_not_pushed(ws, site):
    ws.policy.set(max_file_bytes=1000)
    result = ws.run("mkdir out; echo a > out/a; seq 5000 >> out/a; artifacts push site out")
    assert result.status == "refused" and ws.artifacts.get("site").commit is None


def test_a_project_has_a_stated_number(ws, monkeypatch):
    monkeypatch.setattr("workstead._git.artifacts.clerk.MOST_ARTIFACTS", 2)
    result = ws.run("artifacts create a; artifacts delete a; artifacts create a; artifacts create b")
    assert result.exit_code == 1 and "up to 2 artifacts" in result.stderr


def test_a_failed_clone_leaves_tmp_as_it_was(ws, site):
    push_text(ws, random.Random(0).randbytes(5000).hex())
    ws.fs.mkdir("/tmp/empty")
    ws.policy.set(max_file_bytes=1000)
    for folder in ("/tmp/new", "/tmp/empty"):
        assert "too large" in ws.run(f"artifacts clone site {folder}").stderr
        with pytest.raises(OSError, match="too large"):
            ws.artifacts.clone("site", folder)
    assert ws.fs.listdir("/tmp") == ["empty"] and ws.fs.listdir("/tmp/empty") == []


def test_a_read_only_backend_can_only_look(ws, site):
    push_text(ws, "one")
    ws.artifacts.clone("site")
    ws.git.commit("two", repo="site", allow_empty=True)
    with workstead.open("acme/test", backends=[Shell(read_only=True)]) as reader:
        for action in ("create b", "delete site", "push site out", "push site site", "restore site", "clone site b"):
            assert "Read-only" in reader.run(f"artifacts {action}").stderr
        assert "Read-only" in reader.run("git -C site push").stderr
        assert shell(reader, "artifacts clone site /tmp/copy > /dev/null; cat /tmp/copy/file") == "one"
    assert subjects(site) == ["one"] and len(ws.artifacts.list()) == 1


def test_the_gate_sees_each_operation_and_can_stop_what_destroys(home):
    seen = []

    def gate(event):
        if event.kind == "file" and event.path == "artifact://site":
            seen.append(event.op)
            return "keep it" if event.op == "delete" else None
        return "private" if event.kind == "file" and event.op == "read" and event.path.endswith("private") else None

    with workstead.open("acme/gated", gate=gate) as ws:
        ws.artifacts.create("site")
        push_text(ws, "one")
        ws.artifacts.clone("site")
        ws.git.commit("rewritten", repo="site", amend=True)
        assert seen == ["write", "write", "read"]
        for script in ("artifacts delete site", "artifacts push site site --force", "git -C site push -f"):
            result = ws.run(script, backend="shell")
            assert result.exit_code != 0 and "keep it" in result.stderr
        ws.fs.write_text("out/private", "words")
        with pytest.raises(PermissionError, match="private"):
            ws.artifacts.push("site", "out")
    assert subjects(home / "artifacts/acme/site") == ["one"]


def test_all_is_on_record(ws, site):
    commit = push_text(ws, "one").commit
    run = ws.run("artifacts clone site; artifacts delete site; artifacts push site out").id
    records = [record for record in ws.audit.records() if record.target == "artifact://site"]
    assert [(record.op.removeprefix("artifact_"), record.outcome, record.run) for record in records] == [
        *[("create", "ok", None), ("push", "ok", None)],
        *[("clone", "ok", run), ("delete", "ok", run), ("push", "error", run)],
    ]
    assert commit in records[1].detail


def test_a_run_that_pushed_is_not_repeated_when_it_loses_a_race(ws, site):
    pushes = []

    def gate(event):
        if event.kind == "file" and event.path == "artifact://site":
            pushes.append(event)
            ws.fs.write_text("input", f"changed {len(pushes)}")

    ws.fs.write_text("input", "first")
    with workstead.open("acme/test", gate=gate) as gated:
        shell(gated, "mkdir out; cp input out/file; artifacts push site out -m pushed > /dev/null")
    assert len(pushes) == 1 and subjects(site) == ["pushed"]
