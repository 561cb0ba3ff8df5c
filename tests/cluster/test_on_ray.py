"""One real cluster, taken through a fleet's life. The tests share it, since it is slow to start."""

import copy
import json
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from cluster import bucket
from cluster.faults import KINDS
from cluster.machines import ACTOR, FLAGS, KEEPER, PATIENCE, PORT, RAY_TOKEN, SERVER, TOKEN, three_nodes
from cluster.soak import soak
from helpers import descendants, eventually

pytestmark = pytest.mark.timeout(900)
W = "/v1/workspaces/acme"
HEADINGS = ["NODE", "ADDRESS", "STATE", "URL", "WORKSPACES", "RESTARTS"]


@pytest.fixture(scope="module")
def cluster(request):
    before = request.session.testsfailed
    with three_nodes(keep=lambda: request.session.testsfailed > before) as made:
        yield made


@pytest.fixture
def fleet(cluster):
    if not all(machine.processes(SERVER) for machine in cluster.machines):
        cluster.up()
    return cluster


def servers(cluster):
    return [machine.processes(SERVER) for machine in cluster.machines]


def is_told_to_end(pid):
    pending = Path(f"/proc/{pid}/status").read_text().partition("ShdPnd:")[2].split()[0]
    return int(pending, 16) >> (signal.SIGTERM - 1) & 1


def test_it_says_when_there_is_no_fleet_or_ray_refuses_the_token(cluster):
    assert "No fleet is up" in cluster.fleet("status", code=1).stderr
    assert "RAY_AUTH_MODE" in cluster.fleet("status", code=1, RAY_AUTH_TOKEN="wrong").stderr


def test_up_says_why_nodes_did_not_start_and_the_remedy_starts_them(cluster):
    refused = cluster.fleet("up", "--bucket", "s3://missing/main", "--json", code=1)
    assert [node["state"] for node in json.loads(refused.stdout)] == ["failed"] * 3
    reasons = [line for line in refused.stderr.splitlines() if "did not start" in line]
    assert len(reasons) == 3 and all("missing" in reason for reason in reasons), refused.stderr

    headings, *rows = map(str.split, cluster.up().stdout.splitlines())
    assert headings == HEADINGS
    assert [row[2:4] for row in rows] == [["serving", f"http://{each.address}:{PORT}"] for each in cluster.machines]
    assert len({cluster.id_of(machine) for machine in cluster.machines}) == 3
    pids = [pid for words in (ACTOR, SERVER, "raylet/raylet") for pid in cluster.head.processes(words)]
    assert len({Path(f"/proc/{pid}/oom_score_adj").read_text() for pid in pids}) == 1


def test_up_again_restarts_nothing_and_a_wrong_change_stops_at_one_node(fleet):
    before = servers(fleet)
    fleet.fleet("up", *FLAGS)
    assert "workstead fleet down" in fleet.fleet("up", "--bucket", "s3://fleet/other", code=1).stderr
    assert servers(fleet) == before

    assert "--max-open takes a positive number" in fleet.fleet("up", *FLAGS, "--max-open", 0, code=1).stderr
    assert fleet.id_of(fleet.head)
    assert servers(fleet)[1:] == before[1:]


def test_a_drained_node_hands_over_and_stays_out_until_it_is_named(fleet):
    machine = fleet.machines[1]
    first = fleet.insist(machine, "PUT", f"{W}/moving").owner
    fleet.insist(machine, "PUT", f"{W}/moving/files/note", b"kept")
    assert first[1] not in [fleet.id_of(other) for other in fleet.machines if other is not machine]
    assert "There is no node nowhere" in fleet.fleet("drain", "nowhere", code=1).stderr

    [drained] = json.loads(fleet.fleet("drain", machine.address, "--json").stdout)
    answer = fleet.insist(fleet.head, "GET", f"{W}/moving/files/note")
    assert answer.body == b"kept" and answer.owner[0] > first[0]
    assert machine.send(ACTOR)
    states = [node["state"] for node in json.loads(fleet.fleet("up", "--json").stdout)]
    assert states == ["serving", "drained", "serving"]
    assert machine.processes(SERVER) == []

    fleet.fleet("up", drained["id"][:8])
    assert machine.processes(SERVER) and fleet.id_of(machine)


