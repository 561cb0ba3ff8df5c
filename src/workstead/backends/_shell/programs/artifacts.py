"""`artifacts`."""

import getopt
import json
from dataclasses import asdict
from functools import partial

from workstead._errors import Error
from workstead._git.artifacts.api import Artifacts, omissions
from workstead._git.artifacts.project import Artifact
from workstead._git.callers import Agent
from workstead._git.text import encoded
from workstead.backends._shell.programs.call import Answer, ProgramCall

_HELP = """\
Artifacts are named git repositories that outlive this workspace, and that the project's other workspaces share.

usage: artifacts create NAME
       artifacts list [--deleted] [--json]
       artifacts get NAME                  print its branches and size, as JSON
       artifacts push NAME [DIR] [-m MESSAGE] [-b BRANCH] [--force] [--no-history]
       artifacts clone NAME [DIR] [-b BRANCH]
       artifacts pull NAME [DIR]           fast-forward a clone
       artifacts delete NAME
       artifacts restore NAME [COMMIT]     take back a delete, or a forced push that replaced COMMIT

A plain folder is pushed as one commit, less what .gitignore names. A git repository commits its changes and pushes
its history, unless --no-history is given. DIR is the current directory, or for clone, NAME.
Run it apart from commands that need the container, such as python or make.
"""
# For each action: its fewest and most operands, and its options.
_FORMS = {
    "clone": (1, 2, "b:", ["branch="]),
    "create": (1, 1, "", []),
    "delete": (1, 1, "", []),
    "get": (1, 1, "", ["json"]),
    "list": (0, 0, "", ["deleted", "json"]),
    "pull": (1, 2, "", []),
    "push": (1, 2, "b:fm:", ["branch=", "force", "message=", "no-history"]),
    "restore": (1, 2, "", []),
}
_LONG = {"-b": "--branch", "-f": "--force", "-h": "--help", "-m": "--message"}


def run(program: ProgramCall) -> Answer:
    action, *words = program.args or [""]
    if action in ("-h", "--help", "help"):
        return 0, _HELP.encode(), b""
    if action not in _FORMS:
        return _misused(f"there is no action {action!r:.60}" if action else "say what to do")
    fewest, most, short, long = _FORMS[action]
    try:
        pairs, operands = getopt.gnu_getopt(words, f"h{short}", ["help", *long])
    except getopt.GetoptError as error:
        return _misused(str(error))
    options = {_LONG.get(name, name): value for name, value in pairs}
    if "--help" in options:
        return 0, _HELP.encode(), b""
    if not fewest <= len(operands) <= most:
        return _misused(f"{action} needs a NAME" if len(operands) < fewest else f"too many operands for {action}")
    try:
        lines = _perform(Artifacts(_agent(program)), action, operands, options)
    except Error as error:
        return 1, b"", encoded(f"artifacts: {error}\n")
    return 0, encoded("".join(f"{line}\n" for line in lines)), b""


def _perform(artifacts: Artifacts, action: str, operands: list[str], options: dict[str, str]) -> list[str]:
    if action == "list":
        found = artifacts.list(deleted="--deleted" in options)
        return [json.dumps([*map(asdict, found)], indent=2)] if "--json" in options else [*map(_row, found)]
    name, second = operands[0], operands[1] if operands[1:] else None
    path, branch = "." if second is None else second, options.get("--branch")
    match action:
        case "create":
            return [f"Created {artifacts.create(name).url}"]
        case "get":
            return [json.dumps(asdict(artifacts.get(name)), indent=2)]
        case "clone":
            return [f"Cloned {name} into {artifacts.clone(name, second, branch=branch)}"]
        case "pull":
            return [f"Now at {artifacts.pull(name, path)}"]
        case "delete":
            artifacts.delete(name)
            return [f"Deleted {name}. For now, `artifacts restore {name}` brings it back."]
        case "restore":
            return [f"Restored {artifacts.restore(name, second).url}"]
    force, history = "--force" in options, "--no-history" not in options
    pushed = artifacts.push(name, path, message=options.get("--message"), branch=branch, force=force, history=history)
    lines = [f"{'Pushed' if pushed.changed else 'Nothing to push'}: {pushed.branch} of {name} is at {pushed.commit}"]
    return [*lines, sentence] if (sentence := omissions(pushed)) else lines


def _agent(program: ProgramCall) -> Agent:
    assert program.way_out is not None  # the router proves no use of it, so no call is exact
    connect, largest_file, escape = program.way_out
    return Agent(
        program.view, program.env, program.notice, program.check_alive, escape, partial(connect, None), largest_file
    )


def _row(artifact: Artifact) -> str:
    return f"{artifact.name}\t{artifact.branch}\t{artifact.commit or '(empty)'}"


def _misused(problem: str) -> Answer:
    return 2, b"", encoded(f"artifacts: {problem}. See artifacts --help.\n")
