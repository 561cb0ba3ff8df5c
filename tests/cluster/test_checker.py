"""The checker passes a sound history, and fails it after each kind of damage."""

from collections import Counter

import pytest

from cluster.checker import OK, REFUSED, UNKNOWN, Call, Evidence, check, content_of, summary_of

OLD, NEW = (1, "a"), (2, "b")


def history():
    """Node a is replaced by b. Its acknowledgement of `late` is slow to arrive, and `maybe` gets none."""
    calls = [
        Call("put", "file", 0, 1, OK, OLD),
        Call("append", "first", 1, 2, OK, OLD),
        Call("run", "quick", 2, 3, OK, OLD, status="completed"),
        Call("run", "slow", 2, 3, OK, OLD),
        Call("append", "late", 3, 9, OK, OLD),
        Call("append", "maybe", 3, 9, UNKNOWN),
        Call("append", "vanished", 3, 9, UNKNOWN),
        Call("append", "never", 4, 5, REFUSED),
        Call("append", "second", 5, 6, OK, NEW),
        Call("read", "look", 7, 8, OK, NEW, seen=summary_of(["first", "late", "maybe", "second"])),
        Call("read", "again", 8.5, 9, OK, NEW, seen=summary_of(["first", "late", "maybe", "second"])),
        Call("append", "third", 10, 11, OK, NEW),
        Call("append", "fourth", 12, 13, OK, NEW),
    ]
    evidence = Evidence(
        files={"file": content_of("file")},
        log=["first", "late", "maybe", "second", "third", "fourth"],
        finished={"quick"},
        statuses={"quick": "completed", "slow": "lost"},
        executions=Counter(["quick", "slow"]),
        audited={"file"},
        doomed={"slow"},
    )
    return {call.key: call for call in calls}, evidence


def swap(log, one, other):
    first, second = log.index(one), log.index(other)
    log[first], log[second] = other, one


def forget_what_was_read(calls, end):
    calls["second"].outcome = UNKNOWN
    calls["again"].seen = summary_of(end.log[:3])


def test_a_sound_history_passes():
    calls, evidence = history()
    assert check(list(calls.values()), evidence) == []


@pytest.mark.parametrize(
    ("damage", "breach"),
    [
        (lambda calls, end: end.files.clear(), "lost: file"),
        (lambda calls, end: end.log.remove("late"), "lost: late"),
        (lambda calls, end: end.files.update(file=content_of("file")[:-1]), "torn: file"),
        (lambda calls, end: end.log.append("maybe"), "applied twice: maybe"),
        (lambda calls, end: end.log.append("never"), "from nowhere: never"),
        (lambda calls, end: end.audited.clear(), "not audited: file"),
        (lambda calls, end: setattr(calls["third"], "owner", None), "no owner"),
        (lambda calls, end: setattr(calls["third"], "owner", (2, "a")), "both had epoch 2"),
        (lambda calls, end: setattr(calls["look"], "owner", OLD), "sent after epoch 2 had answered"),
        (lambda calls, end: swap(end.log, "late", "second"), "wrote late after (2, 'b') wrote second"),
        (lambda calls, end: swap(end.log, "third", "fourth"), "out of order: fourth"),
        (lambda calls, end: setattr(calls["look"], "seen", summary_of(["first", "late"])), "stale read"),
        (lambda calls, end: setattr(calls["look"], "seen", summary_of(["first", "vanished"])), "dirty read"),
        (forget_what_was_read, "that an earlier read saw"),
        (lambda calls, end: end.executions.update(["slow"]), "run twice: slow"),
        (lambda calls, end: end.finished.clear(), "lost: the run quick"),
        (lambda calls, end: end.statuses.update(quick="lost"), "changed its story: the run quick"),
        (lambda calls, end: end.statuses.update(slow="failed"), "not lost: the run slow"),
        (lambda calls, end: end.problems.append("Rule 3 is broken."), "Rule 3"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_damaged_history_fails(damage, breach):
    calls, evidence = history()
    damage(calls, evidence)
    assert breach in "\n".join(check(list(calls.values()), evidence))
