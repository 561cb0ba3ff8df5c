import gzip
import io
import random
from datetime import UTC, datetime

import e2b
import httpx
import pytest
from e2b import FileType

from helpers import eventually
from serving import serving

from .conftest import name_of

LARGE = random.Random(0).randbytes(5_000_000)


def events_of(watcher):
    return [(each.type.value, each.name) for each in watcher.get_new_events()]


@pytest.mark.parametrize("how", [{}, {"use_octet_stream": True}, {"gzip": True}], ids=str)
def test_content_comes_back_exactly(sandbox, how):
    for data in (b"", b"\xef\xbb\xbfa\r\n--b\r\n\xff", LARGE):
        written = sandbox.files.write("new/é 文.bin", data, **how)
        assert (written.name, written.path, written.type) == ("é 文.bin", "/home/user/new/é 文.bin", FileType.FILE)
        assert sandbox.files.read("~/new/é 文.bin", format="bytes", gzip=True) == data
    assert b"".join(sandbox.files.read("new/é 文.bin", format="stream")) == LARGE


def test_several_files_and_streams(sandbox):
    given = {"a/1.txt": "один", "/tmp/2; x=y.txt": "two", "C:\\a\\b": ""}
    written = sandbox.files.write_files([{"path": path, "data": data} for path, data in given.items()])
    assert [each.path for each in written] == ["/home/user/a/1.txt", "/tmp/2; x=y.txt", "/home/user/C:\\a\\b"]
    assert {path: sandbox.files.read(path) for path in given} == given
    for source in (io.BytesIO(b"ab"), iter([b"a", b"b"])):
        sandbox.files.write("streamed", source)
        assert sandbox.files.read("streamed") == "ab"


def test_listing_and_info(sandbox):
    sandbox.commands.run("mkdir -p d/e/f; echo 12 > d/a; chmod 600 d/a; ln -s e d/link; ln -s gone d/broken")
    assert [each.path for each in sandbox.files.list("d", depth=2)] == [
        f"/home/user/d/{name}" for name in ("a", "broken", "e", "e/f", "link")
    ]
    assert [each.path for each in sandbox.files.list("d/link/")] == ["/home/user/d/link/f"]
    file, folder, link = map(sandbox.files.get_info, ("d/a", "d/e", "d/link"))
    assert (file.type, file.size, file.mode, file.permissions, file.owner) == (
        FileType.FILE,
        3,
        0o600,
        "-rw-------",
        "user",
    )
    assert abs(datetime.now(UTC) - file.modified_time).total_seconds() < 300
    assert (folder.type, folder.permissions, folder.size) == (FileType.DIR, "drwxr-xr-x", 4096)
    assert (link.type, link.symlink_target, link.symlink_target_type) == (
        FileType.SYMLINK,
        "/home/user/d/e",
        FileType.DIR,
    )
    assert [sandbox.files.exists(path) for path in ("", "d/broken", "d/gone", "d/a/b")] == [True, True, False, False]


def test_the_root_lists_what_file_calls_reach(sandbox):
    sandbox.files.write("a", "")
    assert [each.path for each in sandbox.files.list("/")] == ["/home", "/tmp", "/workspace"]
    assert [each.path for each in sandbox.files.list("..", depth=2)] == ["/home/agent", "/home/user", "/home/user/a"]
    assert sandbox.files.get_info("/").type == FileType.DIR


def test_making_moving_and_removing(sandbox):
    assert (sandbox.files.make_dir("a/b"), sandbox.files.make_dir("a/b")) == (True, False)
    sandbox.files.write("a/b/file", "1")
    assert sandbox.files.rename("a", "new/parent/a").path == "/home/user/new/parent/a"
    sandbox.files.rename("new/parent/a/b/file", "/tmp/file")
    for path in ("new", "never-there"):
        sandbox.files.remove(path)
    assert (sandbox.files.list("."), sandbox.files.read("/tmp/file")) == ([], "1")


def test_errors(sandbox):
    files = sandbox.files
    files.write("file", "")
    for call in (files.read, files.list, files.get_info, files.watch_dir, lambda path: files.rename(path, "x/y")):
        with pytest.raises(e2b.FileNotFoundException, match="missing"):
            call("missing")
    for call, path in ((files.read, "."), (files.list, "file"), (files.make_dir, "file"), (files.watch_dir, "file")):
        with pytest.raises(e2b.InvalidArgumentException, match="directory"):
            call(path)
    for call in (files.read, files.exists, files.make_dir, lambda path: files.write(path, "")):
        with pytest.raises(e2b.SandboxException, match="outside"):
            call("/etc/hosts")
    with pytest.raises(e2b.SandboxException, match="busy"):
        files.remove("/home/user")
    assert [each.name for each in files.list(".")] == ["file"]


