import time

import pytest

import workstead
from helpers import cli, eventually
from workstead._audit import recorder as recording
from workstead._store.outbox import Counters


def test_usage_is_durable_and_summed_over_processes():
    began = time.time()
    with workstead.open("acme/test") as ws:
        ws.run("echo abc > a", backend="shell")
        ws.run("sleep 0.3", backend="container")
        while_live = ws.usage().container_seconds
    cli("exec", "acme/test", "echo de > b")
    with workstead.open("acme/test") as ws:
        used = ws.usage()
    assert (used.runs, used.stored_bytes, used.egress_bytes) == ({"container": 1, "shell": 2}, 7, 0)
    assert 0.3 <= while_live <= used.container_seconds < used.lifetime_seconds <= time.time() - began
    assert used.cpu_seconds > 0
    assert f"{used.container_seconds / used.lifetime_seconds:.1%} of the lifetime" in str(used)


def test_a_live_meter_is_saved_now_and_then_unasked(recorder, monkeypatch):
    monkeypatch.setattr(recording, "METER_SECONDS", 0.01)
    recorder.drain()
    recorder.meters.add(lambda: recorder.count("container_seconds", 1))
    eventually(lambda: Counters(recorder.store.database).all().get("container_seconds", 0) >= 3)


def test_a_live_meter_goes_on_when_a_denial_saves_its_reading_first(recorder, monkeypatch):
    def meter():
        recorder.count("container_seconds", 1)
        recorder.record("request", "example.com:443", "denied")

    monkeypatch.setattr(recording, "METER_SECONDS", 0.01)
    recorder.drain()
    recorder.meters.add(meter)
    eventually(lambda: Counters(recorder.store.database).all().get("container_seconds", 0) >= 3)


def test_health(ws, recorder):
    assert (ws.health().paths_resolved, ws.health().denials) == (None, 0)
    ws.fs.write_text("a", "")
    ws.fs.read_text("a"), ws.fs.read_text("a")
    assert ws.tools.call("read", {"path": "missing"}).is_error
    recorder.record("request", "example.com:443", "denied")
    health = ws.health()
    assert (health.paths_named, health.paths_resolved, health.denials) == (4, 0.75, 1)
    assert (health.storage.count, health.find.count, health.attach.count) == (1, 1, 1)
    assert "75.0% of 4" in str(health)


def test_percentiles_are_within_a_twentieth(ws, recorder):
    for milliseconds in range(1, 1001):
        recorder.time("storage", milliseconds / 1000)
    storage = ws.health().storage
    assert (storage.p50, storage.p95, storage.p99) == pytest.approx((0.5, 0.95, 0.99), rel=0.05)


def test_looking_from_outside_moves_no_figure_and_keeps_no_ttl_alive():
    home = workstead.Home()
    with workstead.open("acme/test", ttl=0.3) as ws:
        ws.fs.write_text("a", "")
    before = home.health("acme/test")
    time.sleep(0.4)
    assert home.usage("acme/test").runs == {} and home.audit("acme/test").verify()
    assert home.health("acme/test") == before
    assert home.gc().workspaces_deleted == ["acme/test"]
