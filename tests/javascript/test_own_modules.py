"""`ws:git` and `ws:artifacts`."""

import inspect

import pytest

import workstead
from git.server import served_repository
from workstead.backends import JavaScript
from workstead.backends._javascript.own_modules import _SIGNATURES

IMPORTS = "import * as git from 'ws:git'; import * as artifacts from 'ws:artifacts'; import fs from 'node:fs/promises';"


def run(ws, body, **options):
    return ws.run(f"{IMPORTS} export default async (args) => {{ {body} }}", backend="javascript", **options)


def value(ws, body, **options):
    result = run(ws, body, **options)
    assert result.exit_code == 0, result.stderr
    return result.value


def failure(ws, call, **options):
    return value(ws, f"return {call}.then(() => 'it worked', error => error.message)", **options)


@pytest.mark.parametrize(("module", "kind"), [("ws:git", workstead.Git), ("ws:artifacts", workstead.Artifacts)])
def test_each_method_is_there_with_each_parameter(module, kind):
    expected = {
        name: set(inspect.signature(method).parameters) - {"self"}
        for name, method in vars(kind).items()
        if not name.startswith("_")
    }
    found = {
        name: {word.rstrip("?*") for word in " ".join(parts).split()} for name, parts in _SIGNATURES[module].items()
    }
    assert found == expected


def test_git_works_in_the_runs_directory_and_step(ws):
    ws.fs.mkdir("repo")
    steps = len(ws.history.steps())
    found = value(
        ws,
        """
        await git.init({ branch: "trunk" });
        await fs.writeFile("a.txt", "one\\n");
        const status = await git.status();
        await git.add("a.txt");
        const id = await git.commit("First", { author: { name: "Dev", email: "dev@example.com" } });
        await fs.writeFile("a.txt", "two\\n");
        const [diff, log, files] = await Promise.all([git.diff({ paths: "a.txt" }), git.log(), git.lsFiles()]);
        await git.restore(["a.txt"]);
        const text = await fs.readFile("a.txt", "utf8");
        return { status, id, diff, log, files, text, cli: await git.cli(["branch"]) };
        """,
        cwd="repo",
    )
    assert found["status"] == [{"path": "a.txt", "staged": "?", "unstaged": "?", "renamedFrom": None}]
    assert [(commit["id"], commit["author"]) for commit in found["log"]] == [(found["id"], "Dev")]
    assert (found["files"], found["text"]) == (["a.txt"], "one\n") and found["diff"].endswith("-one\n+two\n")
    assert found["cli"] == {"exitCode": 0, "stdout": "* trunk\n", "stderr": "", "notices": []}
    assert len(ws.history.steps()) == steps + 1
    assert ws.run("git fsck --strict && git rev-parse HEAD", cwd="repo").stdout.strip() == found["id"]


@pytest.mark.parametrize(
    ("call", "words"),
    [
        ("git.log({ depht: 1 })", "no option 'depht'"),
        ("git.log({ limit: '1' })", "limit must be a whole number"),
        ("git.commit()", "message is missing"),
        ("git.commit('a', { author: 'Dev' })", "{ name, email }"),
        ("git.add('a', 'b')", "too many arguments"),
        ("git.add([])", "paths is empty"),
        ("git.cli('status')", "array of strings"),
        ("git.status()", "not a git repository"),
        ("artifacts.push('site', '.', { force: 'no' })", "true or false"),
        ("artifacts.get('site')", "no artifact site"),
        ("artifacts.create('../site')", "cannot name an artifact"),
    ],
)
def test_misuse_is_explained(ws, call, words):
    assert words in failure(ws, call)


def test_remotes_are_reached_only_through_the_proxy(ws, tmp_path):
    with served_repository(tmp_path) as remote:
        remote.password = "token"
        clone = "git.clone(args, 'shop', { auth: { username: 'me', password: 'token' } })"
        assert failure(ws, clone, args=remote.url) != "it worked"
        assert not remote.requests and ws.fs.listdir(".") == []
        ws.egress.set(allow=[remote.url.split("/")[2]])
        assert value(ws, f"return {clone}", args=remote.url) == "shop"
    assert ws.git.log(repo="shop") and "token" not in ws.fs.read_text("shop/.git/config")


def test_what_a_run_has_written_can_be_pushed_and_cloned(ws):
    found = value(
        ws,
        """
        await artifacts.create("site");
        await fs.mkdir("out");
        await fs.writeFile("out/index.html", "hello");
        const pushed = await artifacts.push("site", "out", { message: "First" });
        await artifacts.clone("site", "copy");
        await git.commit("Second", { repo: "copy", allowEmpty: true });
        await git.push({ repo: "copy" });
        const listed = await artifacts.list();
        await artifacts.delete("site");
        return { pushed, listed, text: await fs.readFile("copy/index.html", "utf8") };
        """,
    )
    second, first = ws.git.log(repo="copy")
    assert found["text"] == "hello"
    assert found["pushed"] == {"branch": "main", "commit": first.id, "changed": True, "leftOut": []}
    assert [(it["name"], it["commit"]) for it in found["listed"]] == [("site", second.id)]
    assert ws.artifacts.list() == []


def test_a_read_only_backend_changes_nothing():
    with workstead.open("acme/reader", backends=[JavaScript(read_only=True)]) as ws:
        for call in ("git.init()", "artifacts.create('site')"):
            assert "read-only" in failure(ws, call).lower()
        assert ws.artifacts.list() == ws.fs.listdir(".") == []
