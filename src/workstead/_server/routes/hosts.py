"""The hosts that a workspace was refused, and changes of one rule at a time."""

from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

from fastapi import Response
from pydantic import Field

from workstead import AuditRecord, EgressRules
from workstead._egress.addresses import kind_of
from workstead._egress.hosts import Target, parse_target, parse_url
from workstead._egress.refusal import RefusalError
from workstead._egress.rules import Rules
from workstead._host.locks import FileLock
from workstead._server.guards import check_egress
from workstead._server.hosted import Hosted
from workstead._server.replies import reply
from workstead._server.visit import Body, Visiting, workspace_router

router = workspace_router("console")

_MOST_REFUSALS = 5000


@dataclass(frozen=True)
class RefusedHost:
    host: str  # with its port, which makes it the narrowest rule that would allow it
    count: int
    last_at: float
    last_reason: str | None
    is_allowed: bool  # by the rules as they are now
    denied_by: list[str]  # the deny rules that cover it
    internal: str | None  # the kind of address, if it is one that is not public


@dataclass(frozen=True)
class RefusedHosts:
    items: list[RefusedHost]
    rules: EgressRules
    is_complete: bool  # false if there are older refusals than the 5,000 that were read


class RuleChanges(Body):
    add_allow: list[str] = Field(default_factory=list)
    remove_allow: list[str] = Field(default_factory=list)
    remove_deny: list[str] = Field(default_factory=list)


@router.get("/egress/refused", response_model=RefusedHosts)
async def list_refused_hosts(visit: Visiting) -> Response:
    """The most recently refused first."""
    audit = await visit.inspect(visit.service.home.audit)

    def read(ws: Hosted) -> Response:
        records = list(islice(audit._newest(None, None, "request", "denied", None, skimming=True), _MOST_REFUSALS + 1))
        by_target: dict[Target, list[AuditRecord]] = {}
        for record in records[:_MOST_REFUSALS]:
            with suppress(ValueError):  # a request that could not be read names no host
                by_target.setdefault(_target_of(record), []).append(record)
        stored = ws.egress.get()
        rules = Rules(stored.allow, stored.deny)
        items = [_refused(target, refusals, rules) for target, refusals in by_target.items()]
        return reply(RefusedHosts(items, stored, len(records) <= _MOST_REFUSALS))

    return await visit.do("read", read)


@router.post("/egress/change", response_model=EgressRules)
async def change_rules(visit: Visiting, body: RuleChanges) -> Response:
    """Unlike `egress/set`, it keeps the rules that it does not name. Name one to remove as `egress/get` spells it."""

    def change(ws: Hosted) -> Response:
        check_egress(visit.token, ws, {"allow": body.add_allow})
        with FileLock(ws._ledger.folder / "rules.lock") as lock:
            lock.acquire()
            rules, unwanted, lifted = ws.egress.get(), set(body.remove_allow), set(body.remove_deny)
            allow = [*(rule for rule in rules.allow if rule not in unwanted), *body.add_allow]
            deny = [rule for rule in rules.deny if rule not in lifted] if lifted else None
            ws.egress.set(allow=allow if unwanted or body.add_allow else None, deny=deny)
            return reply(ws.egress.get())

    return await visit.do("admin", change)


def _target_of(record: AuditRecord) -> Target:
    """The audit has a host and port, or a method and a URL."""
    named = record.target.split(" ")
    return parse_target(named[0]) if len(named) == 1 else parse_url(named[1]).target


def _refused(target: Target, refusals: list[AuditRecord], rules: Rules) -> RefusedHost:
    is_allowed, last = False, refusals[0]
    with suppress(RefusalError):
        rules.check(target)
        is_allowed = True
    internal = None if isinstance(target.host, str) else kind_of(target.host)
    denied_by = [*map(str, rules.denying(target))]
    return RefusedHost(str(target), len(refusals), last.at, last.detail, is_allowed, denied_by, internal)
