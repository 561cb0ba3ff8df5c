"""Manifests, snapshots, and states that come back from storage."""

import gzip
import io
import json
import tarfile
from pathlib import Path

import pytest
from agents.sandbox import Manifest, errors
from agents.sandbox.entries import DockerVolumeMountStrategy, File, GitRepo, LocalFile, S3Mount
from agents.sandbox.manifest import Environment
from agents.sandbox.snapshot import LocalSnapshot, LocalSnapshotSpec
from agents.sandbox.types import Permissions, User
from agents.sandbox.workspace_paths import SandboxPathGrant

import workstead
from integrations import triage
from workstead.integrations.openai_agents import WorksteadSandboxClient

pytestmark = pytest.mark.asyncio


def stored(client, session):
    return json.loads(json.dumps(client.serialize_session_state(session.state)))


async def resume(client, payload):
    return await client.resume(client.deserialize_session_state(json.loads(json.dumps(payload))))


async def names(session):
    return [Path(entry.path).name for entry in await session.ls(".")]


def tar_of(**files):
    with tarfile.open(fileobj=(archive := io.BytesIO()), mode="w") as tar:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))
    return archive.getvalue()


async def test_a_snapshot_brings_back_a_deleted_workspace_with_no_container(tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data/mounted").write_text("m")
    settings = {"host_paths": [tmp_path / "snapshots"], "mounts": {"in/data": tmp_path / "data"}}
    client = WorksteadSandboxClient(**settings)
    entries = {"a": File(content=b"1", permissions=Permissions(owner=4)), "key": File(content=b"k", ephemeral=True)}
    spec = LocalSnapshotSpec(base_path=tmp_path / "snapshots")
    async with await client.create(manifest=Manifest(entries=entries), snapshot=spec) as session:
        with workstead.open(session.state.workspace) as ws:
            ws.fs.symlink("/usr/bin/python3", "python")
            ws.fs.write_text("key", "changed")
            ws.fs.write_text("odd\\name\udcff", "2")
    assert workstead.Home().usage(session.state.workspace).runs == {}
    await client.delete(session)
    assert workstead.Home().list() == []
    with tarfile.open(next((tmp_path / "snapshots").iterdir())) as tar:
        assert sorted(tar.getnames()) == ["a", "in", "odd\\name\udcff", "python"]

    await (await resume(client, stored(client, session))).shutdown()  # as if it died before it had started
    async with await resume(WorksteadSandboxClient(**settings), stored(client, session)) as again:
        with workstead.open(again.state.workspace) as ws:
            assert [ws.fs.read_text(name) for name in ("a", "key", "in/data/mounted")] == ["1", "k", "m"]
            assert (ws.fs.stat("a").mode, ws.fs.readlink("python")) == (0o400, "/usr/bin/python3")
            assert (ws.usage().runs, ws.usage().container_seconds) == ({}, 0)


@pytest.mark.parametrize("name", [None, "kept"])
async def test_resuming_keeps_work_that_is_newer_than_the_snapshot(tmp_path, name):
    client = WorksteadSandboxClient(name)
    manifest = Manifest(entries={"a": File(content=b"old")})
    async with await client.create(manifest=manifest, snapshot=LocalSnapshotSpec(base_path=tmp_path)) as session:
        pass
    with workstead.open(session.state.workspace) as ws:
        ws.fs.write_text("a", "new")
    async with await resume(client, stored(client, session)) as again:
        assert await again.read_bounded(Path("a"), max_bytes=9) == b"new"


async def test_lost_files_are_an_error_and_not_an_empty_workspace(tmp_path):
    client = WorksteadSandboxClient()
    async with await client.create(snapshot=LocalSnapshotSpec(base_path=tmp_path)) as session:
        pass
    await client.delete(session)
    next(tmp_path.glob("*.tar")).unlink()
    for _ in range(2):
        with pytest.raises(workstead.NotFoundError, match="both gone"):
            await (await resume(client, stored(client, session))).start()

    client = WorksteadSandboxClient("kept")
    async with await client.create() as session:
        pass
    workstead.Home().delete("kept")
    with pytest.raises(workstead.NotFoundError):
        await resume(client, stored(client, session))


@pytest.mark.parametrize(
    "archive",
    [b"", b"junk", tar_of(**{"../up": b""}), tar_of(a=b"1" * 2000)[:1000], tar_of(a=b"1" * 200)],
    ids=range(5),
)
async def test_a_snapshot_that_cannot_be_restored_changes_nothing(ws, tmp_path, archive):
    ws.fs.write_text("mine", "1")
    ws.policy.set(max_file_bytes=100)
    (tmp_path / "s.tar").write_bytes(archive)
    session = await WorksteadSandboxClient(ws).create(snapshot=LocalSnapshot(id="s", base_path=tmp_path))
    with pytest.raises(errors.WorkspaceArchiveWriteError):
        await session.start()
    assert (ws.fs.listdir(), ws.history.snapshots()) == (["mine"], [])


async def test_a_new_session_starts_from_a_given_snapshot(ws, tmp_path):
    ws.fs.write_text("stale", "1")
    (tmp_path / "s.tar").write_bytes(gzip.compress(tar_of(a=b"1")))
    async with await WorksteadSandboxClient(ws).create(snapshot=LocalSnapshot(id="s", base_path=tmp_path)) as session:
        assert await names(session) == ["a"]


async def test_a_stored_state_cannot_choose_a_workspace_or_a_host_path(ws, tmp_path):
    (tmp_path / "private").write_text("secret")
    client = WorksteadSandboxClient()
    async with await client.create() as session:
        payload = stored(client, session)
    assert str(tmp_path) not in json.dumps(payload)
    ephemeral = Manifest(entries={"a": LocalFile(src="private", ephemeral=True)}).model_dump(mode="json")
    for change, message in [
        ({"workspace": ws.name}, "would use"),
        ({"workspace": str(tmp_path)}, "would use"),
        ({"snapshot": {"type": "local", "id": "s", "base_path": str(tmp_path)}}, "host_paths"),
        ({"manifest": payload["manifest"] | {"root": str(tmp_path)}}, "root"),
        ({"manifest": ephemeral}, "host_paths"),
    ]:
        with pytest.raises(workstead.InvalidArgumentError, match=message):
            await (await resume(client, payload | change)).start()
    with pytest.raises(ValueError, match="invalid"):
        await resume(client, payload | {"session_id": "../../x"})
    async with await resume(WorksteadSandboxClient(host_paths=[tmp_path]), payload | {"manifest": ephemeral}) as again:
        assert await names(again) == ["a"]


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"root": "/workspace/../srv"}, "root"),
        ({"users": [User(name="ada")]}, "one user"),
        ({"entries": {"a": File(content=b"", group=User(name="ada"))}}, "group of 'a'"),
        ({"entries": {"a": S3Mount(bucket="b", mount_strategy=DockerVolumeMountStrategy(driver="rclone"))}}, "mounts="),
        ({"extra_path_grants": (SandboxPathGrant(path="/mnt/a", host_path="/srv/a"),)}, "mounts="),
    ],
)
async def test_an_unsupported_manifest_is_refused_before_anything_is_made(fields, message):
    with pytest.raises(workstead.InvalidArgumentError, match=message):
        await WorksteadSandboxClient().create(manifest=Manifest(**fields))
    assert workstead.Home().list() == []


