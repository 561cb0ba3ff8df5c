"""What console prints, against the real Node."""

# The tables have one case a line.
# ruff: noqa: E501

import json
import random

from javascript.against_node import assert_as_node, lines, outputs

VALUES = r"""
    [1, -0, NaN, 1e21, 5n, true, null, undefined, Symbol("s"), "a"]
    ["it's", `it's "so"`, "'\"`", "a\nb\\\t\0\x7f", "\ud800😀", ""]
    { a: 1, "b-c": 2, 3: 4, $: 5, é: 6, [Symbol("s")]: 7, ["__proto__"]: 8 }
    { a: { b: { c: { d: 1 }, e: [1], f: {}, g: new Map([[1, 2]]), h: new (class K { a = 1 })(), i: Object.create(null) } } }
    [[1, [2, [3, [4]]]], [], {}]
    Array.from({ length: 120 }, (_, n) => n * n)
    Array.from({ length: 30 }, (_, n) => "word".repeat(n % 3 + 1))
    Array.from({ length: 9 }, (_, n) => "名前😀".repeat(n % 3 + 1))
    Array.from({ length: 8 }, (_, id) => ({ id, tags: ["a"] }))
    [[1, , , 4, ,], new Array(5), Object.assign([1], { extra: true }), "abc".match(/(?<x>b)/), new (class List extends Array {})(1, 2)]
    [new Map([["a", { b: 1 }], [{}, [1]]]), new Set([1, "a"]), new Map(), new Set(), new WeakMap(), new WeakSet()]
    new Set(Array(120).keys())
    [new Date(0), new Date(NaN), /a\/b/gi, Object.assign(/a/, { b: 1 }), new Number(-0), new String("a"), Object(1n), Object(Symbol("s"))]
    [function named() {}, () => {}, async function a() {}, function* g() {}, class A {}, class B extends Map {}, Math.max, Object.assign(() => {}, { a: 1 })]
    [new (class Point { x = 1; #y = 2; get z() { return 3; } })(), new (class Empty {})(), Object.assign(Object.create(null), { a: 1 }), Object.create({ a: 1 })]
    { get a() { return 1; }, set b(_) {}, get c() { return 1; }, set c(_) {} }
    (() => { const a = { list: [] }; a.self = a; a.list.push(a.list, a); return a; })()
    [new Uint8Array(3), new Float64Array([1.5]), new BigInt64Array(1), new Uint16Array(0), new ArrayBuffer(2), Buffer.from("hé"), Buffer.alloc(0)]
    [Buffer.alloc(60), new Uint8Array(130)]
    { text: "line one is long enough to be split\nline two is long enough to be split\nline three", long: "x".repeat(10050) }
    [Math, JSON, (function* () {})(), [][Symbol.iterator](), (function () { return arguments; })(1, 2), { [Symbol.toStringTag]: "T" }]
    { a: { [util.inspect.custom]: () => "one\ntwo" }, b: { [util.inspect.custom]: () => ({ c: 1 }) } }
    [new URL("https://u:p@example.com:8/a?b=1#c"), new URLSearchParams("a=1&b=2"), new URLSearchParams(), new AbortController()]
    new Headers({ "Content-Type": "a", b: "c" })
    Object.assign(new TypeError("bad", { cause: "why" }), { code: "X" })
    { failure: new (class ParseError extends Error {})("bad"), other: new (class Oops extends Error {})("bad") }
    new (class extends Error { name = "Custom"; })("bad").name
    new AggregateError([new RangeError("one")], "many")
"""


def test_values(ws):
    # Stack frames name other files.
    cases = [f"util.inspect({value}).replace(/\\n +at [^\\n]*?(?=,?( {{)?$)/gm, '')" for value in lines(VALUES)]
    assert_as_node(ws, cases)


def random_value(chance, depth):
    kind = chance.randrange(6 if depth else 3)
    if kind < 3:
        return [chance.randrange(10 ** chance.randrange(1, 7)), "w" * chance.randrange(25), None][kind]
    size = chance.choice([0, 1, 2, 3, 5, 7, 12])
    if kind == 3:
        return [random_value(chance, 0) for _ in range(size * 3)]
    items = [random_value(chance, depth - 1) for _ in range(size)]
    return items if kind == 4 else {f"key{number}": item for number, item in enumerate(items)}


def test_the_layout_of_random_data(ws):
    chance = random.Random(1)
    options = ["{}", "{}", "{ depth: null }", "{ breakLength: 40, sorted: true }", "{ compact: false, depth: 0 }"]
    cases = [f"util.inspect({json.dumps(random_value(chance, 4))}, {chance.choice(options)})" for _ in range(250)]
    assert_as_node(ws, cases)


def test_format(ws):
    table = r"""
        [util.format(), util.format("%%"), util.format("%% %s %s", "a"), util.format("%z", 1), util.format(1, "a", ["b"])]
        ["s", "d", "i", "f", "j", "O", "c"].flatMap((letter) => ["1.5x", "2", -0, 2.5, null, undefined, { a: { b: 1 } }, [1, [2]], { toString: () => "mine" }, Symbol("s")].map((value) => util.format(`%${letter}|`, value, "rest")))
        [util.format("%s %d %i", 1n, 2n, 3n), util.format("%s", new Map([[1, {}]])), util.format("%s", new URL("http://example.com"))]
        (() => { const a = {}; a.a = a; return util.format("%j", a); })()
        [await util.promisify((a, done) => done(null, a + 1))(1), await util.promisify((done) => done("no"))().catch(String), await util.promisify(setTimeout)(1, "late")]
    """
    assert_as_node(ws, table)


def test_the_console(ws):
    source = r"""
        console.log("a", 1, { b: [2] }); console.log(); console.error("%s!", "oh"); console.warn([1]);
        console.group("outer"); console.info("one\ntwo"); console.group(); console.debug({ a: 1 });
        console.groupEnd(); console.groupEnd(); console.groupEnd();
        console.count(); console.count(); console.count("x"); console.countReset(); console.count();
        console.dir({ a: { b: { c: { d: 1 } } } }, { depth: null });
        console.assert(true, "no"); console.assert(false, "wrong %d", 1);
        console.table([{ a: 1, b: "名前" }, { b: [1, 2], c: { d: 1 } }, 5]);
        console.table({ x: { a: 1, b: 2 } }, ["b"]); console.table([[1, 2], [3]]); console.table("plain");
        console.table(new Map([["k", 1]])); console.table(new Set(["v"])); console.table([]);
    """
    ours, theirs = outputs(ws, source)
    assert ours == theirs


def test_what_only_the_engine_can_see_is_said_to_be_unknown(ws):
    result = ws.run("console.log(Promise.resolve(1), new Map([[1, 2]]).keys())", backend="javascript")
    assert result.stdout == "Promise { <state unknown> } [Map Iterator] { <items unknown> }\n"


def test_a_very_long_list_prints_within_the_memory_limit(ws):
    result = ws.run("console.log(new Array(5e6).fill(1))", backend="javascript")
    assert result.stdout.endswith("... 4999900 more items\n]\n")


def test_an_error_shows_a_name_or_message_that_was_set_later(ws):
    before = r"""
        globalThis.heading = (error) => util.inspect(error).split("\n")[0];
        globalThis.BadError = class BadError extends Error { constructor(m) { super(m); this.name = "BadError"; } };
    """
    table = """
        heading(new BadError("x"))
        heading(Object.assign(new TypeError("x"), { message: "In a.json: x" }))
        heading(Object.assign(new Error("x"), { stack: "its own", message: "y" })).split(" {")[0]
    """
    assert_as_node(ws, table, before)
