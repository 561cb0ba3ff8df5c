"""Make a sandbox: a workspace from a template, with what the request asks for."""

import base64
import math
import os
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from hashlib import sha256
from typing import Annotated, Any

from pydantic import Field

from workstead._errors import Error
from workstead._fs.paths import USER_HOME_SETTING
from workstead._home.names import Name
from workstead._runtime.request import checked_environment
from workstead._server.e2b.failures import E2bError, unsupported
from workstead._server.e2b.network import Network
from workstead._server.e2b.protocol import Message
from workstead._server.e2b.records import Record
from workstead._server.e2b.sandboxes import DEFAULT_TIMEOUT
from workstead._server.e2b.snapshots import Snapshots, template_named
from workstead._server.hosted import Hosted
from workstead._server.visit import Visit
from workstead._workspace import settings
from workstead.backends import Container
from workstead.backends._container.limits import default_memory

_DEFAULT_TEMPLATE = "base"
_MOST_METADATA = 64 << 10
_LONGEST = 100 * 366 * 86400

Seconds = Annotated[int, Field(ge=0, le=_LONGEST)]


class AutoResume(Message):
    enabled: bool = False


class NewSandbox(Message):
    template: str = Field(default=_DEFAULT_TEMPLATE, alias="templateID")
    timeout: Seconds = DEFAULT_TIMEOUT
    cpu_count: int | None = None
    memory_mb: int | None = Field(default=None, alias="memoryMB")
    auto_pause: bool = False
    auto_pause_memory: bool = True
    auto_resume: AutoResume | None = None
    paused_retention_seconds: Seconds | None = None
    allow_internet_access: bool | None = Field(default=None, alias="allow_internet_access")
    network: Network | None = None
    metadata: dict[str, str] | None = None
    env_vars: dict[str, str] | None = None
    secure: bool | None = None  # it always is
    mcp: Any = None
    iam: Any = None
    volume_mounts: Any = None

    @property
    def digest(self) -> str:
        return sha256(repr(self.model_dump()).encode(errors="surrogatepass")).hexdigest()

    @property
    def whole_network(self) -> Network:
        return (self.network or Network()).model_copy(update={"allow_internet_access": self.allow_internet_access})

    def check(self, visit: Visit) -> None:
        if self.mcp is not None:
            raise unsupported("E2B's MCP gateway", "Each workspace is an MCP server itself: see docs/mcp.md.")
        if self.iam or self.volume_mounts:
            raise unsupported("workload identity" if self.iam else "volumes")
        if self.cpu_count is not None or self.memory_mb is not None:
            visit.require("admin")
        if sum(len(key) + len(value) for key, value in (self.metadata or {}).items()) > _MOST_METADATA:
            raise E2bError(400, f"metadata has {_MOST_METADATA:,} characters at most.")
        checked_environment(self.env_vars or {})
        self.whole_network.check(visit.token)


def new_name(project: str, idempotency_key: str | None) -> Name:
    """A retry gets the name that the first try did."""
    seed = os.urandom(32) if idempotency_key is None else sha256(idempotency_key.encode()).digest()
    return Name(project, "i" + base64.b32encode(seed).decode().lower()[:20])


async def create(visit: Visit, asked: NewSandbox) -> Record:
    template, env = await visit.work(lambda: _template_for(visit, asked.template))
    async with undone_on_failure(visit):
        async with visit.lease("write", create=True, template=template) as ws:
            backends = await visit.work(lambda: _resized(ws, asked))
        async with visit.lease("write", backends=backends) as ws:
            return await visit.work(lambda: _set_up(visit, ws, asked, env))


@asynccontextmanager
async def undone_on_failure(visit: Visit) -> AsyncIterator[None]:
    """Around the making of its workspace."""
    try:
        yield
    except Exception:
        with suppress(Error, OSError):
            async with visit.service.residents.alone(visit.name, lambda resident: True):
                await visit.work(lambda: visit.service.home.delete(str(visit.name)))
        raise


def _template_for(visit: Visit, asked: str) -> tuple[str | None, dict[str, str]]:
    """Its name, and its variables if it is a snapshot."""
    name = template_named(asked, project := visit.name.project)
    if name and str(name) in visit.service.home.templates(project):
        note = Snapshots(visit.service.layout).find(name)
        return name.name, note.env if note else {}
    if name == Name(project, _DEFAULT_TEMPLATE):
        return None, {}
    raise E2bError(
        404,
        f"The project {project} has no template {asked!r:.120}. E2B's own are not here: set a workspace up, and save "
        "it with `workstead template`.",
    )


def _resized(ws: Hosted, asked: NewSandbox) -> list[Any] | None:
    sizes = {"cpus": asked.cpu_count, "memory": None if asked.memory_mb is None else asked.memory_mb << 20}
    if not (given := {key: value for key, value in sizes.items() if value is not None}):
        return None
    described = ws._stored_backends or settings.describe(settings.restore(None)[0])
    resized = [
        each | {"options": each["options"] | given} if each["kind"] == "container" else each for each in described
    ]
    return settings.restore(resized)[0]


def _set_up(visit: Visit, ws: Hosted, asked: NewSandbox, env: dict[str, str]) -> Record:
    ws._ledger.store.set_setting(USER_HOME_SETTING, True)
    rules = ws.egress.get()
    asked.whole_network.apply(visit.token, ws, egress := {"allow": list(rules.allow), "deny": list(rules.deny)})
    container = next((each for each in ws.runtime.backends if isinstance(each, Container)), Container())
    record = Record(
        template=asked.template,
        request=asked.digest,
        started_at=(now := time.time()),
        ends_at=now + asked.timeout,
        cpus=math.ceil(container.cpus or os.cpu_count() or 1),
        memory_mb=(container.memory or default_memory()) >> 20,
        disk_mb=(ws.policy.get().max_total_bytes or 0) >> 20,
        metadata=asked.metadata or {},
        env=env | (asked.env_vars or {}),
        egress=egress,
        network=asked.whole_network.asked,
        pauses_on_timeout=asked.auto_pause,
        timeout_keeps_processes=asked.auto_pause_memory,
        resumes_on_use=bool(asked.auto_resume and asked.auto_resume.enabled),
        retention=asked.paused_retention_seconds,
    )
    visit.service.sandboxes.records.save(visit.name, record)
    return record