async def test_a_root_an_environment_and_a_repository(ws, tmp_path):
    triage.prepare(ws, tmp_path)
    branch = ws.fs.read_text("upstream.git/HEAD").split("/")[-1].strip()
    # Git is told to take the repository from the workspace, so nothing is contacted.
    env = {"COUNT": "1", "KEY_0": "url.file:///workspace/.insteadOf", "VALUE_0": "https://localhost/"}
    manifest = Manifest(
        root="/workspace/job",
        entries={"repo": GitRepo(host="localhost", repo="upstream", ref=branch)},
        environment=Environment(value={f"GIT_CONFIG_{name}": value for name, value in env.items()}),
    )
    async with await WorksteadSandboxClient(ws).create(manifest=manifest) as session:
        assert (await session.exec("pwd; ls repo")).stdout == b"/workspace/job\nshop.py\ntest_shop.py\n"


async def test_an_open_workspace_is_neither_closed_nor_deleted():
    async with workstead.aio.open("acme/async", backends=[]) as ws:
        with pytest.raises(workstead.InvalidArgumentError, match="already open"):
            WorksteadSandboxClient(ws, template="base")
        client = WorksteadSandboxClient(ws)
        async with await client.create(manifest=Manifest(entries={"a": File(content=b"1")})) as session:
            await session.extract("in/b.tar", io.BytesIO(tar_of(c=b"2")))
            assert b"files only" in (await session.pty_exec_start("ls")).output
        await client.delete(session)
        assert [await ws.fs.read_text(name) for name in ("a", "in/c")] == ["1", "2"]
