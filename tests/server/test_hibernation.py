import os
import signal
from concurrent.futures import ThreadPoolExecutor

import workstead
from helpers import cli, descendants, eventually
from server.talking import code_of, half_sent, run, start, states
from workstead._egress import grants
from workstead.backends import Shell


def at(name):
    return f"/v1/workspaces/p/{name}"


def open_databases(server):
    folder = f"/proc/{server.process.pid}/fd"
    targets = [os.path.realpath(f"{folder}/{fd}") for fd in os.listdir(folder)]
    return {target.split("/")[-2] for target in targets if target.endswith("/workspace.db")}


def test_the_cache_is_bounded_and_waking_is_invisible(serve):
    server = serve("--max-open", 2)

    def work(name):
        server.http.put(at(name)).raise_for_status()
        server.http.put(f"{at(name)}/files//tmp/scratch", content=name)
        for _ in range(8):
            assert run(server, at(name), "echo x >> f").json()["exit_code"] == 0
        return [server.http.get(f"{at(name)}/files/{path}").text for path in ("f", "/tmp/scratch")]

    server.http.put(at("secret"))
    server.http.post(f"{at('secret')}/secrets/grant", json={"name": "KEY", "value": "v", "hosts": ["example.com"]})
    with ThreadPoolExecutor(6) as threads:
        assert list(threads.map(work, "abcdef")) == [["x\n" * 8, name] for name in "abcdef"]
    eventually(lambda: len(open_databases(server) - {"secret"}) == 2 == len(open_databases(server)))
    assert server.http.post(f"{at('secret')}/secrets/list").json()[0]["state"] == "active"
    assert server.http.post(f"{at('a')}/audit/verify").json()["problems"] == []


def test_what_is_at_work_is_never_put_to_sleep(serve):
    server = serve("--max-open", 1, "--hibernate-after", 0)
    for name in ("job", "daemon", "kernel", "idle"):
        server.http.put(at(name))
    job = start(server, at("job"), "read x; echo $x", open_stdin=True)
    run(server, at("daemon"), "sleep 100 &")
    run(server, at("kernel"), "kept = 42", backend="kernel")
    server.http.get(at("idle"))
    eventually(lambda: states(server, "p")["idle"] == "hibernated")
    assert states(server, "p") == dict.fromkeys(("job", "daemon", "kernel"), "working") | {"idle": "hibernated"}
    assert run(server, at("kernel"), "kept", backend="kernel").json()["value"] == 42
    assert run(server, at("daemon"), "pgrep sleep").json()["exit_code"] == 0
    server.http.post(f"{job}/stdin", content=b"late\n")
    eventually(lambda: "job" not in open_databases(server))
    assert server.http.get(job).json()["stdout"] == "late\n"


def test_new_backends_apply_to_every_caller_and_end_no_run(server, project, at):
    agent = {"Authorization": f"Bearer {server.new_token(project=project)}"}
    job = start(server, at, "read x; echo $x", agent, open_stdin=True)
    server.http.put(at, json={"backends": [{"kind": "shell", "read_only": True}]}).raise_for_status()
    assert run(server, at, "true", agent, backend="container").status_code == 404
    assert run(server, at, "touch f", agent).json()["exit_code"] == 1
    server.http.post(f"{job}/stdin", content=b"still\n")
    assert server.http.get(f"{job}?wait=60").json()["stdout"] == "still\n"


def test_settings_changed_on_the_servers_machine_apply_at_once(server, project, at, tmp_path):
    (tmp_path / "a").write_text("mounted")
    assert run(server, at, "touch f").json()["exit_code"] == 0
    workstead.open(f"{project}/w", home=server.home, backends=[Shell(read_only=True)]).close()
    assert run(server, at, "touch g").json()["exit_code"] == 1
    workstead.open(f"{project}/w", home=server.home, mounts={"data": tmp_path}).close()
    assert run(server, at, "cat data/a").json()["stdout"] == "mounted"


def test_a_workspace_with_no_secret_leaves_nothing_in_memory(ws):
    ws.egress.set(allow=["example.com"])
    assert ws.secrets.list() == [] and ws.run("curl http://example.org/", backend="shell").exit_code != 0
    assert ws._ledger.store.database.path not in grants._held


def test_deleting_waits_for_runs_unless_forced(server, at):
    job = start(server, at, "sleep 100")
    assert code_of(server.http.delete(at)) == (409, "busy")
    assert server.http.delete(f"{at}?force=true").status_code == 204
    assert code_of(server.http.get(at)) == code_of(server.http.get(job)) == (404, "not_found")


def test_those_who_only_look_do_not_keep_it_from_being_deleted(server, at):
    with ThreadPoolExecutor(3) as threads:
        looks = [threads.submit(server.http.get, f"{at}/usage") for _ in range(150)]
        deletions = {server.http.put(at).is_success and server.http.delete(at).status_code for _ in range(10)}
    assert deletions == {204} and {each.result().status_code for each in looks} <= {200, 404}


def test_a_request_that_shutdown_cuts_short_is_told_so(serve):
    server = serve()
    server.http.put(at("w"))
    with half_sent(server, "PUT", f"{at('w')}/files/a", "Content-Length: 9", body=b"some") as upload:
        eventually(lambda: "workstead_requests_in_progress 2" in server.http.get("/metrics").text)
        server.process.terminate()
        assert b"The server shut down during this request" in upload.makefile("rb").read()
    assert server.process.wait(60) == 0
    with workstead.open("p/w") as ws:
        assert ws.fs.listdir() == []


def test_shutdown_lets_runs_end_and_cancels_the_late(serve, home):
    server = serve("--drain", 100)
    server.http.put(at("w"))
    run(server, at("w"), "(sleep 0.2; echo saved > background; touch /tmp/written; sleep 100) &")
    quick, slow = start(server, at("w"), "read x; echo $x > f", open_stdin=True), start(server, at("w"), "sleep 100")
    server.process.terminate()
    eventually(lambda: server.http.get("/healthz").status_code == 503)
    assert code_of(run(server, at("w"), "ls")) == (503, "shutting_down")
    server.http.post(f"{quick}/stdin", content=b"in time\n")
    assert server.http.get(f"{quick}?wait=60").json()["status"] == "completed"
    eventually(lambda: server.http.get(f"{at('w')}/files//tmp/written").is_success)
    processes = descendants(server.process.pid)
    with server.http.stream("GET", f"{slow}/events") as events:
        server.process.send_signal(signal.SIGINT)  # a second signal does not wait
        assert b'"status":"cancelled"' in events.read()
    assert server.process.wait(60) == 0
    eventually(lambda: not any(os.path.exists(f"/proc/{pid}/exe") for pid in processes))
    with workstead.open("p/w") as ws:
        assert (ws.fs.read_text("f"), ws.fs.read_text("background")) == ("in time\n", "saved\n")


def test_the_server_can_put_every_container_under_gvisor(serve):
    server = serve("--isolation", "gvisor")
    server.http.put(at("w"), json={"backends": [{"kind": "container", "isolation": "namespaces"}]})
    result = run(server, at("w"), "uname -r").json()
    assert result["exit_code"] == 0 and result["stdout"].strip() != os.uname().release


def test_it_says_why_it_cannot_start(server, monkeypatch):
    assert b"in use" in cli("serve", "--port", server.url.rpartition(":")[2]).stderr
    assert b"positive" in cli("serve", "--max-open", 0).stderr
    monkeypatch.setenv("WORKSTEAD_TOKEN", "short")
    assert b"guessed" in cli("serve", "--port", 0, "--url", "https://example.com").stderr