def test_a_change_reaches_one_node_at_a_time_and_undoes_no_drain(fleet):
    first, second, third = fleet.machines
    before = servers(fleet)
    fleet.insist(first, "PUT", f"{W}/rolling")
    fleet.insist(first, "PUT", f"{W}/rolling/files/note", b"kept")
    assert first.send(SERVER, signal.SIGSTOP)  # so that the change waits there
    with ThreadPoolExecutor() as threads:
        change = threads.submit(fleet.fleet, "up", *FLAGS, "--max-open", 99, "--json")
        try:
            eventually(lambda: change.done() or is_told_to_end(before[0][0]), PATIENCE)
            fleet.fleet("drain", third.address)
            assert second.processes(SERVER) == before[1]
        finally:
            first.send(SERVER, signal.SIGCONT)
    assert [node["state"] for node in json.loads(change.result().stdout)] == ["serving", "serving", "drained"]
    fleet.fleet("up", third.address)
    assert all(machine.processes("--max-open=99") for machine in fleet.machines)
    assert fleet.insist(third, "GET", f"{W}/rolling/files/note").body == b"kept"


def test_ray_restarts_a_server_that_dies_and_one_whose_actor_dies(fleet):
    before = fleet.status()
    victims = {fleet.machines[1]: SERVER, fleet.machines[2]: ACTOR}
    old = {machine: (fleet.id_of(machine), machine.processes(ACTOR)) for machine in victims}
    assert all(machine.send(words) for machine, words in victims.items())
    for machine, (node, actor) in old.items():
        eventually(lambda machine=machine, node=node: fleet.id_of(machine) != node, PATIENCE)
        assert machine.processes(ACTOR) != actor and len(machine.processes(SERVER)) == 1
    after = fleet.status()
    assert [new["restarts"] - old["restarts"] for old, new in zip(before, after, strict=True)] == [0, 1, 1]
    assert after[1]["reason"] == "It was killed by signal 9."


def test_secrets_are_in_no_log_and_no_command_line(fleet):
    files = [path for path in fleet.folder.rglob("*") if path.is_file() and not path.is_symlink()]
    assert {"gcs_server.out", "raylet.out", "0.log"} <= {path.name for path in files}
    texts = {path: path.read_bytes() for path in files if path.suffix in (".log", ".out", ".err", ".txt", ".json")}
    texts |= {pid: line.encode() for each in fleet.machines for pid, line in descendants(each.pid).items()}
    secrets = [TOKEN.encode(), bucket.SETTINGS["AWS_SECRET_ACCESS_KEY"].encode()]
    assert [where for where, text in texts.items() if any(secret in text for secret in secrets)] == []
    [server] = fleet.head.processes(SERVER)
    assert RAY_TOKEN.encode() not in Path(f"/proc/{server}/environ").read_bytes()


def test_writers_keep_going_through_every_kind_of_fault(fleet):
    breaches, figures = soak(fleet, len(KINDS), seed=0)
    assert breaches == []
    assert len(figures["Bucket requests failed"]) == 4 and len(figures["Acknowledged"]) == 4
    assert figures["Runs"]["lost"] and figures["Runs seen from outside"]["once"] >= figures["Runs"]["completed"] > 0


def test_a_node_that_joins_gets_a_server_and_new_load_even_on_a_shared_machine(fleet):
    assert fleet.head.send(KEEPER)
    fleet.start_ray(machine := fleet.machines[-1])
    new = fleet.id_of(machine, port=PORT + 10)
    assert new != fleet.id_of(machine)
    assert any(fleet.insist(fleet.head, "PUT", f"{W}/new-{number}").owner[1] == new for number in range(200))
    assert "more than one node" in fleet.fleet("drain", machine.address, code=1).stderr


def test_down_leaves_no_server_and_no_actor(fleet):
    fleet.fleet("down")
    assert not any(servers(fleet))
    eventually(lambda: not any(machine.processes(actor) for machine in fleet.machines for actor in (ACTOR, KEEPER)))
    assert "No fleet is up" in fleet.fleet("up", code=1).stderr


def test_up_may_come_before_any_node_with_a_cpu_and_a_dead_head_is_named(cluster):
    other = copy.copy(cluster)
    other.head, worker = cluster.network.add(), cluster.network.add()
    assert "none was found" in other.fleet("status", code=1).stderr
    other.start_ray(other.head, "--head", "--include-dashboard=false", "--num-cpus=0")
    assert "No Ray node offers a CPU" in other.fleet("up", *FLAGS).stderr
    other.start_ray(worker)
    assert other.id_of(worker) and not other.head.processes(SERVER)

    assert other.head.send("gcs/gcs_server")
    eventually(lambda: not other.head.processes("gcs/gcs_server"))
    assert f"Cannot reach Ray's head at {other.head.address}" in other.fleet("status", code=1).stderr
    for machine in (other.head, worker):
        cluster.network.unplug(machine)
