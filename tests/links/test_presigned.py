"""moto checks no signature and no expiry, so these show what the link asks for, and what is in the bucket."""

import asyncio
import random
from urllib.parse import parse_qs, urlsplit

import pytest

import workstead
from helpers import cli, eventually
from links.remote import get
from mounts.conftest import SECRET, bucket, no_aws_settings, s3_server  # noqa: F401
from workstead import aio


@pytest.fixture
def store(bucket):  # noqa: F811
    return bucket


def opened(store, name="acme/w", **options):
    return workstead.open(name, publish_to=f"{store.url}/links", publish_options=store.options, **options)


def test_with_neither_a_server_nor_a_bucket_it_says_so_and_offers_no_tool(ws):
    ws.fs.write_text("a", "a")
    with pytest.raises(workstead.UnavailableError, match=r"workstead serve.*publish_to"):
        ws.publish("a")
    assert "publish" not in [tool["name"] for tool in ws.tools.schemas()]


@pytest.mark.parametrize("url", ["/some/folder", "gs://bucket", "s3://", "s3://key:hunter2@bucket/x"])
def test_only_s3_is_taken(url, home):
    with pytest.raises(workstead.InvalidArgumentError, match="s3://BUCKET") as refusal:
        workstead.open("acme/w", publish_to=url)
    assert "hunter2" not in str(refusal.value)
    assert not home.exists()


def test_a_link_is_of_the_file_as_it_was_and_dies_with_the_workspace(store, home):
    content = random.Random(2).randbytes(2_000_000)
    with opened(store) as ws:
        ws.fs.write_bytes("crêpe.pdf", content)
        link = ws.publish("crêpe.pdf", expires=120)
        ws.fs.write_text("crêpe.pdf", "later")
        with ws.fork("acme/fork") as fork:
            assert get(fork.tools.call("publish", {"path": "crêpe.pdf"}).text.split()[-1]).text == "later"
    query = parse_qs(urlsplit(link).query)
    assert (query["X-Amz-Algorithm"], query["X-Amz-Expires"]) == (["AWS4-HMAC-SHA256"], ["120"])
    assert (get(link).content, get(link).headers["content-type"]) == (content, "application/pdf")
    assert get(link, headers={"Range": "bytes=3-5"}).content == content[3:6]
    assert not any(SECRET.encode() in path.read_bytes() for path in home.rglob("*") if path.is_file())

    workstead.Home().delete("acme/w")
    with opened(store) as ws:
        ws.fs.write_bytes("crêpe.pdf", content)
        assert get(ws.publish("crêpe.pdf")).content == content
    assert get(link).is_client_error


def test_the_environment_can_name_it_and_another_process_sweeps_it(store, monkeypatch, home):
    async def publish():
        async with aio.open("acme/w") as ws:
            await ws.fs.write_text("page.html", "<script></script>")
            return await ws.publish("page.html", expires=1)

    monkeypatch.setenv("WORKSTEAD_PUBLISH_TO", store.url)
    monkeypatch.setenv("AWS_ENDPOINT_URL", store.server.endpoint)
    link = asyncio.run(publish())
    assert get(link).headers["content-disposition"].startswith("attachment")
    eventually(lambda: cli("gc").returncode == 0 and not (home / "links/acme/w").exists())
    assert not store.stored.keys


def test_the_gate_is_asked_as_for_a_read(store):
    def gate(event):
        return "not that" if (event.op, event.path) == ("read", "/workspace/private") else None

    with opened(store, gate=gate) as ws:
        ws.fs.write_text("private", "x")
        with pytest.raises(PermissionError, match="not that"):
            ws.publish("private")
        assert ws.tools.call("publish", {"path": "private"}).is_error
        assert {record.outcome for record in ws.audit.records(op="read")} == {"denied"}
    assert not store.stored.keys


def test_a_bucket_that_refuses_gives_no_link_and_does_not_prevent_deleting(store, caplog, capfd):
    with opened(store) as ws:
        ws.fs.write_text("a", "a")
        ws.publish("a")
        store.server.refuses = lambda method, query: True
        result = ws.tools.call("publish", {"path": "a"})
        assert result.is_error
        assert "cannot be reached" in result.text
        assert store.name not in result.text
    workstead.Home().delete("acme/w")
    assert workstead.Home().list() == []
    assert "still in its bucket" in caplog.text + capfd.readouterr().err
