import json
import re
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

import workstead
from deadlines import cut_short


def run(ws, source, **options):
    return ws.run(source, backend="javascript", **options)


LIKE_NODE = [
    "setTimeout(log, 500, 'late'); setTimeout(log, 1, 'a'); setTimeout(log, 1, 'b'); log('now')",
    "queueMicrotask(() => log('job')); process.nextTick(log, 'tick'); setImmediate(log, 'immediate')",
    "setTimeout(() => { Promise.resolve().then(() => log('job')); process.nextTick(log, 'tick');"
    "setTimeout(log, 0, 'timer'); setImmediate(log, 'immediate') })",
    "let n = 0; const timer = setInterval(() => { log(String(++n)); if (n == 3) clearInterval(timer) }, 1)",
    "setInterval(log, 1e6).unref(); clearTimeout(+setTimeout(log, 1e6)); clearImmediate(setImmediate(log)); log('end')",
    "const timers = Array.from({ length: 500 }, (_, n) => setTimeout(log, 1, String(n)));"
    "timers.forEach((timer, n) => n % 50 && clearTimeout(timer))",
    "let going = true; setTimeout(() => going = false, 5); while (going) await new Promise(setImmediate); log('fair')",
    "import { setTimeout as sleep } from 'node:timers/promises'; log(await sleep(2, 'slept'))",
    "import { setTimeout as sleep } from 'timers/promises'; const stop = new AbortController();"
    "setTimeout(() => stop.abort()); await sleep(1e6, 0, stop).catch(e => log(e.name))",
    "for (let n = 0; n < 250000; n++) await n; log('many jobs')",
    "process.exitCode = 5; setTimeout(log, 1, 'still'); process.on('exit', code => log('exit ' + code))",
    "setTimeout(log, 1e6); try { process.exit(259) } finally { log('never') }",
    "process.once('beforeExit', () => setTimeout(log, 1, 'more'))",
    "setTimeout(log, 1e6); setTimeout(() => { throw new Error('x') })",
    "queueMicrotask(() => { throw new Error('x') })",
    "(async () => { throw new Error('x') })(); setTimeout(log, 50, 'never')",
    "(async () => { await 0; throw new Error('x') })()",
    "Promise.reject(1).then(log)",
    "const early = Promise.reject(1); await 0; early.catch(() => log('in time'))",
    "await Promise.allSettled([Promise.reject(1), (async () => { throw 2 })()]); log('settled')",
    "process.on('unhandledRejection', reason => log(reason)); Promise.reject('told')",
    "process.on('uncaughtException', error => log(error.message)); setTimeout(log, 5, 'on'); throw new Error('once')",
    "await new Promise(() => {})",
    "import { EventEmitter, once } from 'events'; const e = new EventEmitter(); e.once('a', log); e.on('a', log);"
    "e.emit('a', '1'); setTimeout(() => e.emit('a', '2')); log((await once(e, 'a'))[0]); e.emit('error', new Error)",
    "let all = ''; for await (const chunk of process.stdin) all += chunk; log(all)",
    "let all = ''; process.stdin.setEncoding('utf8').on('data', s => all += s).on('end', () => log(all))",
    "process.stdin.on('readable', () => { for (let s; (s = process.stdin.read()); ) log(s.toString('hex')) })"
    ".on('end', () => log('end'))",
    "process.stdin.pipe(process.stdout)",
    "import { stdout } from 'process'; stdout.write('6869', 'hex', () => log('done')); stdout.write('\\ud800')",
]


@pytest.mark.parametrize("source", LIKE_NODE)
def test_the_event_loop_and_process_are_nodes(ws, source, tmp_path):
    source, stdin = f"const {{ log }} = console; {source}", "naïve 世界".encode()
    (tmp_path / "main.mjs").write_text(source)
    expected = subprocess.run(["node", tmp_path / "main.mjs"], input=stdin, capture_output=True)
    result = run(ws, source, stdin=stdin, timeout=60)
    assert (result.exit_code, result.stdout_bytes) == (expected.returncode, expected.stdout), result.stderr


