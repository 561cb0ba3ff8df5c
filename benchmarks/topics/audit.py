"""A small command with its audit, against the same code with the audit and the meters taken out."""

import time
from collections.abc import Iterator
from pathlib import Path
from unittest import mock

import workstead
from benchmarks.harness import Row, check
from benchmarks.topics.isolate import COMMANDS, NOTES
from workstead._audit import recorder
from workstead._audit.recorder import DRAIN_SECONDS

OUTPUTS = COMMANDS | {"echo hi > out.txt": ""}
TURN = 20  # commands. Short turns give both sides the same machine, however its speed drifts
ROUNDS = 15


def rows(scratch: Path) -> Iterator[Row]:
    home, commands = scratch / "home", 0
    # A drain on its own thread would slow both sides, so each round makes its own and pays for all of it.
    with (
        mock.patch.object(recorder, "DRAIN_SECONDS", 3600),
        workstead.open("audited", home=home) as audited,
        workstead.open("silent", home=home) as silent,
    ):
        _silence(silent)
        for ws in (audited, silent):
            ws.fs.write_text("notes.txt", NOTES)
        for command in OUTPUTS:
            rounds = [_round(audited, silent, command) for _ in range(ROUNDS + 1)]
            commands += sum(count for _, _, count in rounds)
            ours, baseline, count = sorted(rounds[1:], key=lambda each: each[0] / each[1])[ROUNDS // 2]
            yield Row(f"`{command}`, audited", ours / count * 1000, "ms", 1.15, baseline / count * 1000, "Not audited")
        check(len(audited.audit.records(op="run")), commands)
        check((bool(audited.audit.verify()), silent.audit.records()), (True, []))


def _silence(ws: workstead.Workspace) -> None:
    def nothing(*arguments: object) -> None:
        pass

    for method in ("note", "record", "count", "time"):
        setattr(ws._ledger.recorder, method, nothing)
    vars(ws._ledger)["_audit"] = nothing  # building a step's entries is part of the cost


def _round(audited: workstead.Workspace, silent: workstead.Workspace, command: str) -> tuple[float, float, int]:
    """The seconds of each side, for as many commands as one drain usually takes in, and that number."""
    ours, baseline, count = 0.0, 0.0, 0
    while ours < DRAIN_SECONDS:
        ours += _turn(audited, command)
        baseline += _turn(silent, command)
        count += TURN
    began = time.perf_counter()
    audited._ledger.recorder.drain()
    return ours + time.perf_counter() - began, baseline, count


def _turn(ws: workstead.Workspace, command: str) -> float:
    began = time.perf_counter()
    for _ in range(TURN):
        result = ws.run(command)
        check((result.backend, result.stdout), ("shell", OUTPUTS[command]))
    return time.perf_counter() - began
