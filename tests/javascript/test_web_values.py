"""URL, text encoding, structuredClone and abort signals against the real Node."""

# The tables have one case a line.
# ruff: noqa: E501

import random

from javascript.against_node import assert_as_node


def test_url(ws):
    table = r"""
        ["HTTP://EXAMPLE.com:80/a/../b c?d e#f g", "https://u:p@bücher.example.com/é", "file:///a/./b", "http://[::1]:8/", "http://0x7f.1", "mailto:a@example.com", "x", "http://", "http://a b", " http://example.com\\a\t"].map((text) => attempt(() => util.inspect(new URL(text))))
        ["../x", "//other.example.com", "?q", "#h", "", "/\ud800"].map((text) => `${new URL(text, new URL("https://example.com/a/b?c"))}`)
        [["protocol", "http"], ["protocol", "x"], ["port", "99999"], ["port", 8], ["port", ""], ["host", "b.example.com:9"], ["pathname", "a b?"], ["search", "?a=1"], ["search", ""], ["hash", "x"], ["username", "é"], ["href", "no"]].map(([part, value]) => attempt(() => { const u = new URL("https://example.com:1/p?q=1"), { searchParams } = u; u[part] = value; return [u.href, [...searchParams]]; }))
        (() => { const u = new URL("http://example.com/?a=1&a=2#h"), all = []; u.searchParams.set("a", "x y&é~"); all.push(u.href); u.searchParams.delete("a"); return [...all, JSON.stringify(u)]; })()
        [URL.canParse("a"), URL.canParse("a", "http://example.com"), URL.parse("a"), Object.prototype.toString.call(new URL("a:b"))]
        ["?a=1&&b&=c&d=e=f", "a=%zz%41+%E2%82%AC%ff", "??a", { a: 1, b: [1, 2] }, [["a", "!'()*-._~"]], new Map([["a", null]]), [["a"]], undefined].map((given) => attempt(() => [[...new URLSearchParams(given)], `${new URLSearchParams(given)}`]))
        (() => { const p = new URLSearchParams("b=1&a=2&b=3&b=4"); p.delete("b", "3"); p.append("c", 5); p.sort(); return [p.size, p.get("b"), p.get("z"), p.getAll("b"), p.has("a", "1"), [...p.keys()], [...p.values()]]; })()
        ["/a b/é#?%\\\n", "/a/../b/", "/"].map((name) => [url.pathToFileURL(name).href, url.fileURLToPath(url.pathToFileURL(name))])
        ["http://example.com", "file://host/a", "file:///a%2Fb", 1].map((given) => attempt(() => url.fileURLToPath(given)))
    """
    assert_as_node(ws, table)


def test_text(ws):
    table = r"""
        [new TextEncoder().encode("é😀\ud800"), new TextEncoder().encode(), new TextEncoder().encode(12)]
        [0, 1, 3, 6, 7, 9].map((size) => { const into = new Uint8Array(size); return [new TextEncoder().encodeInto("aé😀", into), into]; })
        [false, true].map((ignoreBOM) => new TextDecoder("utf-8", { ignoreBOM }).decode(Buffer.from("\ufeff\ufeffa")))
        ["UTF8", " latin1 ", "ascii", "utf-16", "sjis", "nonsense"].map((label) => attempt(() => new TextDecoder(label).encoding))
        ["latin1", "windows-1251", "iso-8859-2", "iso-8859-15", "koi8-r", "macintosh", "gbk", "shift_jis"].map((label) => new TextDecoder(label).decode(Uint8Array.of(65, 0xc4, 0xe3, 0xba, 0xc3)))
        [new TextDecoder("utf-16le").decode(Uint8Array.of(255, 254, 65, 0, 61, 216, 0, 222)), new TextDecoder("utf-16be").decode(Uint8Array.of(254, 255, 0, 65, 0))]
        [new TextDecoder().decode(), new TextDecoder().decode(new Uint16Array([0x4241]).buffer), attempt(() => new TextDecoder().decode("a"))]
    """
    assert_as_node(ws, table)


def test_windows_1252_follows_the_standard(ws):
    source = "export default () => new TextDecoder('windows-1252').decode(Uint8Array.of(0x80, 0x81, 0x93))"
    assert ws.run(source, backend="javascript").value == "€\x81“"


def test_decoding_random_streams(ws):
    chance, cases = random.Random(1), []
    for _ in range(200):
        label = chance.choice(["utf-8", "utf-8", "utf-16le"])
        parts = [each.encode(label) for each in "aé€😀\ufeff"] * 3 + [b"\xff\xfe", b"\xe2\x82", b"\xf0\x9f"]
        data = list(b"".join(chance.choices(parts, k=5)))
        first, second = sorted(chance.choices(range(len(data)), k=2))
        cases.append(
            f"((decoder) => decoder.decode(new Uint8Array({data[:first]}), {{ stream: true }})"
            f" + decoder.decode(new Uint8Array({data[first:second]}), {{ stream: true }})"
            f" + decoder.decode(new Uint8Array({data[second:]})))"
            f"(new TextDecoder('{label}', {{ fatal: {chance.randrange(2)} === 1 }}))"
        )
    assert_as_node(ws, cases)


