from helpers import eventually
from server.talking import code_of, half_sent, run, start
from serving import bearer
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
    finally:
        for path in (deaf, *hogs):
            assert server.http.post(f"{path}/kill").is_success
        for connection in stuck:
            connection.close()
