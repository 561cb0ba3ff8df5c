"""A listing in pages, by time, which stays in order while things come and go."""

import heapq
from collections.abc import Iterable
from typing import Annotated, Any

from fastapi import Query, Response

from workstead._server.replies import reply

Limit = Annotated[int, Query(ge=1, le=1000)]
NextToken = Annotated[str | None, Query(alias="nextToken", pattern=r"^-?[0-9]{1,20}~[\w.-]+$")]
Item = tuple[float, str, dict[str, Any]]  # what it is sorted by, its id, and its description


def page(items: Iterable[Item], limit: int, after: str | None) -> Response:
    start = (int(after.partition("~")[0]), after.partition("~")[2]) if after else None
    placed = (((round(seconds * 1e6), id), item) for seconds, id, item in items)
    found = heapq.nsmallest(limit + 1, (each for each in placed if start is None or each[0] > start), key=_place)
    headers = {"x-next-token": "~".join(map(str, found[limit - 1][0]))} if len(found) > limit else None
    return reply([item for _, item in found[:limit]], headers=headers)


def _place(placed: tuple[tuple[int, str], object]) -> tuple[int, str]:
    return placed[0]
