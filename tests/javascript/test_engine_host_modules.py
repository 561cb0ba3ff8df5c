import asyncio
import threading

import pytest

import workstead
from workstead.backends import JavaScript


def run(source, timeout=60, **functions):
    with workstead.open("hosted", backends=[JavaScript(host_modules={"ws:app": functions})]) as ws:
        ws.run("", backend="javascript")
        return ws.run(f"import * as app from 'ws:app'; {source}", backend="javascript", timeout=timeout)


def test_functions_may_be_plain_or_async():
    async def later(row, extra="default"):
        await asyncio.sleep(0)
        return row | {"extra": extra}

    source = """
        const { raw } = await app.delete({ raw: new Uint8Array([1, 255]) });
        export default [await app.later({ a: [1] }, undefined), [...raw]]
    """
    result = run(source, later=later, delete=lambda given: {"raw": given["raw"][::-1]})
    assert result.value == [{"a": [1], "extra": "default"}, [255, 1]]


def test_calls_overlap_with_each_other_and_with_timers():
    meeting = threading.Barrier(4, timeout=30)
    source = "setTimeout(app.meet, 5); export default Promise.all([1, 2, 3].map(() => app.meet()))"
    assert len(set(run(source, meet=meeting.wait).value)) == 3


def test_more_calls_than_threads_wait_their_turn():
    source = "export default Promise.all(Array.from({ length: 300 }, (_, n) => app.same(n)))"
    assert run(source, same=lambda n: n).value == list(range(300))


def test_unanswered_calls_cannot_fill_the_applications_memory():
    source = "const bytes = new Uint8Array(50 << 20); await Promise.all(Array.from('123456', () => app.size(bytes)))"
    assert "256 MiB of arguments" in run(source, size=len).stderr


def test_an_exception_reaches_the_script(tmp_path):
    def refuse():
        raise LookupError("no such order")

    assert run("export default app.refuse().catch(e => [e.message, e.code])", refuse=refuse).value == [
        "no such order",
        "LookupError",
    ]
    said = run("\n\nawait app.read()", read=(tmp_path / "absent").read_text).stderr
    assert "No such file" in said and "/workspace/[eval]:3:" in said and str(tmp_path) not in said


@pytest.mark.parametrize("answer", [{1, 2}, float("nan"), 2**64])
def test_an_answer_that_javascript_cannot_hold_is_an_error(answer):
    assert "get() of ws:app returned" in run("await app.get()", get=lambda: answer).stderr


def test_an_argument_that_json_cannot_hold_is_an_error():
    calls = []
    assert "a Map" in run("await app.put(new Map())", put=calls.append).stderr and not calls


def test_a_function_that_hangs_does_not_outlast_the_timeout():
    release = threading.Event()
    assert run("await app.hang()", timeout=0.5, hang=release.wait).status == "timed_out"
    release.set()


def test_a_run_that_called_one_is_never_repeated():
    calls = []

    def interfere():
        calls.append(1)
        with workstead.open("hosted") as other:
            other.fs.write_text("f", "theirs")

    result = run("import fs from 'fs'; fs.writeFileSync('f', 'ours'); await app.interfere()", interfere=interfere)
    assert len(calls) == 1 and any("/workspace/f" in notice for notice in result.notices)


def test_they_are_described_but_not_stored():
    assert "ws:app (async get)" in JavaScript(host_modules={"ws:app": {"get": dict}}).description
    run("", get=dict)
    with workstead.open("hosted") as ws:
        assert "host_modules are not stored" in ws.run("import 'ws:app'", backend="javascript").stderr


@pytest.mark.parametrize(
    "given", [{"app": {"f": dict}}, {"ws:git": {"f": dict}}, {"ws:app": dict}, {"ws:app": {"f": 1}}, ["ws:app"]]
)
def test_a_misshapen_one_is_refused(given):
    with pytest.raises(workstead.InvalidArgumentError):
        JavaScript(host_modules=given)
