"""`ws.runtime`, on a server."""

import secrets
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any
from weakref import WeakValueDictionary

from workstead._errors import Error, NotFoundError
from workstead._fs.paths import AnyPath, to_bytes, to_text
from workstead._remote.connection import UnreachedError
from workstead._remote.forwarding import Part, forwarding
from workstead._remote.link import SILENCE_SECONDS, Link, as_json
from workstead._remote.run import PIECE, RemoteRun
from workstead._runtime.backend import Backend
from workstead._runtime.input import PIPE, Input, Stdin
from workstead._runtime.output import Output
from workstead._runtime.request import Request
from workstead._runtime.result import Result
from workstead._runtime.run import Run
from workstead._runtime.runtime import OnOutput, Runtime
from workstead._runtime.terminal import Pty, Terminal
from workstead._wire.runs import id_for

_FIRST_WAIT_SECONDS = 2  # most runs end within it, and so take one request and no thread


@forwarding("runtime")
class RemoteRuntime(Part, Runtime):
    def __init__(self, link: Link, backends: Sequence[Backend]) -> None:
        super().__init__(link)
        self._backends = tuple(backends)
        self._started = WeakValueDictionary[str, RemoteRun]()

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
        return self._start(0, source, backend, cwd, env, stdin, args, timeout, pty, secret_files, on_output)

    def get(self, id: str) -> Run:
        if not (isinstance(id, str) and id.isalnum()):
            raise NotFoundError(f"{self._link.called} has no run {id!r:.80}. Use the id of a Run or a Result.")
        run = RemoteRun(self._link, id)
        run._take(self._link.ask("GET", run._path))
        return run

    def _kill_started(self) -> None:
        """For a caller whose runs must end with it, as they do locally."""
        for reference in self._started.valuerefs():
            if (run := reference()) and not run.done:
                _abandon(run)

    def _run(self, *options: Any) -> Result:
        run = self._start(_FIRST_WAIT_SECONDS, *options)
        try:
            run._wait()
        except BaseException:
            _abandon(run)
            raise
        return run.result()

    def _start(
        self,
        wait: float,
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
    ) -> RemoteRun:
        Terminal.asked_for(pty)  # these are made for their checks
        Output(on_output)
        request, given = Request.checked(source, backend, "", env, args, timeout, secret_files), Input(stdin)
        body = {name: getattr(request, name) for name in ("source", "backend", "env", "args", "timeout")}
        body |= {"cwd": None if cwd is None else to_text(to_bytes(cwd)), "pty": pty}
        body |= {"secret_files_base64": dict(request.secret_files)}
        is_fed = given._file is not None or sum(map(len, given._pieces)) > PIECE
        if is_fed or stdin == PIPE:
            body["open_stdin"] = True
        elif stdin is not None:
            body["stdin_base64"] = given.read()
        run = RemoteRun(self._link, id_for(key := secrets.token_hex(16)))
        self._started[run.id] = run
        try:
            self._post(run, key, body, 0 if is_fed else wait, on_output)
            if is_fed:
                run._feed(given)
        except BaseException as error:
            del self._started[run.id]
            if isinstance(error, UnreachedError):
                raise UnreachedError(
                    f"{error} The run may have begun: if so, runtime.get({run.id!r}) finds it."
                ) from None
            if not (isinstance(error, Error) or getattr(error, "errno", None)):
                _abandon(run)
            raise
        return run

    def _post(self, run: RemoteRun, key: str, body: dict[str, Any], wait: float, on_output: OnOutput | None) -> None:
        """The key makes it safe to send again: the server finds the run that it has already started."""
        headers, link = {"idempotency-key": key}, self._link
        options: dict[str, Any] = {"repeatable": True, "silence": SILENCE_SECONDS}
        if on_output is None:
            run._take(link.ask("POST", "/runs", body, query={"wait": wait}, headers=headers, **options))
            return
        headers |= {"accept": "text/event-stream", "content-type": "application/json"}
        first = link.send("POST", "/runs", as_json(body), headers=headers, stream=True, **options)
        run._relay(link.events(f"{run._path}/events", first=first), on_output)


def _abandon(run: RemoteRun) -> None:
    """The caller was interrupted, so nobody is left to wait for it. The request to start it may still be on its way."""
    with suppress(Error):
        for pause in (0.05, 0.2, 0.5, 1, 0):
            with suppress(NotFoundError):
                run.kill()
                return
            time.sleep(pause)
