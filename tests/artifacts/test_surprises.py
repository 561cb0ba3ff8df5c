"""A push says what it did not do, and what it stores can be had back."""

import pytest

from artifacts.conftest import git, push_text, shell, subjects
from helpers import cli
from workstead import GitError, InvalidArgumentError


def test_a_plain_push_names_what_it_left_out_but_nothing_hidden(ws, site):
    for path in ("kept", "dist/a", "dist/b", "src/kept", "src/x.log", "inner/.git/HEAD", "inner/kept", ".env"):
        ws.fs.write_text(f"out/{path}", "text")
    ws.fs.write_text("out/.gitignore", "dist\n*.log\n")
    ws.fs.mkdir("out/empty")
    ws.policy.set(hidden=["**/.env"])
    expected = ["dist/", "empty/", "inner/.git/", "src/x.log"]
    assert ws.artifacts.push("site", "out").left_out == expected
    assert shell(ws, "artifacts push site out").endswith(f": {', '.join(expected)}\n")
    assert b"Left out" in cli("artifacts", "push", "site", "out", "-w", "acme/test").stderr
    assert "Left out" not in shell(ws, "artifacts push site out/dist")


def test_a_repositorys_push_names_its_ignored_files_and_its_submodules(ws, site):
    shell(
        ws,
        """git init -q repo && cd repo && echo '*.log' > .gitignore && touch kept.log other.log && git add -f kept.log
        git init -q inner && touch inner/work && git -C inner add . && git -C inner commit -qm one && git add .""",
    )
    assert ws.artifacts.push("site", "repo").left_out == ["inner/", "other.log"]


def test_a_part_of_a_clone_does_not_replace_the_whole(ws, site):
    ws.fs.write_text("out/docs/page", "text")
    first = push_text(ws, "one")
    ws.artifacts.clone("site")
    result = ws.run("cd site/docs && echo more >> page && artifacts push site")
    assert result.exit_code == 1 and "Push /workspace/site instead" in result.stderr
    ws.artifacts.push("site", "site/docs", branch="pages")
    ws.artifacts.create("manual")
    ws.artifacts.push("manual", "site/docs")
    assert ws.artifacts.get("site").commit == first.commit
    ws.artifacts.push("site", "site/docs", force=True)
    assert git(site, "ls-tree", "--name-only", "HEAD") == "page"


def test_a_push_that_a_clone_will_not_show_says_so(ws, site):
    push_text(ws, "one")
    ws.git.init("repo", branch="master")
    ws.fs.write_text("repo/file", "two")
    [notice] = ws.run("artifacts push site repo").notices
    assert "went to the branch master" in notice and "gets main" in notice
    assert ws.run("artifacts push site repo -b master").notices == []


def test_attributes_that_only_real_git_applies_do_not_strand_the_files(ws, site):
    ws.fs.write_text("out/.gitattributes", "file ident\n*.ps1 working-tree-encoding=UTF-16\n")
    ws.fs.write_bytes("out/run.ps1", script := "dir\r\n".encode("utf-16"))
    push_text(ws, "$Id$")
    result = ws.run("artifacts clone site")
    assert result.exit_code == 0 and "as they are stored" in result.notices[0]
    assert (ws.fs.read_bytes("site/run.ps1"), ws.fs.read_text("site/file")) == (script, "$Id$")
    push_text(ws, "two")
    ws.artifacts.pull("site", "site")
    assert ws.fs.read_text("site/file") == "two"


@pytest.mark.parametrize("obstacle", [".git/hooks/pre-commit", ".git/hooks/pre-push", ".git/MERGE_HEAD", "a/.git/HEAD"])
def test_a_repository_that_cannot_be_pushed_is_told_a_way_that_works(ws, site, obstacle):
    ws.git.init("repo")
    ws.fs.write_text(f"repo/{obstacle}", "")
    with pytest.raises(GitError, match="--no-history"):
        push_text(ws, "one", "repo")
    assert ws.git.log(repo="repo") == []
    push_text(ws, "one", "repo", history=False)
    assert subjects(site) == ["one"]


@pytest.mark.parametrize("branch", ["HEAD", "refs/heads/main", "--force"])
def test_a_branch_that_git_would_take_for_something_else_is_refused(ws, site, branch):
    with pytest.raises((GitError, InvalidArgumentError), match="cannot name a branch"):
        push_text(ws, "one", branch=branch)
    assert ws.artifacts.get("site").branches == {}


def test_restoring_one_that_exists_asks_for_a_commit(ws, site):
    with pytest.raises(InvalidArgumentError, match="replaced commits"):
        ws.artifacts.restore("site")