def test_text_on_stdin_may_be_split_anywhere(ws):
    source = "for await (const text of process.stdin.setEncoding('utf8')) process.stdout.write(`[${text}]`)"
    started = ws.runtime.exec(source, backend="javascript", stdin=workstead.PIPE, timeout=60)
    started.write("a世".encode()[:2])
    assert next(iter(started)).data == b"[a]"
    started.write("世".encode()[1:])
    started.close_stdin()
    assert started.result().stdout == "[a][世]"


def test_process_describes_the_run(ws):
    ws.fs.mkdir("sub")
    result = run(ws, "export default [process.cwd(), process.argv, process.env.A]", cwd="sub", env={"A": "é"})
    assert result.value == ["/workspace/sub", ["node", "/workspace/sub/[eval]"], "é"]


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("", None),
        ("export default () => {}", None),
        ("export default 0", 0),
        ("export default ''", ""),
        ("export default Promise.resolve([1.5, true, null])", [1.5, True, None]),
        ("export default ({ n } = { n: 7 }) => n", 7),
        ("export default { at: new Date(0), gone: undefined }", {"at": "1970-01-01T00:00:00.000Z"}),
        ("const a = {}; export default [a, a, new (class { x = 1 })()]", [{}, {}, {"x": 1}]),
        ("Array.prototype.toJSON = undefined; JSON.stringify = null; export default [1]", [1]),
    ],
)
def test_the_default_export_gives_the_value(ws, source, expected):
    result = run(ws, source)
    assert (result.exit_code, result.value) == (0, expected)


@pytest.mark.parametrize("args", [0, False, "", {"__proto__": {"a": [2**53, -1e-7, "世\0\ud800😀"]}}, "x" * 100_000])
def test_args_come_back_unchanged(ws, args):
    assert json.dumps(run(ws, "export default args => args", args=args).value) == json.dumps(args)


@pytest.mark.parametrize(
    ("expression", "said"),
    [
        ("{ a: [1n] }", "a BigInt at .a[0]"),
        ("(a => (a.self = a))({})", "a cycle at .self"),
        ("{ 'a b': 0 / 0 }", 'NaN at ["a b"]'),
        ("[new Map()]", "a Map"),
        ("new Set([1])", "a Set"),
        ("{ f() {} }", "a function at .f"),
        ("[Promise.resolve()]", "Await it"),
        ("new Uint8Array(1)", "a Uint8Array"),
        ("Object.assign(new Error('x'), { code: 1 })", "an Error"),
        ("/x/", "a RegExp"),
        ("new Date(NaN)", "an invalid Date"),
        ("Array(300).fill().reduce(inner => [inner], 0)", "levels of nesting"),
        ("'x'.repeat(17 << 20)", "16 MiB"),
        ("'世'.repeat(6 << 20)", "16 MiB"),
    ],
)
def test_a_value_that_json_would_mangle_is_an_error(ws, expression, said):
    result = run(ws, f"export default () => ({expression})")
    assert (result.exit_code, result.value) == (1, None) and said in result.stderr


@pytest.mark.parametrize(
    ("source", "args", "said"),
    [("//" + "é" * (9 << 20), None, "16 MiB"), ("", "x" * (17 << 20), "16 MiB"), ("", [2**53 + 1], "as a string")],
    ids=["source", "args", "integer"],
)
def test_input_past_a_limit_is_refused(ws, source, args, said):
    with pytest.raises(workstead.InvalidArgumentError, match=said):
        run(ws, source, args=args)


