"""Show trials to a person, or as JSON."""

import statistics
from collections import Counter
from collections.abc import Sequence
from typing import Any

from workstead._cli.command import printable
from workstead._cli.compare.trial import WAYS, Answer, Trial

_COMMAND_WIDTH = 60
_MEANINGS = {
    "order": "the same lines in another order, as when `find` or `grep -r` visits a folder",
    "varies": "it ran in the container both times, so the command itself gives different answers",
    "unknown": "the container did not finish, the output was cut, or background processes may have made the difference",
    "differs": "an isolate's answer is not the container's",
}


def row(trial: Trial, *, heading: bool) -> str:
    isolate, container, auto = (trial.answers[way] for way in WAYS)
    command = printable(trial.command)
    command = command if len(command) <= _COMMAND_WIDTH else command[: _COMMAND_WIDTH - 1] + "…"
    lines = [f"{'container':>11}  {'isolate':>11}{'':10}{'auto':>11}{'':9}{'on':<10} command"] * heading
    lines.append(f"{_ms(container.seconds)}  {_cell(isolate)} {_cell(auto)}{auto.backend:<10} {command}")
    if container.exit_code:  # three equal failures would otherwise pass for a command that works
        ending = "" if container.status == "completed" else f", {container.status.replace('_', ' ')}"
        lines.append(f"{'':13}in the container: exit code {container.exit_code}{ending}")
    if auto.verdict == "differs":
        lines.append(f"{'':13}auto differs in: {printable(', '.join(auto.differences))}")
    return "\n".join(lines)


def summary(trials: Sequence[Trial]) -> str:
    lines = [
        "",
        f"{'':10}{'same':>6}{'order':>7}{'varies':>8}{'unknown':>9}{'differs':>9}"
        f"{'median':>12}{'total':>12}  container time",
    ]
    for way, total in _totals(trials).items():
        counts = f"{total['same']:>6}{total['order']:>7}{total['varies']:>8}{total['unknown']:>9}{total['differs']:>9}"
        times = f"{_ms(total['median_seconds'])} {_ms(total['seconds'])}{total['container_seconds']:>14.2f} s"
        lines.append(f"{way:<10}{counts} {times}")
    spared = sum(trial.answers["auto"].backend != trial.answers["container"].backend for trial in trials)
    lines += ["", f"auto answered {spared:,} of {len(trials):,} with no container."]
    if beside := sum(trial.background for trial in trials):
        lines.append(f"{beside:,} ran beside background processes, so their container time includes the waits.")
    seen = {answer.verdict for trial in trials for answer in trial.answers.values()}
    return "\n".join(lines + [f"{verdict}: {meaning}." for verdict, meaning in _MEANINGS.items() if verdict in seen])


def as_json(trials: Sequence[Trial]) -> dict[str, Any]:
    commands = [
        {"command": trial.command, "reason": trial.reason, "background": trial.background}
        | {way: trial.answers[way]._asdict() for way in WAYS}
        for trial in trials
    ]
    return {"commands": commands, "totals": _totals(trials)}


def _totals(trials: Sequence[Trial]) -> dict[str, dict[str, float]]:
    totals = {}
    for way in WAYS:
        answers = [trial.answers[way] for trial in trials]
        verdicts = Counter[str](answer.verdict for answer in answers)
        totals[way] = {verdict: verdicts[verdict] for verdict in ("same", *_MEANINGS)} | {
            "median_seconds": statistics.median(answer.seconds for answer in answers),
            "seconds": sum(answer.seconds for answer in answers),
            "container_seconds": sum(answer.container_seconds for answer in answers),
        }
    return totals


def _cell(answer: Answer) -> str:
    return f"{_ms(answer.seconds)} {answer.verdict:<8}"


def _ms(seconds: float) -> str:
    return f"{seconds * 1000:>8,.1f} ms"
