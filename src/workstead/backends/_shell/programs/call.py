"""What a program of our own is called with, and how it declines."""

import getopt
import socket
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from workstead._fs.view import View
from workstead._fs.volume import Spot
from workstead._runtime.job import UnforeseenError
from workstead._runtime.router.paths import is_plain
from workstead.backends._shell.file_calls import LARGEST_FILE, content, locate_plainly

Answer = tuple[int, bytes, bytes]  # exit code, standard output, standard error


class UncoveredError(UnforeseenError):
    """The form is not one of ours. Outside a speculative run, the engine's version takes it, with `arguments` if given.

    Raise it before reading the input or changing anything. The input is passed on only with `reads_input`, since a
    `while read` loop around the command may want it.
    """

    def __init__(self, message: str, arguments: list[str] | None = None, *, reads_input: bool = False) -> None:
        super().__init__(message)
        self.arguments = arguments
        self.reads_input = reads_input


class WayOut(NamedTuple):
    # A connection to the proxy, after which the run is never repeated. It takes the seconds allowed to reach a server.
    connect: Callable[[float | None], socket.socket]
    largest_file: int | None  # the most that one download may take
    escape: Callable[[], None]  # comes before each change to an artifact, after which too the run is never repeated


class ProgramCall(NamedTuple):
    name: str
    args: list[str]
    view: View  # relative paths start at `cwd`
    cwd: str
    env: Mapping[str, str]
    exact: bool  # the run is speculative: raise `UnforeseenError` rather than risk a difference
    read_input: Callable[[], bytes]  # all that is left of it
    notice: Callable[[str], None]
    check_alive: Callable[[], None]  # raises `StoppedError`
    output: bytes | None = None  # in an exact call, the file that its output will go to, already opened
    way_out: WayOut | None = None  # an exact call has none

    def options(self, short: str, long: Sequence[str] = ()) -> tuple[dict[str, str], list[str]]:
        """As `getopt` reads them. Any other option is uncovered."""
        if not any(word.startswith("-") for word in self.args):
            return {}, list(self.args)
        try:
            pairs, operands = getopt.gnu_getopt(self.args, short, list(long))
        except getopt.GetoptError as error:
            raise UncoveredError(f"{self.name}: {error}", reads_input=self.name == "tee" or "-" in self.args) from None
        return dict(reversed(dict(reversed(pairs)).items())) | dict(pairs), operands  # keys by last use, last values

    def locate(self, path: str) -> Spot:
        """In an exact call, only by way of ordinary directories, to an ordinary file or directory."""
        return locate_plainly(self.view, self.cwd, path) if self.exact else self.view.locate(path)

    def read(self, spot: Spot) -> bytes:
        self.check_alive()
        return content(self.view, spot)

    def check_output(self, size: int) -> None:
        if size > LARGEST_FILE:
            raise UnforeseenError(f"its output is larger than {LARGEST_FILE >> 20} MiB")

    def complaint(self, wording: str, path: str, error: OSError) -> bytes:
        """GNU's message about a path. Its quoting of odd names is not reproduced, so an exact call gives those up."""
        if self.exact and not (isinstance(error, FileNotFoundError) and is_plain(path) and not path.endswith("/")):
            raise UnforeseenError("it failed, and GNU may say so in other words")
        return f"{self.name}: {wording.format(path)}: {error.strerror}\n".encode(errors="surrogateescape")
