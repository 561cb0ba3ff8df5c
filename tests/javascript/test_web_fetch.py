"""fetch: against the real Node on the same server, and under the egress rules and secrets."""

import gzip
import itertools
import json
import threading
from urllib.parse import unquote

import pytest

from egress.conftest import certificates, names, serve, trust  # noqa: F401
from helpers import eventually
from javascript.against_node import assert_as_node

ECHOED = ("Authorization", "Content-Type", "Content-Length", "Accept", "X-Mine")


def respond(request):
    match request.path.split("/", 3)[1:]:
        case ["redirect", status, target]:
            request.reply("moved", int(status), {"Location": unquote(target)})
        case ["loop"]:
            request.reply("", 302, {"Location": "/loop"})
        case ["status", status]:
            request.reply("", int(status), {"X-Answer": "é"})
        case ["gzip"]:
            request.reply(gzip.compress("é".encode() * 400_000), headers={"Content-Encoding": "gzip"})
        case ["cut"]:
            request.reply("half", headers={"Content-Length": 99})
            request.close_connection = True
        case ["endless"]:
            request.stream(itertools.repeat(b"x" * 1000))
        case _:
            request.reply(
                json.dumps([request.command, request.path, request.body.hex(), *map(request.headers.get, ECHOED)])
            )


@pytest.fixture
def start(ws, serve):  # noqa: F811
    ws.egress.set(allow=["127.0.0.2", "127.0.0.3"])
    return serve


def run(ws, body, **options):
    return ws.run(f"export default async () => {{ {body} }}", backend="javascript", **options)


def test_it_answers_as_node_does(ws, start):
    first, second = start(respond), start(respond, host="127.0.0.3")
    before = f"""
        globalThis.other = encodeURIComponent("{second.url}/there");
        globalThis.get = (path, init) => fetch("{first.url}" + path, init);
        globalThis.show = async (path, init) => {{
          const r = await get(path, init);
          return [r.status, r.statusText, r.ok, r.url, r.redirected, r.headers.get("x-answer"), await r.text()];
        }};
    """
    table = """
        show("/a b/é?q=1#part", { headers: { "X-Mine": "é" } })
        Promise.all(["é", Uint8Array.of(0, 255), new URLSearchParams({ a: "b c" })].map((body) => show("/", { method: "PUT", body })))
        Promise.all(["POST", "DELETE", "HEAD"].map((method) => show("/", { method })))
        Promise.all([204, 304, 404, 500].map((status) => show(`/status/${status}`)))
        Promise.all([301, 302, 303, 307, 308].map((n) => show(`/redirect/${n}/%2Fend`, { method: "POST", body: "x" })))
        Promise.all(["%2Fhere", other].map((to) => show(`/redirect/302/${to}`, { headers: { Authorization: "a" } })))
        show("/redirect/302/%2Fend", { redirect: "manual" })
        show("/redirect/302/%2Fend", { redirect: "error" })
        show("/redirect/302/file:%2F%2F%2Fa")
        show("/loop")
        show("/cut")
        show("/", { signal: AbortSignal.abort() })
        (await (await get("/gzip")).text()).length
        (await get("/")).headers.set("a", "b")
        (async () => { let size = 0; for await (const piece of (await get("/endless")).body) if ((size += piece.length) > 1e6) return true; })()
        (async () => { const r = await get("/"), twin = r.clone(); return [await twin.json(), await r.json(), r.bodyUsed]; })()
        (async () => { const c = new AbortController(), r = await get("/endless", { signal: c.signal }), text = r.text(); c.abort(); return text; })()
        (await Promise.all(Array.from({ length: 100 }, async (_, n) => (await (await get(`/${n}`)).json())[1]))).join()
    """  # noqa: E501
    assert_as_node(ws, table, before)


