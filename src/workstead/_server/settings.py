"""How a server is set up. Each field is a flag of `workstead serve`."""

from dataclasses import dataclass, field
from typing import Any


def _option(default: Any, help: str, metavar: str = "N") -> Any:
    return field(default=default, metadata={"help": help, "metavar": metavar})


@dataclass(frozen=True)
class Settings:
    host: str = _option("127.0.0.1", "the address to listen on", "ADDRESS")
    port: int = _option(8470, "the port to listen on; 0 for any that is free", "P")
    url: str | None = _option(None, "where others reach it, if that is through a proxy", "URL")
    preview_port: int = _option(0, "the port for previews of containers' ports; 0 for any that is free", "P")
    preview_url: str | None = _option(None, "where a proxy offers previews, such as https://*.example.net", "URL")
    preview_expires: float = _option(86400.0, "seconds that a preview's URL lasts", "S")
    isolation: str | None = _option(None, "gvisor puts every container under it, whatever its settings", "LEVEL")
    max_open: int = _option(1024, "workspaces that are kept open")
    hibernate_after: float = _option(300.0, "idle seconds after which a workspace is closed", "S")
    archive_to: str | None = _option(None, "a bucket or folder that idle workspaces are moved to", "URL")
    archive_after: float = _option(604800.0, "seconds from its closing until it leaves this disk for a bucket", "S")
    bucket: str | None = _option(None, "join the fleet whose workspaces are in s3://BUCKET/PREFIX", "URL")
    lease: float = _option(10.0, "seconds of silence after which the other nodes take this one's workspaces", "S")
    advertise: str | None = _option(None, "where the other nodes reach this one, if not at --host", "ADDRESS")
    peer_port: int = _option(0, "the port for the other nodes; 0 for any that is free", "P")
    find_timeout: float | None = _option(None, "seconds to find a workspace's owner, if not three leases", "S")
    attach_timeout: float = _option(60.0, "seconds that a request waits for a workspace's download", "S")
    keep_killed: float = _option(86400.0, "idle seconds for which a killed E2B sandbox's workspace is kept", "S")
    max_body: int = _option(64 << 20, "the largest request, uploads aside", "SIZE")
    max_upload: int = _option(10 << 30, "the largest upload", "SIZE")
    rate: int = _option(200, "requests a second for each token that has a scope or is an agent's")
    project_requests: int = _option(2000, "requests in progress in one project, streams included")
    project_bodies: int = _option(256 << 20, "what the bodies of one project's requests may hold in memory", "SIZE")
    max_runs: int = _option(512, "runs at once")
    project_runs: int = _option(128, "runs at once in one project")
    max_containers: int = _option(256, "containers at once")
    project_containers: int = _option(64, "containers at once in one project")
    drain: float = _option(20.0, "seconds that runs get to end at shutdown", "S")
