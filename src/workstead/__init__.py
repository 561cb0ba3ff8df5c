"""Workstead gives every AI agent its own computer.

import workstead

with workstead.open("acme/bug-17") as ws:
    ws.fs.write_text("hello.py", "print('hello')")
    print(ws.run("python hello.py").stdout)
"""

import importlib
from typing import TYPE_CHECKING, Any

from workstead import backends
from workstead._errors import (
    AccessError,
    BusyError,
    ClosedError,
    ConflictError,
    Error,
    FormatError,
    GitError,
    InvalidArgumentError,
    NotFoundError,
    UnavailableError,
)
from workstead._fs.changes import Change
from workstead._fs.files import Files, Stat
from workstead._fs.mounts import Mount
from workstead._home.home import Home
from workstead._policy.gate import Event, FileEvent, NetworkEvent, RunEvent
from workstead._runtime.input import PIPE
from workstead._runtime.result import OutputEvent, Result, Route
from workstead._runtime.run import Run
from workstead._runtime.runtime import Runtime
from workstead._workspace.opening import open
from workstead._workspace.workspace import Workspace

if TYPE_CHECKING:
    from workstead import aio, sinks
    from workstead._audit.api import Audit
    from workstead._audit.metering import Health, Latency, Usage
    from workstead._audit.record import AuditRecord
    from workstead._audit.verify import Verification
    from workstead._egress.api import Egress, EgressRules, Secret, Secrets
    from workstead._fs.search import Match
    from workstead._git.api import Commit, FileStatus, Git, GitResult
    from workstead._git.artifacts.api import Artifacts, Pushed
    from workstead._git.artifacts.project import Artifact
    from workstead._history import History, Snapshot, Step
    from workstead._home.gc import GcReport
    from workstead._home.images import ImageInfo
    from workstead._remote.client import Client, Tokens, connect
    from workstead._tools import Image, ToolResult, Tools
    from workstead._wire.tokens import Token
    from workstead._workspace.policy import Policy, PolicyRules

__version__ = "0.1.0"

__all__ = [
    "PIPE",
    "AccessError",
    "Artifact",
    "Artifacts",
    "Audit",
    "AuditRecord",
    "BusyError",
    "Change",
    "Client",
    "ClosedError",
    "Commit",
    "ConflictError",
    "Egress",
    "EgressRules",
    "Error",
    "Event",
    "FileEvent",
    "FileStatus",
    "Files",
    "FormatError",
    "GcReport",
    "Git",
    "GitError",
    "GitResult",
    "Health",
    "History",
    "Home",
    "Image",
    "ImageInfo",
    "InvalidArgumentError",
    "Latency",
    "Match",
    "Mount",
    "NetworkEvent",
    "NotFoundError",
    "OutputEvent",
    "Policy",
    "PolicyRules",
    "Pushed",
    "Result",
    "Route",
    "Run",
    "RunEvent",
    "Runtime",
    "Secret",
    "Secrets",
    "Snapshot",
    "Stat",
    "Step",
    "Token",
    "Tokens",
    "ToolResult",
    "Tools",
    "UnavailableError",
    "Usage",
    "Verification",
    "Workspace",
    "aio",
    "backends",
    "connect",
    "open",
    "sinks",
]

# Imported on first use, to keep the command line quick to start.
_LAZY = {
    **dict.fromkeys(("Artifacts", "Pushed"), "_git.artifacts.api"),
    **dict.fromkeys(("Client", "Tokens", "connect"), "_remote.client"),
    **dict.fromkeys(("Commit", "FileStatus", "Git", "GitResult"), "_git.api"),
    **dict.fromkeys(("Egress", "EgressRules", "Secret", "Secrets"), "_egress.api"),
    **dict.fromkeys(("Health", "Latency", "Usage"), "_audit.metering"),
    **dict.fromkeys(("Policy", "PolicyRules"), "_workspace.policy"),
    "Artifact": "_git.artifacts.project",
    "Audit": "_audit.api",
    "AuditRecord": "_audit.record",
    "Verification": "_audit.verify",
    "GcReport": "_home.gc",
    "ImageInfo": "_home.images",
    "History": "_history",
    "Snapshot": "_history",
    "Step": "_history",
    "Image": "_tools",
    "Match": "_fs.search",
    "Token": "_wire.tokens",
    "ToolResult": "_tools",
    "Tools": "_tools",
}


def __dir__() -> list[str]:
    return [*__all__, "__version__"]


if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name in ("aio", "sinks"):
            return importlib.import_module(f"workstead.{name}")
        if name in _LAZY:
            return getattr(importlib.import_module(f"workstead.{_LAZY[name]}"), name)
        raise AttributeError(f"module 'workstead' has no attribute {name!r}")
