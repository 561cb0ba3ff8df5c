"""The routes that people's views are made from."""

import workstead
from helpers import eventually, folder_of
from server.talking import code_of, run
from workstead._server.routes import timeline


def test_pages_meet_exactly_and_news_comes_once(server, at):
    for number in range(7):
        server.http.put(f"{at}/files/{number}", content=b"x")
    pages = [server.http.get(f"{at}/timeline?limit=3").json()]
    while pages[-1]["next"]:
        pages.append(server.http.get(f"{at}/timeline", params={"limit": 3, "before": pages[-1]["next"]}).json())
    assert ["".join(step["target"][-1] for step in page["items"]) for page in pages] == ["654", "321", "0"]
    id = run(server, at, "echo hi").json()["id"]
    news = server.http.get(f"{at}/timeline", params={"after": pages[0]["head"]}).json()
    assert [(step["id"], step["changed"], step["backend"]) for step in news["items"]] == [(id, False, "shell")]
    assert server.http.get(f"{at}/timeline", params={"after": news["head"]}).json()["items"] == []
    assert code_of(server.http.get(f"{at}/timeline/none")) == (404, "not_found")


def test_a_checkpointed_run_is_one_step_with_all_its_changes(server, at):
    body = {"source": "echo 1 > early; touch /tmp/ready; read -r _", "backend": "container", "open_stdin": True}
    id = server.http.post(f"{at}/runs?wait=0", json=body).json()["id"]
    eventually(lambda: server.http.get(f"{at}/files//tmp/ready").is_success)
    server.http.post(f"{at}/history/checkpoint").raise_for_status()
    page = server.http.get(f"{at}/timeline").json()
    assert (page["state"], [step["id"] for step in page["running"]], page["items"]) == ("working", [id], [])
    server.http.post(f"{at}/runs/{id}/stdin", content=b"\n")
    server.http.get(f"{at}/runs/{id}?wait=60")
    page = server.http.get(f"{at}/timeline").json()
    assert (page["running"], [(step["id"], step["changed"]) for step in page["items"]]) == ([], [(id, True)])
    assert [each["path"] for each in server.http.get(f"{at}/timeline/{id}/diff").json()["items"]] == [
        "/workspace/early"
    ]


def test_a_diff_shows_nothing_of_a_hidden_file(server, at):
    id = run(server, at, "echo classified > secret; echo plain > open").json()["id"]
    server.http.post(f"{at}/policy/set", json={"hidden": ["secret"]}).raise_for_status()
    for query in ("", "?start=1&limit=1"):
        assert "classified" not in server.http.get(f"{at}/timeline/{id}/diff{query}").text
    page = server.http.get(f"{at}/timeline/{id}/diff").json()
    assert (page["total"], [each["path"] for each in page["items"]]) == (1, ["/workspace/open"])
    assert "+plain" in page["items"][0]["diff"]


def test_a_large_steps_changes_are_found_once_for_all_its_pages(ws, monkeypatch):
    records = ws._ledger.store.steps.with_id(ws.run("touch $(seq 150) secret").id)
    asked, deltas_of = [], ws._ledger.store.deltas_of
    monkeypatch.setattr(ws._ledger.store, "deltas_of", lambda records: asked.append(1) or deltas_of(records))
    assert ([len(timeline._changes(ws, records)) for _ in range(3)], len(asked)) == ([151] * 3, 1)
    ws.policy.set(hidden=["secret"])
    assert len(timeline._changes(ws, records)) == 150


def test_a_run_of_another_process_makes_it_working(server, project):
    with workstead.open(name := f"{project}/local", home=server.home) as ws:
        ws.runtime.exec("read -r _", stdin=workstead.PIPE)
        eventually(lambda: server.http.get(f"/v1/workspaces/{name}/timeline").json()["state"] == "working")
        [listed] = server.http.get("/v1/workspaces", params={"project": project, "details": True}).json()["items"]
        assert listed["state"] == "working"


def test_the_audits_filters_agree_both_ways(server, at):
    id = run(server, at, "echo 1 > alert; echo 1 > .env; cat .env alert missing").json()["id"]
    for wanted in ({"op": "alert"}, {"op": "read", "outcome": "ok"}, {"run": id}):
        forwards, backwards = (server.http.get(f"{at}/audit{way}", params=wanted).json() for way in ("", "/newest"))
        assert backwards["items"][::-1] == forwards["items"] != []


def test_watching_wakes_nothing_and_restarts_no_ttl(server, project):
    with workstead.open(name := f"{project}/asleep", home=server.home) as ws:
        ws.fs.write_text("a", "123")
        at = ws.history.steps()[0].at
    opened = (lock := folder_of(server.home, name) / "open.lock").stat().st_mtime_ns
    assert server.http.get(f"/v1/workspaces/{name}/timeline").json()["state"] == "hibernated"
    [listed] = server.http.get("/v1/workspaces", params={"project": project, "details": True}).json()["items"]
    assert (listed["state"], listed["last_used"], listed["usage"]["stored_bytes"]) == ("hibernated", at, 3)
    assert lock.stat().st_mtime_ns == opened
    assert code_of(server.http.get("/v1/workspaces?details=true&limit=201")) == (400, "invalid_argument")


def test_the_audit_pages_backwards_through_lines_with_many_records(server, at):
    for _ in range(3):
        run(server, at, f"rm -rf d; mkdir d; cd d; touch $(seq -f {'x' * 200}%g 200)", backend="container")
    seen, before = [], {}
    while True:
        page = server.http.get(f"{at}/audit/newest", params={"limit": 77} | before).json()
        seen += (record["seq"] for record in page["items"])
        if not (before := page["next"] and {"before": page["next"]}):
            break
    assert len(seen) > 600
    assert seen == list(range(len(seen), 0, -1))
