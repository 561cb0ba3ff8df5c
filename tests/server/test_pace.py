"""The order in which runs start when more arrive than the server has time for."""

import asyncio

import pytest

from workstead import BusyError
from workstead._server import pace
from workstead._server.pace import Pace
from workstead._server.runs import Runs


@pytest.fixture
def endless_turns(monkeypatch):
    monkeypatch.setattr(pace, "_LOOK_SECONDS", 3600)


async def settle():
    for _ in range(5):
        await asyncio.sleep(0)


async def filled():
    line = Pace()
    return line, [await line.turn("busy") for _ in range(pace._TURNS_AT_ONCE)]


def test_projects_take_turns(endless_turns):
    async def main():
        (line, ends), order = await filled(), []

        async def start(project):
            end = await line.turn(project)
            order.append(project)
            end()

        waiting = [asyncio.create_task(start(project)) for project in ["busy"] * 4 + ["quiet"]]
        await settle()
        assert (order, line.waiting("busy"), line.waiting("quiet")) == ([], 4, 1)
        ends[0]()
        await asyncio.gather(*waiting)
        assert order == ["busy", "quiet", "busy", "busy", "busy"]

    asyncio.run(main())


@pytest.mark.parametrize("already_called", [False, True])
def test_one_who_leaves_the_line_takes_no_turn_along(endless_turns, already_called):
    async def main():
        line, ends = await filled()
        leaving, staying, last = (asyncio.create_task(line.turn("p")) for _ in range(3))
        await settle()
        for action in (ends[0], leaving.cancel) if already_called else (leaving.cancel, ends[0]):
            action()
        ends[0]()  # a turn ends only once
        await settle()
        assert (leaving.cancelled(), staying.done(), last.done()) == (True, True, False)

    asyncio.run(main())


@pytest.mark.parametrize("busy", [-1, 1000], ids=["busy", "idle"])
def test_runs_that_never_end_do_not_keep_their_turns(monkeypatch, busy):
    monkeypatch.setattr(pace, "_BUSY", busy)

    async def main():
        line, _ = await filled()
        await asyncio.wait_for(line.turn("next"), 60)
        assert line.waiting("next") == 0

    asyncio.run(main())


def test_runs_that_wait_count_toward_their_projects_limit(endless_turns):
    async def main():
        runs, never = Runs(100, 2), asyncio.Event()
        tasks = [asyncio.create_task(runs.in_turn("busy", never.wait)) for _ in range(pace._TURNS_AT_ONCE + 3)]
        other = asyncio.create_task(runs.in_turn("quiet", never.wait))
        await settle()
        assert [task.done() for task in (*tasks, other)] == [False] * (pace._TURNS_AT_ONCE + 2) + [True, False]
        with pytest.raises(BusyError, match="busy is at its limit of 2 runs"):
            tasks[-1].result()

    asyncio.run(main())
