import zlib

import pytest

import workstead
from git.twins import Twins
from helpers import container_processes, stored_tree
from workstead import FileStatus
from workstead.backends import Shell


@pytest.fixture
def repo(ws):
    ws.git.init()
    ws.fs.write_text("a.txt", "one\ntwo\nthree\n")
    ws.fs.write_text("src/b.txt", "b\n")
    ws.git.add()
    ws.git.commit("first", author=("Dev", "dev@example.com"))
    return ws


def test_the_everyday_calls_need_no_container(repo):
    first = repo.git.rev_parse()
    repo.git.checkout("topic", create=True)
    repo.fs.write_text("a.txt", "one\n2\nthree\n")
    repo.fs.rename("src/b.txt", "c.txt")
    repo.git.add("src", "c.txt")
    repo.fs.write_text("new/d", "")
    assert repo.git.status() == [
        FileStatus("a.txt", " ", "M"),
        FileStatus("c.txt", "R", " ", "src/b.txt"),
        FileStatus("new/d", "?", "?"),
    ]
    assert "-two\n+2\n" in repo.git.diff() and "src/b.txt => c.txt" in repo.git.diff(cached=True, stat=True)
    second = repo.git.commit("second", all=True)
    assert [(c.id, c.parents, c.author) for c in repo.git.log()] == [(second, [first], "agent"), (first, [], "Dev")]
    assert [commit.id for commit in repo.git.log("main..topic", paths=["a.txt"])] == [second]
    repo.git.rm("c.txt")
    assert repo.git.ls_files() == ["a.txt"]
    repo.git.reset(mode="hard")
    repo.git.restore("a.txt", source="main")
    assert repo.fs.read_text("a.txt") == repo.git.show("main:a.txt") == "one\ntwo\nthree\n"
    repo.git.branch("old", first)
    assert repo.git.cli(["branch"]).stdout == "  main\n  old\n* topic\n"
    assert not container_processes()
    assert (
        repo.run("git fsck --strict --no-dangling && git status -s", backend="container").stdout
        == " M a.txt\n?? new/\n"
    )


def test_a_call_is_one_step_and_a_failed_one_changes_nothing(repo):
    repo.git.branch("other")
    repo.fs.write_text("a.txt", "changed")
    repo.git.commit("second", all=True)
    repo.fs.write_text("a.txt", "not committed")
    before = stored_tree(repo)
    for failing in (
        lambda: repo.git.checkout("other"),
        lambda: repo.git.add("a.txt", "nothing"),
        lambda: repo.git.commit("empty"),
    ):
        with pytest.raises(workstead.GitError):
            failing()
    assert repo.git.cli(["rebase"]).exit_code == 128 and stored_tree(repo) == before
    repo.history.undo(), repo.history.undo()
    assert len(repo.git.log()) == 1


def test_a_change_that_keeps_the_size_and_the_time_is_seen(repo):
    repo.run("sleep 1; git status", backend="container")
    time = repo.fs.stat("src/b.txt").mtime
    repo.fs.write_text("src/b.txt", "c\n")
    repo.fs.utime("src/b.txt", time)
    assert repo.git.status() == [FileStatus("src/b.txt", " ", "M")]


def test_the_shell_has_git_with_no_container():
    with workstead.open("light", backends=[Shell()]) as ws:
        script = "git init -q r && cd r && echo x > f && git add -A && git commit -qm one && git log --format=%s | cat"
        assert ws.run(script).stdout == "one\n"
        result = ws.run("cd r; echo y > f; git add f nothing; echo $?; git status -s; git stash", backend="shell")
        assert result.stdout == "128\n M f\n" and "container" in result.stderr


