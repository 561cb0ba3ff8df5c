"""The audit log, a page at a time or as it grows. Reading it wakes no workspace."""

import asyncio
from collections.abc import AsyncGenerator, Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Annotated

from fastapi import Header, Query, Response
from pydantic import Field

from workstead._audit.events import Outcome
from workstead._audit.record import AuditRecord
from workstead._server import replies
from workstead._server.guards import as_shown
from workstead._server.replies import Head, Streamed, reply
from workstead._server.visit import Body, Visit, Visiting, workspace_router

router = workspace_router("audit")

_POLL_SECONDS = 0.25
_BATCH = 1000


class Filters(Body):
    after: int | None = Field(default=None, ge=0, description="A record's `seq`")
    since: float | None = None
    op: str | None = None
    outcome: Outcome | None = None
    run: str | None = None


class Paging(Filters):
    limit: int = Field(default=1000, ge=1, le=100_000)


class PagingBack(Body):
    before: int | None = Field(default=None, ge=0, description="A record's `seq`")
    op: str | None = None
    outcome: Outcome | None = None
    run: str | None = None
    limit: int = Field(default=1000, ge=1, le=100_000)


@dataclass(frozen=True)
class Records:
    items: list[AuditRecord]
    next: int | None  # the `after` of the next page, or going backwards, its `before`


async def _news(visit: Visit, asked: Filters, after: int | None) -> Callable[[], Iterator[AuditRecord]]:
    audit = await visit.inspect(visit.service.home.audit)
    news = await visit.work(lambda: audit._news(after, asked.since, asked.op, asked.outcome, asked.run))
    return lambda: (as_shown(visit.token, record) for record in news())


@router.get("/audit", response_model=Records)
async def list_records(visit: Visiting, asked: Annotated[Paging, Query()]) -> Response:
    """Oldest first."""
    news = await _news(visit, asked, asked.after or 0)
    return await visit.work(lambda: _page(news(), asked.limit))


@router.get("/audit/newest", response_model=Records, tags=["console"])
async def list_newest_records(visit: Visiting, asked: Annotated[PagingBack, Query()]) -> Response:
    """Newest first."""
    audit = await visit.inspect(visit.service.home.audit)
    filters = (asked.op, asked.outcome, asked.run)
    records = await visit.work(lambda: audit._newest(asked.before, None, *filters, skimming=True))
    return await visit.work(lambda: _page((as_shown(visit.token, each) for each in records), asked.limit))


def _page(records: Iterator[AuditRecord], limit: int) -> Response:
    found = list(islice(records, limit + 1))
    return reply(Records(found[:limit], found[-2].seq if len(found) > limit else None))


@router.get("/audit/events", response_class=Response, responses={200: {"content": {replies.EVENT_STREAM: {}}}})
async def follow_records(
    visit: Visiting, asked: Annotated[Filters, Query()], last_event_id: Annotated[int | None, Header(ge=0)] = None
) -> Response:
    """A `record` event for each: from now on, or from the one after `after`."""
    return Streamed(_events(visit, await _news(visit, asked, asked.after if last_event_id is None else last_event_id)))


async def _events(visit: Visit, news: Callable[[], Iterator[AuditRecord]]) -> AsyncGenerator[Head | bytes, None]:
    yield Head(200, replies.EVENT_HEADERS)
    stopping, loop, due = visit.service.stopping, asyncio.get_running_loop(), 0.0
    try:
        while not stopping.is_set():
            if loop.time() >= due:
                due = loop.time() + replies.HEARTBEAT_SECONDS
                yield replies.HEARTBEAT
            records = news()
            while batch := await visit.work(partial(_batch, records)):
                yield batch
            with suppress(TimeoutError):
                await asyncio.wait_for(stopping.wait(), _POLL_SECONDS)
    except Exception as error:
        yield replies.event("error", replies.failure_of(error, visit.service.home.path)[1])


def _batch(records: Iterator[AuditRecord]) -> bytes:
    return b"".join(replies.event("record", record, str(record.seq)) for record in islice(records, _BATCH))
