"""Clones, and other repositories."""

import hashlib
import zlib

import pytest

import workstead
from artifacts.conftest import git, push_text, shell, subjects
from workstead import GitError, NotFoundError


def test_a_repository_made_by_real_git_pushes_its_history(ws, other, site):
    shell(
        ws,
        """git init -qb trunk repo && cd repo && seq 5000 > n && git add . && git commit -qm one && git tag -am v1 v1
        git checkout -qb side && echo 1 >> n && git commit -qam two && git checkout -q trunk
        git merge -q --no-ff -m three side && git gc -q && echo new > untracked""",
    )
    pushed = ws.artifacts.push("site", "repo", message="four")
    assert (pushed.branch, ws.git.status(repo="repo")) == ("trunk", [])
    assert sorted(subjects(site)) == ["four", "one", "three", "two"]
    assert not ws.artifacts.push("site", "repo").changed
    ws.git.push("artifact://site", "v1", repo="repo")
    other.artifacts.clone("site")
    assert shell(other, "cd site && git fsck --strict && git describe").startswith("v1-3-g")
    assert other.git.rev_parse(repo="site") == git(site, "rev-parse", "HEAD") == pushed.commit


def test_a_push_from_behind_is_refused_and_works_after_a_pull(ws, other, site):
    push_text(ws, "one")
    other.artifacts.clone("site")
    second = push_text(ws, "two")
    other.fs.write_text("site/notes", "mine")
    with pytest.raises(GitError, match=r"not a fast-forward.*Pull first"):
        other.artifacts.push("site", "site")
    assert other.artifacts.pull("site", "site") == second.commit
    other.artifacts.push("site", "site", message="three")
    assert subjects(site) == ["three", "two", "one"]
    assert shell(other, "git -C site status -sb") == "## main...origin/main\n"


def test_branches_that_diverged_are_merged_in_the_container(ws, other, site):
    push_text(ws, "one")
    shell(other, "artifacts clone site && cd site && echo mine > notes && git add . && git commit -m mine")
    push_text(ws, "two")
    assert "diverged" in other.run("artifacts pull site site").stderr
    shell(other, "cd site && git merge -m merged origin/main")
    shell(other, "artifacts push site site")
    assert sorted(subjects(site)) == ["merged", "mine", "one", "two"]


def test_a_forced_push_can_be_taken_back_until_gc(ws, site):
    old = push_text(ws, "old")
    ws.git.init("fresh")
    new = push_text(ws, "new", "fresh", force=True)
    workstead.Home().gc()
    assert (subjects(site), ws.artifacts.get("site").replaced) == (["new"], {old.commit: "main"})
    assert ws.artifacts.restore("site", old.commit).commit == old.commit and subjects(site) == ["old"]
    assert workstead.Home().gc(keep_seconds=0).bytes_freed > 0
    with pytest.raises(NotFoundError, match="not among the replaced"):
        ws.artifacts.restore("site", new.commit)
    assert git(site, "fsck", "--unreachable") == "" and subjects(site) == ["old"]


def test_git_takes_an_artifact_as_a_remote(ws, other, site):
    ws.git.clone("artifact://site")
    shell(
        ws,
        "cd site; echo 1 > a; git add .; git commit -m one; git push -u origin main; git push origin main:x",
        "shell",
    )
    shell(other, "git clone artifact://site")
    shell(ws, "cd site; git commit --allow-empty -m two; git push && git push origin --delete x", "shell")
    other.git.fetch(repo="site", prune=True)
    other.git.pull(repo="site")
    assert [commit.message for commit in other.git.log(repo="site")] == ["two\n", "one\n"]
    assert "origin/x" not in other.git.cli(["branch", "-r"], cwd="site").stdout
    assert "default branch" in ws.git.cli(["push", "origin", ":main"], cwd="site").stderr
    assert list(ws.artifacts.get("site").replaced.values()) == ["x"]


def test_an_artifact_cannot_take_the_place_of_the_applications_remote(ws, site):
    ws.git.init("repo")
    ws.git.commit("one", repo="repo", allow_empty=True)
    ws.git.cli(["remote", "add", "origin", "https://example.com/shop.git"], cwd="repo")
    shell(ws, "git -C repo remote set-url origin artifact://site")
    with pytest.raises(GitError, match="not named by the application"):
        ws.git.push(repo="repo")


def test_a_shallow_clone_can_push_only_its_files(ws, site):
    shell(ws, "git init -q a && cd a && for n in 1 2; do echo $n > n; git add n; git commit -qm $n; done")
    shell(ws, "git clone -q --depth 1 file:///workspace/a b")
    with pytest.raises(GitError, match=r"shallow.*--no-history"):
        ws.artifacts.push("site", "b")
    shell(ws, "artifacts push site b --no-history -m files")
    assert subjects(site) == ["files"]


def loose(ws, kind, data, sha=None):
    body = b"%s %d\0%s" % (kind, len(data), data)
    sha = sha or hashlib.sha1(body).hexdigest()
    ws.fs.write_bytes(f"repo/.git/objects/{sha[:2]}/{sha[2:]}", zlib.compress(body))
    return bytes.fromhex(sha)


@pytest.mark.parametrize(
    ("entries", "who", "words"),
    [
        (b"100644 ..\0BLOB", b"a <a> 1 +0000", "malformed"),
        (b"100644 b\0BLOB100644 a\0BLOB", b"a <a> 1 +0000", "malformed"),
        (b"100644 a\0BLOB100644 a\0BLOB", b"a <a> 1 +0000", "malformed"),
        (b"100600 a\0BLOB", b"a <a> 1 +0000", "malformed"),
        (b"100644 a", b"a <a> 1 +0000", "malformed"),
        (b"100644 a\0BLOB", b"a a 1 +0000", "malformed"),
        (b"100644 .GIT\0BLOB", b"a <a> 1 +0000", "keeps the name"),
        (b"120000 .gitmodules\0BLOB", b"a <a> 1 +0000", "keeps the name"),
        (b"40000 a\0BLOB", b"a <a> 1 +0000", "does not belong"),
        (b"100644 a\0" + b"\1" * 20, b"a <a> 1 +0000", "missing"),
        (b"100644 a\0" + b"\2" * 20, b"a <a> 1 +0000", "damaged"),
    ],
)
def test_a_broken_repository_does_not_break_the_artifact(ws, site, entries, who, words):
    ws.git.init("repo")
    loose(ws, b"blob", b"not what its name says", "02" * 20)
    tree = loose(ws, b"tree", entries.replace(b"BLOB", loose(ws, b"blob", b"text"))).hex()
    commit = loose(ws, b"commit", b"tree %s\nauthor %s\ncommitter %s\n\nbad\n" % (tree.encode(), who, who)).hex()
    with pytest.raises(GitError, match=words):
        ws.git.push("artifact://site", f"{commit}:refs/heads/main", repo="repo")
    assert ws.artifacts.get("site").stored_bytes == 0
