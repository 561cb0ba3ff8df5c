"""Choose the backend for a run."""

import os
from collections.abc import Mapping, Sequence
from typing import NamedTuple, cast

from workstead._errors import InvalidArgumentError, NotFoundError, UnavailableError
from workstead._fs.ledger import Ledger
from workstead._fs.mirror import Mirror
from workstead._runtime.backend import Backend, BashBackend
from workstead._runtime.image import contents_for
from workstead._runtime.request import USER_PROGRAMS, Request
from workstead._runtime.router import Verdict, inspect
from workstead._runtime.router.proof import Proof
from workstead._store import Tree

_MISHANDLED_DATA = "it reads data that"  # how the worker's guard begins to say so
JOINS_CONTAINER = "the container has live processes, which it must see"


class Plan(NamedTuple):
    backend: Backend
    reason: str
    fallback: Backend | None = None  # if set, the first attempt is speculative
    notice: str | None = None
    refusal: str | None = None  # if set, nothing runs
    proof: Proof | None = None  # what the speculative attempt runs

    def after(self, unforeseen: str, request: Request) -> "Plan":
        """What to do once the speculative attempt has been dropped."""
        assert self.fallback is not None and self.proof is not None
        if self.fallback is not self.backend:
            return Plan(self.fallback, unforeseen)
        if request.backend != "auto":
            return Plan(self.backend, self.reason)
        if unforeseen.startswith(_MISHANDLED_DATA) and self.proof.writes:
            fault = f"{unforeseen}, and might store it damaged"
            return Plan(self.backend, self.reason, refusal=_refusal_for(fault, self.backend))
        return Plan(self.backend, self.reason, notice=_unproved(unforeseen))


