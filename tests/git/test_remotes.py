import socket

import pytest

import workstead
from helpers import cli, real_tree, stored_tree


def real_git(ws, line):
    result = ws.run(f"cd shop; git fsck --strict --no-dangling && git {line}", backend="container")
    assert result.exit_code == 0, result.stderr
    return result.stdout


def without_git(tree):
    return {path: entry for path, entry in tree.items() if not path.startswith(".git")}


def test_a_clone_is_what_real_git_would_make(ws, remote):
    assert ws.git.clone(remote.url) == "shop"
    assert without_git(stored_tree(ws, "/workspace/shop")) == without_git(real_tree(remote.work))
    assert real_git(ws, "status -sb") == "## main...origin/main\n"
    assert real_git(ws, "branch -r").split() == ["origin/HEAD", "->", "origin/main", "origin/main", "origin/topic"]
    assert real_git(ws, "describe").startswith("v1-1-")
    assert [commit.message for commit in ws.git.log(repo="shop")] == ["two\n", "one\n"]
    assert ws.git.show("v1:src/big", repo="shop").endswith("499\n500\n")
    assert ws.history.steps()[0].op == "git"


@pytest.mark.parametrize(
    ("branch", "status"), [("topic", "## topic...origin/topic\n"), ("v1", "## HEAD (no branch)\n")]
)
@pytest.mark.parametrize("depth", [None, 1])
def test_a_branch_or_a_tag_whole_or_shallow(ws, remote, branch, status, depth):
    ws.git.clone(remote.url, branch=branch, depth=depth)
    assert real_git(ws, "status -sb") == status
    assert (
        len(ws.git.log(repo="shop")) == int(real_git(ws, "rev-list --count HEAD")) == (depth or 1 + (branch == "topic"))
    )


@pytest.mark.parametrize("depth", [None, 1])
def test_fetch_pull_and_push(ws, remote, depth):
    ws.git.clone(remote.url, depth=depth)
    remote.shell("echo theirs > new; git rm -q run; git add new; git commit -qm three; git push -q origin main")
    ws.git.fetch(repo="shop")
    assert real_git(ws, "status -sb") == "## main...origin/main [behind 1]\n"
    ws.fs.write_text("shop/src/big", "mine\n")
    ws.git.pull(repo="shop")
    assert (ws.fs.listdir("shop"), ws.fs.read_text("shop/src/big")) == ([".git", "link", "new", "src"], "mine\n")
    commit = ws.git.commit("four", all=True, repo="shop")
    ws.git.push(repo="shop")
    assert real_git(ws, "status -sb") == "## main...origin/main\n"
    assert (
        remote.shell(f"cd {remote.bare}; git fsck --strict; git rev-parse main; git show main:src/big")
        == f"{commit}\nmine\n"
    )


def test_branches_are_pushed_tracked_deleted_and_pruned(ws, remote):
    ws.git.clone(remote.url)
    ws.git.checkout("fix", create=True, repo="shop")
    ws.git.push(set_upstream=True, repo="shop")
    assert real_git(ws, "status -sb") == "## fix...origin/fix\n"
    assert ws.git.cli(["push", "origin", "--delete", "fix"], cwd="shop").exit_code == 0
    remote.shell("git push -q origin :topic")
    ws.git.fetch(prune=True, repo="shop")
    assert real_git(ws, "branch -r").split()[3:] == ["origin/main"]
    assert remote.shell(f"git -C {remote.bare} branch") == "* main\n"


def test_diverged_branches_lose_nothing(ws, remote):
    ws.git.clone(remote.url)
    theirs = remote.shell("git commit -q --allow-empty -m theirs; git push -q origin main; git rev-parse HEAD")
    ours = ws.git.commit("ours", allow_empty=True, repo="shop")
    with pytest.raises(workstead.GitError, match="not a fast-forward"):
        ws.git.push(repo="shop")
    with pytest.raises(workstead.GitError, match="diverged"):
        ws.git.pull(repo="shop")
    assert (ws.git.rev_parse(repo="shop"), remote.shell(f"git -C {remote.bare} rev-parse main")) == (ours, theirs)
    ws.git.push(force=True, repo="shop")
    assert remote.shell(f"git -C {remote.bare} rev-parse main") == f"{ours}\n"


def test_a_refusal_by_the_remote_is_an_error(ws, remote):
    ws.git.clone(remote.url)
    remote.shell(f"cd {remote.bare}; printf '#!/bin/sh\\nexit 1\\n' > hooks/pre-receive; chmod +x hooks/pre-receive")
    ws.git.commit("ours", allow_empty=True, repo="shop")
    with pytest.raises(workstead.GitError, match="refused"):
        ws.git.push(repo="shop")
    assert "ahead 1" in real_git(ws, "status -sb")


def test_an_empty_remote_is_cloned_and_filled(ws, remote):
    remote.shell(f"rm -rf {remote.bare}; git init -q --bare -b main {remote.bare}")
    ws.git.clone(remote.url)
    commit = ws.git.commit("first", allow_empty=True, repo="shop")
    ws.git.push(repo="shop")
    assert remote.shell(f"git -C {remote.bare} rev-parse main") == f"{commit}\n"


