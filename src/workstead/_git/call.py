"""One run of git: where it stands, what it may do, and what it has said."""

import copy
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING

from workstead._fs.view import View
from workstead._git.forms import UnsupportedError

if TYPE_CHECKING:
    from workstead._git.repository import Repository
    from workstead._git.transport import Network

_MOST_OUTPUT = 64 << 20


class Call:
    """With `exact`, it gives real git's answer or none. Without `network`, no remote is reached."""

    def __init__(
        self,
        view: View,
        cwd: bytes,
        env: Mapping[str, str],
        *,
        exact: bool = False,
        network: "Network | None" = None,
        check_alive: Callable[[], None] = lambda: None,
        escape: Callable[[], None] = lambda: None,
    ) -> None:
        self.view = view
        self.cwd = cwd
        self.env = env
        self.exact = exact
        self.network = network
        self.check_alive = check_alive
        self.escape = escape  # comes before each change to an artifact, which dropping the step would not take back
        self.settings: list[str] = []  # name=value, from -c
        self.stdout = bytearray()
        self.stderr = bytearray()
        self.notices: list[str] = []
        self.quiet = False
        self.is_last_resort = False  # real git cannot reach its remote, so a refused checkout would strand the files
        # What a network command leaves for a second step, to be done on the files as they are by then.
        self.afterwards: Callable[[Call], None] | None = None

    @cached_property
    def repo(self) -> "Repository":
        from workstead._git.repository import Repository

        return Repository.discover(self)

    def continued(self, view: View) -> "Call":
        """The same call in another step, adding to the same output."""
        later = copy.copy(self)
        later.view = view
        vars(later).pop("repo", None)
        return later

    def doubt(self, reason: str) -> None:
        """Real git might answer otherwise here, though not in a way that harms the repository."""
        if self.exact:
            raise UnsupportedError(reason)
        if (notice := f"This answer may differ from real git's: {reason}.") not in self.notices:
            self.notices.append(notice)

    def print(self, *lines: bytes) -> None:
        self.write(b"".join(line + b"\n" for line in lines))

    def write(self, data: bytes) -> None:
        self.stdout += data
        if len(self.stdout) > _MOST_OUTPUT:
            raise UnsupportedError("its output is over 64 MiB")

    def report(self, line: bytes) -> None:
        """What git says on stdout unless told to be quiet."""
        if not self.quiet:
            self.print(line)

    def remark(self, line: bytes) -> None:
        """What git says on stderr unless told to be quiet."""
        if not self.quiet:
            self.stderr += line + b"\n"