class Planner:
    def __init__(self, backends: Sequence[Backend], absent: Mapping[str, str], ledger: Ledger, mirror: Mirror) -> None:
        """`absent` says, for ids that a caller might expect, why there is no such backend."""
        self._backends = {backend.id: backend for backend in backends}
        self._absent = absent
        self._ledger = ledger
        self._mirror = mirror
        shells = [cast(BashBackend, backend) for backend in backends if hasattr(backend, "_bash")]  # isinstance is slow
        self._emulated = {backend.id: backend for backend in shells if backend._bash == "emulated"}
        self._container = next((backend for backend in shells if backend._bash == "real"), None)
        # Whether a command may write must not depend on where it happens to run.
        peers = (b for b in self._emulated.values() if not self._container or b.read_only == self._container.read_only)
        self._isolate = next(peers, None)
        self._installed: dict[str, tuple[int, set[str] | None]] = {}  # by folder, as of a revision

    def image_env(self, backend: Backend) -> Mapping[str, str]:
        """A backend that could have an image goes by its own, and any other by that of the container of `auto`."""
        image = contents_for(backend if hasattr(backend, "_contents") else self._container, self._mirror.home)
        return image.env if image else {}

    def plan(self, request: Request, has_input: bool) -> Plan:
        if request.backend == "auto":
            return self._auto(request, has_input)
        backend = self._backends.get(request.backend)
        if backend is None:
            raise self._no_such(request.backend)
        if isolate := self._emulated.get(backend.id):
            verdict = self._inspect(request, isolate)
            if not _obstacle(verdict, has_input) and verdict.programs.isdisjoint(isolate._own_programs):
                # A speculative attempt is the quicker kind.
                return Plan(backend, "it was named", fallback=backend, proof=verdict.proof)
        return Plan(backend, "it was named")

    def _auto(self, request: Request, has_input: bool) -> Plan:
        isolate, container = self._isolate, self._container
        if isolate is None:
            if container is None:
                raise self._no_such("auto")
            return Plan(container, "the workspace has no shell isolate to match it")
        if "artifact" in request.source and (plan := self._for_artifacts(request, isolate)):
            return plan
        verdict = self._inspect(request, isolate)
        obstacle = _obstacle(verdict, has_input)
        if container is None and verdict.obstacle and (refusal := self._refusal(request.source, isolate)):
            return Plan(isolate, f"it would be refused: {refusal}", refusal=refusal)
        if custom := sorted(verdict.programs.intersection(isolate._own_programs)):
            return Plan(isolate, f"{custom[0]} is a custom command", notice=_unproved(verdict.obstacle))
        if container is None:
            if obstacle:
                return Plan(isolate, "the workspace has no container", notice=_unproved(verdict.obstacle))
            return Plan(isolate, "the workspace has no container", fallback=isolate, proof=verdict.proof)
        if obstacle := obstacle or self._replaced(request, verdict, container):
            return Plan(container, obstacle)
        if self._mirror.tenancy.busy:
            return Plan(container, JOINS_CONTAINER)
        return Plan(
            isolate, "every part of it is proved equal to bash and GNU", fallback=container, proof=verdict.proof
        )

    def _for_artifacts(self, request: Request, isolate: BashBackend) -> Plan | None:
        from workstead._runtime.router.artifacts import COMMAND, beyond_the_isolate, uses_artifacts

        custom = isolate._own_programs
        verdict = inspect(request.source, self._unusual_env(request, isolate), {COMMAND, *custom})
        is_surely_run = verdict.proof is not None and COMMAND in verdict.programs
        if COMMAND in custom or not (is_surely_run or uses_artifacts(request.source)):
            return None
        if verdict.obstacle and (why := beyond_the_isolate(request.source, custom)):
            refusal = (
                f"Nothing was run, because only the shell isolate reaches artifacts, and {why}. Run the two parts as "
                f"separate commands, or name the backend {isolate.id!r} to run it all there."
            )
            return Plan(isolate, f"it would be refused: {refusal}", refusal=refusal)
        return Plan(isolate, "only the shell isolate reaches artifacts", notice=_unproved(verdict.obstacle))

    def _refusal(self, source: str, isolate: BashBackend) -> str | None:
        from workstead._runtime.router.faults import known_fault

        fault = known_fault(source, isolate._own_programs)
        return fault and _refusal_for(fault, isolate)

    def _inspect(self, request: Request, isolate: BashBackend) -> Verdict:
        return inspect(request.source, self._unusual_env(request, isolate), isolate._own_programs)

    def _unusual_env(self, request: Request, isolate: BashBackend) -> Mapping[str, str]:
        """Less an image's PATH, which `_replaced` judges by what is on it."""
        return {name: value for name, value in self.image_env(isolate).items() if name != "PATH"} | request.env

    def _replaced(self, request: Request, verdict: Verdict, container: BashBackend) -> str | None:
        """A program that comes earlier on the container's PATH than GNU's, or that its image has in place of GNU's."""
        for program in verdict.programs.intersection(container._own_programs):
            return f"a toolchain has its own {program}"
        folders: Sequence[str] = [USER_PROGRAMS]
        if image := contents_for(container, self._mirror.home):
            if "PATH" in request.env:
                return "the variable PATH could change its answer"
            for difference in filter(None, map(image.difference, sorted(verdict.programs))):
                return difference
            folders = image.changing_folders
        return next(filter(None, (self._installed_in(folder, verdict) for folder in folders)), None)

    def _installed_in(self, folder: str, verdict: Verdict) -> str | None:
        if not f"{folder}/".startswith(("/workspace/", "/home/agent/")) or ".." in folder.split("/"):
            return f"the image has {folder} on its PATH"
        tree = self._ledger.store.tree()
        revision, installed = self._installed.get(folder, (-1, None))
        if revision != tree.revision:
            installed = _installed_programs(tree, folder)
            self._installed[folder] = tree.revision, installed
        if installed is None:
            return f"{folder} is not a plain directory"
        for program in verdict.programs.intersection(installed):
            return f"{folder} has its own {program}"
        return None

    def _no_such(self, id: str) -> Exception:
        if not isinstance(id, str):
            return InvalidArgumentError(f"backend is an id such as 'shell', not {id!r}.")
        if id in self._absent:
            return UnavailableError(self._absent[id])
        if not self._backends:
            return NotFoundError("This workspace holds files only. To run commands, open it with backends=[...].")
        return NotFoundError(f"No backend answers to {id!r}. Name one of: {', '.join(self._backends)}.")


def _installed_programs(tree: Tree, folder: str) -> set[str] | None:
    """The names among the agent's own programs, or None if that cannot be told."""
    node = tree.root
    for name in (name for name in os.fsencode(folder).split(b"/") if name not in (b"", b".")):
        if (found := tree.lookup(node, name)) is None:
            return set()
        if not (node := found).is_dir:
            return None
    return {name.decode(errors="replace") for name in tree.children(node)}


def _refusal_for(fault: str, isolate: Backend) -> str:
    return (
        f"Nothing was run, because in the shell isolate {fault}, and this workspace has no container. "
        "Open it with Container() among its backends (`workstead doctor` says what that needs), "
        f"or name the backend {isolate.id!r} to run it anyway."
    )


def _obstacle(verdict: Verdict, has_input: bool) -> str | None:
    return verdict.obstacle or ("it reads standard input" if has_input and verdict.reads_input else None)


def _unproved(obstacle: str | None) -> str | None:
    return obstacle and f"This ran in the shell isolate, whose answer may differ from bash's: {obstacle}."
