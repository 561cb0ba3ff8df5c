import hashlib
import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import workstead


def rehashed(lines):
    """What someone who knows the format would write."""
    hash = hashlib.sha256(b"acme/test").hexdigest()
    for seq, line in enumerate(lines, 1):
        content = b'{"seq":%d,' % seq + line.partition(b",")[2].rpartition(b',"hash":')[0]
        hash = hashlib.sha256(hash.encode() + content).hexdigest()
        yield content + f',"hash":"{hash}"}}\n'.encode()


def rewrite(log, change):
    log.write_bytes(b"".join(change(log.read_bytes().splitlines(keepends=True))))


def forge(log):
    rewrite(log, lambda lines: rehashed(lines[:1] + lines[2:]))
    last = json.loads(log.read_bytes().splitlines()[-1])
    head = {"seq": last["seq"], "hash": last["hash"], "size": log.stat().st_size}
    log.with_suffix(".head").write_text(json.dumps(head))


CHANGES = {
    "edited": lambda lines: [line.replace(b"file-1", b"file-9") for line in lines],
    "edited longer": lambda lines: [line.replace(b"file-1", b"innocent") for line in lines],
    "last edited": lambda lines: [line.replace(b"file-3", b"file-9") for line in lines],
    "first removed": lambda lines: lines[1:],
    "middle removed": lambda lines: lines[:1] + lines[2:],
    "last removed": lambda lines: lines[:-1],
    "last cut": lambda lines: [*lines[:-1], lines[-1][:40]],
    "last zeroed": lambda lines: [*lines[:-1], bytes(len(lines[-1]))],
    "swapped": lambda lines: [lines[1], lines[0], *lines[2:]],
    "repeated": lambda lines: [*lines, lines[-1]],
    "junk added": lambda lines: [*lines, b"junk\n"],
    "emptied": lambda lines: [],
    "rehashed": lambda lines: rehashed(line.replace(b"file-1", b"file-9") for line in lines),
}
TAMPERINGS = {name: lambda log, change=change: rewrite(log, change) for name, change in CHANGES.items()} | {
    "log deleted": lambda log: log.unlink(),
    "head deleted": lambda log: log.with_suffix(".head").unlink(),
    "head garbled": lambda log: log.with_suffix(".head").write_text('{"seq": []}'),
}
WITH_THE_HEAD = {"forged": forge, "both deleted": lambda log: [path.unlink() for path in log.parent.iterdir()]}


@pytest.fixture(autouse=True)
def intact(ws):
    for number in range(4):
        ws.fs.write_text(f"file-{number}", "")
    found = ws.audit.verify()
    assert found and found.records == 4
    return found


@pytest.mark.parametrize("how", TAMPERINGS | WITH_THE_HEAD)
def test_tampering_is_found_stops_nothing_and_is_never_covered_up(ws, log, how):
    (TAMPERINGS | WITH_THE_HEAD)[how](log)
    assert ws.audit.verify().problems
    for name in ("later", "later-still"):
        ws.fs.write_text(name, "")
        assert not ws.audit.verify()
        assert [record.target for record in ws.audit.records(limit=1)] == [f"/workspace/{name}"]
    assert len(ws.audit.alerts()) <= 1
    ws.close()
    workstead.Home().delete("acme/test")
    assert not workstead.Home().audit("acme/test").verify()


@pytest.mark.parametrize("how", TAMPERINGS)
def test_tampering_is_found_after_the_workspace_is_gone(ws, log, how):
    ws.close()
    workstead.Home().delete("acme/test")
    TAMPERINGS[how](log)
    assert not workstead.Home().audit("acme/test").verify()
    with workstead.open("acme/test") as namesake:
        namesake.fs.write_text("later", "")
        assert not namesake.audit.verify()


@pytest.mark.parametrize("how", WITH_THE_HEAD)
def test_deleting_the_workspace_does_not_cover_tampering_up(ws, log, how):
    ws.close()
    WITH_THE_HEAD[how](log)
    workstead.Home().delete("acme/test")
    assert not workstead.Home().audit("acme/test").verify()


def test_only_a_hash_kept_elsewhere_finds_a_forgery_of_every_anchor(ws, log, intact):
    ws.close()
    workstead.Home().delete("acme/test")
    audit = workstead.Home().audit("acme/test")
    assert audit.verify(intact.hash)
    forge(log)
    assert audit.verify() and intact.hash in audit.verify(intact.hash).problems[0]


def test_any_damaged_stretch_is_found_and_breaks_no_reader(ws, log):
    whole = log.read_bytes()

    @settings(derandomize=True, database=None, deadline=None, max_examples=300, suppress_health_check=list(HealthCheck))
    @given(st.integers(0, len(whole) - 1), st.integers(0, 80), st.binary(max_size=6) | st.sampled_from([b"[]", b"0"]))
    def check(start, length, instead):
        log.write_bytes(changed := whole[:start] + instead + whole[start + length :])
        assert bool(ws.audit.verify()) == (changed[: changed.rfind(b"\n") + 1] == whole)
        assert len(ws.audit.records()) <= 4 and len(ws.audit.records(limit=9)) <= 4

    check()


def test_a_forged_line_with_the_next_key_does_not_keep_the_real_record_out(ws, log):
    with ws._ledger.recorder._draining:
        ws.fs.write_text("evidence", "")
        batch = ws._ledger.store.database.query("SELECT batch FROM outbox ORDER BY id")[-1][0]

        def with_a_double(lines):
            return rehashed([*lines, lines[-1].replace(json.loads(lines[-1])["key"].encode(), f"{batch}.0".encode())])

        rewrite(log, with_a_double)
    assert "/workspace/evidence" in [record.target for record in ws.audit.records()]


@pytest.mark.parametrize("field", ["at", "actor", "run", "op", "outcome", "detail", "targets"])
@pytest.mark.parametrize("value", [1e300, []])
def test_a_field_of_the_wrong_kind_makes_a_line_unreadable(ws, log, field, value):
    rewrite(log, lambda lines: [json.dumps(json.loads(lines[0]) | {field: value}).encode() + b"\n", *lines[1:]])
    assert [record.seq for record in ws.audit.records()] == [2, 3, 4]
    assert ws.audit.verify().problems[0] == "Line 1 cannot be read."


def test_a_slip_in_a_kept_hash_is_not_taken_for_tampering(ws, intact):
    assert ws.audit.verify(f"{intact.hash.upper()}\r\n")
    for slip in ("", intact.hash[:12], intact.hash.encode()):
        with pytest.raises(workstead.InvalidArgumentError, match="64 hexadecimal"):
            ws.audit.verify(slip)