def test_structured_clone(ws):
    table = r"""
        [1n, undefined, -0, new Date(5), /a/gi, new Map([[{ a: 1 }, new Set([[1]])]]), Object.assign([1, , 3], { x: 1 }), new Number(1), new String("a"), Buffer.from("").constructor.name].map((value) => util.inspect(structuredClone(value), { depth: 9 }))
        util.inspect(structuredClone(new (class A { a = 1; get b() { return 2; } [Symbol()] = 3; })()))
        util.inspect(structuredClone({ get a() { return 1; }, ...JSON.parse('{"__proto__": 2}') }))
        (() => { const shared = {}, a = { shared, again: shared }; a.self = a; const b = structuredClone(a); return [b.self === b, b.shared === b.again, b.shared !== shared]; })()
        (() => { const whole = Uint8Array.of(1, 2, 3, 4), [a, b] = structuredClone([whole, new DataView(whole.buffer, 1)]); a[1] = 9; return [whole, a, b.getUint8(0), structuredClone(Buffer.alloc(1))]; })()
        (() => { const error = structuredClone(Object.assign(new RangeError("bad", { cause: [1] }), { extra: 1 })); return [error instanceof RangeError, error.message, error.cause, error.extra]; })()
        [() => {}, Symbol(), { a: [class {}] }, new WeakMap(), Promise.resolve()].map((value) => attempt(() => structuredClone(value)).name)
        (() => { const buffer = new ArrayBuffer(2); return [structuredClone(buffer, { transfer: [buffer] }).byteLength, buffer.byteLength]; })()
    """
    assert_as_node(ws, table)


def test_abort_signals(ws):
    table = r"""
        (() => { const c = new AbortController(), seen = []; c.signal.onabort = (e) => seen.push(e.type); c.signal.addEventListener("abort", () => seen.push(c.signal.aborted)); c.abort(); c.abort(); return [seen, c.signal.reason, attempt(() => c.signal.throwIfAborted())]; })()
        [AbortSignal.abort("why").reason, AbortSignal.any([new AbortController().signal, AbortSignal.abort(1)]).reason, attempt(() => new AbortSignal())]
        await (async () => { const signal = AbortSignal.any([AbortSignal.timeout(1)]), alive = setInterval(() => {}, 5); await new Promise((resolve) => (signal.onabort = resolve)); clearInterval(alive); return signal.reason; })()
        AbortSignal.timeout(10 ** 9).aborted
        (() => { const target = new EventTarget(); let count = 0; target.addEventListener("a", () => count++, { once: true }); target.dispatchEvent(new Event("a")); target.dispatchEvent(new Event("a")); return count; })()
    """
    assert_as_node(ws, table)


def test_headers_requests_and_responses(ws):
    table = r"""
        (() => { const h = new Headers([["B", " 1 "], ["b", "2"], ["Set-Cookie", "x"], ["set-cookie", "y"], ["a", 3]]); h.delete("z"); return [[...h], h.get("B"), h.get("z"), h.getSetCookie(), [...new Headers(h).keys()]]; })()
        [{ "a b": 1 }, { a: "x\ny" }, { a: "€" }, [["a"]], "a"].map((given) => attempt(() => [...new Headers(given)]))
        Promise.all(["é", Uint8Array.of(65), new URLSearchParams("a=b c"), { a: 1 }, null].map(async (body) => { const r = new Response(body); return [r.headers.get("content-type"), await r.text(), r.bodyUsed]; }))
        await (async () => { const r = Response.json({ a: 1 }, { status: 404 }), twin = r.clone(); return [r.ok, [...r.headers], await r.json(), new Uint8Array(await twin.arrayBuffer()), await r.text().catch((e) => e), attempt(() => r.clone())]; })()
        [new Response("\ufeff1").json(), new Response("{").json()].reduce(async (all, next) => [...(await all), await next.catch((e) => e.name)], [])
        [() => new Response("", { status: 99 }), () => new Response("a", { status: 204 }), () => Response.redirect("http://example.com").headers.get("location"), () => Response.error().status].map(attempt)
        await (async () => { const first = new Request("http://example.com/a b", { method: "post", body: "x", headers: { a: 1 } }), r = new Request(first.clone(), { redirect: "manual" }); return [r.url, r.method, r.redirect, [...r.headers], await r.text(), await first.text()]; })()
        [["/a"], ["http://u:p@example.com"], ["http://example.com", { body: "x" }], ["http://example.com", { method: "TRACE" }], ["http://example.com", { redirect: "x" }]].map((given) => attempt(() => new Request(...given)))
        Promise.all(["data:,a%20b", "data:text/x;base64,w6k="].map(async (text) => { const r = await fetch(text); return [r.headers.get("content-type"), await r.text()]; }))
    """
    assert_as_node(ws, table)