@pytest.mark.parametrize(
    ("source", "said"),
    [
        ("const a = []; for (;;) a.push(new Array(1e6).fill(1.5))", "256 MiB"),
        ("globalThis.a = null; for (;;) a = { a, text: 'x'.repeat(999) }", "256 MiB"),
        ("setTimeout(async () => { globalThis.a = []; for (;;) a.push(await new Uint8Array(1e5)) })", "256 MiB"),
        ("new ArrayBuffer(2 ** 30)", "256 MiB"),
        ("function down() {\n  down() }\ndown()", "calls.\n    at down (/workspace/[eval]:2:"),
        ("JSON.parse('['.repeat(1e6))", "Maximum call stack size exceeded"),
        ("(".join([""] * 100_000), "Maximum call stack size exceeded"),
        ("const bytes = new Uint8Array(1 << 24); for (;;) process.stdout.write(bytes)", "256 MiB of output"),
        ("import './large.js'", "16 MiB"),
        ("export default () => new Promise(() => {})", "promise never settled"),
    ],
    ids=lambda text: text[:30],
)
def test_a_limit_is_named_and_the_next_run_works(ws, source, said):
    if "large.js" in source:
        ws.fs.write_bytes("large.js", b" " * (17 << 20))
    result = run(ws, source)
    assert result.status == "completed" and result.exit_code != 0 and said in result.stderr
    assert run(ws, "const depth = n => n && 1 + depth(n - 1); export default depth(2000)").value == 2000


@pytest.mark.parametrize(
    "source", ["for (;;);", "for (;;) await 0", "/(a+)+b/.test('a'.repeat(99))", "setInterval(() => {}, 1e6)"]
)
def test_the_timeout_stops_anything(ws, source):
    run(ws, "")
    result = cut_short(partial(run, ws), f"console.log('began'); {source}")
    assert (result.status, result.stdout) == ("timed_out", "began\n")


def test_nothing_is_left_of_the_last_run(ws):
    source = """
        export default [Math.random(), globalThis.mark ?? [].mark ?? process.env.MARK ?? null, Date.now()];
        globalThis.mark = Array.prototype.mark = process.env.MARK = "left";
        setInterval(() => console.log("late"), 1000).unref();
    """
    run(ws, source)
    before = time.time() * 1000
    randoms, marks, clocks = zip(*(run(ws, source).value for _ in range(10)), strict=True)
    assert len(set(randoms)) == 10 and set(marks) == {None}
    assert before - 1 <= min(clocks) <= max(clocks) <= time.time() * 1000


def test_a_script_cannot_reach_the_engines_own_functions(ws):
    source = """
        Error.prepareStackTrace = (_, sites) => sites.filter(site => site.getFunction());
        let seen;
        try { setTimeout() } catch (error) { seen = error.stack }
        export default [typeof internal, seen, Object.getOwnPropertyNames(globalThis).filter(n => /native/.test(n))]
    """
    assert run(ws, source).value == ["undefined", [], []]


def test_no_write_lands_after_the_end(ws):
    source = """
        import fs from "node:fs";
        fs.writeFileSync("early", "");
        setTimeout(() => fs.writeFileSync("timer", ""));
        queueMicrotask(() => fs.writeFileSync("job", ""));
        try { process.exit() } finally { fs.writeFileSync("finally", "") }
    """
    assert run(ws, source).exit_code == run(ws, "await new Promise(done => setTimeout(done, 20))").exit_code == 0
    assert ws.fs.listdir() == ["early"]


def test_runs_that_race_lose_no_update(ws):
    ws.fs.write_text("n", "0")
    source = "import fs from 'fs'; fs.writeFileSync('n', String(+fs.readFileSync('n', 'utf8') + 1))"
    with ThreadPoolExecutor(3) as pool:
        assert {result.exit_code for result in pool.map(lambda _: run(ws, source), range(15))} == {0}
    assert ws.fs.read_text("n") == "15"


