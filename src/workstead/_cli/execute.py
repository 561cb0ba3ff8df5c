"""`workstead exec`."""

import errno
import io
import os
import select
import signal
import stat
import sys
import threading
from argparse import Namespace
from contextlib import suppress
from typing import Any

from workstead._cli.command import JSON, NAME, argument, command, print_json, say, workspace
from workstead._errors import Error, InvalidArgumentError
from workstead._runtime.result import OutputEvent, Result
from workstead._runtime.run import Run
from workstead._workspace.workspace import Workspace


@command(
    "exec",
    "run a command in a workspace, and exit with its code",
    NAME,
    argument("source", metavar="COMMAND", help="one string, as for bash -c"),
    argument("--backend", metavar="ID", default="auto", help="default: auto"),
    argument("--timeout", metavar="S", type=float, default=600, help="seconds; 0 for no limit (default: 600)"),
    argument("--cwd", metavar="PATH", help="default: /workspace"),
    argument("--env", metavar="NAME=VALUE", action="append", default=[], help="set a variable; may be repeated"),
    argument("-n", "--no-stdin", action="store_true", help="leave standard input alone, as in a `while read` loop"),
    JSON,
    failure_code=125,
)
def execute(options: Namespace) -> int:
    env, relay = environment_of(options.env), Relay()
    with workspace(options, create=True) as ws:
        relay.run = run = ws.runtime.exec(
            options.source,
            backend=options.backend,
            cwd=options.cwd,
            env=env,
            stdin=None if options.no_stdin else _piped_input(),
            timeout=options.timeout or None,
            on_output=None if options.json else relay.write,
        )
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if signal.getsignal(number) != signal.SIG_IGN:
                signal.signal(number, relay.interrupt)
        result = run.result()
        if options.json:
            print_json(_as_json(result))
        else:
            for notice in result.notices:
                if notice not in result.stderr:
                    say(notice)
            if result.images:
                say(f"Figures drawn: {len(result.images)}. To keep them, use savefig or --json.")
            if result.status == "timed_out":
                say(f"Timed out after {options.timeout:g} seconds. Allow more with --timeout.")
        if ends_processes(options, ws, result):
            say("The processes that this command left running end with it.")
        sys.stdout.flush()
    return 141 if relay.broken else result.exit_code


def ends_processes(options: Namespace, ws: Workspace, result: Result) -> bool:
    """Whether closing will end some that the user has not been told of. On a server they go on."""
    is_told = bool(result.notices) or result.status != "completed"
    return not (options.client or is_told) and ws.runtime._mirror.tenancy.has_processes


def environment_of(pairs: list[str]) -> dict[str, str]:
    if bare := [pair for pair in pairs if "=" not in pair]:
        raise InvalidArgumentError(f"--env takes NAME=VALUE, not {bare[0]!r}.")
    return dict(pair.split("=", 1) for pair in pairs)


class Relay:
    """Stands between the run and this process's own streams and signals."""

    def __init__(self) -> None:
        self.run: Run | None = None
        self.broken = False
        self._interrupted = False

    def write(self, event: OutputEvent) -> None:
        fd, data = 1 if event.stream == "stdout" else 2, memoryview(event.data)
        try:
            while data:
                try:
                    data = data[os.write(fd, data) :]
                except BlockingIOError:
                    select.select([], [fd], [])
        except OSError as error:
            if error.errno not in (errno.EPIPE, errno.EIO):  # the second is from a terminal that has hung up
                raise
            self.broken = True
            if self.run:
                self.run.kill()

    def interrupt(self, number: int, frame: object) -> None:
        """The command gets one chance to tidy up."""
        self.send_signal(signal.SIGKILL if self._interrupted else number)
        self._interrupted = True

    def send_signal(self, number: int) -> None:
        """From another thread, since a handler may have interrupted this one while it held a lock of the client's."""

        def send(run: Run) -> None:
            with suppress(Error):  # whoever waits for the result hears of it
                run.kill(number)

        if self.run:
            threading.Thread(target=send, args=(self.run,), daemon=True).start()


def _piped_input() -> io.FileIO | None:
    try:
        is_device = stat.S_ISCHR(os.fstat(0).st_mode)  # a terminal, or /dev/null
    except OSError:
        return None
    # Unbuffered, since a thread left waiting in a buffered read would abort the interpreter's exit.
    return None if is_device else io.FileIO(0, closefd=False)


def _as_json(result: Result) -> dict[str, Any]:
    fields = ("id", "backend", "status", "exit_code", "duration", "stdout", "stderr", "truncated", "notices", "value")
    from base64 import b64encode

    return {name: getattr(result, name) for name in fields} | {
        "changes": [change._asdict() for change in result.changes],
        "images": [{"media_type": each.media_type, "data": b64encode(each.data).decode()} for each in result.images],
    }
