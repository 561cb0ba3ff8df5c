"""`workstead shell`."""

import glob
import os
import re
import select
import signal
import threading
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from workstead._cli.command import NAME, argument, command, say, workspace
from workstead._cli.execute import Relay, ends_processes, environment_of
from workstead._errors import Error, InvalidArgumentError
from workstead._runtime.run import Run

# Set here because the bash that reads this line is not interactive, and drops a prompt from its environment.
_SOURCE = r"PS1='\u@\h:\w\$ ' exec bash -i"
_TERMINFO = ("/etc/terminfo", "/lib/terminfo", "/usr/share/terminfo")  # the container has the host's
_ENDING_SIGNALS = (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM)
# What a full-screen program undoes as it leaves: the second screen, mouse reports, bracketed paste, focus reports,
# the keypad's modes, a hidden cursor and colours.
_PLAIN_SCREEN = (
    b"\x1b[?1047l\x1b[?1000l\x1b[?1002l\x1b[?1003l\x1b[?1006l\x1b[?2004l\x1b[?1004l\x1b[?1l\x1b>\x1b[?25h\x1b[m"
)


@command(
    "shell",
    "open an interactive bash in a workspace's container",
    NAME,
    argument("--backend", metavar="ID", default="auto", help="default: the first container"),
    argument("--cwd", metavar="PATH", help="default: /workspace"),
    argument("--env", metavar="NAME=VALUE", action="append", default=[], help="set a variable; may be repeated"),
    failure_code=125,
)
def shell(options: Namespace) -> int:
    if not (os.isatty(0) and os.isatty(1)):
        raise InvalidArgumentError("shell needs a terminal for its input and output. For a script, use `exec`.")
    env, relay = _terminal_variables() | environment_of(options.env), Relay()
    endings: list[int] = []

    def end(number: int, frame: object) -> None:
        endings.append(number)
        relay.send_signal(signal.SIGKILL)

    with workspace(options, create=True) as ws:
        for number in _ENDING_SIGNALS:
            if signal.getsignal(number) != signal.SIG_IGN:
                signal.signal(number, end)
        with _raw_mode():
            relay.run = run = ws.runtime.exec(
                _SOURCE,
                backend=options.backend,
                cwd=options.cwd,
                env=env,
                timeout=None,
                pty=_size(),
                on_output=relay.write,
            )
            if endings:
                run.kill()
            signal.signal(signal.SIGWINCH, lambda *_: threading.Thread(target=_fit, args=(run,), daemon=True).start())
            _fit(run)
            threading.Thread(target=_pass_keys, args=(run,), daemon=True).start()
            result = run.result()
            if result.status != "completed" or result.exit_code > 128:
                with suppress(OSError):
                    os.write(1, _PLAIN_SCREEN + b"\r\n")
        with suppress(OSError):  # the terminal may be gone
            for notice in result.notices:
                if notice not in result.stderr:
                    say(notice)
            if ends_processes(options, ws, result):
                say("The processes that this shell left running end with it.")
    return 128 + endings[0] if endings else result.exit_code


@contextmanager
def _raw_mode() -> Iterator[None]:
    import termios
    import tty

    before = termios.tcgetattr(0)

    def enter(*_: object) -> None:
        with suppress(termios.error):
            tty.setraw(0, termios.TCSADRAIN)  # what was typed ahead is kept

    try:
        enter()
        signal.signal(signal.SIGCONT, enter)  # the user's own shell resets the terminal when this is suspended
        yield
    finally:
        signal.signal(signal.SIGCONT, signal.SIG_DFL)
        with suppress(termios.error):
            termios.tcsetattr(0, termios.TCSADRAIN, before)


def _pass_keys(run: Run) -> None:
    with suppress(OSError, Error):
        while select.select([0], [], []) and not run.done:
            with suppress(BlockingIOError):
                if not (keys := os.read(0, 1 << 16)):
                    break
                run.write(keys)
    with suppress(Error):
        run.kill()  # if it is still going, the terminal has hung up


def _fit(run: Run) -> None:
    """Never on the main thread once signals come, since a handler could interrupt it while it holds the run's lock."""
    with _fitting, suppress(OSError, Error):
        run.resize(*_size())


_fitting = threading.Lock()


def _size() -> tuple[int, int]:
    columns, rows = os.get_terminal_size(1)
    return rows or 24, columns or 80


def _terminal_variables() -> dict[str, str]:
    found = {"COLORTERM": os.environ["COLORTERM"]} if "COLORTERM" in os.environ else {}
    kind = os.environ.get("TERM", "")
    if re.fullmatch(r"[\w.+-]+", kind) and any(glob.glob(f"{folder}/*/{kind}") for folder in _TERMINFO):
        found["TERM"] = kind
    return found
