import random

import pytest

from helpers import eventually
from server.talking import code_of, half_sent

LARGE = random.Random(0).randbytes(3_500_000)


@pytest.mark.parametrize("data", [b"", b"\x00\xff<html>", LARGE], ids=["empty", "small", "large"])
def test_bytes_come_back_exactly_and_never_as_a_page(server, at, data):
    assert server.http.put(f"{at}/files/new/a.html", content=iter([data[:9], data[9:]])).status_code == 204
    answer = server.http.get(f"{at}/files/new/a.html")
    assert answer.content == data and int(answer.headers["content-length"]) == len(data)
    assert answer.headers["content-type"] == "application/octet-stream"
    assert "sandbox" in answer.headers["content-security-policy"]
    assert len(server.http.post(f"{at}/history/steps").json()) == 1


@pytest.mark.parametrize(
    ("asked", "span"),
    [
        ("5-9", (5, 10)),
        ("3499990-", (3_499_990, 3_500_000)),
        ("-3", (3_499_997, 3_500_000)),
        ("7-99999999", (7, 3_500_000)),
    ],
)
def test_ranges(server, at, asked, span):
    server.http.put(f"{at}/files/a", content=LARGE)
    answer = server.http.get(f"{at}/files/a", headers={"Range": f"bytes={asked}"})
    assert (answer.status_code, answer.content) == (206, LARGE[slice(*span)])
    assert answer.headers["content-range"] == f"bytes {span[0]}-{span[1] - 1}/3500000"


def test_a_range_past_the_end_or_of_another_version_is_refused(server, at):
    server.http.put(f"{at}/files/a", content=b"one")
    tag = server.http.get(f"{at}/files/a").headers["etag"]
    assert code_of(server.http.get(f"{at}/files/a", headers={"Range": "bytes=3-"})) == (416, "bad_range")
    assert server.http.get(f"{at}/files/a", headers={"Range": "bytes=1-", "If-Match": tag}).content == b"ne"
    server.http.put(f"{at}/files/a", content=b"two")
    assert code_of(server.http.get(f"{at}/files/a", headers={"Range": "bytes=1-", "If-Match": tag})) == (412, "changed")


def test_a_download_that_resumes_after_a_change_starts_again(server, at):
    server.http.put(f"{at}/files/a", content=b"one")
    resuming = {"Range": "bytes=1-", "If-Range": server.http.get(f"{at}/files/a").headers["etag"]}
    assert server.http.get(f"{at}/files/a", headers=resuming).content == b"ne"
    server.http.put(f"{at}/files/a", content=b"two")
    answer = server.http.get(f"{at}/files/a", headers=resuming)
    assert (answer.status_code, answer.content) == (200, b"two")


def test_what_a_change_would_ignore_is_refused(server, at):
    server.http.put(f"{at}/files/a", content=b"kept")
    unmet = {"Content-Range": "bytes 4-7/8", "Content-Encoding": "gzip", "If-Match": '"old"', "If-None-Match": "*"}
    for method in ("PUT", "DELETE"):
        answers = [server.http.request(method, f"{at}/files/a", headers=[each]) for each in unmet.items()]
        answers.append(server.http.request(method, f"{at}/files/a?append=true"))
        assert set(map(code_of, answers)) == {(400, "invalid_argument")}
    assert "read_only" in server.http.post(f"{at}/tools/delete?readonly=true", json={"path": "a"}).text
    assert server.http.get(f"{at}/files/a").content == b"kept"


def test_a_download_is_of_one_version(server, at):
    server.http.put(f"{at}/files/a", content=LARGE * 8)
    with server.http.stream("GET", f"{at}/files/a") as answer:
        server.http.put(f"{at}/files/a", content=b"short")
        assert answer.read() == LARGE * 8


def test_an_upload_that_is_cut_short_changes_nothing(server, at):
    server.http.put(f"{at}/files/a", content=b"before")
    for sent in (b"few", LARGE):
        half_sent(server, "PUT", f"{at}/files/a", "Content-Length: 9000000", body=sent).close()
    assert server.http.get(f"{at}/files/a").content == b"before"
    eventually(lambda: server.http.delete(at).status_code == 204)  # no request is left holding it
    assert len(server.http.get(f"{at}/audit?op=write").json()["items"]) == 1


