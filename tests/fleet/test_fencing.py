"""One owner, whatever stalls or fails."""

import resource
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import workstead
from fleet.nodes import id_of, kill, metric, owner_of, stop, until_healthy
from helpers import eventually
from serving import bearer

AT = "/v1/workspaces/acme/w"


def code_of(answer):
    return answer.json()["error"]["code"]


def test_an_owner_whose_clock_says_that_its_lease_holds_cannot_write(fleet):
    """Its lease is ended behind its back, as if its clock had stood still."""
    stale = fleet.start(lease=3600)
    (ws := stale.client.open("acme/w")).fs.write_text("f", "first")
    ws.audit.verify()  # so that it has nothing more to send, and does not find out that way
    id = id_of(stale)
    with fleet.bucket.failing(lambda request: request.node == stale.key and request.is_for_leases):
        fleet.bucket.client.delete_object(Bucket=fleet.bucket.name, Key=f"fleet/nodes/{id}")
        heir = fleet.start()
        heir.client.open("acme/w").fs.write_text("f", "second")
        assert code_of(stale.http.put(f"{AT}/files/f", content=b"stale")) == "owner_lost"
        assert metric(stale, "fenced_total") == 1
    assert stale.http.get(f"{AT}/files/f").text == "second"
    assert owner_of(stale, "acme/w") == (2, id_of(heir))


def test_a_commit_that_arrives_after_the_takeover_is_not_acknowledged(fleet):
    first, second = fleet.pair(lease=4)
    first.client.open("acme/w").audit.verify()
    is_held, may_go = threading.Event(), threading.Event()

    def cut_off(request, *_):
        if request.node == first.key and request.is_a_commit:
            is_held.set()
            may_go.wait(60)

    with ThreadPoolExecutor() as threads, fleet.bucket.meddling(cut_off):
        late = threads.submit(first.http.put, f"{AT}/files/f", content=b"late")
        assert is_held.wait(30)
        first.process.send_signal(signal.SIGSTOP)
        second.client.open("acme/w").fs.write_text("f", "second")
        may_go.set()
        first.process.send_signal(signal.SIGCONT)
        assert code_of(late.result()) in ("owner_lost", "bucket_unreachable")
    until_healthy(first)
    assert first.http.get(f"{AT}/files/f").text == "second"
    assert metric(second, "takeovers_total") == 1
    assert first.client.open("acme/w").audit.verify().problems == []


def test_a_node_that_is_cut_off_from_the_bucket_answers_no_read(fleet):
    first, second = fleet.pair(lease=4)
    first.client.open("acme/w").fs.write_text("f", "old")
    with fleet.bucket.failing(lambda request: request.node == first.key):
        eventually(lambda: first.http.get("/healthz").status_code == 503)
        second.client.open("acme/w").fs.write_text("f", "new")
        assert code_of(first.http.get(f"{AT}/files/f")) == "bucket_unreachable"
    until_healthy(first)
    assert first.http.get(f"{AT}/files/f").text == "new"


def test_an_outage_of_the_bucket_fails_writes_and_moves_nothing(fleet):
    first, second = fleet.pair(lease=4)
    ws, before = first.client.open("acme/w"), owner_of(first, "acme/w")
    run = ws.runtime.exec("read line; echo $line > by-run", stdin=workstead.PIPE, backend="container")
    with fleet.bucket.failing():
        with pytest.raises(workstead.UnavailableError, match="bucket cannot be reached"):
            ws.fs.write_text("failed", "")
        eventually(lambda: all(node.http.get("/healthz").status_code == 503 for node in (first, second)))
        with pytest.raises(workstead.UnavailableError, match="bucket cannot be reached"):
            ws.run("touch never")
    until_healthy(first)
    until_healthy(second)
    run.write("on\n")
    assert run.result().status == "completed"
    assert (ws.fs.listdir("."), owner_of(second, "acme/w")) == (["by-run"], before)


@pytest.mark.parametrize("size", [10, 100_000])
def test_a_commit_whose_answer_is_lost(fleet, size):
    node = fleet.start()
    ws, lost = node.client.open("acme/w"), []

    def lose_one(request, _, carry_out):
        if request.is_a_commit and not lost:
            lost.append(carry_out())
            return 500
        return None

    ws.audit.verify()
    with fleet.bucket.meddling(lose_one):
        ws.fs.write_bytes("confirmed", bytes(range(256)) * size)
    ws.audit.verify()
    assert lost
    with lose_the_next_commits_answer(fleet), pytest.raises(workstead.UnavailableError, match="may or may not"):
        ws.fs.write_bytes("in-doubt", bytes(range(255)) * size)
    assert ws.fs.listdir(".") == ["confirmed"]
    ws.fs.write_text("later", "")
    stop(node)
    heir = fleet.start()
    assert heir.client.open("acme/w").fs.listdir(".") == ["confirmed", "later"]
    assert heir.client.fsck("acme/w") == []


