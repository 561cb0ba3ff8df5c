"""Checks a log's chain, and that it still holds what its anchors name."""

from dataclasses import dataclass

from workstead._audit.log import DAMAGE_KEY, Anchor, Log, follows, last_seq, parsed

_MOST_PROBLEMS = 100


@dataclass(frozen=True)
class Verification:
    """True if the log is intact."""

    problems: list[str]
    records: int
    hash: str  # the newest record's. Keep it elsewhere, and give it to a later `verify`

    def __bool__(self) -> bool:
        return not self.problems


def verify(log: Log, settled: Anchor | None, known: str | None) -> Verification:
    # In this order no lock is needed: the head file comes before the first line, and a line before its anchor.
    begun, head = log.size() > 0, log.head()
    problems = ["The log's head file is missing or damaged."] if head is None and (begun or settled) else []
    wanted = {anchor.hash: f"record {anchor.seq} as it was written" for anchor in (settled, head) if anchor}
    if known is not None:
        wanted[known] = f"a record with the hash {known}"
    seq, hash, _ = log.start
    wanted.pop(hash, None)
    for number, line in enumerate(log.lines(0, log.end()), 1):  # a torn last line matters only to an anchor
        problem = None
        if (event := parsed(line)) is None:
            problem = f"Line {number} cannot be read."
        elif event["seq"] != seq + 1:
            problem = f"Line {number} starts at record {event['seq']}, not {seq + 1}: records were removed or moved."
        elif not follows(hash, line):
            problem = f"Line {number}, at record {event['seq']}, does not match its hash: it or one before was edited."
        elif event["key"].startswith(f"{DAMAGE_KEY}."):
            problem = f"Record {event['seq']} says: {event['detail']}"
        if event:
            seq, hash = last_seq(event), event["hash"]
            wanted.pop(hash, None)
        if problem and len(problems) < _MOST_PROBLEMS:
            problems.append(problem)
    problems += [f"The log lacks {what}: it was cut short, rewritten or removed." for what in wanted.values()]
    return Verification(problems, seq, hash)