def test_append_create_remove_and_the_past(server, at):
    for data in (b"one", b"two"):
        server.http.put(f"{at}/files/a?mode=a", content=data)
    assert server.http.put(f"{at}/files/a?mode=x", content=b"x").json()["error"]["errno"] == "EEXIST"
    point = server.http.post(f"{at}/history/snapshot").json()
    assert server.http.delete(f"{at}/files/a").status_code == 204
    assert code_of(server.http.get(f"{at}/files/a")) == (404, "file_error")
    assert server.http.get(f"{at}/files/a?at={point}").content == b"onetwo"
    assert server.http.post(f"{at}/fs/listdir?at={point}").json() == ["a"]


def test_paths_are_bytes_and_stay_inside(server, at):
    for path in ("caf%E9%0A%25%3F", "/tmp/scratch", "/home/agent/.rc"):
        assert server.http.put(f"{at}/files/{path}", content=b"x").status_code == 204
        assert server.http.get(f"{at}/files/{path}").content == b"x"
    assert server.http.post(f"{at}/fs/listdir").json() == ["caf\udce9\n%?"]
    for path in ("/etc/passwd", "%2E%2E/%2E%2E/etc/passwd", "/proc/self/environ"):
        assert code_of(server.http.get(f"{at}/files/{path}")) == (403, "file_error")


def pages(server, path, **params):
    while True:
        page = server.http.get(path, params=params).json()
        yield page["items"]
        if (after := page["next"]) is None:
            return
        params["after"] = after


def test_listings_come_in_pages(server, project, at):
    for name in ("b", "%FF", "a", "%FE", "c"):
        server.http.put(f"{at}/files/{name}", content=b"x")
    names = [[entry["name"] for entry in page] for page in pages(server, f"{at}/entries/", limit=2)]
    assert names == [["a", "b"], ["c", "\udcfe"], ["\udcff"]]
    assert [[record["seq"] for record in page] for page in pages(server, f"{at}/audit", limit=3)] == [[1, 2, 3], [4, 5]]
    for name in "bca":
        server.http.put(f"/v1/workspaces/{project}/{name}")
    listed = [[each["name"][-1] for each in page] for page in pages(server, "/v1/workspaces", project=project, limit=2)]
    assert listed == [["a", "b"], ["c", "w"]]
    everything = [each["name"] for page in pages(server, "/v1/workspaces", limit=3) for each in page]
    assert everything == [each["name"] for each in server.http.get("/v1/workspaces").json()["items"]]


def test_a_long_audit_log_is_paged_with_no_record_missed(server, at):
    for _ in range(12):
        server.http.post(f"{at}/fs/mkdir", json={"path": "/".join(["d" * 200] * 12), "parents": True})
        server.http.delete(f"{at}/files/{'d' * 200}?recursive=true")
    whole = server.http.post(f"{at}/audit/records").json()
    assert sum(len(record["target"]) for record in whole) > 300_000
    assert [record for page in pages(server, f"{at}/audit", limit=7) for record in page] == whole


def test_bad_requests_say_what_is_wrong(server, at):
    misspelt = server.http.post(f"{at}/runs", json={"source": "ls", "timout": "hunter2"})
    assert code_of(misspelt) == (400, "invalid_argument") and "timout" in misspelt.text
    assert "hunter2" not in misspelt.text
    assert "Content-Type" in server.http.post(f"{at}/runs", data={"source": "ls"}).text
    assert code_of(server.http.get(f"{at}/nothing")) == (404, "not_found")
    assert code_of(server.http.patch(at)) == (405, "method_not_allowed")
    assert code_of(server.http.get(f"{at}x/files/a")) == (404, "not_found")
    assert code_of(server.http.put("/v1/workspaces/.a/b")) == (400, "invalid_argument")


@pytest.mark.parametrize("method", ["mkdir", "chmod"])
def test_a_mode_in_text_is_refused_since_it_looks_octal(server, at, method):
    def send(mode):
        return server.http.post(f"{at}/fs/{method}", json={"path": "new" if method == "mkdir" else ".", "mode": mode})

    assert code_of(answer := send("755")) == (400, "invalid_argument") and "493" in answer.text
    assert server.http.post(f"{at}/history/steps").json() == []
    assert send(0o700).is_success
