"""The SDK's local Unix sandbox is the specification of the file calls and of what a command means."""

import io
import subprocess
from pathlib import Path

import pytest
import pytest_asyncio
from agents.sandbox import Manifest
from agents.sandbox.errors import InvalidManifestPathError, WorkspaceArchiveWriteError
from agents.sandbox.sandboxes.unix_local import UnixLocalSandboxClient
from agents.sandbox.workspace_paths import SandboxPathGrant

from workstead.integrations.openai_agents import WorksteadSandboxClient

pytestmark = pytest.mark.asyncio

TREE = (
    "umask 022; mkdir -p d/empty; printf 'one\\ntwo\\n' > d/a; printf x > é; chmod 750 é; ln -s d/a link; "
    "ln -s d folder; ln -s nothing dangling; ln -s ../tmp out"
)


@pytest_asyncio.fixture
async def unix(tmp_path, ws):
    (root := tmp_path / "unix").mkdir()
    subprocess.run(["sh", "-c", TREE], cwd=root, check=True)
    ws.fs.import_from(root)
    async with await UnixLocalSandboxClient().create(manifest=Manifest(root=str(root))) as started:
        yield started


async def outcome(session, method, *arguments, **options):
    arguments = [io.BytesIO(given) if isinstance(given, bytes) else given for given in arguments]
    try:
        answer = await getattr(session, method)(*arguments, **options)
    except Exception as error:
        return type(error)
    if isinstance(answer, io.IOBase):
        with answer:
            return answer.read()
    if isinstance(answer, list):
        root = session.state.manifest.root
        return sorted(
            (e.path.removeprefix(root), e.kind, e.kind == "file" and (e.size, str(e.permissions))) for e in answer
        )
    return answer


def call(*arguments, **options):
    return arguments, options


PATHS = ["d/a", "é", "d", "link", "folder/a", "dangling", "none", "none/deep", "d/a/b", "../up", "/etc/x", "out/x"]
CALLS = [
    *(call("read", Path(path)) for path in PATHS),
    *(call("read_bounded", Path(path), max_bytes=2) for path in PATHS),
    *(call("ls", path) for path in (*PATHS, ".", "folder")),
    *(call("same_file", "d/a", path, follow_symlinks=follow) for path in PATHS[:8] for follow in (True, False)),
    *(call("mkdir", path, parents=parents) for path in ("d", "é", "m/n", "m", "out/x") for parents in (False, True)),
    *(call("_write_new_file", Path(path), b"new") for path in ("d/a", "link", "dangling", "folder/new", "p/q")),
    *(call("write", Path(path), path.encode()) for path in PATHS),
    call("write", Path("text"), io.StringIO("not bytes")),
    call("rm", "text", recursive=True),
    *(call("mv", *pair) for pair in (("é", "d"), ("d", "e"), ("gone", "e"), ("link", "moved"), ("p/q", "d/a"))),
    *(call("rm", path, recursive=both) for path in ("gone", "d/empty", "m", "p", "../up") for both in (False, True)),
    *(call("ls", path) for path in (".", "d")),
]


async def test_file_calls(session, unix, ws):
    for arguments, options in CALLS:
        ours, theirs = [await outcome(each, *fresh(arguments), **options) for each in (session, unix)]
        assert ours == theirs, (arguments, options)
    assert (ws.usage().container_seconds, ws.usage().runs) == (0, {})


def fresh(arguments):
    return [io.StringIO(given.getvalue()) if isinstance(given, io.StringIO) else given for given in arguments]


EVERYDAY = ["cat d/a | wc -l", "echo -n 'a b'; exit 3", "cd d || exit\nls", "grep -n 't.*' d/a", "printf 'a\\n'"]
DIALECT = [
    *("echo 'a\\nb'", "echo -e a", "echo -n -e a", "cat <<< a", "ls -d d/.*", "echo a=~ | cut -c3", "ls -d ?"),
    *(
        "echo {a,b}",
        "echo $0",
        "cat <<END-1\nit's\nEND-1\necho -e 'a'",
        "[[ -d d ]]",
        "echo 1 > d/a*; ls d; rm -f 'd/a*'",
    ),
]


@pytest.mark.parametrize("shell", [True, ["sh", "-c"], ["bash", "-c"]])
async def test_a_script_means_what_its_shell_says(session, unix, ws, shell):
    for script in EVERYDAY + DIALECT:
        ours, theirs = [await each.exec(script, shell=shell) for each in (session, unix)]
        assert (ours.exit_code, ours.stdout) == (theirs.exit_code, theirs.stdout), script
        assert script in DIALECT or ws.usage().container_seconds == 0, script


async def test_arguments_stay_arguments(session):
    assert (await session.exec("printf", "%s|", "a b", "$HOME; *", shell=False)).stdout == b"a b|$HOME; *|"
    assert (await session.exec("A=1", "true", shell=False)).exit_code == 127
    assert (await session.exec("if", shell=False)).exit_code == 127


async def test_a_login_shell_reads_the_profile(session, ws):
    ws.fs.write_text("/home/agent/.profile", "echo hello\n")
    assert (await session.exec("pwd")).stdout == b"hello\n/workspace\n"
    assert (await session.exec("pwd", shell=["sh", "-c"])).stdout == b"/workspace\n"


async def test_hard_links_are_the_same_file(session, ws):
    for name in "ab":
        ws.fs.write_text(name, "1")
        ws.fs.utime(name, 0)
        ws.fs.link(name, name * 2)
    assert await session.same_file("a", "aa") and not await session.same_file("a", "bb")


async def test_removing_a_link_leaves_its_target(session, ws):
    ws.fs.write_text("d/a", "1")
    ws.fs.symlink("d", "link")
    await session.rm("link", recursive=True)
    assert ws.fs.glob("**") == ["d", "d/a"]


async def test_grants(ws):
    grants = (SandboxPathGrant(path="/tmp"), SandboxPathGrant(path="/tmp/d/kept", read_only=True))
    ws.fs.write_text("/tmp/d/kept/a", "1")
    ws.fs.symlink("/tmp/d/kept", "link")
    async with await WorksteadSandboxClient(ws).create(manifest=Manifest(extra_path_grants=grants)) as session:
        await session.write(Path("/tmp/b"), io.BytesIO(b"2"))
        assert await outcome(session, "read", Path("link/a")) == b"1"
        assert await outcome(session, "write", Path("link/a"), b"2") is WorkspaceArchiveWriteError
        assert await outcome(session, "rm", "/tmp/d", recursive=True) is WorkspaceArchiveWriteError
        assert await outcome(session, "ls", "/home/agent") is InvalidManifestPathError
    assert (ws.fs.read_text("/tmp/b"), ws.fs.read_text("/tmp/d/kept/a")) == ("2", "1")


async def test_archives_pass_both_ways(session, unix, ws):
    for each in (session, unix):
        await each.exec("rm", "out", shell=False)  # the Unix sandbox refuses a link that leaves the root
    ws.fs.link("d/a", "hard")
    await unix.hydrate_workspace(await session.persist_workspace())
    async with await WorksteadSandboxClient("acme/copy").create() as copy:
        await copy.hydrate_workspace(await unix.persist_workspace())
        for path in (".", "d"):
            assert await outcome(copy, "ls", path) == await outcome(session, "ls", path)
        assert await outcome(copy, "read", Path("hard")) == b"one\ntwo\n"
