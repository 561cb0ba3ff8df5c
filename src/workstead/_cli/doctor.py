"""`workstead doctor`: try each part for real, in a workspace that is thrown away."""

import logging
import sys
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path
from typing import Literal, NamedTuple

from workstead._cli.command import JSON, command, print_json
from workstead._errors import Error
from workstead._home.layout import Layout
from workstead._workspace.opening import open
from workstead._workspace.workspace import Workspace
from workstead.backends import Container

_PROGRAMS = {
    "python": "python3",
    "pip": "python3-pip",
    "git": "git",
    "cc": "gcc",
}
_PROBES = {
    "javascript": "import fs from 'node:fs'; process.stdout.write(fs.readFileSync('probe'))",
    "python": "print(open('probe').read(), end='')",
}


class Finding(NamedTuple):
    part: str
    state: Literal["ok", "absent", "failed"]  # only `failed` is a fault
    detail: str


@command("doctor", "check what works on this machine, and say how to get the rest", JSON, is_local=True)
def doctor(options: Namespace) -> int:
    logging.getLogger("workstead").addHandler(logging.NullHandler())  # the findings repeat its warnings
    findings = list(_examine(Layout(options.home)))
    if options.json:
        print_json([finding._asdict() for finding in findings])
    else:
        for finding in findings:
            print(f"{finding.state:7}{finding.part:11}{finding.detail}")
    return int(any(finding.state == "failed" for finding in findings))


def _examine(layout: Layout) -> Iterator[Finding]:
    from workstead._fs.fuse import missing_fuse

    try:
        with layout.workbench() as bench, open("doctor", home=bench) as ws:
            ws.fs.write_text("probe", "works")
            yield Finding("files", "ok", f"workspaces live in {layout.path}")
            yield _try_backend(ws, "shell", "an isolate runs")
            yield _try_backend(ws, "javascript", "an isolate runs, and its compiled engine is ready")
            has_python = any(backend.id == "python" for backend in ws.runtime.backends)
            yield _try_backend(ws, "python", "the Python isolate runs", is_optional=not has_python)._replace(
                part="monty"
            )
            yield (container := _try_backend(ws, "container", "namespaces, seccomp, no capabilities, no network"))
            if container.state == "ok":
                yield from _limits(ws)
                problem = missing_fuse()
                yield Finding("fuse", "absent" if problem else "ok", problem or "its library and device are there")
            yield _gvisor(bench)
            yield _gpus()
            yield from _image_tools()
            if container.state == "ok":
                yield from (_try_program(ws, *pair) for pair in _PROGRAMS.items())
    except (OSError, Error) as error:
        yield Finding("files", "failed", f"{error}. Choose another home with --home or $WORKSTEAD_HOME.")


def _try_backend(ws: Workspace, backend: str, when_ok: str, *, is_optional: bool = False) -> Finding:
    try:
        result = ws.run(_PROBES.get(backend, "cat probe"), backend=backend, timeout=60)
    except Error as error:
        return Finding(backend, "failed" if sys.platform == "linux" and not is_optional else "absent", str(error))
    if result.stdout != "works":
        return Finding(backend, "failed", f"a test command ended as {result.status}: {result.stderr.strip()}")
    return Finding(backend, "ok", when_ok)


def _limits(ws: Workspace) -> Iterator[Finding]:
    """As they were on the container that has just run."""
    from workstead.backends._container.limits import GET_CGROUPS
    from workstead.backends._container.session import ContainerSession

    session = ws.runtime._sessions["container"]
    assert isinstance(session, ContainerSession)
    for name, words in session._lifetime.limits_in_force.items():
        yield Finding(name, "ok" if words else "absent", words or f"no limit by default. {GET_CGROUPS}.")
    scratch = session._mirror.ledger.authority.rules.max_scratch
    yield Finding("/tmp", "ok", f"{scratch / (1 << 30):g} GiB by default, by the policy's quota and watchdog")


def _gvisor(home: Path) -> Finding:
    from workstead.backends._container.gvisor import runsc

    if problem := runsc.missing():
        return Finding("gvisor", "absent", problem)
    with open("gvisor", home=home, backends=[Container(id="gvisor", isolation="gvisor")]) as ws:
        ws.fs.write_text("probe", "works")
        return _try_backend(ws, "gvisor", runsc.advice() or f"runsc {runsc.version()}", is_optional=True)


def _gpus() -> Finding:
    from workstead.backends._container.gpus import available, passthrough

    try:
        if not (names := available()):
            return Finding("gpus", "absent", "no NVIDIA GPU with a driver. Install the driver to use gpus=.")
        passthrough(names)
    except Error as error:
        return Finding("gpus", "absent", str(error))
    return Finding("gpus", "ok", f"their devices and libraries are there, by the names {', '.join(names)}")


def _image_tools() -> Iterator[Finding]:
    from workstead._images.build import NEEDS_IDS, lacks_ids
    from workstead._images.tools import TO_BUILD, TO_PULL, missing

    for verb, tools in (("pull", TO_PULL), ("build", TO_BUILD)):
        problem = missing(tools) or (NEEDS_IDS if verb == "build" and lacks_ids() else None)
        detail = problem or f"{' and '.join(tools)} are there"
        yield Finding(verb, "absent" if problem else "ok", f"for `workstead image {verb}`: {detail}")


def _try_program(ws: Workspace, program: str, package: str) -> Finding:
    result = ws.run(f"{program} --version", backend="container", timeout=60)
    if result.exit_code:
        return Finding(program, "absent", f"to have it in the container, install the system's {package} package")
    return Finding(program, "ok", result.stdout.partition("\n")[0])
