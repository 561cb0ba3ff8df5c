import time

import pytest

import workstead
from workstead._audit.alerts import is_credential


def alerts(ws):
    return [(alert.target, alert.detail) for alert in ws.audit.alerts()]


CREDENTIALS = """.env app/.env.local .env.production.local .envrc prod.env .ssh/id_rsa keys/id_ed25519
    .ssh/deploy .netrc
    .aws/credentials .npmrc .pypirc .git-credentials .pgpass .docker/config.json .kube/config .config/gh/hosts.yml
    .cargo/credentials.toml tls/server.key privkey.pem cert.p12 secrets.yaml .config/gcloud/credentials.json"""
HARMLESS = """.env.example .env.local.sample .env.template example.env.dist .ssh/id_rsa.pub .ssh/known_hosts .ssh/config
    .env/lib/site.py .venv environment.py src/env.ts docs/credentials.md cacert.pem keys.py config.json .aws/config"""


@pytest.mark.parametrize("path", CREDENTIALS.split() + HARMLESS.split())
def test_which_files_hold_credentials(ws, recorder, path):
    recorder.note("read", f"/workspace/{path}")
    assert is_credential(f"/home/agent/{path}") == bool(alerts(ws)) == (path in CREDENTIALS.split())


def test_reading_one_alerts_once_and_writing_does_not(ws):
    ws.fs.write_text(".env", "TOKEN=abc\n")
    assert alerts(ws) == []
    run = ws.run("cat .env", backend="shell")
    ws.tools.call("read", {"path": ".env"})
    assert alerts(ws) == [("/workspace/.env", "A credential file was read.")]
    assert ws.audit.alerts()[0].run == run.id


def test_a_denied_attempt_alerts(ws, recorder):
    recorder.record("read", b"/home/agent/.netrc", "denied")
    recorder.record("request", "example.key:443", "denied")
    assert alerts(ws) == [("/home/agent/.netrc", "Access to a credential file was denied.")]


def test_a_container_run_alerts_by_its_source(ws):
    ws.run("echo process.env.HOME process.env item.key; cat .env.example", backend="container")
    assert alerts(ws) == []
    ws.run("""cat ~/.aws/credentials; echo "open('.env')" """, backend="container")
    assert [target for target, _ in alerts(ws)] == [".aws/credentials", ".env"]


def test_a_burst_of_denials_adds_up_across_openings_and_alerts_once_a_minute(monkeypatch):
    def deny(count):
        with workstead.open("acme/test") as ws:
            for _ in range(count):
                ws._ledger.recorder.record("request", "example.com:443", "denied")
            return len(ws.audit.alerts())

    assert [deny(3), deny(6), deny(1), deny(50)] == [0, 0, 1, 1]
    now = time.time
    monkeypatch.setattr(time, "time", lambda: now() + 61)
    assert [deny(9), deny(1)] == [1, 2]


def test_many_credential_files_do_not_flood(ws, recorder):
    for number in range(500):
        recorder.note("read", f"/workspace/{number}/.env")
    assert len(alerts(ws)) == 20 and "raise no alert" in alerts(ws)[-1][1]
