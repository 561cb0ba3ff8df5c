import json
import signal
import subprocess
import time

import pytest

import workstead
from helpers import PROGRAM, cli


def as_json(*arguments):
    done = cli(*arguments, "--json")
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_audit_lists_and_verifies_a_deleted_workspace(ws, log):
    assert as_json("audit", "acme/test") == []
    ws.fs.write_text("a\x1b[2J\n  2  forged", "")
    ws.fs.write_text(".env", "")
    ws.fs.read_text(".env")
    ws.close()
    workstead.Home().delete("acme/test")
    records = as_json("audit", "acme/test")
    assert [record["op"] for record in records] == ["write", "write", "read", "alert", "delete_workspace"]
    assert as_json("audit", "acme/test", "--alerts") == [records[3]]
    assert as_json("audit", "acme/test", "--op", "write", "-n", 1) == [records[1]]
    text = cli("audit", "acme/test").stdout.decode()
    assert len(text.splitlines()) == 5 and "\x1b" not in text
    assert cli("audit", "acme/test", "--verify").stdout.decode() == f"{records[-1]['hash']}\n"
    assert cli("audit", "acme/test", "--verify", "--hash", "0" * 64).returncode == 1
    log.write_bytes(log.read_bytes().replace(b'"read"', b'"stat"'))
    done = cli("audit", "acme/test", "--verify")
    assert done.returncode == 1 and b"Line 3" in done.stdout


@pytest.mark.parametrize("limit", [[], ["-n", "1"]])
def test_audit_follows(ws, limit):
    ws.fs.write_text("before", "")
    command = [PROGRAM, "audit", "acme/test", "--follow", "--json", *limit]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as following:
        try:
            assert json.loads(following.stdout.readline())["target"] == "/workspace/before"
            ws.close()
            workstead.Home().delete("acme/test")
            assert json.loads(following.stdout.readline())["op"] == "delete_workspace"
        finally:
            following.send_signal(signal.SIGTERM)


def test_usage(ws):
    ws.run("echo hi > a")
    assert as_json("usage", "acme/test")["runs"] == {"shell": 1}
    assert [(each["workspace"], each["stored_bytes"]) for each in as_json("usage")] == [("acme/test", 3)]
    assert all(label in cli("usage", "acme/test").stdout for label in (b"Lifetime", b"Container time", b"Denials"))
    assert cli("usage").stdout.splitlines()[1].startswith(b"acme/test")


def test_policy_adds_removes_and_clears(ws):
    def policy(*arguments):
        return as_json("policy", "acme/test", *arguments)

    policy("--read-only", "spec/**", "--hidden", ".env", "--max-run-bytes", "3M", "--allowed-suffixes", ".py")
    rules = policy("--read-only", "a", "b", "--read-only", "a")
    assert (rules["read_only"], rules["hidden"], rules["max_run_bytes"]) == (["spec/**", "a", "b"], [".env"], 3 << 20)
    with pytest.raises(PermissionError):
        ws.fs.write_text("spec/rules.py", "")
    assert policy("--remove", "--read-only", "a")["read_only"] == ["spec/**", "b"]
    rules = policy("--clear", "read-only", "allowed-suffixes", "max-file-bytes", "--read-only", "c")
    assert (rules["read_only"], rules["allowed_suffixes"], rules["max_file_bytes"]) == (["c"], None, None)
    shown = cli("policy", "acme/test").stdout.decode()
    assert all(text in shown for text in ("3M", "10G", "no limit", ".env"))


def test_policy_clears_a_gate():
    workstead.open("acme/test", gate=lambda event: None).close()
    assert cli("exec", "acme/test", "echo hi").returncode == 125
    assert cli("policy", "acme/test", "--clear-gate").returncode == 0
    assert cli("exec", "acme/test", "echo hi").stdout == b"hi\n"


def test_egress_adds_removes_and_clears(ws):
    def egress(*arguments):
        rules = as_json("egress", "acme/test", *arguments)
        return rules["allow"], rules["deny"], rules["upstream"]

    egress("--allow", "example.com", "--deny", "example.com", "--upstream", "http://127.0.0.1:3128")
    assert egress("--allow", "*.example.com")[0] == ["example.com", "*.example.com"] == list(ws.egress.get().allow)
    kept = (["*.example.com"], ["example.com"], "http://127.0.0.1:3128")
    assert egress("--remove", "--allow", "example.com") == kept
    assert egress("--clear", "allow", "upstream") == ([], ["example.com"], None)


@pytest.mark.parametrize(
    ("arguments", "told"),
    [
        ("audit acme/typo", "no workspace"),
        ("usage acme/typo", "no workspace"),
        ("policy acme/typo --hidden .env", "no workspace"),
        ("audit acme/test --verify --alerts", "no filter"),
        ("audit acme/test -n -1", "from 0"),
        ("policy acme/test --max-file-bytes 2GB", "not a size"),
        ("policy acme/test --remove", "--remove goes with"),
        ("egress acme/test --remove --deny example.com", "does not hold"),
        ("egress acme/test --upstream http://me:secret@127.0.0.1:3128", "never stored"),
    ],
)
def test_mistakes_are_named(ws, arguments, told):
    done = cli(*arguments.split())
    assert done.returncode and told in done.stderr.decode() and not done.stdout
    assert workstead.Home().list() == ["acme/test"]


@pytest.mark.parametrize(("name", "field"), [("egress", "deny"), ("policy", "hidden")])
def test_rules_added_at_the_same_time_are_all_kept(ws, name, field):
    values = [f"{number}.example.com" for number in range(8)]
    with ws._ledger.store.exclusive():  # each can read the old list, and none can write yet
        commands = [[PROGRAM, name, "acme/test", f"--{field}", value] for value in values]
        started = [subprocess.Popen(command, stdout=subprocess.DEVNULL) for command in commands]
        time.sleep(1)
    assert [process.wait() for process in started] == [0] * len(values)
    assert sorted(as_json(name, "acme/test")[field]) == values


def test_a_warning_about_a_rule_is_one_plain_line(ws):
    ws.run("git init -q && touch .env && git add .env")
    [line] = cli("policy", "acme/test", "--hidden", ".env").stderr.splitlines()
    assert line.startswith(b"workstead: git tracks /workspace/.env.")


def test_an_operation_that_matches_nothing_is_pointed_out(ws):
    ws.fs.write_text("a", "")
    done = cli("audit", "acme/test", "--op", "writes")
    assert (done.returncode, done.stdout) == (0, b"") and b"read, write" in done.stderr
    assert not cli("audit", "acme/test", "--op", "write").stderr