def test_a_quota_is_not_enough_space(sandbox, admin):
    admin.open(name_of(sandbox)).policy.set(max_total_bytes=10)
    with pytest.raises(e2b.NotEnoughSpaceException):
        sandbox.files.write("big", "x" * 100)


def test_an_upload_that_is_cut_short_changes_nothing(sandbox, server):
    sandbox.files.write("a", "before")
    form = b'--b\r\nContent-Disposition: form-data; name="file"; filename="a"\r\n\r\nhalf of'
    for body, headers in (
        (form, {"Content-Type": "multipart/form-data; boundary=b"}),
        (b"no form", {"Content-Type": "multipart/form-data; boundary=b"}),
        (gzip.compress(LARGE)[:-9], {"Content-Encoding": "gzip"}),
        (b"no gzip", {"Content-Encoding": "gzip"}),
    ):
        answer = server.http.post(
            "/files?path=a", content=body, headers=sandbox.connection_config.sandbox_headers | headers
        )
        assert (answer.status_code, sandbox.files.read("a")) == (400, "before")


def test_the_limit_on_uploads_counts_what_they_unpack_to(home, point_at):
    with serving(home, "--max-upload", 100_000) as server:
        point_at(server, server.token)
        sandbox = e2b.Sandbox.create()
        with pytest.raises(e2b.SandboxException, match=r"413.*100,000 bytes"):
            sandbox.files.write("a", bytes(3_000_000), gzip=True)
        assert not sandbox.files.exists("a")


def test_signed_urls(create):
    sandbox, other = create(), create()
    other.files.write("a b", "another's")
    with httpx.Client(trust_env=False) as http:
        assert http.post(sandbox.upload_url("a b"), files={"file": ("ignored", b"<b>sent")}).status_code == 200
        got = http.get(url := sandbox.download_url("a b", use_signature_expiration=60))
        assert (got.text, got.headers["content-type"]) == ("<b>sent", "application/octet-stream")
        expired = sandbox.download_url("a b", use_signature_expiration=-5)
        assert [http.get(each).status_code for each in (expired, url.replace("a%20b", "c"), url.split("&")[0])] == [
            401
        ] * 3
        assert http.post(url, content=b"a read's signature").status_code == 401
        sandbox.kill()
        assert http.get(url).status_code == 401


def test_watching_sees_each_step_in_order(sandbox):
    sandbox.files.write("d/old", "1")
    watcher = sandbox.files.watch_dir("d")
    sandbox.files.write("d/old", "1")
    sandbox.files.write("d/new", "1")
    sandbox.files.write("d/sub/unseen", "1")
    sandbox.files.write("d2/unseen", "1")
    sandbox.files.rename("d/new", "d/renamed")
    sandbox.commands.run("chmod 600 d/renamed")
    sandbox.files.remove("d/renamed")
    assert events_of(watcher) == [
        ("write", "old"),
        *[("create", "new"), ("chmod", "new"), ("write", "new")],
        ("create", "sub"),
        *[("rename", "new"), ("create", "renamed")],
        ("chmod", "renamed"),
        ("remove", "renamed"),
    ]
    assert events_of(watcher) == []
    watcher.stop()


@pytest.mark.parametrize("folder", ["d", "/tmp/d"])
def test_watching_a_tree_while_a_command_runs(sandbox, folder):
    sandbox.files.make_dir(folder)
    watcher = sandbox.files.watch_dir(folder, recursive=True, include_entry=True)
    script = "mkdir -p a/b; echo 12 > a/b/f; echo up; read; mv a z; echo moved; read; rm -r z"
    running = sandbox.commands.run(script, cwd=folder, background=True, stdin=True)
    next(output := iter(running))
    events = watcher.get_new_events()
    assert [(each.type.value, each.name) for each in events] == [
        *[("create", "a"), ("create", "a/b"), ("create", "a/b/f"), ("write", "a/b/f")]
    ]
    assert (events[-1].entry.size, events[-1].entry.path.endswith("/d/a/b/f")) == (3, True)
    running.send_stdin("\n")
    next(output)
    moved = events_of(watcher)
    assert ("create", "z") in moved and {("rename", "a"), ("remove", "a")} & set(moved)
    running.send_stdin("\n")
    running.wait()
    assert events_of(watcher) == [("remove", "z/b/f"), ("remove", "z/b"), ("remove", "z")]


def test_a_watcher_says_nothing_of_hidden_paths(sandbox, admin):
    ws = admin.open(name_of(sandbox))
    watcher = sandbox.files.watch_dir(".")
    for name in ("secret", "plain"):
        ws.run(f"touch {name}")
    ws.policy.set(hidden=["secret"])
    assert eventually(lambda: events_of(watcher)) == [("create", "plain")]
