"""Judges what clients were told against what the fleet holds afterwards. It knows nothing of how the fleet works."""

import hashlib
from bisect import bisect_left
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from itertools import accumulate, pairwise

OK, REFUSED, UNKNOWN = "ok", "refused", "unknown"  # `REFUSED` is a promise that nothing was done


@dataclass
class Call:
    """`put` makes the file `key`. `append` adds `key` as a line of the log, which `read` reads. `run` is a run."""

    kind: str
    key: str
    began: float
    ended: float
    outcome: str
    owner: tuple[int, str] | None = None  # the epoch and the node that answered
    status: str | None = None  # a run's
    seen: tuple[int, str] | None = None  # of a read: how many lines, and their digest


@dataclass
class Evidence:
    """One workspace at the end."""

    files: dict[str, bytes]
    log: list[str]
    finished: set[str]  # the runs whose last write is there
    statuses: dict[str, str]  # of every run, by key
    executions: Counter  # of runs, as seen from outside the fleet
    audited: set[str]  # the files whose writing is on record
    doomed: set[str] = field(default_factory=set)  # the runs that were going when their node was killed
    problems: list[str] = field(default_factory=list)  # from fsck and the audit's own check


def content_of(key):
    seed = hashlib.sha256(key.encode()).digest()
    return hashlib.shake_128(seed).digest(200_000 if seed[0] < 8 else 1 + seed[1] * 8)


def summary_of(lines):
    return len(lines), hashlib.sha256("\n".join(lines).encode()).hexdigest()


def check(calls, evidence):
    """Every breach, in words."""
    rules = (_writes, _owners, _order, _reads, _runs)
    return [*evidence.problems, *(breach for rule in rules for breach in rule(calls, evidence))]


def _writes(calls, evidence):
    counts = Counter(evidence.log) + Counter(evidence.files.keys())
    possible = {call.key for call in calls if call.outcome != REFUSED}
    for call in calls:
        if _took_effect(call) and not counts[call.key]:
            yield f"lost: {call.key} was acknowledged by {call.owner}"
        elif _took_effect(call) and call.kind == "put" and call.key not in evidence.audited:
            yield f"not audited: {call.key}"
    for key, count in counts.items():
        if key not in possible:
            yield f"from nowhere: {key} is there, but was refused or never sent"
        if count > 1:
            yield f"applied twice: {key}"
    yield from (f"torn: {key}" for key, content in evidence.files.items() if content != content_of(key))


def _owners(calls, evidence):
    served = [call for call in calls if call.outcome == OK]
    yield from (f"no owner: the answer to {call.key} names none" for call in served if not call.owner)
    served = [call for call in served if call.owner]
    nodes = defaultdict(set)
    for call in served:
        nodes[call.owner[0]].add(call.owner[1])
    yield from (f"two owners: {sorted(ids)} both had epoch {epoch}" for epoch, ids in nodes.items() if len(ids) > 1)
    newest_before = _greatest_before((call.ended, call.owner[0]) for call in served)
    for call in served:
        if call.owner[0] < (newest := newest_before(call.began)):
            yield f"two owners: {call.owner} served {call.key}, which was sent after epoch {newest} had answered"


def _order(calls, evidence):
    """The log's order is the order of the epochs, and agrees with the clients' clock."""
    place = {key: index for index, key in enumerate(evidence.log)}
    appended = [call for call in calls if call.kind == "append" and call.outcome == OK and call.key in place]
    appended.sort(key=lambda call: place[call.key])
    for first, second in pairwise(appended):
        if first.owner and second.owner and second.owner[0] < first.owner[0]:
            yield f"two owners: {second.owner} wrote {second.key} after {first.owner} wrote {first.key}"
    latest_before = _greatest_before((call.ended, place[call.key]) for call in appended)
    yield from (f"out of order: {call.key}" for call in appended if place[call.key] < latest_before(call.began))


def _reads(calls, evidence):
    place = {key: index for index, key in enumerate(evidence.log)}
    needed_by = _greatest_before((call.ended, place.get(call.key, -1) + 1) for call in calls if _took_effect(call))
    read_by = _greatest_before((call.ended, call.seen[0]) for call in calls if call.seen)
    for call in calls:
        if call.seen and call.seen != summary_of(evidence.log[: call.seen[0]]):
            yield f"dirty read: {call.key}, from {call.owner}, saw lines that did not last"
        elif call.seen and call.seen[0] < needed_by(call.began):
            yield f"stale read: {call.key}, from {call.owner}, lacks a line that was acknowledged before it"
        elif call.seen and call.seen[0] < read_by(call.began):
            yield f"stale read: {call.key}, from {call.owner}, lacks a line that an earlier read saw"


def _runs(calls, evidence):
    yield from (f"run twice: {key}" for key, count in evidence.executions.items() if count > 1)
    for key, status in evidence.statuses.items():
        if status == "completed" and key not in evidence.finished:
            yield f"lost: the run {key} reads as completed, but its file is missing"
    for call in calls:
        # A node that is cut off cannot tell if a run's commit landed, so `lost` may turn out to be `completed`.
        if call.status not in (None, "lost") and (final := evidence.statuses.get(call.key)) != call.status:
            yield f"changed its story: the run {call.key} was {call.status}, and is now {final}"
    for key in evidence.doomed:
        if (final := evidence.statuses.get(key)) != "lost":
            yield f"not lost: the run {key} died with its node, and reads as {final}"


def _took_effect(call):
    return call.outcome == OK and call.kind in ("put", "append")


def _greatest_before(pairs):
    """From (time, number) pairs, a function that gives the greatest number before a time."""
    pairs = sorted(pairs)
    times, greatest = [time for time, _ in pairs], [0, *accumulate((number for _, number in pairs), max)]
    return lambda time: greatest[bisect_left(times, time)]
