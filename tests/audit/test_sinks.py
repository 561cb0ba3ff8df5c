import logging
import sys
import threading

import pytest
from opentelemetry.sdk.logs import LoggerProvider
from opentelemetry.sdk.logs.export import InMemoryLogRecordExporter, SimpleLogRecordProcessor

import workstead
from helpers import cli, eventually
from workstead import sinks
from workstead._audit import delivery


def test_a_sink_gets_every_record_since_opening_from_any_process(ws):
    ws.fs.write_text("before", "")
    ws.close()
    got = []
    with workstead.open("acme/test", audit_sinks=[got.append]) as ws:
        ws.fs.write_text(".env", "")
        eventually(lambda: got)
        eventually(lambda: not any(thread.name == "workstead-sink" for thread in threading.enumerate()))
        cli("cat", "acme/test", ".env")
    assert [record.op for record in got] == ["write", "read", "alert"]
    assert got == workstead.Home().audit("acme/test").records()[1:]


def test_a_sink_that_raises_or_waits_holds_up_neither_steps_nor_other_sinks(caplog):
    quick, slow, tried, release = [], [], [], threading.Event()

    def broken(record):
        tried.append(record)
        raise RuntimeError("no collector")

    with workstead.open("acme/test", audit_sinks=[broken, lambda r: slow.append(release.wait()), quick.append]) as ws:
        for number in range(5):
            ws.fs.write_text(str(number), "")
            ws.audit.records()
        eventually(lambda: len(quick) == 5)
        assert slow == []
        release.set()
    assert len(slow) == len(tried) == 5
    assert len(caplog.records) == 1 and "no collector" in caplog.text


def test_closing_gives_up_on_a_sink_that_never_returns(monkeypatch, caplog):
    monkeypatch.setattr(delivery, "PATIENCE_SECONDS", 0.1)
    release = threading.Event()
    with workstead.open("acme/test", audit_sinks=[lambda record: release.wait()]) as ws:
        ws.fs.write_text("a", "")
    release.set()
    assert "does not return" in caplog.text


def test_a_sink_may_close_its_workspace():
    closed = []
    ws = workstead.open("acme/test", audit_sinks=[lambda record: closed.append(ws.close())])
    ws.fs.write_text("a", "")
    eventually(lambda: closed)
    workstead.Home().delete("acme/test")


def test_a_sink_hears_that_the_log_was_cut(log):
    got = []
    with workstead.open("acme/test", audit_sinks=[got.append]) as ws:
        ws.fs.write_text("a", "")
        eventually(lambda: got)
        log.write_bytes(b"")
        ws.fs.write_text("b", "")
    assert [(record.seq, record.op) for record in got] == [(1, "write"), (2, "alert"), (3, "write")]


def use(sink):
    with workstead.open("acme/test", actor="agent-7", audit_sinks=[sink]) as ws:
        ws.fs.write_bytes(b"a\n%s\xff", b"")
        ws._ledger.recorder.record("request", "example.com:443", "denied")
        return ws.audit.records()


def test_logging(caplog):
    caplog.set_level(logging.INFO, "workstead.audit")
    records = use(sinks.to_logging())
    assert [(each.levelname, each.audit) for each in caplog.records] == [("INFO", records[0]), ("WARNING", records[1])]
    assert caplog.messages[0] == "acme/test #1 write ok '/workspace/a\\n%s\\udcff' actor='agent-7'"


def test_opentelemetry():
    provider, exporter = LoggerProvider(shutdown_on_exit=False), InMemoryLogRecordExporter()
    provider.add_log_record_processor(SimpleLogRecordProcessor(exporter))
    records = use(sinks.to_opentelemetry(provider))
    written, denied = (each.log_record for each in exporter.get_finished_logs())
    assert (written.severity_text, written.attributes["workstead.target"]) == ("INFO", "/workspace/a\n%s\\udcff")
    assert (denied.severity_text, denied.event_name) == ("WARN", "workstead.audit")
    assert denied.timestamp == pytest.approx(records[1].at * 1e9, abs=2000)
    expected = {"seq": 2, "workspace": "acme/test", "actor": "agent-7", "op": "request", "outcome": "denied"}
    expected |= {"target": "example.com:443", "hash": records[1].hash}
    assert dict(denied.attributes) == {f"workstead.{key}": value for key, value in expected.items()}


def test_without_opentelemetry_the_error_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "opentelemetry.logs", None)
    with pytest.raises(workstead.UnavailableError, match=r"workstead\[otel\]"):
        sinks.to_opentelemetry()