def test_credentials_are_used_and_never_stored(ws, remote, home):
    remote.password = "the-real-token"
    with pytest.raises(workstead.GitError, match="credentials"):
        ws.git.clone(remote.url)
    ws.git.clone(remote.url.replace("://", "://me:the-real-token@"))
    ws.git.fetch(repo="shop", auth=("me", "the-real-token"))
    ws.git.cli(["remote", "add", "other", remote.url.replace("://", "://me:the-real-token@")], cwd="shop")
    ws.git.fetch("other", repo="shop", auth=("me", "the-real-token"))
    ws.close()
    assert not any(b"the-real-token" in path.read_bytes() for path in home.rglob("*") if path.is_file())


def test_a_url_that_the_agent_wrote_is_not_reached(ws, remote):
    ws.git.clone(remote.url)
    ws.git.cli(["remote", "add", "other", remote.url.replace("shop", "planted")], cwd="shop")
    ws.run(f"git -C shop remote set-url origin {remote.url.replace('shop', 'planted')}")
    remote.requests.clear()
    with pytest.raises(workstead.GitError, match="not named by the application"):
        ws.git.push(repo="shop", auth=("me", "token"))
    assert remote.requests == []


@pytest.mark.parametrize("backend", ["shell", "auto"])
def test_the_agents_git_has_no_network_by_default(ws, remote, backend):
    result = ws.run(f"git clone {remote.url}", backend=backend)
    assert (result.exit_code, remote.requests, ws.fs.listdir()) == (128, [], [])


def test_the_applications_connections_are_on_record(ws, remote):
    remote.password = "the-real-token"
    ws.git.clone(remote.url.replace("://", "://me:the-real-token@"))
    assert ws.git.cli(["fetch"], cwd="shop").exit_code == 128
    ws.run(f"git -C shop remote set-url origin {remote.url}/planted")
    assert ws.git.cli(["fetch"], cwd="shop").exit_code == 128
    found = {(record.target, record.outcome) for record in ws.audit.records() if record.op == "request"}
    assert found == {(remote.url, "ok"), (remote.url, "error"), (f"{remote.url}/planted", "denied")}


def test_failures_name_their_cause_and_leave_nothing(ws, remote):
    with socket.create_server(("127.0.0.1", 0)) as closed:
        nobody = f"http://127.0.0.1:{closed.getsockname()[1]}/shop.git"
    for url, options, cause in (
        (remote.url.replace("shop", "nothing"), {}, "no repository"),
        (nobody, {}, "failed"),
        (f"file://{remote.bare}", {}, "not an http"),
        (remote.url, {"branch": "nothing"}, "not found"),
    ):
        with pytest.raises(workstead.GitError, match=cause):
            ws.git.clone(url, **options)
    assert ws.fs.listdir() == []


def test_a_failure_without_words_is_named_by_its_kind(ws, remote, monkeypatch):
    def fail(*_):
        raise ConnectionResetError

    monkeypatch.setattr("dulwich.client.Urllib3HttpGitClient.get_refs", fail)
    with pytest.raises(workstead.GitError, match="failed: ConnectionResetError"):
        ws.git.clone(remote.url)


@pytest.mark.parametrize("name", ["..", ".git", ".GIT"])
def test_a_tree_that_would_write_outside_itself_is_refused(ws, remote, name):
    remote.shell(f"""
        tree=$(printf '040000 tree %s\\t{name}\\n' $(git rev-parse HEAD:src) | git mktree)
        git push -qf origin $(git commit-tree -m odd $tree):refs/heads/main
    """)
    with pytest.raises(workstead.GitError, match=f"invalid name '{name}'"):
        ws.git.clone(remote.url)
    assert ws.fs.listdir() == []


def test_the_command_line_imports_a_git_url(remote):
    assert cli("import", "demo", remote.url).returncode == 0
    assert cli("exec", "demo", "git log --format=%s").stdout == b"two\none\n"


@pytest.mark.parametrize("commits", [False, True])
def test_work_done_during_a_pull_is_never_lost(ws, remote, commits):
    ws.git.clone(remote.url)
    remote.shell("echo theirs > src/big; git commit -qam three; git push -q origin main")

    def work():
        remote.on_request = lambda: None
        ws.fs.write_text("shop/src/big", "mine")
        if commits:
            ws.git.commit("mine", all=True, repo="shop")

    remote.on_request = work
    with pytest.raises((workstead.GitError, workstead.ConflictError)):
        ws.git.pull(repo="shop")
    assert ws.fs.read_text("shop/src/big") == "mine"
    assert ws.git.log(repo="shop")[0].message == ("mine\n" if commits else "two\n")


def test_a_branch_that_became_a_folder_is_pruned_first(ws, remote):
    ws.git.clone(remote.url)
    remote.shell("git push -q origin :topic; git push -q origin topic:refs/heads/topic/x")
    ws.git.fetch(prune=True, repo="shop")
    assert "origin/topic/x" in real_git(ws, "branch -r")


def test_a_setting_that_redirects_pushes_is_not_ignored(ws, remote):
    ws.git.clone(remote.url)
    ws.git.cli(["config", "remote.origin.pushurl", "no_push"], cwd="shop")
    with pytest.raises(workstead.GitError, match="pushurl"):
        ws.git.push(repo="shop")
