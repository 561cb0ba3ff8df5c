import errno
import io
import os
import shutil
import traceback
import zipfile
from concurrent.futures import ThreadPoolExecutor

import pytest

import workstead
from helpers import folder_of, stored_tree
from workstead import Mount

FILES = {"data/a.txt": b"alpha\n", "data/sub/b.csv": b"beta\n", "data/sub/c.csv": b"gamma\n", "database": b"other"}


def mounting(mount):
    return workstead.open("acme/test", mounts={"data": mount})


def test_a_listing_of_several_pages(bucket):
    names = [f"{number:04}" for number in range(2100)]
    bucket.put({f"data/{name}": name.encode() for name in names})
    with mounting(bucket.mount()) as ws:
        assert ws.fs.listdir("data") == names
        assert ws.fs.read_text("data/2099") == "2099"
    assert sum("continuation-token" in query for _, _, query in bucket.server.requests) == 2


def test_listed_once_and_fetched_on_first_use(bucket):
    bucket.put(FILES)
    mounting(bucket.mount()).close()
    bucket.server.requests.clear()
    with workstead.open("acme/test") as ws:
        assert ws.fs.glob("**/*.*") == ["data/a.txt", "data/sub/b.csv", "data/sub/c.csv"]
        assert ws.run("ls data/sub").stdout == "b.csv\nc.csv\n"
        assert bucket.server.requests == []
        assert len(ws.fs.grep("a", include="*.txt")) == 1
        assert bucket.fetched() == ["data/a.txt"]
        assert ws.run("grep -r --include='b.*' a data").stdout == "data/sub/b.csv:beta\n"
        assert bucket.fetched() == ["data/a.txt", "data/sub/b.csv"]
        assert ws.run("cat data/a.txt", backend="container").stdout == "alpha\n"
    with mounting(bucket.mount()) as ws:
        assert ws.fs.read_text("data/sub/c.csv") == "gamma\n"
    assert bucket.fetched() == ["data/a.txt", "data/sub/b.csv", "data/sub/c.csv"]
    assert not any(query for _, _, query in bucket.server.requests)


def test_readers_of_one_file_share_one_fetch(bucket):
    bucket.put(FILES)
    with mounting(bucket.mount()) as ws, ThreadPoolExecutor(6) as pool:
        assert set(pool.map(ws.fs.read_text, ["data/a.txt"] * 6)) == {"alpha\n"}
    assert bucket.fetched() == ["data/a.txt"]


@pytest.mark.parametrize("prefix", ["data", "data/", ""])
def test_folder_markers_and_odd_keys(bucket, prefix):
    odd = ["a b+c", "100%25", "*[x]?", "名前", "#1", "a::b", "trailing "]
    bucket.put(dict.fromkeys(["data/", "data/empty/", "data/deep/er/", "data/full/", "data/full/zero"], b""))
    bucket.put({f"data/{name}": name.encode() for name in odd})
    with mounting(bucket.mount(prefix)) as ws:
        tree = {name: entry[3] for name, entry in stored_tree(ws, "data" if prefix else "data/data").items()}
    folders = dict.fromkeys(["empty", "deep", "deep/er", "full"])
    assert tree == folders | {"full/zero": b""} | {name: name.encode() for name in odd}


@pytest.mark.parametrize("key", ["../up", "a/./b", "a//b", "/lead", "x" * 256, "full/", "a.txt/inner"], ids=ascii)
def test_keys_that_make_no_tree_are_refused(bucket, key):
    bucket.put(FILES | {f"data/{key}": b"x"})
    with pytest.raises(workstead.UnavailableError, match=r"cannot be a path|both a file and a folder"):
        mounting(bucket.mount())
    assert workstead.Home().list() == []


@pytest.mark.parametrize("copy", [False, True])
@pytest.mark.parametrize("suffix", ["-missing", "-missing/data", "/missing", "/dat"])
def test_a_missing_bucket_or_prefix(bucket, suffix, copy):
    bucket.put(FILES)
    with pytest.raises(workstead.UnavailableError, match="nothing there"):
        mounting(Mount(bucket.url + suffix, bucket.options, copy=copy))
    assert workstead.Home().list() == []


def test_a_dead_endpoint(bucket, dead_endpoint):
    with pytest.raises(workstead.UnavailableError, match=r"/data cannot be reached.*connect"):
        mounting(Mount(f"{bucket.url}/data", bucket.options | {"endpoint_url": dead_endpoint}))
    assert workstead.Home().list() == []


def test_a_listing_that_fails_on_a_later_page(bucket):
    bucket.put({f"data/{number}": b"" for number in range(1001)})
    bucket.server.refuses = lambda method, query: "continuation-token" in query
    with pytest.raises(workstead.UnavailableError, match="may not") as raised:
        mounting(bucket.mount())
    assert not any(secret in "".join(traceback.format_exception(raised.value)) for secret in bucket.secrets)


@pytest.mark.parametrize("relisted", [False, True])
def test_objects_that_changed_after_listing(bucket, home, relisted):
    bucket.put(FILES)
    with mounting(bucket.mount()) as ws:
        if relisted:
            shutil.rmtree(folder_of(home) / "mounts")
        assert ws.fs.read_text("data/a.txt") == "alpha\n"
        bucket.put({"data/a.txt": b"ALPHA\n", "data/sub/b.csv": b"BETA\n"})
        bucket.delete("data/sub/c.csv")
        assert ws.fs.read_text("data/a.txt") == "alpha\n"
        for name in ("b.csv", "c.csv"):
            with pytest.raises(OSError, match=f"{name} has changed") as raised:
                ws.fs.read_text(f"data/sub/{name}")
            assert raised.value.errno == errno.EIO