@pytest.mark.parametrize("backend", ["shell", "container"])
def test_a_run_that_cannot_be_confirmed_is_lost_and_runs_once(fleet, backend):
    node = fleet.start()
    ws, key = node.client.open("acme/w"), {"Idempotency-Key": "k"}
    body = {"source": "echo once >> /tmp/count; cat > f", "backend": backend, "open_stdin": True}
    id = node.http.post(f"{AT}/runs?wait=0", json=body, headers=key).json()["id"]
    with fleet.bucket.failing(lambda request: request.is_a_commit):
        node.http.post(f"{AT}/runs/{id}/stdin?close=true", content=b"text").raise_for_status()
        result = node.http.get(f"{AT}/runs/{id}?wait=60").json()
        assert result["status"] == "lost" and "did not confirm" in result["stderr"]
        assert code_of(node.http.post(f"{AT}/runs", json={"source": "touch /tmp/never"})) == "bucket_unreachable"
    assert node.http.post(f"{AT}/runs?wait=0", json=body, headers=key).json()["status"] == "lost"
    eventually(lambda: [step.status for step in ws.history.steps()] == ["lost"])
    assert ws.run("ls . /tmp; cat /tmp/count", backend=backend).stdout.split() == [".:", "/tmp:", "count", "once"]


def test_the_timeouts_say_which_ran_out(fleet):
    first, second = fleet.pair("--find-timeout", 2, "--attach-timeout", 0.5, "--drain", 30)
    first.client.open("acme/w").fs.write_bytes("f", bytes(range(256)) * 100)
    first.process.send_signal(signal.SIGSTOP)
    assert code_of(answer := second.http.get(AT)) == "find_timeout" and answer.status_code == 504
    first.process.send_signal(signal.SIGCONT)
    stop(first)
    may_go = threading.Event()
    with fleet.bucket.meddling(lambda request, *_: request.key.startswith("parts/") and not may_go.wait(30) and None):
        assert code_of(second.http.get(AT)) == "attach_timeout"
        may_go.set()
    eventually(lambda: second.http.get(AT).status_code == 200)
    assert metric(second, "fleet_attach_seconds_count") == 1
    assert metric(second, "fleet_find_seconds_sum") >= 2


def test_a_caller_who_is_waiting_when_the_owner_dies_hears_that_the_run_is_lost(fleet):
    first, second = fleet.pair(lease=4)
    first.client.open("acme/w")
    run = second.client.open("acme/w").runtime.exec("echo begun; sleep 600", backend="container")
    assert next(iter(run)).data == b"begun\n"
    with ThreadPoolExecutor() as threads:
        waiting = threads.submit(run.result)
        kill(first)
        assert waiting.result().status == "lost"


def lose_the_next_commits_answer(fleet):
    """It arrives, and then the bucket is gone."""
    lost = []

    def meddle(request, _, carry_out):
        if request.is_a_commit and not lost:
            lost.append(carry_out())
        return 503 if lost and not request.is_for_leases else None

    return fleet.bucket.meddling(meddle)


@pytest.mark.parametrize("route", [("PUT", f"{AT}/files/doubtful"), ("DELETE", AT)])
def test_what_is_seen_after_a_doubtful_change_is_what_lasts(fleet, route):
    node = fleet.start(lease=4)
    node.client.open("acme/w").audit.verify()
    with lose_the_next_commits_answer(fleet):
        assert code_of(node.http.request(*route)) == "bucket_unreachable"
        assert code_of(node.http.get(f"{AT}/timeline")) == "bucket_unreachable"
    assert node.http.get(f"{AT}/timeline").json()["head"] == 0
    kill(node)
    assert fleet.start().http.get(f"{AT}/timeline").json()["head"] == 0


def test_a_node_outlasts_a_bucket_that_fails_as_it_joins(fleet):
    failures = iter(range(7))  # more than one request's repeats
    with fleet.bucket.failing(lambda request: request.is_for_leases and next(failures, None) is not None):
        assert fleet.start().client.open("acme/w").fs.listdir() == []
    assert next(failures, None) is None


def test_a_run_does_not_start_unless_its_start_can_be_stored(fleet):
    node = fleet.start()
    (ws := node.client.open("acme/w")).run("true", backend="container")
    limits = resource.prlimit(node.process.pid, resource.RLIMIT_FSIZE, (4096, resource.RLIM_INFINITY))
    try:
        answer = node.http.post(f"{AT}/runs", json={"source": "touch /tmp/ran", "backend": "container"})
    finally:
        resource.prlimit(node.process.pid, resource.RLIMIT_FSIZE, limits)
    assert code_of(answer) == "file_error" and not ws.fs.exists("/tmp/ran")
    node.log.write_text("")  # of that 500


def test_a_revocation_that_fails_leaves_the_token_listed_or_dead(fleet):
    node = fleet.start()
    token = node.client.tokens.create()
    for failing, status in (("PUT", 200), ("POST", 401)):
        assert token.id in [each.id for each in node.client.tokens.list()]
        with fleet.bucket.failing(lambda request: request.method == failing and "tokens/" in request.key):  # noqa: B023
            assert code_of(node.http.delete(f"/v1/tokens/{token.id}")) == "bucket_unreachable"
        assert node.http.get("/v1/token", headers=bearer(token.secret)).status_code == status
