"""What a remote caller may not ask for, though a local one may: anything that reaches the server's own machine."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from typing import Any

from workstead._audit.record import AuditRecord
from workstead._egress.addresses import is_all_internal, kind_of
from workstead._egress.rules import Rule
from workstead._errors import InvalidArgumentError
from workstead._runtime.backend import Backend
from workstead._server.tokens import is_root
from workstead._wire.failures import refusal
from workstead._wire.tokens import Token
from workstead._workspace import settings
from workstead._workspace.workspace import Workspace


def backend_from(token: Token, kind: str, id: str | None, options: dict[str, Any]) -> Backend:
    if options.get("toolchains"):
        raise refusal("forbidden", "Toolchains are folders of the server. Set them there, in a template.")
    if options.get("gpus") and not is_root(token):
        raise refusal("forbidden", "GPUs are the server's, so they take its admin token. Or set them in a template.")
    known = settings.restore([{"kind": kind, "id": kind, "options": {}}])[0]
    if unknown := options.keys() - settings.describe(known)[0]["options"].keys():
        raise InvalidArgumentError(f"A {kind} backend has no option {min(unknown)!r:.80} that a server can take.")
    if not isinstance(options.get("read_only", False), bool):
        raise InvalidArgumentError("read_only is true or false.")
    try:
        return settings.restore([{"kind": kind, "id": id or kind, "options": options}])[0][0]
    except (TypeError, AttributeError):
        raise InvalidArgumentError(f"An option of the {kind} backend has the wrong type. See its manual.") from None


def as_shown(token: Token, record: AuditRecord) -> AuditRecord:
    """Where an archive was written may be a path of the server, or its owner's bucket."""
    return record if record.op != "archive" or is_root(token) else replace(record, target="(withheld)")


def check_egress(token: Token, ws: Workspace, changes: dict[str, Any]) -> None:
    """A tenant's admin may open the internet, but not the server's own network."""
    if is_root(token):
        return
    if "upstream" in changes:
        raise refusal("forbidden", "Only the server's admin token can change the upstream proxy.")
    if rule := first_internal(set(changes.get("allow") or ()) - set(ws.egress.get().allow)):
        raise refusal("forbidden", f"{rule} is not a public address, so only the server's admin token can allow it.")


def first_internal(rules: Iterable[str]) -> str | None:
    """A rule that would open an address which is not public. A name never does."""
    for text in sorted(rules):
        with suppress(ValueError):  # `egress.set` will say what is wrong with it
            hosts = Rule.parse(text).hosts
            if not isinstance(hosts, str) and (
                is_all_internal(hosts) or (hosts.num_addresses == 1 and kind_of(hosts[0]))
            ):
                return text
    return None