def test_it_shares_a_worker_with_the_shell(ws):
    hungry = "const kept: Uint8Array[] = []; for (let n = 0; n < 240; n++) kept.push(new Uint8Array(1 << 20).fill(1))"
    for _ in range(2):
        assert ws.run("seq 50000 | sort -r | tail -1", backend="shell").stdout == "1\n"
        assert run(ws, hungry).exit_code == 0


def places(stderr):
    return [
        (name, int(line)) for name, line in re.findall(r"^    at .*?([^ (]+?):(\d+)(?::\d+)?\)?(?: {)?$", stderr, re.M)
    ]


def test_a_stack_has_only_the_scripts_own_places(ws):
    ws.fs.write_text("lib/a.js", "import fs from 'node:fs';\n\nexport function load() {\n  fs.readFileSync('no')\n}")
    said = run(ws, "import { load } from './lib/a.js';\n[1].map(() =>\n  load())").stderr
    assert said.startswith("Error: ENOENT") and "at load (/workspace/lib/a.js:4:" in said
    assert places(said) == [("/workspace/lib/a.js", 4), ("/workspace/[eval]", 3), ("/workspace/[eval]", 2)]


@pytest.mark.parametrize(
    "fault",
    [
        "return x.no.such",
        "const y = x.no.such",
        "const [y] = null",
        "for (const y of 1);",
        "if (missing) return",
        "return x.no[0]",
        "return {|one: 1,|two: x.no.such, // here|three: 3,|}",
        "return x|.no|.such // here|.thing",
    ],
)
def test_an_error_is_at_its_own_line(ws, fault):
    source = "export default (x = {}) => {|const fine = String(1);||" + fault + ("" if "here" in fault else " // here")
    line = source[: source.index("here")].count("|") + 1
    assert places(run(ws, source.replace("|", "\n") + "\n}").stderr) == [("/workspace/[eval]", line)]


def test_import_meta_does_not_move_a_column(ws):
    assert run(ws, "import.meta; missing").stderr == run(ws, "/*      */0; missing").stderr


@pytest.mark.parametrize("copies", [1, 300])
def test_lines_in_typescript_are_those_written(ws, copies):
    block = """
        interface Row# {
            id: number;
            check(row: Row#): void;
        }

        enum Kind# { A, B }
        /* throw new Error('it is a comment') */
        export class Table#<T extends Row#> {
            constructor(private rows: T[] = [], readonly kind = Kind#.A) {}
            check(
                row?: T,
            ): void { if (row) return; const one = { a: 1, b: 'x' } as const;

                if (!row) throw new Error('none'); // @first#
            }
        }
        export const go# = <T,>(x?: T): void =>
            new Table#<Row#>()
                .check(); // @second#
    """
    text = "".join(block.replace("#", str(number)) for number in range(copies))
    ws.fs.write_text("a.ts", text)
    chosen = copies // 2
    first, second = (text[: text.index(f"@{mark}{chosen}\n")].count("\n") + 1 for mark in ("first", "second"))
    said = run(ws, f"import {{ go{chosen} }} from './a.ts';\n\ntype A = 1;\n\ngo{chosen}() as A").stderr
    assert places(said) == [("/workspace/a.ts", first), ("/workspace/a.ts", second), ("/workspace/[eval]", 5)]


@pytest.mark.parametrize(
    ("source", "line"),
    [
        ("let a = 1;\nlet b = ;\nlet c", 2),
        ("let a: number = 1;\nfunction f(\n  x: string,\n) {\n  let b = ;\n}\nf('')", 5),
        ("let a: string = `\n\n`;\nlet b: = 1\n\nlet c", 4),
        ("let a: number;\nif (a) {\n  a = 1\n", 3),
        ("let a: number;\n\nlet b = 'open\nlet c", 3),
        ("type A = 1;\n\nlet a;\n\nlet a;\nlet b", 5),
    ],
)
def test_a_syntax_error_has_its_line(ws, source, line):
    said = run(ws, source).stderr
    assert said.startswith("SyntaxError") and places(said) == [("/workspace/[eval]", line)]
