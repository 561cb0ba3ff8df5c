"""`ws.runtime`."""

import errno
import os
import signal
import threading
from collections import OrderedDict
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from typing import Any, TypeVar

from workstead._egress.network import Network
from workstead._errors import BusyError, ClosedError, InvalidArgumentError, NotFoundError, UnavailableError, file_error
from workstead._fs.ledger import Ledger
from workstead._fs.mirror import Mirror
from workstead._fs.paths import AnyPath, to_text
from workstead._runtime.backend import Backend, Context, Session
from workstead._runtime.execution import Execution, Means
from workstead._runtime.input import PIPE, Input, Stdin
from workstead._runtime.output import Output
from workstead._runtime.plan import Planner
from workstead._runtime.records import record_lost_runs, stored_result
from workstead._runtime.request import Request
from workstead._runtime.result import OutputEvent, Result, Route
from workstead._runtime.run import Run
from workstead._runtime.terminal import Pty, Terminal
from workstead._store import StepRecord

OnOutput = Callable[[OutputEvent], object]

_Service = TypeVar("_Service")

_HANDLES_KEPT = 16


class Runtime:
    """Runs code in a workspace, on whichever of its backends is named or fits."""

    def __init__(
        self,
        name: str,
        ledger: Ledger,
        mirror: Mirror,
        network: Network,
        backends: Sequence[Backend],
        absent: Mapping[str, str],
    ) -> None:
        self._ledger = ledger
        self._backends = tuple(backends)
        self._absent = absent
        self._mirror = mirror
        self._network = network
        self._context = Context(name, self._mirror)
        self._planner = Planner(backends, absent, ledger, self._mirror)
        self._lock = threading.Lock()
        self._starting = threading.Lock()
        self._sessions: dict[str, Session] = {}
        self._active: dict[str, Run] = {}
        self._recent: OrderedDict[str, Run] = OrderedDict()
        self._handles_kept = _HANDLES_KEPT
        self._admit: Callable[[Run, Request], None] = lambda run, request: None  # a server's limits, which may raise
        self._closed = False
        self._pid = os.getpid()  # the workspace's processes are this one's, and not a forked child's

    @property
    def backends(self) -> tuple[Backend, ...]:
        return self._backends

    def exec(
        self,
        source: str,
        *,
        backend: str = "auto",
        cwd: AnyPath | None = None,
        env: Mapping[str, str] | None = None,
        stdin: Stdin = None,
        args: Any = None,
        timeout: float | None = 600,
        pty: Pty = False,
        secret_files: Mapping[str, str | bytes] | None = None,
        on_output: OnOutput | None = None,
    ) -> Run:
        """Start a run, and return at once.

        It starts in `/workspace` with a clean environment plus `env`, and with empty input unless `stdin` is
        bytes, text, a binary file or `workstead.PIPE`. `on_output` is called with every piece of output,
        however much there is, and the run waits for it. `secret_files` appear under `/secrets` for this run alone.

        `pty=True`, or `pty=(rows, columns)`, runs it on a terminal in the container: all its output is `stdout`,
        and unless `stdin` is given, its input stays open for `run.write`.
        """
        self._ledger.authority.refresh()
        self._ledger.authority.require_gate("run", source)  # raises now what `result` would later
        run, execution = self._prepare(source, backend, cwd, env, stdin, args, timeout, pty, secret_files, on_output)
        with self._lock:
            self._recent[run.id] = run
            while len(self._recent) > self._handles_kept:
                self._recent.popitem(last=False)
        execution.launch()
        return run

    def get(self, id: str) -> Run:
        """A run by its id. One that ended a while ago, or in another process, has 8 KiB of each output stream."""
        if run := self._active.get(id) or self._recent.get(id):
            return run
        record_lost_runs(self._ledger)
        store = self._ledger.store
        elsewhere = any(started.id == id for started in store.running.all())
        if not (result := stored_result(store, id)):
            if elsewhere:
                raise BusyError(f"Run {id} is still going, in another process. Ask again when it has ended.")
            raise NotFoundError(f"{self._context.name} has no run {id!r}. Use the id of a Run or a Result.")
        run = Run(id, Input(None), Output(None))
        run._output.write("stdout", result.stdout_bytes)
        run._output.write("stderr", result.stderr_bytes)
        run._finish(result)
        return run

    def route(self, source: str, *, env: Mapping[str, str] | None = None) -> Route:
        """Where `auto` would start this command now, and why. Nothing runs."""
        plan = self._planner.plan(Request.checked(source, "auto", "/workspace", env, None, None), has_input=False)
        return Route(plan.backend.id, plan.reason)

    def _run(self, *options: Any) -> Result:
        """`exec(...).result()` on the caller's own thread, since starting another costs as much as a small command."""
        run, execution = self._prepare(*options)
        execution.perform()
        return run.result()

    def _prepare(
        self,
        source: str,
        backend: str,
        cwd: AnyPath | None,
        env: Mapping[str, str] | None,
        stdin: Stdin,
        args: Any,
        timeout: float | None,
        pty: Pty,
        secret_files: Mapping[str, str | bytes] | None,
        on_output: OnOutput | None,
        id: str | None = None,
    ) -> tuple[Run, Execution]:
        if terminal := Terminal.asked_for(pty):
            backend, stdin = self._with_terminals(backend), PIPE if stdin is None else stdin
        request = Request.checked(source, backend, self._directory(cwd), env, args, timeout, secret_files)
        run = Run(id or StepRecord.new_id(), Input(stdin), Output(on_output), terminal)
        plan = self._planner.plan(request, run._input.given)
        self._require_open()
        with self._lock:
            self._require_open()
            self._admit(run, request)
            self._active[run.id] = run
        run._call_when_done(lambda: self._active.pop(run.id))
        means = Means(self._ledger, self._mirror, self._network, self._planner, self._session)
        return run, Execution(run, request, plan, means)

    def _require_open(self) -> None:
        if os.getpid() != self._pid:
            raise ClosedError(f"{self._context.name} was opened before a fork. Open it again in this process.")
        if self._closed:
            raise ClosedError(f"{self._context.name} is closed. Open it again with workstead.open().")

    def _with_terminals(self, backend: str) -> str:
        """The backend to name for a run that needs a terminal."""
        containers = [each.id for each in self._backends if getattr(each, "_bash", None) == "real"]
        if not containers:
            raise self._no_container("A terminal")
        if backend not in containers and any(each.id == backend for each in self._backends):
            raise InvalidArgumentError(f"The backend {backend!r} has no terminal. Name {containers[0]!r} or 'auto'.")
        return containers[0] if backend == "auto" else backend

    def _no_container(self, needed_by: str) -> UnavailableError:
        remedy = self._absent.get("container", "Open it with Container() among its backends.")
        return UnavailableError(f"{needed_by} needs a container, and {self._context.name} has none. {remedy}")

    def _service(self, kind: type[_Service]) -> _Service:
        self._require_open()
        with self._starting:
            self._require_open()
            return self._context._service(kind)

    def _directory(self, cwd: AnyPath | None) -> str:
        if cwd is None:
            return "/workspace"
        spot = self._ledger.reading().locate(cwd)
        if not spot.node.is_dir:
            raise file_error(errno.ENOTDIR, spot.given)
        return to_text(spot.path)

    def _session(self, backend: Backend) -> Session:
        if backend.id not in self._sessions:
            with self._starting:
                if backend.id not in self._sessions:
                    self._sessions[backend.id] = backend.start(self._context)
        return self._sessions[backend.id]

    def _require_outside_runs(self) -> None:
        if any(run._thread is threading.current_thread() for run in list(self._active.values())):
            raise BusyError("A run cannot close its own workspace from on_output. Raise there to stop the run.")

    def _close(self) -> None:
        if os.getpid() != self._pid:
            return
        with self._lock:
            self._closed = self._mirror.closing = True
            runs = list(self._active.values())
        for run in runs:
            run._stop(signal.SIGKILL, "cancelled")
        for run in runs:
            run._wait()
        with ExitStack() as closing, self._starting:
            while self._context._services:
                closing.callback(self._context._services.popitem()[1].close)
            while self._sessions:
                closing.callback(self._sessions.popitem()[1].close)