@pytest.mark.parametrize(
    ("set_up", "line"),
    [
        (
            "printf '#!/bin/sh\\necho hooked; exit 1' > .git/hooks/pre-commit; chmod +x .git/hooks/pre-commit",
            "commit -am x",
        ),
        ("git config filter.up.clean 'tr a-z A-Z'; echo 'f filter=up' > .gitattributes", "add f"),
        ("echo '* text=auto' > .gitattributes; printf 'a\\r\\n' > f", "add f"),
        ("echo 'f eol=crlf' > .gitattributes", "add f"),
        ("git config core.autocrlf true", "add f"),
        ("git config diff.noprefix true", "diff"),
        ("git config --global status.short true", "status"),
        ("git config --global core.excludesfile ~/x; echo g > ~/x; touch g", "status"),
        ("git config include.path ../more; printf '[diff]\\ncontext = 0' > more", "diff"),
        ("echo 'Other <dev@example.com>' > .mailmap", "log"),
        ("git notes add -m note", "log"),
        ("git update-index --assume-unchanged f", "status"),
        ("git update-index --split-index", "status"),
        ("touch g; git add -N g", "diff"),
        ("git checkout -q --detach", "status"),
        ("git init -q inner; git -C inner commit -q --allow-empty -m x", "add -A"),
        ("git commit -qam a; git checkout -qb b HEAD~; echo 3 > f; git commit -qam b; git merge main", "status"),
        ("touch .git/index.lock", "add f"),
        ("echo 1 | tee '[id].ts' i.ts; git add -A; echo 2 | tee '[id].ts' i.ts", "checkout -- '[id].ts'"),
        ("rm f .git/index", "checkout main"),
        ("git checkout f; chmod 600 f", "reset --hard"),
        ("mkdir .GIT; touch .GIT/x", "add -A"),
        ("git add f", "commit -m 'Signed-off-by: A <a@example.com>'"),
        ("git config push.default bogus", "status"),
    ],
)
def test_what_would_change_the_answer_goes_to_the_container(set_up, line):
    with Twins() as twins:
        twins.set_up(f"git init -q; echo one > f; git add f; git commit -qm base; echo two > f; {set_up}")
        assert not twins.git(line)


def test_packs_with_long_delta_chains_and_newer_indexes_are_read():
    with Twins() as twins:
        twins.set_up("""
            git init -q; for i in $(seq 60); do seq $i 900 > f; git add f; git commit -qm $i; done
            git repack -qadf --depth=50; git pack-refs --all; git update-index --index-version 4; echo more >> f
        """)
        assert all(
            twins.git(line) for line in ("log -p", "status", "show HEAD~59:f", "commit -am more", "log --stat -2")
        )
        twins.compare()


def test_an_object_that_inflates_without_end_is_refused(repo):
    sha = "ab" * 20
    repo.fs.write_bytes(f".git/objects/ab/{sha[2:]}", zlib.compress(b"blob 200000000\0" + bytes(200_000_000), 1))
    with pytest.raises(workstead.GitError, match="over 128 MiB"):
        repo.git.show(sha)


@pytest.mark.parametrize("path", [".git/index", ".git/HEAD", ".git/config", ".git/refs/heads/main"])
def test_damage_is_an_error(repo, path):
    repo.fs.write_bytes(path, b"\x00\xff[not git" * 9)
    with pytest.raises(workstead.GitError):
        repo.git.status()


def test_an_agents_pattern_cannot_stall_the_host(repo):
    repo.fs.write_text(".gitignore", "[" * 200_000 + "\n" + "*a" * 100 + "*b\n" + "**/a/" * 50 + "b\n")
    repo.fs.write_text("a/" * 60 + "a" * 250, "")
    assert len(repo.git.status()) == 2


def test_real_gits_plumbing_trusts_an_index_that_was_written_here(repo):
    script = "cd src; git -C .. diff-index --quiet HEAD && git diff-files && git reset -q --keep HEAD && echo clean"
    assert repo.run(script, backend="container").stdout == "clean\n"


def test_a_name_that_looks_like_a_pattern_restores_only_itself(repo):
    for text in ("old", "new"):
        repo.git.add()
        repo.fs.write_text("[id].ts", text), repo.fs.write_text("i.ts", text)
    repo.git.restore("[id].ts")
    assert (repo.fs.read_text("[id].ts"), repo.fs.read_text("i.ts")) == ("old", "new")


def test_line_ends_are_converted_as_real_git_converts_them():
    rules = b"* text=auto\n*.bat text eol=crlf\n*.png binary\n*.raw -crlf\n*.big filter=lfs -text\n*.auto eol=crlf\n"
    contents = [b"a\r\nb\r\n", b"a\nb\r\n", b"a\n", b"\x89PNG\r\n\x1a\n\0", b"lone\rreturn\r\n"]
    with Twins() as twins:
        twins.set_up("git init -q")
        twins.write(".gitattributes", rules)
        for number, content in enumerate(contents):
            for ending in ("txt", "bat", "png", "raw", "big", "auto"):
                twins.write(f"{number}.{ending}", content)
        twins.ours.git.add()
        twins.real.run("git add -A")
        twins.set_up("rm *.*")
        twins.ours.git.restore(".")
        twins.real.run("git restore .")
        twins.compare()
        assert {status.unstaged for status in twins.ours.git.status()} == {" "}
