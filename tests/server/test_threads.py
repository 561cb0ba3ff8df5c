"""How blocking work gets a thread, and a project its share of them."""

import asyncio
import threading

import pytest

from workstead._server import fairness, threads
from workstead._server.fairness import Turns
from workstead._server.threads import Threads


async def settle():
    for _ in range(5):
        await asyncio.sleep(0)


def test_work_past_the_limit_waits_in_order_and_what_is_cancelled_is_not_done():
    async def main():
        pool, release, done = Threads(1), threading.Event(), []
        first = pool.run(release.wait)
        waiting = [pool.run(lambda number=number: done.append(number)) for number in range(3)]
        waiting[1].cancel()
        release.set()
        await asyncio.gather(first, waiting[0], waiting[2])
        await pool.finish()
        assert done == [0, 2]

    asyncio.run(main())


def test_a_failure_reaches_the_caller_and_the_thread_works_on():
    async def main():
        pool = Threads(1)
        thread = await pool.run(threading.get_ident)
        with pytest.raises(ZeroDivisionError):
            await pool.run(lambda: 1 / 0)
        with pytest.raises(RuntimeError):
            await pool.run(lambda: next(iter(())))
        assert await pool.run(threading.get_ident) == thread

    asyncio.run(main())


@pytest.mark.parametrize("answers_late", [False, True])
def test_an_answer_does_not_wait_long_for_what_its_thread_does_next(monkeypatch, answers_late):
    monkeypatch.setattr(threads, "_PATIENCE_SECONDS", 0.001)

    async def main():
        pool, may_answer, may_end = Threads(1), threading.Event(), threading.Event()
        asyncio.get_running_loop().call_later(0.05 * answers_late, may_answer.set)
        assert await pool.run_and_go_on(lambda: (may_answer.wait(), may_end.wait)) is True
        finishing = asyncio.create_task(pool.finish())
        await settle()
        assert not finishing.done()
        may_end.set()
        await finishing

    asyncio.run(main())


@pytest.mark.parametrize("already_called", [False, True])
def test_one_who_leaves_a_projects_line_takes_no_place_along(monkeypatch, already_called):
    monkeypatch.setattr(fairness, "_THREADS_A_PROJECT", 1)

    async def main():
        turns, entered, may_leave = Turns(0), [], asyncio.Event()

        async def visit(name, project="p"):
            async with turns.turn(project):
                entered.append(name)
                await may_leave.wait()

        async with turns.turn("p"):
            leaving, *others = (asyncio.create_task(visit(name)) for name in ("leaving", "staying", "last"))
            others.append(asyncio.create_task(visit("elsewhere", "q")))
            await settle()
            if not already_called:
                leaving.cancel()
        leaving.cancel()
        await settle()
        assert entered == ["elsewhere", "staying"]
        may_leave.set()
        await asyncio.gather(*others)
        assert entered[-1] == "last" and not turns._lines

    asyncio.run(main())