def test_a_refusal_says_why_and_sends_nothing(ws, start):
    closed = start(host="127.0.0.4")
    for url in (closed.url, f"{start(respond).url}/redirect/302/{closed.url}"):
        result = run(ws, f"return fetch('{url}').catch((error) => [error instanceof TypeError, error.message])")
        assert result.value[0] and "refused" in result.value[1] and "127.0.0.4" in result.value[1]
        assert result.notices
    assert not closed.connections


def test_a_secret_reaches_its_server_and_never_the_script(ws, start):
    server = start(respond, tls=True)
    ws.secrets.grant("KEY", "the-real-value", hosts=[server.address])
    headers = "{ Authorization: `Bearer ${process.env.KEY}` }"
    result = run(ws, f"return (await fetch('{server.url}', {{ headers: {headers} }})).text()")
    assert server.seen[0].headers["Authorization"] == "Bearer the-real-value"
    assert "Bearer" in result.value and "the-real-value" not in result.value


def test_requests_run_at_once(ws, start):
    together = threading.Barrier(8)
    server = start(lambda request: request.reply(str(together.wait(20))))
    result = run(ws, f"return Promise.all(Array(8).fill('{server.url}').map(async (url) => (await fetch(url)).json()))")
    assert sorted(result.value) == list(range(8))


def test_a_body_is_read_as_it_arrives(ws, start):
    may_go_on = threading.Event()

    def pieces():
        yield b"first"
        assert may_go_on.wait(20)
        yield b"second"

    server, bell = start(lambda request: request.stream(pieces())), start(lambda r: (may_go_on.set(), r.reply()))
    body = f"""
        const reader = (await fetch("{server.url}")).body.getReader();
        const next = async () => Buffer.from((await reader.read()).value ?? "the end").toString();
        return [await next(), (await fetch("{bell.url}")).ok, await next(), await next()];
    """
    assert run(ws, body).value == ["first", True, "second", "the end"]


@pytest.mark.parametrize(
    ("body", "timeout", "value"),
    [
        ("await fetch(URL)", 1, None),
        ("fetch(URL); await new Promise((resolve) => setTimeout(resolve, 300)); process.exit(0)", 60, None),
        ("return fetch(URL, { signal: AbortSignal.timeout(300) }).catch((error) => error.name)", 60, "TimeoutError"),
    ],
)
def test_a_request_that_hangs_ends_with_the_run(ws, start, body, timeout, value):
    released = threading.Event()
    server = start(lambda request: released.wait(60))
    try:
        assert run(ws, body.replace("URL", repr(server.url)), timeout=timeout).value == value
        eventually(lambda: not any(thread.name == "workstead-fetch" for thread in threading.enumerate()), 10)
    finally:
        released.set()


def test_bodies_that_are_never_read_do_not_stop_later_requests(ws, start):
    server = start(lambda request: request.reply(bytes(1 << 20)))
    body = f"""
        const all = [];
        for (let n = 0; n < 140; n++) all.push(await fetch("{server.url}"));
        return [await all[0].text().catch((error) => error.message), (await all.at(-1).bytes()).length];
    """
    first, last = run(ws, body).value
    assert "left unread" in first and last == 1 << 20


@pytest.mark.parametrize("init", ["{ dispatcher: {} }", "{ method: 'POST', body: (async function* () {})() }"])
def test_an_option_that_is_not_honoured_points_to_the_container(ws, start, init):
    server = start()
    assert "container" in run(ws, f"await fetch('{server.url}', {init})").stderr
    assert not server.seen


@pytest.mark.parametrize("url", ["http://127.0.0.4/", "{}/loop", "{}/cut"])
def test_a_failure_names_the_line_that_fetched(ws, start, url):
    source = f"const get = (url) =>\n  fetch(url);\nawait (await get('{url.format(start(respond).url)}')).text()"
    result = ws.run(source, backend="javascript")
    assert result.stderr.startswith("TypeError: ") and "\n    at get (/workspace/[eval]:2:" in result.stderr
