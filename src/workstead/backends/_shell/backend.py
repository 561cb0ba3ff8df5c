"""`Shell`."""

import re
from collections.abc import Collection, Mapping
from typing import Any, Literal

from workstead._errors import InvalidArgumentError
from workstead._runtime.backend import Context, Session
from workstead.backends._shell.commands import Command


class Shell:
    """An emulated bash that starts in under a millisecond, with no process of the workspace's own.

    `commands` adds programs written in Python. They run in the application's process, and cannot be stored.

        def shout(call: Invocation) -> bytes:
            return call.stdin.upper()

        ws = workstead.open("demo", backends=[Shell(commands={"shout": shout}), Container()])
        ws.run("echo hello | shout").stdout  # 'HELLO\\n'
    """

    _bash: Literal["emulated"] = "emulated"

    def __init__(
        self, *, id: str = "shell", read_only: bool = False, commands: Mapping[str, Command] | None = None
    ) -> None:
        self.id = id
        self.read_only = read_only
        self.commands = dict(commands or {})
        for name, command in self.commands.items():
            if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_.-]*", name) or not callable(command):
                raise InvalidArgumentError(f"commands maps plain names to functions; the entry {name!r} does not.")

    @property
    def description(self) -> str:
        custom = f" It also has these commands: {', '.join(self.commands)}." if self.commands else ""
        return (
            "An emulated bash with the common text tools (cat, grep, sed, find, awk, jq), everyday git, and curl. "
            "curl and git reach only the HTTP and HTTPS hosts that the workspace allows. "
            "`artifacts` (see its --help) keeps folders as git repositories that outlive the workspace; "
            "run it apart from commands that need the container. "
            "It starts at once, but has no Python, compilers or installed programs, "
            f"and rare options may differ from GNU's.{custom}"
        )

    def start(self, context: Context) -> Session:
        from workstead.backends._shell.session import ShellSession

        return ShellSession(self.commands)

    @property
    def _own_programs(self) -> Collection[str]:
        return self.commands.keys()

    def _options(self) -> dict[str, Any]:
        return {"read_only": self.read_only}

    def _not_installed(self) -> str | None:
        return None
