import json
from contextlib import ExitStack

from helpers import eventually
from server.talking import code_of, half_sent, run, start
from serving import bearer
from workstead._server.json_bound import JsonBound
from workstead.backends._pool import MOST_WORKERS

A, B = "/v1/workspaces/a/w", "/v1/workspaces/b/w"


def with_two_tenants(server):
    for at in (A, B):
        server.http.put(at).raise_for_status()
    return server


def test_a_large_body_is_refused_before_it_is_sent(serve):
    server = with_two_tenants(serve("--max-body", "1K", "--max-upload", "2M"))
    for method, path in (("POST", "runs"), ("PUT", "files/a")):
        with half_sent(server, method, f"{A}/{path}", "Content-Length: 3000000") as connection:
            assert connection.recv(12) == b"HTTP/1.1 413"
    json = {"Content-Type": "application/json"}
    assert code_of(server.http.post(f"{A}/runs", content=iter([b" " * 2000]), headers=json)) == (413, "too_large")
    assert code_of(server.http.put(f"{A}/files/a", content=iter([b"x" * 1_100_000] * 2))) == (413, "too_large")
    assert server.http.post(f"{A}/fs/listdir").json() == []
    assert server.http.put(f"{A}/files/a", content=b"x" * 2000).is_success


def test_one_tokens_rate_is_not_anothers(serve):
    server = with_two_tenants(serve("--rate", 1))
    eager, calm = (bearer(server.new_token(project=name)) for name in "ab")
    refusal = next(each for each in (server.http.get(A, headers=eager) for _ in range(200)) if each.is_error)
    assert code_of(refusal) == (429, "rate_limited") and refusal.headers["retry-after"] == "1"
    assert server.http.get(B, headers=calm).is_success and server.http.get(A).is_success
    eventually(lambda: server.http.get(A, headers=eager).is_success)


def test_a_projects_requests_in_progress_are_bounded_in_number_and_in_bytes(serve):
    server = with_two_tenants(serve("--project-requests", 3, "--project-bodies", "1M"))
    secret, calm, large = server.new_token(project="a"), bearer(server.new_token(project="b")), bytes(600_000)

    def put(at, headers, content):
        return server.http.put(f"{at}/files/f", content=content, headers=headers).status_code

    assert put(A, bearer(secret), large * 5) == 204
    with ExitStack() as held:
        headers = "Content-Length: 600000", "Expect: 100-continue"
        begun = held.enter_context(half_sent(server, "POST", f"{A}/runs", *headers, token=secret))
        assert begun.recv(12) == b"HTTP/1.1 100"  # so it has been admitted, and its body is awaited
        assert put(A, bearer(secret), iter([large])) == 429
        assert (put(A, bearer(secret), b"small"), put(B, calm, large)) == (204, 204)
        for _ in range(2):
            held.enter_context(server.http.stream("GET", f"{A}/audit/events", headers=bearer(secret)))
        assert code_of(server.http.get(A, headers=bearer(secret))) == (429, "rate_limited")
        assert server.http.get(A).is_success and server.http.get(B, headers=calm).is_success
    eventually(lambda: put(A, bearer(secret), large) == 204)


def test_json_of_too_many_values_is_refused_before_it_is_parsed(server, at):
    many = {"source": "1", "backend": "javascript", "args": [[]] * 60_000}
    for path, body in (("runs", many), ("mcp", many), ("tools/exec", json.dumps(many))):
        assert code_of(server.http.post(f"{at}/{path}", json=body)) == (413, "too_large")
    text = '\\",[{' * 200_000
    assert run(server, at, "wc -c", stdin=text).json()["stdout"] == "1000000\n"
    counting = start(server, at, "wc -c", open_stdin=True)
    server.http.post(f"{counting}/stdin?close=true", content=b"," * 200_000)
    assert server.http.get(f"{counting}?wait=60").json()["stdout"] == "200000\n"


def test_values_are_counted_alike_wherever_the_pieces_end():
    text = json.dumps({'a\\"': ["\\", ',"[', {}, "\\\\,"], "b": 1}).encode()
    for size in range(1, len(text)):
        bound = JsonBound()
        for at in range(0, len(text), size):
            bound.feed(text[at : at + size])
        assert bound._values == 7


def test_an_answer_too_long_to_hold_is_refused(server, at):
    server.http.put(f"{at}/files/a", content=b"x\n" * 100_001)
    assert code_of(server.http.post(f"{at}/fs/grep", json={"pattern": "x"})) == (413, "too_large")
    assert len(server.http.post(f"{at}/fs/grep", json={"pattern": "x", "limit": 3}).json()) == 3


def test_runs_and_containers_are_limited_in_each_project_and_in_all(serve):
    server = with_two_tenants(serve("--project-runs", 2, "--max-runs", 3, "--project-containers", 1))
    server.http.put(f"{A}2")
    first = start(server, A, "sleep 100")
    eventually(lambda: server.http.get(f"{A}/usage").json()["container_seconds"])
    key = {"Idempotency-Key": "k"}
    assert code_of(run(server, f"{A}2", "python3 -V", key)) == (429, "too_many_containers")
    assert run(server, f"{A}2", "ls").json()["exit_code"] == 0
    second = start(server, A, "sleep 100")
    assert code_of(run(server, A, "ls")) == (429, "too_many_runs")
    assert "limit of 2 runs" in server.http.post(f"{A}/tools/exec", json={"command": "ls"}).json()["text"]
    assert run(server, B, "python3 -V").json()["exit_code"] == 0
    start(server, B, "sleep 100")
    assert "The server is at its limit" in run(server, B, "ls").text
    for path in (first, second):
        server.http.post(f"{path}/kill")
    assert eventually(lambda: run(server, f"{A}2", "python3 -V", key).json().get("status")) == "completed"


def test_a_tenant_that_holds_all_it_can_starves_no_other(server, project, at):
    other = f"/v1/workspaces/{project}-calm/w"
    server.http.put(other)
    hogs = [start(server, at, "sleep 100", backend="shell") for _ in range(MOST_WORKERS + 2)]
    deaf = start(server, at, "sleep 100", open_stdin=True)
    server.http.post(f"{deaf}/stdin", content=b"x" * (20 << 20))
    server.http.post(f"{deaf}/stdin", content=b"x" * (20 << 20))
    stuck = [half_sent(server, "POST", f"{deaf}/stdin", "Content-Length: 1", body=b"x") for _ in range(40)]
    try:
        assert server.http.put(f"{other}/files/a", content=b"x\n").is_success
        assert run(server, other, "grep x a", timeout=30).json()["stdout"] == "x\n"
        assert server.http.put(f"{at}/files/a", content=b"nor itself").is_success
    finally:
        for path in (deaf, *hogs):
            assert server.http.post(f"{path}/kill").is_success
        for connection in stuck:
            connection.close()
