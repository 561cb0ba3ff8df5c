"""The same workspace for asyncio: every method that does work is awaitable.

async with workstead.aio.open("acme/bug-17") as ws:
    await ws.fs.write_text("hello.py", "print('hello')")
    result = await ws.run("python hello.py")
"""

from workstead.aio._artifacts import Artifacts
from workstead.aio._client import Client, Tokens, connect
from workstead.aio._files import File, Files
from workstead.aio._git import Git
from workstead.aio._guard import Audit, Egress, Policy, Secrets
from workstead.aio._history import History
from workstead.aio._runtime import Run, Runtime
from workstead.aio._workspace import Tools, Workspace, open

__all__ = [
    "Artifacts",
    "Audit",
    "Client",
    "Egress",
    "File",
    "Files",
    "Git",
    "History",
    "Policy",
    "Run",
    "Runtime",
    "Secrets",
    "Tokens",
    "Tools",
    "Workspace",
    "connect",
    "open",
]
