"""A sandbox as E2B's control API describes it."""

from datetime import UTC, datetime
from typing import Any

from workstead._home.names import Name
from workstead._server.e2b.records import Record, id_of

_ENVD_VERSION = "0.6.4"  # the SDKs turn features on by it
# `get_host` makes a name under this with no request. None can resolve, so nothing is sent astray.
_DOMAIN = "use-workstead-expose.invalid"


def rfc3339(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="microseconds").replace("+00:00", "Z")


def state_of(record: Record) -> str:
    return "paused" if record.is_paused else "running"


def listed(name: Name, record: Record) -> dict[str, Any]:
    return {
        "sandboxID": id_of(name),
        "templateID": record.template,
        "alias": record.template,
        "clientID": "workstead",
        "envdVersion": _ENVD_VERSION,
        "domain": _DOMAIN,
        "state": state_of(record),
        "startedAt": rfc3339(record.started_at),
        "endAt": rfc3339(record.ends_at),
        "cpuCount": record.cpus,
        "memoryMB": record.memory_mb,
        "diskSizeMB": record.disk_mb,
        "metadata": record.metadata,
        "pausedRetentionSeconds": record.retention,
        "expiresAt": None if record.expires_at is None else rfc3339(record.expires_at),
    }


def detailed(name: Name, record: Record) -> dict[str, Any]:
    lifecycle = {"autoResume": record.resumes_on_use, "onTimeout": "pause" if record.pauses_on_timeout else "kill"}
    pause = {"pauseMode": "full" if record.kept_processes else "filesystem"} if record.is_paused else {}
    return listed(name, record) | {"network": record.network, "lifecycle": lifecycle} | pause