def test_credentials_are_not_stored_and_agents_see_no_url(bucket, home):
    bucket.put(FILES)
    key, secret = bucket.secrets
    nested = {"region_name": "us-east-1", "aws_access_key_id": key, "aws_secret_access_key": secret}
    proxies = {"https": bucket.server.endpoint.replace("//", f"//me:{secret}@")}
    options = {"endpoint_url": bucket.server.endpoint, "client_kwargs": nested, "config_kwargs": {"proxies": proxies}}
    workstead.open("acme/nested", mounts={"data": Mount(f"{bucket.url}/data", options)}).close()
    with mounting(bucket.mount()) as ws:
        ws.save_template("base")
        bucket.server.refuses = lambda method, query: True
        seen = [ws.tools.call("read", {"path": "data/a.txt"}).text]
        for backend in ("shell", "container", "auto"):
            seen.append(ws.tools.call("exec", {"command": "cat data/a.txt", "backend": backend}).text)
    for text in seen:
        assert "cannot be reached" in text
        assert not any(word in text for word in (bucket.name, "127.0.0.1", str(home), *bucket.secrets))
    stored = b"".join(path.read_bytes() for path in home.rglob("*") if path.is_file())
    assert bucket.name.encode() in stored
    assert not any(secret.encode() in stored for secret in bucket.secrets)


@pytest.mark.parametrize(
    "url", ["ftp://me:hun@ter2@example.com/a", "https://hunter2@example.com/a", "https://example.com/a?sig=hunter2"]
)
def test_a_mounts_repr_has_no_credentials(url):
    assert "://example.com/a'" in repr(Mount(url, {"password": "hunter2"}))
    assert "ter2" not in repr(Mount(url, {"password": "hunter2"}))


def test_import_of_a_folder_a_file_and_an_archive(bucket, ws):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        archive.writestr("inner.txt", "inner")
    bucket.put(FILES | {"data/empty/": b"", "pack.zip": packed.getvalue(), "bad.zip": b"not a zip"})
    for key, path in [("data", "folder"), ("data/a.txt", "file"), ("data/a.txt", "into/"), ("pack.zip", "unpacked")]:
        ws.fs.import_from(f"{bucket.url}/{key}", path, options=bucket.options)
    assert {name: entry[3] for name, entry in stored_tree(ws).items() if entry[0] == "file"} == {
        "folder/a.txt": b"alpha\n",
        "folder/sub/b.csv": b"beta\n",
        "folder/sub/c.csv": b"gamma\n",
        "file": b"alpha\n",
        "into/a.txt": b"alpha\n",
        "unpacked/inner.txt": b"inner",
    }
    assert ws.fs.listdir("folder/empty") == []
    with pytest.raises(workstead.InvalidArgumentError, match=rf"^{bucket.url}/bad\.zip cannot be read"):
        ws.fs.import_from(f"{bucket.url}/bad.zip", options=bucket.options)


def test_a_signed_url_leaves_no_signature_in_the_files_name(bucket, ws):
    import s3fs

    bucket.put(FILES)
    ws.fs.import_from(s3fs.S3FileSystem(**bucket.options).sign(f"{bucket.name}/data/a.txt"))
    assert stored_tree(ws) == {"a.txt": ("file", 0o644, 1, b"alpha\n")}


def test_a_copy_needs_its_source_only_once(bucket):
    bucket.put(FILES)
    mounting(bucket.mount(copy=True)).close()
    bucket.server.requests.clear()
    with mounting(bucket.mount(copy=True)) as ws:
        assert ws.run("echo more >> data/a.txt; cat data/a.txt").stdout == "alpha\nmore\n"
    assert bucket.server.requests == []


def test_an_archive_goes_to_a_bucket_and_back(bucket, ws, tmp_path):
    ws.fs.write_bytes("a", content := os.urandom(1 << 20))
    workstead.Home().archive("acme/test", f"{bucket.url}/test.gz", options=bucket.options)
    elsewhere = workstead.Home(tmp_path / "elsewhere")
    elsewhere.unarchive("acme/back", f"{bucket.url}/test.gz", options=bucket.options)
    with workstead.open("acme/back", home=elsewhere.path) as back:
        assert back.fs.read_bytes("a") == content
    with pytest.raises(workstead.UnavailableError, match="nothing there"):
        elsewhere.unarchive("acme/none", f"{bucket.url}/missing.gz", options=bucket.options)
    assert elsewhere.list() == ["acme/back"]


@pytest.mark.parametrize("failing", ["partNumber=2", "completion"])
def test_a_failed_upload_leaves_no_object(bucket, ws, failing):
    ws.fs.write_bytes("a", os.urandom(6 << 20))
    bucket.server.refuses = lambda method, query: (
        failing in query or (failing == "completion" and method == "POST" and "uploadId" in query)
    )
    with pytest.raises(workstead.UnavailableError, match="may not"):
        options = bucket.options | {"default_block_size": 5 << 20}
        workstead.Home().archive("acme/test", f"{bucket.url}/test.gz", options=options)
    assert (list(bucket.stored.keys), list(bucket.stored.multiparts)) == ([], [])
